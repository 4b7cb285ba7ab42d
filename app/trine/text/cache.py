"""The key-value cache: one block of device memory that the decoder writes in place."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trine.runtime.arrays import Array
from trine.runtime.buffers import Buffer, VectorCopier


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


class Move(NamedTuple):
    """Copy the first `length` positions of one row to another."""

    source: int
    target: int
    length: int


@dataclass(frozen=True)
class Layout:
    """Reads each tensor of a pool [tensors, positions, heads, d] as [rows, heads, capacity, d]."""

    pool: Buffer
    capacity: int

    @property
    def rows(self) -> int:
        return self.pool.shape[1] // self.capacity

    def tensor(self, index: int, rows: int) -> Buffer:
        _, _, heads, width = self.pool.shape
        return self.pool[index].viewed_as((rows, heads, self.capacity, width))

    def places(self, row: int, length: int) -> Array:
        """Where a row's first positions lie, in vectors of width d: [tensors, heads·length]."""
        tensors, positions, heads, _ = self.pool.shape
        within = (row * heads + np.arange(heads)[:, None]) * self.capacity + np.arange(length)
        return np.arange(tensors)[:, None] * (positions * heads) + within.reshape(-1)


class KeyValueCache:
    """The same memory serves many short rows or a few long ones.

    It is rearranged in place, because touching fresh pages costs more than the copy does.
    """

    def __init__(self, pool: Buffer, copy: VectorCopier, *, few_shapes: bool) -> None:
        self._copy, self._few_shapes = copy, few_shapes
        self.layout = Layout(pool, capacity=1)

    def fits(self, rows: int, length: int) -> bool:
        return rows <= self.layout.rows and length <= self.layout.capacity

    def rearrange(self, rows: int, length: int, kept: Sequence[Move]) -> None:
        """Make room for `rows` of `length` positions, carrying over only what is `kept`."""
        old, pool = self.layout, self.layout.pool
        tensors, positions, heads, width = pool.shape
        # Slack makes this rare. An odd capacity spreads the heads over the CPU cache's sets.
        capacity = power_of_two(length + 17) if self._few_shapes else (length + 12) | 1
        if rows * capacity > positions:
            positions = max(rows * capacity, positions * 3 // 2)
            pool = Buffer.zeros((tensors, positions, heads, width), pool.dtype, pool.device)
        self.layout = Layout(pool, capacity)
        self._move(old, kept)

    def move(self, moves: Sequence[Move]) -> None:
        self._move(self.layout, moves)

    def fill(self, memory: Buffer, sentence: int, row: int) -> None:
        """Write one sentence of the encoder's output [sentences, length, tensors·heads·d]."""
        tensors, _, heads, _ = self.layout.pool.shape
        length = memory.shape[1]
        of = np.arange(tensors * heads)[:, None] + np.arange(length) * (tensors * heads)
        self._copy(memory[sentence], of, self.layout.pool, self.layout.places(row, length))

    def _move(self, source: Layout, moves: Sequence[Move]) -> None:
        if not any(move.length for move in moves):
            return
        of = np.hstack([source.places(move.source, move.length) for move in moves])
        to = np.hstack([self.layout.places(move.target, move.length) for move in moves])
        # A copy reads everything before it writes, so rows may overlap. Tensors never do, and
        # large moves go a few tensors at a time to keep that scratch memory small.
        together = max(1, 8192 // of.shape[1])
        for first in range(0, len(of), together):
            part = slice(first, first + together)
            self._copy(source.pool, of[part], self.layout.pool, to[part])
