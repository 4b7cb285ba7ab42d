"""Reads request bodies: bounded, fast, and off the event loop when they are large."""

import json
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import Any

import simdjson
from fastapi import Request
from pydantic import BaseModel
from starlette.datastructures import FormData
from starlette.formparsers import MultiPartException, MultiPartParser

from trine.api.matrices import PIECE_BYTES, lifted
from trine.errors import InvalidInput, MalformedBody, TooLarge, validated
from trine.graphs.schemas import MATRIX_FIELDS, MOST_GRAPHS
from trine.runtime.arrays import Array
from trine.runtime.offload import offload
from trine.runtime.schemas import ModelRequest
from trine.runtime.visit import current_visit

MOST_FORM_BYTES = 48 * 2**20
MOST_FIELDS = 100
MOST_DEPTH = 1024  # simdjson's
MOST_VALUES = 32_000_000  # that become Python objects, at about 50 bytes each
INLINE_BYTES = 50_000
GRAPH_FIELDS = ("graph", "graphs")


class FormBody(BaseModel):
    """A body that comes as multipart/form-data."""


async def _chunks(request: Request, most: int) -> AsyncGenerator[bytes]:
    load, visit = request.app.state.load, current_visit.get()
    assert visit
    promised = int(request.headers.get("content-length", 0))
    check_bytes(promised, most)
    load.check(promised)
    async for chunk in request.stream():
        check_bytes(visit.body_bytes + len(chunk), most)
        if visit.body_bytes:  # so that a small body is not refused halfway
            load.check(len(chunk))
        visit.body_bytes += len(chunk)
        load.body_bytes += len(chunk)
        yield chunk


def check_bytes(size: int, most: int) -> None:
    if size > most:
        raise TooLarge(f"the body is over this route's limit of {most // 2**20} MiB")


async def read_bytes[Value](request: Request, most: int, parse: Callable[[bytes], Value]) -> Value:
    chunks = [chunk async for chunk in _chunks(request, most)]

    def parsed() -> Value:
        content = b"".join(chunks)
        chunks.clear()
        return parse(content)

    small = sum(map(len, chunks)) < INLINE_BYTES
    return await offload(parsed, inline=small and "content-encoding" not in request.headers)


async def read_multipart(request: Request, most: int) -> FormData:
    parser = MultiPartParser(request.headers, _chunks(request, most), max_files=5)
    parser.spool_max_size = most  # users' files stay off the disk
    try:
        return await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise MalformedBody(f"the body is not a valid form: {error}") from None


def is_multipart(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def read_body[Body: BaseModel](request: Request, kind: type[Body]) -> Body:
    if not issubclass(kind, FormBody):
        most = getattr(kind, "most_bytes", ModelRequest.most_bytes)
        return await read_bytes(request, most, lambda text: validated(kind, json_object(text)))
    if not is_multipart(request):
        raise InvalidInput("send the file as multipart/form-data, as `curl -F file=@en.json` does")
    form = await read_multipart(request, MOST_FORM_BYTES)
    return validated(kind, {name: value for name, value in form.items() if value != ""})


def json_object(content: bytes) -> dict[str, Any]:
    try:
        document = _parsed(content or b"{}")
    except RecursionError:
        raise MalformedBody(f"the body is nested past the limit of {MOST_DEPTH:,} levels") from None
    except (ValueError, KeyError) as error:
        raise MalformedBody(f"the body is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise InvalidInput("the body should be a JSON object")
    return document


def _parsed(content: bytes) -> Any:
    rest, matrices = lifted(content) if len(content) > PIECE_BYTES else (content, {})
    if matrices:
        with suppress(ValueError, RecursionError):
            document = _unpacked(rest, matrices)
            if not matrices:  # or else one of them belongs to no graph
                return document
    return _unpacked(content, {})


def _unpacked(content: bytes, matrices: dict[str, Array]) -> Any:
    """Takes from `matrices` each that a graph names."""
    try:
        document = simdjson.Parser().parse(content)
    except (ValueError, RuntimeError) as error:
        if "DEPTH_ERROR" in str(error):
            raise RecursionError from None
        if _values_in(content) > MOST_VALUES:
            raise ValueError(error) from None
        # Python writes NaN, which is not JSON. Read on, so that validation can name its place.
        plain = json.loads(content)
        json.dumps(plain, ensure_ascii=False).encode()  # refuses half a surrogate pair
        return plain
    if not isinstance(document, simdjson.Object):
        return None
    _check_width(document)
    return _Unpacker(matrices, counts=len(content) > 2 * MOST_VALUES).document(document)


def _values_in(content: bytes) -> int:
    return sum(map(content.count, (b",", b"[", b"{")))


class _Unpacker:
    """Makes Python objects of all but a graph's matrices, which stay for NumPy to take."""

    def __init__(self, matrices: dict[str, Array], *, counts: bool) -> None:
        self._matrices, self._counts, self._values = matrices, counts, 0

    def document(self, fields: simdjson.Object) -> dict[str, Any]:
        return {x: (self._graphs if x in GRAPH_FIELDS else self._plain)(fields[x]) for x in fields}

    def _graphs(self, value: Any) -> Any:
        if isinstance(value, simdjson.Array):
            if len(value) > MOST_GRAPHS:
                raise TooLarge(f"graphs: are over the limit of {MOST_GRAPHS:,}")
            return [
                (self._graphs if isinstance(each, simdjson.Object) else self._plain)(each)
                for each in value
            ]
        if isinstance(value, simdjson.Object):
            _check_width(value)
            return {
                x: (self._matrix if x in MATRIX_FIELDS else self._plain)(value[x]) for x in value
            }
        return value

    def _matrix(self, value: Any) -> Any:
        return self._matrices.pop(value, value) if isinstance(value, str) else value

    def _plain(self, value: Any) -> Any:
        if not isinstance(value, simdjson.Object | simdjson.Array):
            return value
        self._values += _values_in(value.mini) if self._counts else 0
        if self._values > MOST_VALUES:
            raise TooLarge(
                f"the body is over the limit of {MOST_VALUES:,} values; a graph's `x`, "
                "`edge_index` and `edge_attr` do not count"
            )
        return value.as_dict() if isinstance(value, simdjson.Object) else value.as_list()


def _check_width(fields: simdjson.Object) -> None:
    if len(fields) > MOST_FIELDS:  # simdjson finds each field by a search from the start
        raise TooLarge(f"an object has {len(fields):,} fields, over the limit of {MOST_FIELDS}")
