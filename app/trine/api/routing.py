"""What the model routes share: the API key, body parsing, and dropping abandoned work."""

import asyncio
import hmac
from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from trine.api import problems
from trine.api.bodies import read_body
from trine.errors import Unauthorized
from trine.runtime.registry import Registry
from trine.settings import Settings

CLIENT_LEFT = 499  # nobody receives it; logs show it, as nginx's do


def registry_of(request: Request) -> Registry:
    registry: Registry = request.app.state.registry
    return registry


def settings_of(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


def model_router(tag: str) -> APIRouter:
    return APIRouter(
        prefix="/v1", tags=[tag], route_class=ModelRoute, responses=problems.DOCUMENTED
    )


class ModelRoute(APIRoute):
    """For endpoints `(body, request)` or `(path parameters, request)` that return a model.

    FastAPI documents them from their annotations. It would also parse a 20 MB graph into Python
    lists on the event loop, so the body is read here instead.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        body_kind = get_type_hints(self.endpoint).get("body")

        async def handle(request: Request) -> Response:
            _check_key(request)
            arguments = {"request": request, **request.path_params}
            try:
                if body_kind:
                    arguments["body"] = await read_body(request, body_kind)
                reply = await _unless_abandoned(self.endpoint(**arguments), request)
            except ClientDisconnect:
                return Response(status_code=CLIENT_LEFT)
            if isinstance(reply, Response):
                return reply
            return Response(reply.model_dump_json(), media_type="application/json")

        return handle


def _check_key(request: Request) -> None:
    if (key := settings_of(request).api_key) is None:
        return
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    matches = hmac.compare_digest(given.encode("latin-1"), key.get_secret_value().encode())
    if not matches or scheme.lower() != "bearer":
        raise Unauthorized("send the server's API key as `Authorization: Bearer <key>`")


async def _unless_abandoned(work: Coroutine[Any, Any, Any], request: Request) -> Any:
    """Cancel `work` if the client hangs up, which withdraws it from its model's queue."""

    async def hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    answer, watcher = asyncio.ensure_future(work), asyncio.ensure_future(hang_up())
    try:
        await asyncio.wait([answer, watcher], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise ClientDisconnect
        return answer.result()
    finally:
        answer.cancel()
        watcher.cancel()
