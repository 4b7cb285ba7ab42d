"""The Open Inference Protocol's tensors, as JSON or in Triton's binary extension."""

import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import Response
from pydantic import BaseModel, Field, NonNegativeInt
from pydantic_core import to_json

from trine.api.bodies import check_bytes, json_object
from trine.errors import InvalidInput, MalformedBody, TooLarge, listing, validated
from trine.runtime.arrays import Array
from trine.runtime.schemas import ModelRequest
from trine.text.schemas import MOST_TEXTS

HEADER_LENGTH = "Inference-Header-Content-Length"
DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    "BYTES": np.dtype(object),  # of str
}
DATATYPES = {dtype: name for name, dtype in DTYPES.items()}
JSON_TYPES: dict[str, set[type]] = {"b": {bool}, "u": {int}, "i": {int}, "f": {int, float}}


class Parameters(BaseModel):
    binary_data_size: NonNegativeInt | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False


class Named(BaseModel):
    name: str
    parameters: Parameters = Parameters()


class Input(Named):
    shape: list[Annotated[int, Field(ge=0, le=ModelRequest.most_bytes)]] = Field(max_length=2)
    datatype: Literal[*DTYPES]  # type: ignore[valid-type]
    data: list[Any] | None = Field(default=None, description="Row by row, flat or nested.")


class InferRequest(BaseModel):
    id: str | None = None
    parameters: Parameters = Parameters()
    inputs: list[Input] = Field(max_length=16)
    outputs: list[Named] | None = Field(default=None, max_length=16)


@dataclass(frozen=True)
class Inference:
    header: InferRequest
    tensors: dict[str, Array]


def read(content: bytes, headers: Mapping[str, str]) -> Inference:
    if headers.get("content-encoding", "").lower() in ("gzip", "deflate"):
        content = _inflated(content)
    length = headers.get(HEADER_LENGTH, str(len(content)))
    if not (length.isascii() and length.isdigit() and len(length) < 12):
        raise InvalidInput(f"the header {HEADER_LENGTH} should be a number of bytes")
    header = validated(InferRequest, json_object(content[: int(length)]))
    rest, tensors = memoryview(content)[int(length) :], dict[str, Array]()
    for each in header.inputs:
        size = each.parameters.binary_data_size
        try:
            flat = _from_json(each) if size is None else _from_binary(each, rest[:size])
            if flat.size != math.prod(each.shape):
                raise ValueError(f"has {flat.size:,} values for the shape {each.shape}")
        except (ValueError, OverflowError) as error:
            raise InvalidInput(f"{each.name:.60}: {error}") from None
        tensors[each.name], rest = flat.reshape(each.shape), rest[size or 0 :]
    if rest or len(tensors) < len(header.inputs):
        raise InvalidInput("inputs: each needs its own name, and every byte must belong to one")
    return Inference(header, tensors)


def _inflated(content: bytes) -> bytes:
    try:  # 47 takes either header
        plain = zlib.decompressobj(47).decompress(content, ModelRequest.most_bytes + 1)
    except zlib.error as error:
        raise MalformedBody(f"the body cannot be decompressed: {error}") from None
    check_bytes(len(plain), ModelRequest.most_bytes)
    return plain


def _from_json(tensor: Input) -> Array:
    if tensor.data is None:
        raise ValueError("needs `data`, or `binary_data_size` among its parameters")
    dtype = DTYPES[tensor.datatype]
    if dtype.kind == "O":
        texts = np.array(tensor.data, object)
        if not all(isinstance(each, str) for each in texts.flat):
            raise ValueError("BYTES should be strings")
        return texts
    # As objects first, since NumPy would pad every string to the longest.
    kinds = {type(each) for each in np.array(tensor.data, object).ravel()}
    if not kinds <= JSON_TYPES[dtype.kind]:
        raise ValueError(f"should hold only {tensor.datatype} values")
    with np.errstate(over="ignore"):  # infinities are refused by their place
        return np.array(tensor.data, dtype)


def _from_binary(tensor: Input, content: memoryview) -> Array:
    if tensor.datatype != "BYTES":
        return np.frombuffer(content, DTYPES[tensor.datatype])
    return np.fromiter(_strings(content), object)


def _strings(content: memoryview) -> Iterator[str]:
    """Each is a 32-bit length, and then its bytes."""
    for _ in range(MOST_TEXTS):
        if not content:
            return
        end = 4 + int.from_bytes(content[:4], "little")
        if end > len(content):
            raise ValueError("a string runs past the end of its tensor")
        yield str(content[4:end], "utf-8")
        content = content[end:]
    if content:
        raise TooLarge(f"a tensor is over the limit of {MOST_TEXTS:,} strings")


def reply(request: InferRequest, model: str, name: str, values: Array) -> Response:
    """Each model has one output."""
    if unknown := {each.name for each in request.outputs or []} - {name}:
        raise InvalidInput(f"outputs: {model} gives {name}, and not {listing(unknown)}")
    wish = request.outputs[0].parameters.binary_data if request.outputs else None
    output: dict[str, Any] = {
        "name": name,
        "shape": values.shape,
        "datatype": DATATYPES[values.dtype],
    }
    head = {"model_name": model, "model_version": "1", "id": request.id or "", "outputs": [output]}
    if not (request.parameters.binary_data_output if wish is None else wish):
        output["data"] = values.ravel().tolist()
        return Response(to_json(head), media_type="application/json")
    if values.dtype.kind == "O":
        encoded = map(str.encode, values.flat)
        content = b"".join(len(each).to_bytes(4, "little") + each for each in encoded)
    else:
        content = values.tobytes()
    output["parameters"] = {"binary_data_size": len(content)}
    header = to_json(head)
    lengths = {HEADER_LENGTH: str(len(header))}
    return Response(header + content, headers=lengths, media_type="application/octet-stream")
