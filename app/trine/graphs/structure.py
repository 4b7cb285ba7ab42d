"""Who hears from whom. Training and serving both build it here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from trine.runtime import kernels
from trine.runtime.arrays import Array

COUNTED_EDGES = 100_000  # fewer are sorted in a few milliseconds
MOST_TABLES = 2000  # ONNX Runtime's time to collect their results is quadratic


@dataclass(frozen=True)
class Graph:
    """Raw values as `Features` codes them: float32, with NaN for a blank."""

    x: Array  # [nodes, columns]
    edges: Array  # [2, edges] int64, with any repeats
    edge_x: Array | None = None  # [edges, columns]
    graph_x: Array | None = None  # [graphs, columns]
    known: Array | None = None  # [nodes, 1]: training targets, where a model takes them as input
    rim: Array | None = None  # [nodes, 2]: `Groups.totals` where edges were cut off, else NaN

    @property
    def size(self) -> int:
        """A measure of the work and memory that it takes."""
        return int(self.x.size // 16 + len(self.x) + self.edges.shape[1])

    def with_edges(self, kept: Array | slice) -> Self:
        edge_x = None if self.edge_x is None else self.edge_x[kept]
        return replace(self, edges=self.edges[:, kept], edge_x=edge_x)

    def with_nodes(self, rows: Array) -> Self:
        """The given nodes, in that order, and the edges between them."""
        places = np.full(len(self.x), -1)
        places[rows] = np.arange(len(rows))
        known = None if self.known is None else self.known[rows]
        renumbered = replace(self, x=self.x[rows], edges=places[self.edges], known=known, rim=None)
        return renumbered.with_edges(renumbered.edges.min(axis=0) >= 0)


def merged(graphs: Sequence[Graph]) -> Graph:
    """Many graphs as one, with no edge between them."""
    if len(graphs) == 1:
        return graphs[0]

    def joined(name: str, width: int = 0) -> Array | None:
        parts = [getattr(graph, name) for graph in graphs]
        if all(part is None for part in parts):
            return None
        return np.concatenate(
            [
                np.full((len(graph.x), width), np.nan, np.float32) if part is None else part
                for graph, part in zip(graphs, parts, strict=True)
            ]
        )

    offsets = np.cumsum([0, *(len(graph.x) for graph in graphs[:-1])])
    shifts = np.repeat(offsets, [graph.edges.shape[1] for graph in graphs])
    edges = np.concatenate([graph.edges for graph in graphs], axis=1) + shifts
    x = np.concatenate([graph.x for graph in graphs])
    return Graph(
        x, edges, joined("edge_x"), joined("graph_x"), joined("known", 1), joined("rim", 2)
    )


def apart(whole: Graph, sizes: Array) -> list[Graph]:
    """Undoes `merged`."""
    starts = np.cumsum([0, *sizes])
    owners = np.repeat(np.arange(len(sizes)), sizes)[whole.edges[0]]
    whole = whole.with_edges(np.argsort(owners, kind="stable"))
    cuts = np.cumsum([0, *np.bincount(owners, minlength=len(sizes))])
    graphs = []
    for index, start in enumerate(starts[:-1]):
        own = whole.with_edges(slice(cuts[index], cuts[index + 1]))
        graph_x = None if whole.graph_x is None else whole.graph_x[index : index + 1]
        x = whole.x[start : starts[index + 1]]
        graphs.append(Graph(x, own.edges - start, own.edge_x, graph_x))
    return graphs


def ranges(starts: Array, sizes: Array) -> Array:
    """Each range(start, start + size), one after the other."""
    ends = np.cumsum(sizes)
    shifts: Array = np.repeat(starts - ends + sizes, sizes)
    return shifts + np.arange(len(shifts))


def distinct(values: Array) -> Array:
    """In ascending order. On integers, sorting is many times faster than `np.unique`'s hashing."""
    values = np.sort(values, axis=None)
    return values.compress(np.append(True, values[1:] != values[:-1])[: len(values)])


def scrambled(values: Array) -> Array:
    """A 64-bit hash of each integer: SplitMix64's last step. Bundles depend on it."""
    z: Array = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
    z ^= z >> np.uint64(31)
    return z


