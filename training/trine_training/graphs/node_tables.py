"""A graph from a table of nodes and a table of edges."""

import logging
import re
from pathlib import Path

import numpy as np
import polars as pl

from trine.errors import InvalidInput, listing
from trine.graphs.parsing import Ids
from trine.graphs.structure import Graph
from trine.runtime.onnx_graph import Array
from trine_training.graphs.data import Labelled, Split, classes_of, complete_split
from trine_training.graphs.tables import Table, read_table

log = logging.getLogger(__name__)

PARTS = (("train", "training"), ("val", "valid", "validation", "dev"), ("test", "testing"))


def read_node_tables(nodes: Path, edges: Path, target: str, seed: int) -> tuple[Labelled, Ids]:
    """The id is the `id` column, or else the first. Other columns are numeric features."""
    table = read_table(nodes)
    names = [name for name in table.cells.columns if name != "unnamed"]  # a saved row index
    if (label_column := table.find(target)) is None:
        raise InvalidInput(f"{nodes.name} has no column {target!r}; it has {listing(names)}")
    id_column = table.find("id", "node_id", "node") or table.cells.columns[0]
    if id_column == label_column:
        raise InvalidInput(f"{nodes.name} needs an `id` column beside {target!r}")
    split_column = table.find("split")
    edge_table = read_table(edges)
    table = _without_totals(table, id_column, label_column, edge_table)
    ids = _ids(table, id_column)
    labels, classes = classes_of(table.cells[label_column].to_list(), f"column {label_column!r}")
    columns = [name for name in names if name not in (id_column, label_column, split_column)]
    raw = table.numbers(columns)
    if (empty := np.flatnonzero(np.isnan(raw).all(axis=0))).size:
        raise InvalidInput(
            f"{nodes.name}: remove the empty columns {listing(np.take(columns, empty))}"
        )
    given = _split(table, split_column, classes) if split_column else None
    graph = Graph(raw, _edges(edge_table, ids))
    log.info("%d nodes named by %r, and %d edges.", len(ids), id_column, graph.edges.shape[1])
    log.info("%d features: %s", len(columns), listing(columns))
    data = Labelled([graph], columns, labels, classes, complete_split(classes, given, seed))
    whole_numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", node) for node in ids)
    return data, [int(node) for node in ids] if whole_numbers else ids.to_list()


def _without_totals(table: Table, id_column: str, label_column: str, edges: Table) -> Table:
    """A spreadsheet's last row of sums is no node: it has no class, and no edge names it."""
    for name, label in table.cells.select(id_column, label_column).tail(1).rows():
        totals = label is None and re.fullmatch(r"(?i)(grand )?(totals?|sum):?", name or "")
        if totals and not any(name in column for column in edges.cells):
            log.info("%s: left out the last row, %r.", table.name, name)
            return Table(table.name, table.cells[:-1], table.lines[:-1])
    return table


def _ids(table: Table, column: str) -> pl.Series:
    ids = table.cells[column]
    if ids.has_nulls():
        raise table.fault(ids.is_null().arg_true()[0], column, "the id is blank")
    if (repeats := (~ids.is_first_distinct()).arg_true()).len():
        raise table.fault(repeats[0], column, f"the id {ids[repeats[0]]!r} is repeated")
    return ids


def _split(table: Table, column: str, classes: Array) -> Split:
    names = table.cells[column].str.to_lowercase()
    known = [name for part in PARTS for name in part]
    if (odd := (~names.is_in(known)).arg_true()).len():
        raise table.fault(odd[0], column, f"{names[odd[0]]!r} should be train, val, test or blank")
    marks = (names.is_in(part).fill_null(False).to_numpy() for part in PARTS)
    split = Split(*(np.flatnonzero(marked & (classes >= 0)) for marked in marks))
    if len(split.train) < 2:
        raise InvalidInput(f"{table.name}: column {column!r} marks too few labelled rows `train`")
    return split


def _edges(table: Table, ids: pl.Series) -> Array:
    """The `source` and `target` columns, or else the first two. The header may be absent."""
    named = table.find("source", "src", "from"), table.find("target", "dst", "to")
    columns = [name for name in named if name]
    if len(columns) < 2:
        columns = [name for name in table.cells.columns if name != "unnamed"][:2]
    positions, ends = pl.int_range(len(ids), eager=True), []
    for column in columns:
        cells = table.cells[column]
        found = cells.replace_strict(ids, positions, default=None, return_dtype=pl.Int64)
        if found.has_nulls():
            row = found.is_null().arg_true()[0]
            raise table.fault(row, column, f"no node has the id {cells[row] or ''!r}")
        ends.append(found.to_numpy())
    if len(ends) < 2:
        raise InvalidInput(f"{table.name} needs the columns `source` and `target`")
    if None in named and all(column in ids for column in columns):  # the "header" is an edge
        first = [[ids.index_of(node)] for node in columns]
        return np.hstack([np.array(first), np.stack(ends)])
    return np.stack(ends)
