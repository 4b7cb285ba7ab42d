"""A graph as tokens: its adjacency matrix row by row, with each row's ones as gaps to the diagonal.

The lower triangle comes first. For a directed graph the upper one follows, and each of its rows
begins by repeating the mirrored lower row, so that a model can tell which edges are mutual. Gaps
(Jang et al. 2024) make the length grow with the edges, and not with the matrix.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, PositiveInt

from trine.runtime.arrays import Array
from trine.text.spec import Architecture

STOP, START, END = 0, 2, 3  # STOP ends a row
FIRST_ROW = 4


@dataclass(frozen=True)
class Drawn:
    nodes: int
    edges: list[tuple[int, int]]
    kinds: list[int]  # of each node, if the alphabet has any


class Alphabet(BaseModel):
    most_nodes: PositiveInt
    widest_gap: PositiveInt
    directed: bool = False
    attribute: str = "label"  # the nodes' category, whose values are `kinds`
    kinds: list[int | str] = []

    def row(self, remaining: int) -> int:
        """A row's first token counts the rows that are left, so the very first gives the size."""
        return FIRST_ROW + remaining - 1

    def kind(self, index: int) -> int:
        return FIRST_ROW + self.most_nodes + index

    def gap(self, gap: int) -> int:
        return self.kind(len(self.kinds)) + gap - 1

    @property
    def size(self) -> int:
        return self.gap(self.widest_gap) + 1

    def spelt(self, graph: Drawn) -> list[int]:
        lower, upper = ([set[int]() for _ in range(graph.nodes)] for _ in range(2))
        for source, target in graph.edges:
            triangle = upper if self.directed and source < target else lower
            triangle[max(source, target)].add(self.gap(abs(source - target)))
        tokens = [START]
        for at, row in enumerate(lower):
            kind = [self.kind(graph.kinds[at])] if self.kinds else []
            tokens += [self.row(graph.nodes - at), *kind, *sorted(row), STOP]
        for at, row in enumerate(upper if self.directed else []):
            tokens += [self.row(graph.nodes - at), *sorted(lower[at]), STOP, *sorted(row), STOP]
        return [*tokens, END]

    def reading(self, sizes: Sequence[int]) -> Generator[Array, int, Drawn]:
        """Undoes `spelt`: yields the tokens that may come next, and is sent the one that does."""
        count = (yield self.row(0) + np.asarray(sizes)) - self.row(0)
        kinds, lower, upper = list[int](), list[list[int]](), list[list[int]]()
        for at in range(count):
            if at:
                yield np.array([self.row(count - at)])
            if self.kinds:
                kinds.append((yield self.kind(0) + np.arange(len(self.kinds))) - self.kind(0))
            lower.append((yield from self._gaps(at)))
        for at in range(count if self.directed else 0):
            for token in (self.row(count - at), *map(self.gap, lower[at]), STOP):
                yield np.array([token])
            upper.append((yield from self._gaps(at)))
        edges = [(at, at - gap) for at, gaps in enumerate(lower) for gap in gaps]
        edges += [(at - gap, at) for at, gaps in enumerate(upper) for gap in gaps]
        return Drawn(count, edges, kinds)

    def _gaps(self, at: int) -> Generator[Array, int, list[int]]:
        gaps, zero = [0], self.gap(0)
        while True:
            possible = np.arange(zero + gaps[-1], zero + min(at, self.widest_gap) + 1)
            possible[0] = STOP
            if (token := (yield possible)) == STOP:
                return gaps[1:]
            gaps.append(token - zero)


class GeneratorSpec(BaseModel):
    architecture: Architecture
    alphabet: Alphabet
    fewest_nodes: PositiveInt
    usual_tokens: PositiveInt  # of a graph, to weigh requests by
