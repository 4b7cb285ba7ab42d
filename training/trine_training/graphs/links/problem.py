"""A graph's edges, split into those that pass messages and those that are predicted."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from trine.errors import InvalidInput
from trine.graphs.files.columns import raw_graph
from trine.graphs.files.node_tables import read_edge_table
from trine.graphs.files.readers import is_document, read_nodes
from trine.graphs.inputs import Inputs, neighbours_of
from trine.graphs.links.scoring import link_inputs
from trine.graphs.parsing import Ids
from trine.graphs.spec import GraphSpec
from trine.graphs.structure import Graph, distinct
from trine.runtime.arrays import Array
from trine_training.graphs.fitting import fit_features
from trine_training.graphs.problem import Reading, describe_columns, ids_of

log = logging.getLogger(__name__)

FEWEST_EDGES = 40
MOST_HELD_OUT = 20_000  # edges of the test part, or of a fold
SIGNATURE_WIDTH = 256


@dataclass(frozen=True)
class Pairs:
    """Edges, and pairs that are none. The two kinds weigh the same in all."""

    linked: Array  # [2, count]
    unlinked: Array

    @property
    def both(self) -> Array:
        return np.hstack([self.linked, self.unlinked])

    @property
    def truths(self) -> Array:
        return np.repeat([True, False], [self.linked.shape[1], self.unlinked.shape[1]])


@dataclass(frozen=True)
class LinkProblem:
    spec: GraphSpec
    whole: Graph  # with each edge once
    ids: Ids
    train: Array  # only these edges pass messages, until the model is served
    validation: Pairs
    test: Pairs

    @property
    def known(self) -> Graph:
        return replace(self.whole, edges=self.train)

    @cached_property
    def inputs(self) -> Inputs:
        return link_inputs(self.spec, self.known, self.ids)

    @cached_property
    def folds(self) -> list[tuple[Inputs, Array]]:
        """The graph less some training edges, and those edges. A model that saw the very edge
        that it is asked about would learn only to look for it."""
        count, folds = self.train.shape[1], []
        size = min(count // 10, MOST_HELD_OUT)
        for start in range(0, size * (10 if count < 2_000_000 else 3), size):
            hidden = slice(start, start + size)
            rest = replace(self.whole, edges=np.delete(self.train, hidden, axis=1))
            groups = neighbours_of(self.spec, rest)
            inputs = replace(self.inputs, neighbours=groups, totals=groups.totals)
            folds.append((inputs, self.train[:, hidden]))
        return folds

    @cached_property
    def _keys(self) -> Array:
        return keys_of(self.train, len(self.ids))

    def unlinked(self, count: int, generator: np.random.Generator) -> Array:
        """For training, which knows nothing of the held-out edges."""
        return _unlinked(self._keys, len(self.ids), count, generator)


def keys_of(edges: Array, nodes: int) -> Array:
    """One number for each undirected edge, ascending. Self-loops are left out."""
    low, high = np.sort(edges, axis=0)
    return distinct((low * nodes + high)[low != high])


def _unlinked(keys: Array, nodes: int, count: int, generator: np.random.Generator) -> Array:
    found = np.empty((2, 0), np.int64)
    while found.shape[1] < count:
        low, high = pairs = np.sort(generator.integers(nodes, size=(2, 2 * count)), axis=0)
        linked = keys.take(keys.searchsorted(low * nodes + high), mode="clip") == low * nodes + high
        found = np.hstack([found, pairs[:, (low != high) & ~linked]])
    return found[:, :count]


def pose_links(edges: Path, nodes: Path | None, reading: Reading, seed: int) -> LinkProblem:
    if nodes:
        data = read_nodes(nodes, None if nodes == edges else edges, None)
    else:
        data = read_nodes(edges, None, None) if is_document(edges) else read_edge_table(edges)
    reading.check([data.nodes, data.edge_values])
    features = fit_features(
        data.nodes.without(data.nodes.find("split")),
        drop=reading.drop,
        categorical=reading.categorical,
        binary_blanks=reading.binary_blanks,
    )
    width = 0 if features.places else SIGNATURE_WIDTH
    spec, ids = (
        GraphSpec(layer="", labels=[], features=features, signature_width=width),
        ids_of(data),
    )
    keys, generator = keys_of(data.edges, len(ids)), np.random.default_rng(seed)
    if len(keys) < FEWEST_EDGES:
        raise InvalidInput(f"{len(keys)} edges are too few to hold some out; give {FEWEST_EDGES}")
    if len(keys) > 0.45 * len(ids) * (len(ids) - 1):
        raise InvalidInput("nine in ten pairs of nodes are linked already; keep the strong edges")
    whole = replace(raw_graph(data, spec), edges=np.stack(np.divmod(keys, len(ids))))
    tested = min(len(keys) // 10, MOST_HELD_OUT)
    test, validation, train = np.split(
        generator.permutation(whole.edges, axis=1), [tested, tested + tested // 2], axis=1
    )
    log.info("%s", f"{len(ids):,} nodes and {len(keys):,} undirected edges.")
    log.info(
        "%d edges train, %d validate and %d test.", *(x.shape[1] for x in (train, validation, test))
    )
    describe_columns("Node", features)
    # More unlinked pairs than edges cost little, and steady a small graph's scores.
    held = (
        Pairs(part, _unlinked(keys, len(ids), max(part.shape[1], 5000), generator))
        for part in (validation, test)
    )
    return LinkProblem(spec, whole, ids, train, *held)
