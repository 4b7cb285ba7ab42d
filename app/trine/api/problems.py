"""Errors as replies: RFC 9457 problem documents, or the shape of another protocol."""

from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.types import Scope

from trine import errors

MEDIA_TYPE = "application/problem+json"

STATUS: dict[type, int] = {
    errors.MalformedBody: 400,
    errors.Unauthorized: 401,
    errors.UnknownModel: 404,
    errors.TooLarge: 413,
    errors.InvalidInput: 422,
    errors.RateLimited: 429,
    errors.Overloaded: 503,
    errors.DeadlineExceeded: 504,
    errors.TrineError: 500,
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The field, row or edge at fault, and the remedy.")


@dataclass(frozen=True)
class ErrorShape:
    """Another server's protocol has its message in one `field`, and some statuses of its own."""

    field: str | None = None
    statuses: Mapping[type, int] | None = None

    @property
    def documented(self) -> dict[int | str, dict[str, Any]]:
        content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
        if self.field:
            schema = {"properties": {self.field: {"type": "string"}}, "required": [self.field]}
            content = {"application/json": {"schema": {"type": "object", **schema}}}
        causes: dict[int | str, str] = {
            "4XX": "The request is at fault.",
            503: "Busy: try again.",
            504: "The deadline has passed.",
        }
        return {code: {"description": text, "content": content} for code, text in causes.items()}

    def response(self, status: int, detail: str, headers: Mapping[str, str] | None) -> Response:
        problem = document(status, detail)
        if self.field:
            return JSONResponse({self.field: problem.detail}, status, headers)
        return Response(problem.model_dump_json(), status, headers, MEDIA_TYPE)


def status_of(error: errors.TrineError, statuses: Mapping[type, int] | None = None) -> int:
    known = {**STATUS, **(statuses or {})}
    return next(known[kind] for kind in type(error).mro() if kind in known)


def document(status: int, detail: str) -> Problem:
    printable = detail.encode(errors="backslashreplace").decode()  # it may quote broken input
    return Problem(title=HTTPStatus(status).phrase, status=status, detail=printable)


def event(name: str, data: BaseModel) -> str:
    """A server-sent event."""
    return f"event: {name}\ndata: {data.model_dump_json(ensure_ascii=True)}\n\n"


def _shape_of(scope: Scope) -> ErrorShape:
    return getattr(scope.get("route"), "errors", ErrorShape())


def refusal(scope: Scope, error: errors.TrineError) -> Response:
    shape = _shape_of(scope)
    status = status_of(error, shape.statuses)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    if isinstance(error, errors.Overloaded):
        headers["Retry-After"] = str(error.retry_after)
    return shape.response(status, str(error), headers)


def install(app: FastAPI) -> None:
    """The gate answers every other error."""

    @app.exception_handler(HTTPException)
    async def not_routed(request: Request, error: HTTPException) -> Response:
        detail = f"{request.method} {request.scope['path']}: {error.detail}; /docs lists the routes"
        return _shape_of(request.scope).response(error.status_code, detail, error.headers)
