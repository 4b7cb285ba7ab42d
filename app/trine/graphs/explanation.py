"""Finds what a prediction rests on, by leaving parts of the graph out and asking again."""

from collections.abc import Awaitable, Callable

import numpy as np

from trine.errors import TooLarge
from trine.graphs.structure import Graph
from trine.runtime.arrays import Array

MOST_SIZE = 5_000_000  # of the graph that is run again, in the units of `Graph.size`
WORK = 2_000_000  # in one round, likewise
FEWEST_RUNS, MOST_RUNS = 16, 256


async def strongest(
    suspects: Array, size: int, effects_without: Callable[[list[Array]], Awaitable[Array]]
) -> tuple[Array, Array]:
    """The suspects whose absence changes the answer most, strongest first, and their effects.

    Too many to try one by one are left out in groups, and the strongest quarter goes on.
    """
    if size > MOST_SIZE:
        raise TooLarge("the part of the graph that this answer depends on is too large to explain")
    if not suspects.size:
        return suspects, np.empty(0)
    runs = int(np.clip(WORK // size, FEWEST_RUNS, MOST_RUNS))
    while True:
        groups = np.array_split(suspects, min(runs, len(suspects)))
        effects = await effects_without(groups)
        order = np.argsort(-np.abs(effects), kind="stable")
        if len(groups) == len(suspects):
            return suspects[order], effects[order]
        suspects = np.concatenate([groups[index] for index in order[: runs // 4]])


def neighbours_of_node(graph: Graph, node: int) -> Array:
    ends = graph.edges[:, (graph.edges == node).any(axis=0)]
    return np.setdiff1d(ends, [node])


def without_links(graph: Graph, node: int, neighbours: Array) -> Graph:
    cut = (graph.edges == node).any(axis=0) & np.isin(graph.edges, neighbours).any(axis=0)
    return graph.with_edges(~cut)


def without_nodes(graph: Graph, nodes: Array) -> Graph:
    return graph.with_nodes(np.delete(np.arange(len(graph.x)), nodes))
