"""Reads request bodies: bounded, fast, and off the event loop when they are large."""

import json
from typing import Any, TypeVar

import simdjson
from fastapi import Request
from pydantic import BaseModel, ValidationError

from trine.errors import InvalidInput, MalformedBody, TooLarge, explain
from trine.graphs.schemas import MATRIX_FIELDS
from trine.runtime.offload import offload

MOST_BYTES = 256 * 2**20
MOST_FIELDS = 100
INLINE_BYTES = 50_000
GRAPH_FIELDS = ("graph", "graphs")

Body = TypeVar("Body", bound=BaseModel)


async def read_body(request: Request, kind: type[Body]) -> Body:
    refusal = TooLarge(f"the body is over the limit of {MOST_BYTES // 2**20} MiB")
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise refusal
    chunks, size = [], 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > MOST_BYTES:
            raise refusal
        chunks.append(chunk)
    return await offload(lambda: _validated(b"".join(chunks), kind), inline=size < INLINE_BYTES)


def _validated(content: bytes, kind: type[Body]) -> Body:
    try:
        document = _parsed(content or b"{}")
    except (ValueError, KeyError, RecursionError) as error:
        raise MalformedBody(f"the body is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise InvalidInput("the body should be a JSON object")
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        raise InvalidInput(explain(error)) from None


def _parsed(content: bytes) -> Any:
    try:
        document = simdjson.Parser().parse(content)
    except (ValueError, RuntimeError):
        # Python writes NaN, which is not JSON. Read on, so that validation can name its place.
        plain = json.loads(content)
        json.dumps(plain, ensure_ascii=False).encode()  # refuses half a surrogate pair
        return plain
    if not isinstance(document, simdjson.Object):
        return None
    _check_width(document)
    return {key: (_graphs if key in GRAPH_FIELDS else _plain)(document[key]) for key in document}


def _graphs(value: Any) -> Any:
    """Like `_plain`, but a graph's matrices stay in simdjson's buffer for NumPy to take."""
    if isinstance(value, simdjson.Array):
        return [
            _graphs(each) if isinstance(each, simdjson.Object) else _plain(each) for each in value
        ]
    if isinstance(value, simdjson.Object):
        _check_width(value)
        return {key: value[key] if key in MATRIX_FIELDS else _plain(value[key]) for key in value}
    return value


def _check_width(fields: simdjson.Object) -> None:
    if len(fields) > MOST_FIELDS:  # simdjson finds each field by a search from the start
        raise TooLarge(f"an object has {len(fields):,} fields, over the limit of {MOST_FIELDS}")


def _plain(value: Any) -> Any:
    if isinstance(value, simdjson.Object):
        return value.as_dict()
    return value.as_list() if isinstance(value, simdjson.Array) else value
