"""Who sums over whom. Training and serving both build it here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from trine.runtime.onnx_graph import Array

TABLE_ENTRIES = 2048  # the rows that one table gathers then stay in the CPU's cache


@dataclass(frozen=True)
class Graph:
    x: Array  # [nodes, features] float32
    edges: Array  # [2, edges] int64, in any direction and with any repeats

    @property
    def size(self) -> int:
        """A measure of the work and memory that it takes."""
        return int(self.x.size // 16 + len(self.x) + self.edges.shape[1])


def merged(graphs: Sequence[Graph]) -> Graph:
    """Many graphs as one, with no edge between them."""
    if len(graphs) == 1:
        return graphs[0]
    offsets = np.cumsum([0, *(len(graph.x) for graph in graphs[:-1])])
    shifts = np.repeat(offsets, [graph.edges.shape[1] for graph in graphs])
    edges = np.concatenate([graph.edges for graph in graphs], axis=1) + shifts
    return Graph(np.concatenate([graph.x for graph in graphs]), edges)


@dataclass(frozen=True)
class Groups:
    """Sets of nodes, none empty, in CSR form: group i is members[starts[i]:starts[i + 1]]."""

    starts: Array
    members: Array

    @classmethod
    def neighbourhoods(cls, graph: Graph) -> Self:
        """Each node with its neighbours, each once: the pattern of A + I.

        So an edge listed once, twice or in both directions is one edge, and self-loops add nothing.
        """
        count, (sources, targets) = len(graph.x), graph.edges
        own = np.arange(count)
        keys = np.concatenate(
            [sources * count + targets, targets * count + sources, own * count + own]
        )
        keys.sort()
        keys = keys[np.concatenate([[True], keys[1:] != keys[:-1]])]
        return cls(np.searchsorted(keys, np.arange(count + 1) * count), keys % count)

    @classmethod
    def consecutive(cls, sizes: Sequence[int]) -> Self:
        """The nodes of each graph in a merged graph."""
        return cls(np.cumsum([0, *sizes]), np.arange(sum(sizes)))

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    def tables(self) -> tuple[list[Array], Array]:
        """Groups of one size side by side, as tables [size, groups] of members.

        Gathering a table and summing its first axis needs no padding and no scatter, so it is
        fast and gives the same sums every time. Also returns each group's place among the sums.
        """
        sizes = self.sizes
        order = np.argsort(sizes, kind="stable")
        starts, tables, first = self.starts[order], [], 0
        counts = np.bincount(sizes)
        for size in np.flatnonzero(counts).tolist():
            end, step = first + int(counts[size]), max(1, TABLE_ENTRIES // size)
            offsets = np.arange(size)[:, None]
            for at in range(first, end, step):
                tables.append(self.members[starts[at : min(at + step, end)] + offsets])
            first = end
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return tables, places
