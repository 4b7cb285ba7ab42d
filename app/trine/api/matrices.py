"""Lifts large matrices of numbers out of a JSON body, a few rows at a time.

simdjson holds Python's interpreter lock, so one call on a whole graph would stall every request.
Small pieces also stay in the CPU's cache.
"""

import re
import secrets

import numpy as np
import simdjson

from trine.graphs.arrays import from_buffer
from trine.runtime.arrays import Array

PIECE_BYTES = 2**17
MOST_TRIES = 16  # a body of many graphs has small matrices
START = re.compile(rb'"(x|edge_index|edge_attr)"\s*:\s*(\[)\s*\[')
NEXT_ROW, END = re.compile(rb"\s*,\s*(?=\[)"), re.compile(rb"\]\s*\]")


def lifted(content: bytes) -> tuple[bytes, dict[str, Array]]:
    """The body with a random name in place of its first matrices, and those by name."""
    kept, matrices, at, done = [], {}, 0, 0
    for _ in range(MOST_TRIES):
        if not (start := START.search(content, at, at + PIECE_BYTES)):
            break
        try:
            matrix, at = _read(content, start.end(2), integers=start[1] == b"edge_index")
        except ValueError, TypeError, OverflowError, RuntimeError:
            break  # the plain way takes text and blanks, and names the place of a fault
        matrices[name := secrets.token_hex()] = matrix
        kept += [content[done : start.start(2)], f'"{name}"'.encode()]
        done = at
    return b"".join([*kept, content[done:]]), matrices


def _read(content: bytes, at: int, *, integers: bool) -> tuple[Array, int]:
    """The rows from `at` on, and the place after the matrix's last bracket."""
    parser, pieces = simdjson.Parser(), []
    while True:
        cut = content.find(b"]", at + PIECE_BYTES) + 1 or len(content)
        following = NEXT_ROW.match(content, cut)
        end = END.search(content, at, cut if following else cut + PIECE_BYTES)
        rows = content[at : end.start() + 1 if end else cut]
        pieces.append(from_buffer(parser.parse(b"[%b]" % rows), "i" if integers else "d"))
        if end:
            return np.concatenate(pieces), end.end()
        if not following:
            raise ValueError("not a matrix")
        at = following.end()
