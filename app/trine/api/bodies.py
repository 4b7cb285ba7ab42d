"""Reads request bodies: bounded, fast, and off the event loop when they are large."""

import json
from collections.abc import AsyncGenerator
from typing import Any

import simdjson
from fastapi import Request
from pydantic import BaseModel
from starlette.formparsers import MultiPartException, MultiPartParser

from trine.errors import InvalidInput, MalformedBody, TooLarge, validated
from trine.graphs.schemas import MATRIX_FIELDS
from trine.runtime.offload import offload

MOST_BYTES = 256 * 2**20
MOST_FORM_BYTES = 48 * 2**20
MOST_FIELDS = 100
INLINE_BYTES = 50_000
GRAPH_FIELDS = ("graph", "graphs")


class FormBody(BaseModel):
    """A body that comes as multipart/form-data."""


async def _chunks(request: Request, most: int) -> AsyncGenerator[bytes]:
    refusal, size = TooLarge(f"the body is over the limit of {most // 2**20} MiB"), 0
    if int(request.headers.get("content-length", 0)) > most:
        raise refusal
    async for chunk in request.stream():
        if (size := size + len(chunk)) > most:
            raise refusal
        yield chunk


async def _read_form[Body: BaseModel](request: Request, kind: type[Body]) -> Body:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise InvalidInput("send the file as multipart/form-data, as `curl -F file=@en.json` does")
    parser = MultiPartParser(request.headers, _chunks(request, MOST_FORM_BYTES), max_files=5)
    parser.spool_max_size = MOST_FORM_BYTES  # users' files stay off the disk
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise MalformedBody(f"the body is not a valid form: {error}") from None
    return validated(kind, {name: value for name, value in form.items() if value != ""})


async def read_body[Body: BaseModel](request: Request, kind: type[Body]) -> Body:
    if issubclass(kind, FormBody):
        return await _read_form(request, kind)
    chunks = [chunk async for chunk in _chunks(request, MOST_BYTES)]
    size = sum(map(len, chunks))
    return await offload(lambda: _from_json(b"".join(chunks), kind), inline=size < INLINE_BYTES)


def _from_json[Body: BaseModel](content: bytes, kind: type[Body]) -> Body:
    try:
        document = _parsed(content or b"{}")
    except (ValueError, KeyError, RecursionError) as error:
        raise MalformedBody(f"the body is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise InvalidInput("the body should be a JSON object")
    return validated(kind, document)


def _parsed(content: bytes) -> Any:
    try:
        document = simdjson.Parser().parse(content)
    except ValueError, RuntimeError:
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
