"""Parts of the training data that fit one step: some graphs, or some nodes' sampled vicinity."""

from dataclasses import replace

import numpy as np

from trine.graphs.inputs import Inputs
from trine.graphs.structure import Groups, distinct
from trine.runtime.arrays import Array


def graphs_of(whole: Inputs, chosen: Array) -> Inputs:
    nodes = whole.members.entries_of(chosen)
    part = _part(whole, nodes, whole.neighbours.entries_of(nodes), whole.neighbours.sizes[nodes])
    return replace(
        part,
        members=Groups.consecutive(whole.members.sizes[chosen]),
        graph_x=None if whole.graph_x is None else whole.graph_x[chosen],
    )


def sampled(
    whole: Inputs, seeds: Array, fanouts: list[int], generator: np.random.Generator
) -> Inputs:
    """The seeds first, then for each hop some of the neighbours (Hamilton et al. 2017)."""
    groups, seen = whole.neighbours, np.zeros(len(whole.x), bool)
    frontier, nodes, entries, sizes = seeds, [], [], []
    for fanout in [*fanouts, 0]:
        seen[frontier] = True
        own, others = _own_entries(groups, frontier), groups.sizes[frontier] - 1
        # Evenly spaced from a random offset, so that each has the same chance and none repeats.
        steps = np.arange(fanout) + generator.random((len(frontier), 1))
        picks = (steps * np.maximum(others / max(fanout, 1), 1)[:, None]).astype(np.int64)
        taken = np.hstack([np.ones((len(frontier), 1), bool), picks < others[:, None]])
        picks += groups.starts[frontier, None]
        chosen = np.hstack([own[:, None], picks + (picks >= own[:, None])])[taken]
        nodes.append(frontier)
        entries.append(chosen)
        sizes.append(taken.sum(axis=1))
        heard = groups.members[chosen]
        frontier = distinct(heard[~seen[heard]])
    return _part(whole, *map(np.concatenate, (nodes, entries, sizes)))


def _own_entries(groups: Groups, nodes: Array) -> Array:
    """A binary search in each node's group, whose members are in ascending order."""
    low, high = groups.starts[nodes], groups.starts[nodes + 1] - 1
    while (low < high).any():
        middle = (low + high) // 2
        below = groups.members[middle] < nodes
        low, high = np.where(below, middle + 1, low), np.where(below, high, middle)
    return np.asarray(low)


def _part(whole: Inputs, nodes: Array, entries: Array, sizes: Array) -> Inputs:
    def rows(values: Array | None, chosen: Array) -> Array | None:
        return None if values is None else values.take(chosen, axis=0)

    places = np.empty(len(whole.x), np.int64)  # only the pages that are written cost anything
    places[nodes] = np.arange(len(nodes))
    groups = whole.neighbours
    neighbours = Groups(
        np.append(0, np.cumsum(sizes)),
        places[groups.members[entries]],
        rows(groups.edge_x, entries),
        rows(groups.weights, entries),
    )
    return Inputs(
        whole.x.take(nodes, axis=0),
        neighbours,
        whole.totals.take(nodes, axis=0),
        Groups.consecutive([len(nodes)]),
        colours=rows(whole.colours, nodes),
    )
