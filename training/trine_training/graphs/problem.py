"""From a file's tables to what a network learns from."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from trine.errors import InvalidInput, listing
from trine.graphs.features import Features
from trine.graphs.files.columns import raw_graph, targets_of
from trine.graphs.files.dataset import Dataset
from trine.graphs.files.tables import Table
from trine.graphs.inputs import Inputs
from trine.graphs.parsing import Ids
from trine.graphs.spec import GraphSpec, Weight
from trine.graphs.structure import Graph
from trine.runtime.arrays import Array
from trine_training.graphs.fitting import fit_features, labels_of
from trine_training.graphs.sparse import is_sparse
from trine_training.graphs.splits import Split, split_of
from trine_training.recipe import fingerprint

log = logging.getLogger(__name__)

WEIGHT_NAMES = ("weight", "value")  # d3 says `value`
IMBALANCED = 0.75  # the share of the commonest class from which accuracy says little


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The user's choices about the columns."""

    target: str | None = None
    numeric: bool | None = None  # None lets the values decide
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    directed: bool = False
    binary_blanks: bool = True  # older checkpoints' networks have no inputs for their flags

    def check(self, tables: Sequence[Table]) -> None:
        for name in (*self.drop, *self.categorical):
            if not any(table.find(name) for table in tables):
                raise InvalidInput(f"--drop or --categorical: no column is named {name!r}")


@dataclass(frozen=True)
class Problem:
    spec: GraphSpec
    raw: Graph
    sizes: Array | None  # the nodes of each graph, if graphs are the examples
    targets: Array  # for each example: a class's index or a value, or NaN
    split: Split
    ids: Ids = ()

    @property
    def pooled(self) -> bool:
        return self.sizes is not None

    @property
    def numeric(self) -> bool:
        return not self.spec.labels

    @cached_property
    def inputs(self) -> Inputs:
        sizes = [len(self.raw.x)] if self.sizes is None else self.sizes
        return Inputs.of(self.spec, self.raw, sizes, coloured=self.pooled)

    @cached_property
    def sparse(self) -> bool:
        return not self.pooled and is_sparse(self.inputs.x)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.raw.x, self.raw.edges, self.targets, self.split.train)

    @cached_property
    def other_input(self) -> str:
        """What `fingerprint` leaves out, and cannot gain without disowning stored checkpoints."""
        values = (b"" if each is None else each for each in (self.raw.edge_x, self.raw.graph_x))
        return fingerprint(*values, bytes([self.spec.directed]))

    @cached_property
    def moments(self) -> tuple[float, float]:
        """Of a numeric target, which networks learn standardised."""
        seen = self.targets[self.split.train].astype(np.float64)
        return float(seen.mean()), float(seen.std()) or 1.0

    @cached_property
    def metric(self) -> str:
        """What the models are judged by."""
        if self.numeric:
            return "rmse"
        seen = np.bincount(self.targets[self.split.train].astype(np.int64))
        held = (self.targets[rows] for rows in (self.split.validation, self.split.test))
        mixed = all(each.min() < each.max() for each in held)
        return "auc" if mixed and seen.max() >= IMBALANCED * seen.sum() else "accuracy"


