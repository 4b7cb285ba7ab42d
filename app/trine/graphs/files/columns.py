"""Tables to raw values, for a fitted model."""

import numpy as np
import polars as pl

from trine.errors import InvalidInput, listing
from trine.graphs.features import OTHER, Codes, Features
from trine.graphs.files.dataset import Dataset
from trine.graphs.files.tables import BLANK_NUMBERS, BLANKS, Table
from trine.graphs.spec import GraphSpec
from trine.graphs.structure import Graph
from trine.runtime.arrays import Array


def raw_graph(data: Dataset, spec: GraphSpec) -> Graph:
    edge_x = graph_x = None
    if spec.edge_features:
        edge_x = raw_values(data.edge_values, spec.edge_features)
    if spec.graph_features:
        given = data.examples if data.graph_values is None else data.graph_values
        graph_x = raw_values(given, spec.graph_features)
    return Graph(raw_values(data.nodes, spec.features), data.edges, edge_x, graph_x)


def raw_values(table: Table, features: Features) -> Array:
    """Columns are found by name. One-hot columns that the table lacks are blank."""
    raw = np.full((len(table), len(features.columns)), np.nan, np.float32)
    if not len(table):
        return raw
    found = {name: column for name in features.places if (column := table.find(name))}
    spread = tuple(f"{name}=" for name in features.categories)
    missing = [name for name in features.places if name not in found]
    needed = [
        name
        for name in missing
        if not name.startswith(spread) and (name in features.required or table.has_header)
    ]
    if needed or (missing and not found):
        raise InvalidInput(f"{table.name} lacks the model's columns {listing(needed or missing)}")
    if strange := [
        name
        for name in table.cells.columns
        if name.startswith(spread) and name not in features.columns
    ]:
        raise InvalidInput(f"{table.name}: the model was trained without {listing(strange)}")
    numeric = [name for name in found if name not in features.levels]
    values, others = table.numbers([found[name] for name in numeric])
    for column, rows in others.items():
        raise table.not_a_number(column, rows[0])
    raw[:, [features.places[name] for name in numeric]] = values
    for name in found.keys() & features.levels.keys():
        raw[:, features.places[name]] = _coded(table.text(found[name]), features.codes[name])
    return raw


def _coded(cells: pl.Series, codes: Codes) -> Array:
    mapping = {level: codes[level] for level in cells.drop_nulls().unique()}
    return cells.replace_strict(mapping, default=None, return_dtype=pl.Float32).to_numpy()


def label_cells(table: Table, column: str) -> pl.Series:
    """The target as text, with null for `NA` and its like."""
    cells = table.text(column)
    lowered = cells.str.to_lowercase()
    others = cells.filter(~lowered.is_in(BLANK_NUMBERS))
    numeric = not others.cast(pl.Float64, strict=False).has_nulls()
    return cells.set(lowered.is_in(BLANK_NUMBERS if numeric else BLANKS).fill_null(False), None)


def targets_of(table: Table, column: str, labels: list[str]) -> Array:
    """Each row's index among `labels`, or its value if there are none. NaN is unlabelled."""
    if not labels:
        values, others = table.numbers([column])
        if others:
            raise table.not_a_number(column, others[column][0])
        return values[:, 0]
    cells = label_cells(table, column)
    classes = _coded(cells, Codes(labels))
    for row in np.flatnonzero(classes == OTHER).tolist():
        raise table.fault(row, column, f"{cells[row]!r} should be in {listing(labels)}")
    return classes
