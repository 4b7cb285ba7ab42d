"""What the model routes share: the API key, body parsing, and dropping abandoned work."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, ClassVar, get_type_hints

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from trine.api import problems
from trine.api.access import Holder
from trine.api.bodies import read_body
from trine.runtime.registry import Registry
from trine.runtime.visit import current_visit
from trine.settings import Settings

CLIENT_LEFT = 499  # nobody receives it; logs show it, as nginx's do
UNWATCHED_SECONDS = 0.05  # most requests end sooner, and so need no task to watch their client


def registry_of(request: Request) -> Registry:
    registry: Registry = request.scope["trine.registry"]
    return registry


def settings_of(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


class ModelRoute(APIRoute):
    """For endpoints of `request`, and a `body` or path parameters, that return JSON's values.

    FastAPI documents them from their annotations. It would also parse a 20 MB graph into Python
    lists on the event loop, so the body is read here instead.
    """

    errors: ClassVar = problems.ErrorShape()
    key_place: ClassVar = "`Authorization: Bearer <key>`"
    schemes: ClassVar[tuple[str, ...]] = ("bearer",)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        body_kind = get_type_hints(self.endpoint).get("body")

        async def handle(request: Request) -> Response:
            try:
                arguments = await self.arguments(request, body_kind)
                work = self.endpoint(request=request, **request.path_params, **arguments)
                reply = await _unless_abandoned(work, request)
            except ClientDisconnect:
                return Response(status_code=CLIENT_LEFT)
            if isinstance(reply, Response):
                return reply
            return Response(to_json(reply), media_type="application/json")

        return handle

    async def arguments(self, request: Request, kind: type[BaseModel] | None) -> dict[str, Any]:
        self.admit(request)
        return {"body": await read_body(request, kind)} if kind else {}

    def admit(self, request: Request, key: str | None = None) -> None:
        """`key` came with the body, for a protocol that puts it there."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() in self.schemes:
            key = token.encode("latin-1").decode(errors="replace")
        holder: Holder = request.app.state.access.admit(key, self.key_place)
        request.scope["trine.holder"] = holder
        if visit := current_visit.get():
            visit.key = holder.name


def model_router(tag: str, prefix: str = "/v1", kind: type[ModelRoute] = ModelRoute) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=kind, responses=kind.errors.documented)


class Shortcut:
    """Takes a POST straight to its model route. FastAPI's way there costs as much as a molecule."""

    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute]) -> None:
        self._app = app
        self._routes = {
            route.path: (route, route.get_route_handler())
            for route in routes
            if isinstance(route, ModelRoute) and "POST" in (route.methods or ())
            if not route.param_convertors
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        found = scope.get("method") == "POST" and self._routes.get(scope["path"])
        if not found or "fastapi.telemetry" in scope:  # FastAPI's router names the spans
            return await self._app(scope, receive, send)
        scope["route"], handle = found
        response = await handle(Request(scope, receive, send))
        return await response(scope, receive, send)


async def _unless_abandoned(work: Coroutine[Any, Any, Any], request: Request) -> Any:
    """Cancel `work` if the client hangs up, which withdraws it from its model's queue."""
    loop, task, left = asyncio.get_running_loop(), asyncio.current_task(), False
    assert task

    async def watch() -> None:
        nonlocal left
        while (await request.receive())["type"] != "http.disconnect":
            pass
        left = task.cancel()

    watchers: list[asyncio.Task[None]] = []
    timer = loop.call_later(UNWATCHED_SECONDS, lambda: watchers.append(loop.create_task(watch())))
    try:
        return await work
    except asyncio.CancelledError:
        if left and not task.uncancel():
            raise ClientDisconnect from None
        raise
    finally:
        timer.cancel()
        for watcher in watchers:
            watcher.cancel()
