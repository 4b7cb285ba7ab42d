"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.responses import RedirectResponse

from trine.api import files, graphs, health, images, models, problems, text
from trine.catalog import load_models
from trine.settings import Settings


def create_app(settings: Settings | None = None) -> FastAPI:
    """Load and warm up every model, so that the app is ready once it exists."""
    settings = settings or Settings()
    registry = load_models(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        registry.close()

    app = FastAPI(
        title="Trine",
        summary="Neural models for text, graphs and images.",
        version=version("trine"),
        lifespan=lifespan,
        redoc_url=None,
    )
    app.state.settings, app.state.registry = settings, registry
    problems.install(app)
    for module in (text, files, graphs, images, models, health):
        app.include_router(module.router)

    @app.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("docs")

    return app
