"""A network's inputs, from raw graphs. Training and serving both prepare them here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from trine.graphs.features import FARTHEST
from trine.graphs.spec import GraphSpec
from trine.graphs.structure import Graph, Groups, row_hashes, scrambled
from trine.runtime.arrays import Array

COLOUR_ROUNDS = 4


@dataclass(frozen=True)
class Inputs:
    x: Array  # [nodes, spec.node_width]
    neighbours: Groups
    totals: Array  # [nodes, 2]: `neighbours.totals` as they are in the whole graph
    members: Groups  # each graph's nodes
    graph_x: Array | None = None  # [graphs, spec.graph_width]
    colours: Array | None = None  # [nodes, COLOUR_ROUNDS + 1]

    @classmethod
    def of(
        cls, spec: GraphSpec, whole: Graph, sizes: Sequence[int] | Array, *, coloured: bool
    ) -> Self:
        x, graph_x = spec.features.scaled(whole.x), None
        if spec.known_targets and whole.known is not None:
            x = np.hstack([x, spec.known_targets.scaled(whole.known)])
        if spec.graph_features and whole.graph_x is not None:
            graph_x = spec.graph_features.scaled(whole.graph_x)
        neighbours = neighbours_of(spec, whole)
        totals = neighbours.totals
        if whole.rim is not None:
            totals = np.where(np.isnan(whole.rim), totals, whole.rim)
        colours = _colours(spec, x, neighbours) if coloured else None
        return cls(x, neighbours, totals, Groups.consecutive(sizes), graph_x, colours)


def neighbours_of(spec: GraphSpec, graph: Graph) -> Groups:
    edge_x = weights = None
    if spec.edge_features and graph.edge_x is not None:
        edge_x = spec.edge_features.scaled(graph.edge_x)
        if spec.weight:
            given = graph.edge_x[:, spec.edge_features.places[spec.weight.column]]
            relative = given.astype(np.float64) / spec.weight.typical
            weights = np.nan_to_num(relative, nan=1).clip(0, FARTHEST)
    return Groups.neighbourhoods(len(graph.x), graph.edges, edge_x, weights, directed=spec.directed)


def _colours(spec: GraphSpec, x: Array, neighbours: Groups) -> Array:
    """Weisfeiler-Lehman colours: c′_i = hash(c_i, {(c_j, e_ij)}), from the discrete features.

    On a molecule, these are the substructures of an extended-connectivity fingerprint.
    """
    bonds: Array | np.uint64 = np.uint64(0)
    if neighbours.edge_x is not None:
        discrete = spec.edge_features.discrete.tolist() if spec.edge_features else []
        bonds = row_hashes(neighbours.edge_x.take([*discrete, -2], axis=1))
    rounds = [row_hashes(x.take(spec.features.discrete, axis=1))]
    for _ in range(COLOUR_ROUNDS):
        heard = scrambled(rounds[-1][neighbours.members] + bonds)
        rounds.append(scrambled(rounds[-1] + np.add.reduceat(heard, neighbours.starts[:-1])))
    return np.asarray(np.stack(rounds, axis=1) >> np.uint64(33), np.int64)
