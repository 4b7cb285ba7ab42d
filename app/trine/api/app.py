"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware

from trine.api import files, graphs, health, images, models, playground, problems, text
from trine.api.access import Access
from trine.api.compat import deepl, inference, libretranslate
from trine.api.gate import Gate, Load
from trine.api.routing import Shortcut
from trine.settings import Settings
from trine.shelf import Shelf

ROUTES = text, files, graphs, images, models, health, libretranslate, deepl, inference, playground
EXPOSED = "Retry-After X-Request-Id X-Seed X-Model X-Review-Count Content-Disposition".split()


def create_app(settings: Settings | None = None, *, translators_first: bool = False) -> FastAPI:
    """Load and warm up the models. With `translators_first`, the rest load as the app starts."""
    settings = settings or Settings()
    shelf = Shelf(settings, translators_first=translators_first)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        shelf.watch()
        yield
        shelf.close()

    app = FastAPI(
        title="Trine",
        summary="Neural models for text, graphs and images.",
        version=version("trine"),
        lifespan=lifespan,
        redoc_url=None,
        telemetry={"logs": False},  # those would quote users' text
    )
    app.state.settings, app.state.shelf = settings, shelf
    app.state.access, app.state.load = Access(settings), Load()
    problems.install(app)
    app.add_middleware(Shortcut, routes=[x for module in ROUTES for x in module.router.routes])
    app.add_middleware(Gate, shelf=shelf, settings=settings, load=app.state.load)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=EXPOSED,
        )
    for module in ROUTES:
        app.include_router(module.router)
    return app
