"""`trine predict` and `trine evaluate`: a model over a whole file, with no server."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from trine.errors import InvalidInput
from trine.graphs.files.columns import raw_graph, targets_of
from trine.graphs.files.dataset import PARTS, Dataset
from trine.graphs.files.node_tables import read_edge_table
from trine.graphs.files.readers import is_document, read_graphs, read_nodes
from trine.graphs.links.scoring import LinkScorer, probabilities
from trine.graphs.network import GraphNetwork
from trine.graphs.nodes import with_known
from trine.graphs.parsing import positions, rows_of
from trine.graphs.spec import STORED_GRAPH, GraphSpec
from trine.graphs.stored import load_graph
from trine.graphs.structure import Graph, apart
from trine.runtime.arrays import Array
from trine.runtime.bundle import Bundle
from trine.runtime.result_tables import prediction_table
from trine.runtime.scores import measure
from trine.runtime.sessions import Runtime

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Predicted:
    spec: GraphSpec
    data: Dataset
    outputs: Array  # a row for each example

    def table(self) -> pl.DataFrame:
        """A row for each row of the file. One that was skipped has only its `error`."""
        answers = prediction_table(self.outputs, self.spec.labels)
        names, skipped = self.data.names, self.data.skipped
        if skipped:
            errors = pl.Series("error", [skipped.get(row) for row in range(len(names))])
            places = (errors.is_null().cum_sum().cast(pl.Int64) - 1).set(errors.is_not_null(), None)
            answers = answers.select(pl.all().gather(places)).with_columns(errors)
        return names.drop(answers.columns, strict=False).hstack(answers)

    def scores(self, target: str | None) -> dict[str, float]:
        """On the labelled rows, or on those that a `split` column marks `test`."""
        table, labels = self.data.examples, self.spec.labels
        column = self.data.target_column(target or self.data.target or self.spec.target)
        targets, parts = targets_of(table, column, labels), self.data.parts()
        rows = ~np.isnan(targets)
        if parts is not None and (test := parts == len(PARTS) - 1).any():
            log.info("Scoring the rows marked `test`.")
            rows &= test
        if not rows.any():
            raise InvalidInput(f"{table.name}: column {column!r} has no labelled row to score")
        scores = measure(self.outputs[rows], targets[rows], numeric=not labels)
        return scores | {"examples": int(rows.sum())}


def predict(bundle: Bundle, runtime: Runtime, path: Path, edges: Path | None) -> Predicted:
    kind, _, answer = bundle.manifest.task.partition("-")
    if kind not in ("node", "graph") or answer == "generation":
        raise InvalidInput(
            f"{bundle.name} does {bundle.manifest.task}; name a model of nodes or whole graphs"
        )
    spec = bundle.spec(GraphSpec)
    network = GraphNetwork(bundle.folder, spec, runtime, pooled=kind == "graph")
    if kind == "node":
        return _predict_nodes(network, spec, bundle.folder, path, edges)
    data = read_graphs(path)
    if data.molecules and not spec.molecules:
        raise InvalidInput(f"{bundle.name} was not trained on SMILES")
    assert data.sizes is not None
    return Predicted(spec, data, network.in_batches(apart(raw_graph(data, spec), data.sizes)))


def predict_links(bundle: Bundle, runtime: Runtime, path: Path) -> pl.DataFrame:
    """The pairs of an edge table, in the stored graph."""
    graph, ids = load_graph(bundle.folder / STORED_GRAPH)
    data = read_edge_table(path, pl.Series(map(str, ids), dtype=pl.String))
    names = data.names.to_series()
    pairs = rows_of(names.to_list(), positions(ids), ids, path.name)[data.edges]
    scorer = LinkScorer(bundle.folder, bundle.spec(GraphSpec), runtime)
    chances = probabilities(scorer.logits(scorer.encode(graph, ids), pairs))
    sources, targets = (names[each] for each in data.edges)
    return pl.DataFrame({"source": sources, "target": targets, "probability": chances})


def _predict_nodes(
    network: GraphNetwork, spec: GraphSpec, folder: Path, path: Path, edges: Path | None
) -> Predicted:
    stored, ids = load_graph(folder / STORED_GRAPH)
    stored_ids, places = pl.Series(map(str, ids), dtype=pl.String), positions(ids)
    data = read_nodes(path, edges, spec.target, stored_ids)
    names = data.names.to_series()
    if (edges or is_document(path)) and data.edges.max(initial=0) < len(names):
        log.info("Every edge lies within %s, so it is a graph of its own.", path.name)
        graph, rows = raw_graph(data, spec), np.arange(len(names))
        if stored.known is not None:
            graph = with_known(graph, names.to_list(), places, stored.known)
    else:
        rows = np.array([places.get(name, -1) for name in names])
        new = rows < 0
        rows[new] = len(ids) + np.arange(new.sum())
        log.info("%d rows are stored nodes, and %d are new.", (~new).sum(), new.sum())
        only_ids = not new.any() and not any(map(data.nodes.find, spec.features.places))
        given = replace(data, nodes=data.nodes.rows(rows[:0])) if only_ids else data
        graph = _joined(stored, raw_graph(given, spec), rows)
    return Predicted(spec, data, network([graph])[0][rows])


def _joined(stored: Graph, given: Graph, rows: Array) -> Graph:
    """The stored graph with the given values at `rows`, and with the given edges too."""
    room = ((0, max(0, rows.max() + 1 - len(stored.x))), (0, 0))
    x = np.pad(stored.x, room)
    x[rows[: len(given.x)]] = given.x
    edges = np.hstack([stored.edges, np.append(rows, np.arange(len(stored.x)))[given.edges]])
    edge_x = known = None
    if stored.edge_x is not None and given.edge_x is not None:
        edge_x = np.concatenate([stored.edge_x, given.edge_x])
    if stored.known is not None:
        known = np.pad(stored.known, room, constant_values=np.nan)
    return Graph(x, edges, edge_x, known=known)
