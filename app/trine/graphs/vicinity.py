"""Cuts out of a large graph the part that a few nodes' answers depend on."""

import numpy as np

from trine.graphs.structure import Graph, Groups, distinct
from trine.runtime.arrays import Array


class Vicinity:
    def __init__(self, graph: Graph, totals: Array) -> None:
        """totals: those of the whole graph's neighbourhoods."""
        self._graph, self._totals = graph, totals
        count = graph.edges.shape[1]
        keys = np.sort(graph.edges * count + np.arange(count), axis=None)
        starts = np.searchsorted(keys, np.arange(len(graph.x) + 1) * count)
        self._incident = Groups(starts, keys % max(count, 1))  # each node's edges

    def around(self, asked: Array, hops: int | None, added: Graph | None) -> tuple[Graph, Array]:
        """A graph that gives `asked` the whole one's answers, and its nodes in order.

        `added` has new nodes, numbered after the others, and edges between any nodes. The rim's
        nodes lose edges, so they are told their true degrees.
        """
        graph, count = self._graph, len(self._graph.x)
        new_edges = graph.edges[:, :0] if added is None else added.edges
        new_nodes = count + np.arange(0 if added is None else len(added.x))
        inner = np.arange(count) if hops is None else self._within(asked, hops - 1, new_edges)
        inner = distinct(np.concatenate([inner, new_nodes, new_edges.ravel()]))
        cut = graph.with_edges(self._edges_at(inner))
        nodes = distinct(np.append(inner, cut.edges))
        old = nodes[: len(nodes) - len(new_nodes)]
        rim = _padded(self._totals[old], len(nodes))
        rim[np.searchsorted(nodes, inner)] = np.nan
        x, edge_x = graph.x[old], cut.edge_x
        if added is not None:
            x = np.concatenate([x, added.x])
            if edge_x is not None and added.edge_x is not None:
                edge_x = np.concatenate([edge_x, added.edge_x])
        edges = np.searchsorted(nodes, np.hstack([cut.edges, new_edges]))
        known = None if graph.known is None else _padded(graph.known[old], len(nodes))
        return Graph(x, edges, edge_x, known=known, rim=rim), nodes

    def _edges_at(self, nodes: Array) -> Array:
        entries = self._incident.entries_of(nodes[nodes < len(self._graph.x)])
        return distinct(self._incident.members[entries])

    def _within(self, nodes: Array, hops: int, new_edges: Array) -> Array:
        seen = frontier = distinct(nodes)
        for _ in range(hops):
            stored = self._graph.edges[:, self._edges_at(frontier)]
            new = new_edges[:, np.isin(new_edges, frontier).any(axis=0)]
            frontier = np.setdiff1d(distinct(np.append(stored, new)), seen, assume_unique=True)
            seen = np.append(seen, frontier)
        return seen


def _padded(rows: Array, count: int) -> Array:
    return np.concatenate([rows, np.full((count - len(rows), rows.shape[1]), np.nan, np.float32)])