def row_hashes(rows: Array) -> Array:
    """Equal for equal rows of float32."""
    bits = (rows + np.float32(0)).view(np.uint32)  # adding zero turns −0 into 0
    hashes: Array = np.einsum("ij,j->i", bits, scrambled(np.arange(rows.shape[1])) | np.uint64(1))
    return scrambled(hashes)


@dataclass(frozen=True)
class Groups:
    """Sets in CSR form: group i is members[starts[i]:starts[i + 1]]. Each place is an entry."""

    starts: Array
    members: Array
    edge_x: Array | None = None  # [entries, width]
    weights: Array | None = None  # [entries]

    @classmethod
    def neighbourhoods(
        cls,
        count: int,
        edges: Array,
        edge_x: Array | None = None,
        weights: Array | None = None,
        *,
        directed: bool = False,
    ) -> Self:
        """Each node with its neighbours: the pattern of A + Aᵀ + I.

        Edges with the same ends and values are one edge, and self-loops add nothing. `edge_x`
        gains two flags: the entry runs against its edge's direction, and it is the node's own.
        An entry against the direction weighs 0, so that convolutions hear only from sources.
        """
        (sources, targets), own = edges, np.arange(count)
        if (
            edge_x is None
            and not directed
            and len(sources) >= COUNTED_EDGES
            and kernels.available()
        ):
            from trine.graphs.compiled.neighbours import undirected

            return cls(*undirected(count, edges))
        if edge_x is None and not directed:
            keys = np.concatenate([sources, targets, own]) << 32  # owner ‖ member
            keys |= np.concatenate([targets, sources, own])
            keys = distinct(keys)
            return cls(np.searchsorted(keys, np.arange(count + 1) << 32), keys & 0xFFFFFFFF)
        if edge_x is None:
            edge_x = np.empty((len(sources), 0), np.float32)
        if not directed:
            sources, targets = np.minimum(sources, targets), np.maximum(sources, targets)
        identities = scrambled(sources * count + targets) + row_hashes(edge_x)
        kept = np.unique(identities, return_index=True)[1]
        kept = kept[sources[kept] != targets[kept]]
        members = np.concatenate([sources[kept], targets[kept], own])
        owners = np.concatenate([targets[kept], sources[kept], own])
        order = np.argsort(owners * count + members)
        is_edge = order < 2 * len(kept)
        against = is_edge & (order >= len(kept)) & directed
        origins = np.tile(kept, 2)[order[is_edge]]
        values = np.zeros((len(order), edge_x.shape[1] + 2), np.float32)
        values[is_edge, :-2], values[:, -2], values[:, -1] = edge_x[origins], against, ~is_edge
        strengths = None if weights is None and not directed else (~against).astype(np.float32)
        if weights is not None and strengths is not None:
            strengths[is_edge] *= weights[origins]
        starts = np.append(0, np.cumsum(np.bincount(owners)))
        return cls(starts, members[order], values, strengths)

    @classmethod
    def consecutive(cls, sizes: Sequence[int] | Array) -> Self:
        """The nodes of each graph in a merged graph."""
        starts = np.append(0, np.cumsum(sizes))
        return cls(starts, np.arange(starts[-1]))

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    @cached_property
    def owners(self) -> Array:
        """Each entry's group."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def totals(self) -> Array:
        """[groups, 2] float32: the number of entries, and the sum of their weights."""
        weighed = self.sizes if self.weights is None else np.bincount(self.owners, self.weights)
        return np.stack([self.sizes, weighed], axis=1, dtype=np.float32)

    def entries_of(self, groups: Array) -> Array:
        return ranges(self.starts[groups], self.sizes[groups])

    def tables(self, entries: int) -> tuple[list[Array], list[Array], Array]:
        """Groups of one size side by side, as tables [size, groups] of entries. None may be empty.

        Reducing a table's first axis needs no padding and no scatter, so it is fast and gives the
        same sums every time. Also returns each table's groups, and each group's place in all.
        """
        order = np.argsort(self.sizes, kind="stable")
        starts, counts = self.starts[order], np.bincount(self.sizes)
        room = max(entries, len(self.members) // MOST_TABLES)
        tables, owners, first = [], [], 0
        for size in np.flatnonzero(counts).tolist():
            end, step = first + int(counts[size]), max(1, room // size)
            offsets = np.arange(size)[:, None]
            for at in range(first, end, step):
                tables.append(starts[at : min(at + step, end)] + offsets)
                owners.append(order[at : min(at + step, end)])
            first = end
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return tables, owners, places
