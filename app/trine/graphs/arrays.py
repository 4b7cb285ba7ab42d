"""JSON matrices to NumPy. Large ones go from simdjson's buffer, and never become Python lists."""

from contextlib import suppress
from typing import Any, Literal

import numpy as np
import simdjson

from trine.runtime.arrays import Array

LARGEST = float(np.finfo(np.float32).max)


def matrix(rows: Any, kind: Literal["d", "i"]) -> Array:
    """Equally long rows of finite numbers ("d") or of integers ("i"). Raises ValueError.

    Rows of "d" may hold text and null too. The array then has objects.
    """
    types, largest = ((int, float, bool), LARGEST) if kind == "d" else ((int,), 2**62)
    if isinstance(rows, np.ndarray):
        if rows.ndim == 2 and rows.dtype.kind in ("fiu" if kind == "d" else "iu"):
            if not rows.size or max(float(rows.max()), -float(rows.min())) <= largest:
                return rows if kind == "d" else rows.astype(np.int64, copy=False)
            rows = rows[: 1 + (~(np.abs(rows) <= largest)).any(axis=1).argmax()]
        rows = rows.tolist()
    if isinstance(rows, simdjson.Array):
        with suppress(TypeError, ValueError, OverflowError, RuntimeError):
            return from_buffer(rows, kind)
        rows = rows.as_list()  # the plain way finds the fault and names its place
    if not isinstance(rows, list) or not all(isinstance(row, list) for row in rows):
        raise ValueError("should be a list of lists of numbers")
    dtype: type = np.float64 if kind == "d" else np.int64
    for index, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ValueError(f"row {index} has {len(row)} values, and row 0 has {len(rows[0])}")
        for column, value in enumerate(row):
            if kind == "d" and (value is None or type(value) is str):
                dtype = object
            elif type(value) not in types or not abs(value) <= largest:
                wanted = "a finite number" if kind == "d" else "a node's index"
                raise ValueError(f"row {index}, column {column} should be {wanted}: {value!r:.40}")
            elif type(value) is bool:
                dtype = object  # `true` may be a level
    return np.array(rows, dtype).reshape(len(rows), len(rows[0]) if rows else 0)


def edge_matrix(rows: Any) -> Array:
    """PyG's `edge_attr` may be a flat list, with one value for each edge."""
    lists = list, simdjson.Array
    if isinstance(rows, lists) and len(rows) and not isinstance(rows[0], lists):
        rows = [[value] for value in rows]
    return matrix(rows, "d")


def from_buffer(rows: Any, kind: Literal["d", "i"]) -> Array:
    # `as_buffer` flattens whatever it meets, so the shape is checked here.
    (width,) = {len(row) if isinstance(row, simdjson.Array) else -1 for row in rows}
    if width < 0:
        raise ValueError("not a matrix")
    flat = np.frombuffer(rows.as_buffer(of_type=kind), np.float64 if kind == "d" else np.int64)
    if kind == "d" and flat.size and max(flat.max(), -flat.min()) > LARGEST:
        raise ValueError("outside float32")
    return flat.reshape(len(rows), width)