def pose(data: Dataset, reading: Reading, seed: int, *, edge_values: bool = True) -> Problem:
    """Without `edge_values`, only the edges' weights are used."""
    examples, pooled = data.examples, data.sizes is not None
    tables = [examples, data.nodes, data.edge_values]
    reading.check(tables)
    target = data.target_column(reading.target)
    numeric = True if target == "graph_attributes" and reading.numeric is None else reading.numeric
    labels = labels_of(examples, target, numeric=numeric)
    targets = targets_of(examples, target, labels)
    split = split_of(targets, data.parts(), data.families, seed)
    reserved = target, examples.find("split")

    def fitted(table: Table, drop: Sequence[str] = (), *, named_rows: bool = True) -> Features:
        return fit_features(
            table,
            drop=[*drop, *reading.drop],
            categorical=reading.categorical,
            one_hot=data.categories,
            named_rows=named_rows,
            binary_blanks=reading.binary_blanks,
        )

    nodes = fitted(data.nodes if pooled else data.nodes.without(*reserved), named_rows=not pooled)
    weight = data.edge_values.find(*WEIGHT_NAMES)
    columns = data.edge_values.cells.columns
    unused = [name for name in columns if name != weight and not edge_values]
    edges = fitted(data.edge_values, unused, named_rows=not pooled)
    edges.dropped |= dict.fromkeys(unused, "this layer takes none")
    whole = None if data.graph_values is None else fitted(data.graph_values.without(*reserved))
    spec = GraphSpec(
        layer="",
        target=target,
        labels=labels,
        features=nodes,
        edge_features=edges if edges.places else None,
        graph_features=whole if whole and whole.places else None,
        directed=reading.directed,
        molecules=data.molecules,
    )
    raw = raw_graph(data, spec)
    if weight in edges.places and weight not in edges.levels and raw.edge_x is not None:
        weights = raw.edge_x[:, edges.places[weight]]
        if not (weights < 0).any() and (weights > 0).any():
            spec.weight = Weight(column=weight, typical=float(weights[weights > 0].mean()))
    problem = Problem(spec, raw, data.sizes, targets, split, () if pooled else ids_of(data))
    _describe(problem, data, {"Node": nodes, "Edge": edges, "Graph": whole})
    return problem if pooled or nodes.places else _with_known_targets(problem)


def ids_of(data: Dataset) -> Ids:
    return as_written(data.names.to_series())


def as_written(cells: pl.Series) -> list[int | str]:
    """For JSON: integers if every cell is one, and else text."""
    whole_numbers = cells.str.contains(r"^(0|-?[1-9][0-9]{0,14})$").all()
    return list(map(int, cells)) if whole_numbers else cells.to_list()


def _with_known_targets(problem: Problem) -> Problem:
    """Without features, what is known of a node is its place among the labelled ones."""
    known = np.full((len(problem.targets), 1), np.nan, np.float32)
    known[problem.split.train, 0] = problem.targets[problem.split.train]
    features = Features(columns=["target"], required=[], fill=[])
    if problem.numeric:
        mean, scale = problem.moments
        features.fill, features.mean, features.scale = [mean], [mean], [scale]
        features.flagged = ["target"]
    else:
        features.levels = {"target": problem.spec.labels}
    log.info("The nodes have no features, so each learns from the training targets around it.")
    spec = problem.spec.model_copy(update={"known_targets": features})
    return replace(problem, spec=spec, raw=replace(problem.raw, known=known))


def _describe(problem: Problem, data: Dataset, fitted: dict[str, Features | None]) -> None:
    spec, split, (nodes, edges) = (
        problem.spec,
        problem.split,
        (len(data.nodes), data.edges.shape[1]),
    )
    kind = "directed" if spec.directed else "undirected"
    owner = f"{len(data.examples):,} graphs with " if problem.pooled else ""
    named = "" if problem.pooled else f" named by {data.names.columns[0]!r},"
    log.info("%s", f"{owner}{nodes:,} nodes{named} and {edges:,} {kind} edges.")
    values = f"classes {listing(spec.labels)}" if spec.labels else "a number"
    log.info("Target %r: %s. --task changes this.", spec.target, values)
    log.info("%d train, %d validate and %d test.", *map(len, vars(split).values()))
    if data.molecules:
        others = data.examples.without(spec.target, data.examples.find("split")).cells.columns
        log.info("Features come from the SMILES alone. Columns not used: %s.", listing(others))
        return
    for of, features in fitted.items():
        if features:
            describe_columns(of, features)
    if spec.weight:
        log.info("Edges are weighted by %r.", spec.weight.column)


def describe_columns(of: str, features: Features) -> None:
    if not features.columns:
        return
    used = (
        f"{name} ({len(features.levels[name])} categories)" if name in features.levels else name
        for name in features.places
    )
    log.info("%s columns used (%d): %s.", of, len(features.places), listing(used, 40))
    reasons = defaultdict(list)
    for name, reason in features.dropped.items():
        reasons[reason].append(name)
    for reason, names in reasons.items():
        log.info("%s columns dropped (%s): %s.", of, reason, listing(names, 40))
