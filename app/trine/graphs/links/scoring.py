"""Runs a link model: its encoder once for a graph, and its decoder for each pair."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from trine.graphs.inputs import Inputs
from trine.graphs.links.overlap import Adjacency
from trine.graphs.network import GraphNetwork
from trine.graphs.parsing import Ids
from trine.graphs.spec import PAIRS, GraphSpec
from trine.graphs.structure import Graph, Groups, distinct, scrambled
from trine.runtime.arrays import Array
from trine.runtime.sessions import Runtime

PAIRS_IN_A_RUN = 20_000
SHORTLIST = 200  # of each kind, or five for each link that is asked for
EVERY_CANDIDATE = 3000  # nodes, up to which no shortlist is needed


def link_inputs(spec: GraphSpec, graph: Graph, ids: Ids) -> Inputs:
    """Nodes without features get random signs from their ids. Smoothed, those tell who is near."""
    inputs = Inputs.of(spec, graph, [len(graph.x)], coloured=False)
    if not spec.signature_width:
        return inputs
    hashes = scrambled(np.array([zlib.crc32(str(node).encode()) for node in ids]))
    words = scrambled(hashes[:, None] + np.arange(spec.signature_width // 64, dtype=np.uint64))
    bits = np.unpackbits(words.astype("<u8").view(np.uint8), axis=1)
    return replace(inputs, x=bits * np.float32(2) - 1)


@dataclass(frozen=True)
class Encoded:
    vectors: Array
    neighbours: Groups

    @cached_property
    def adjacency(self) -> Adjacency:
        return Adjacency(self.neighbours)


class LinkScorer:
    def __init__(self, folder: Path, spec: GraphSpec, runtime: Runtime) -> None:
        self._spec = spec
        self.encoder = GraphNetwork(folder, spec, runtime, pooled=False)
        self._decoder = runtime.open(folder / PAIRS, callers=runtime.threads)

    def encode(self, graph: Graph, ids: Ids) -> Encoded:
        inputs = link_inputs(self._spec, graph, ids)
        return Encoded(self.encoder.run(inputs), inputs.neighbours)

    def logits(self, graph: Encoded, pairs: Array) -> Array:
        logits, overlaps = np.empty(pairs.shape[1]), graph.adjacency.overlaps(pairs)
        for start in range(0, len(logits), PAIRS_IN_A_RUN):
            rows = slice(start, start + PAIRS_IN_A_RUN)
            first, second = graph.vectors[pairs[:, rows]]
            feed = {"first": first, "second": second, "overlaps": overlaps[rows]}
            names = [each.name for each in self._decoder.get_inputs()]
            logits[rows] = self._decoder.outputs({name: feed[name] for name in names})[0]
        return logits

    def likeliest(self, graph: Encoded, node: int, top: int) -> tuple[Array, Array]:
        """New neighbours and their logits, best first."""
        candidates = self._candidates(graph, node, max(SHORTLIST, 5 * top))
        logits = self.logits(graph, np.stack([np.full_like(candidates, node), candidates]))
        best = np.argsort(-logits, kind="stable")[:top]
        return candidates[best], logits[best]

    def _candidates(self, graph: Encoded, node: int, count: int) -> Array:
        """In a large graph: the most alike, those with most shared neighbours, and the hubs."""
        adjacency, free = graph.adjacency, np.ones(len(graph.vectors), bool)
        free[np.append(adjacency.of(node), node)] = False
        if len(others := np.flatnonzero(free)) <= EVERY_CANDIDATE:
            return others

        def best(nodes: Array, scores: Array, count: int) -> Array:
            return nodes if len(nodes) <= count else nodes[np.argpartition(-scores, count)[:count]]

        alike = np.einsum("ij,j->i", graph.vectors, graph.vectors[node])[others]
        near, weights = adjacency.near(node)
        parts = [
            best(others, alike, count),
            best(near[free[near]], weights[free[near]], count),
            best(others, adjacency.degrees[others], count // 10),
        ]
        return distinct(np.concatenate(parts))


def probabilities(logits: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))
