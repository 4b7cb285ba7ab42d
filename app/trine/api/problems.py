"""Every error as an RFC 9457 problem document. Status codes are chosen here and nowhere else."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from trine import errors

MEDIA_TYPE = "application/problem+json"

STATUS: dict[type, int] = {
    errors.MalformedBody: 400,
    errors.Unauthorized: 401,
    errors.UnknownModel: 404,
    errors.TooLarge: 413,
    errors.InvalidInput: 422,
    errors.Overloaded: 503,
    errors.TrineError: 500,
}
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The field, row or edge at fault, and the remedy.")


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {"description": text, "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
    for status, text in (("4XX", "The request is at fault."), (503, "Busy: try again."))
}


def status_of(error: errors.TrineError) -> int:
    return next(STATUS[kind] for kind in type(error).mro() if kind in STATUS)


def document(status: int, detail: str) -> Problem:
    printable = detail.encode(errors="backslashreplace").decode()  # it may quote broken input
    return Problem(title=HTTPStatus(status).phrase, status=status, detail=printable)


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = document(status, detail).model_dump_json()
    return Response(body, status, headers or HEADERS.get(status), MEDIA_TYPE)


def install(app: FastAPI) -> None:
    @app.exception_handler(errors.TrineError)
    async def refused(_: Request, error: errors.TrineError) -> Response:
        return problem(status_of(error), str(error))

    @app.exception_handler(HTTPException)
    async def not_routed(request: Request, error: HTTPException) -> Response:
        detail = f"{request.method} {request.url.path}: {error.detail}; /docs lists the routes"
        return problem(error.status_code, detail, error.headers)

    @app.exception_handler(Exception)
    async def failed(_: Request, __: Exception) -> Response:
        return problem(500, "the server failed on this request; its log has the cause")
