"""A graph from a table of nodes and a table of edges."""

import logging
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from trine.errors import InvalidInput
from trine.graphs.files.dataset import Dataset
from trine.graphs.files.tables import UNNAMED, Table, read_table
from trine.runtime.arrays import Array

log = logging.getLogger(__name__)

ID_NAMES = ("id", "node_id", "node")
ROW_NAMES = ("edge_id", "index")
END_NAMES = (("source", "src", "from"), ("target", "dst", "to"))


def read_node_tables(
    nodes: Path, edges: Path | None, target: str | None, others: pl.Series | None = None
) -> Dataset:
    """Edges may name `others` too, which are numbered after the table's nodes."""
    table, edge_table = read_table(nodes), read_table(edges, header=False) if edges else None
    if not len(table):
        raise InvalidInput(f"{table.name} has no rows below its header")
    label = table.find(target) if target else None
    id_column = table.find(*ID_NAMES) or _named_by_edges(table.without(label), edge_table)
    if id_column is None or id_column == label:
        raise InvalidInput(f"{table.name} needs an `id` column beside {target!r}")
    others = pl.Series(dtype=pl.String) if others is None else others
    if edge_table is not None:
        edge_table = _with_any_header(edge_table, pl.concat([table.text(id_column), others]))
    table = _without_totals(table, id_column, edge_table)
    ids = checked_ids(table, id_column)
    ends, edge_values = np.empty((2, 0), np.int64), Table.of("the edges", pl.DataFrame(), "line")
    if edge_table is not None:
        known, columns = pl.concat([ids, others]), _end_columns(edge_table)
        ends = np.stack([positions_in(known, edge_table, column) for column in columns])
        edge_values = edge_table.without(*columns, UNNAMED)
    return Dataset(
        examples=table,
        names=ids.to_frame(),
        nodes=table.without(id_column, UNNAMED),
        edges=ends,
        edge_values=edge_values,
    )


def read_edge_table(edges: Path, known: pl.Series | None = None) -> Dataset:
    """A graph of the nodes that its edges name, in the order in which they first appear.

    `known` ids only help to tell a header from an edge.
    """
    table = _with_any_header(read_table(edges, header=False), known)
    columns = _end_columns(table)
    if not len(table):
        raise InvalidInput(f"{table.name} has no rows below its header")
    for column in table.cells.columns:
        if (table.text(column)[0] or "").lower() == END_NAMES[0][0] and not table.find(
            *END_NAMES[0]
        ):
            raise table.fault(0, column, "this is a second header; delete the one above it")
    log.info("%s: edges join %r and %r.", table.name, *columns)
    # pandas writes 7 as 7.0 in a column that once had a blank.
    whole = (table.text(each).str.replace(r"^(\d+)\.0$", "$1") for each in columns)
    table = replace(table, cells=table.cells.with_columns(whole))
    ends = pl.concat([table.text(each) for each in columns])
    ids = (
        ends[np.arange(len(ends)).reshape(2, -1).T.ravel()].drop_nulls().unique(maintain_order=True)
    )
    nodes = Table.of(table.name, pl.DataFrame(), "node", len(ids))
    return Dataset(
        examples=nodes,
        names=ids.alias("id").to_frame(),
        nodes=nodes,
        edges=np.stack([positions_in(ids, table, each) for each in columns]),
        edge_values=table.without(*columns, UNNAMED),
    )


def _with_any_header(edges: Table, known: pl.Series | None) -> Table:
    """The first row is an edge if it names a node, and else the header."""
    if not edges.numbered or edges.cells.width < 2:
        return edges.headed()
    first = [cell or "" for cell in edges.cells.row(0)]
    if first[0].lower() in ("", *ROW_NAMES) or {*map(str.lower, first)} & {*END_NAMES[0]}:
        return edges.headed()
    ends = first[:2]
    if known is None:
        below = [edges.text(column)[1:] for column in edges.cells.columns[:2]]
        recurs = any(end in cells for end in ends for cells in below)
        is_edge = recurs or all(end.removesuffix(".0").isdigit() for end in ends)
    else:
        found = [end in known or end.removesuffix(".0") in known for end in ends]
        is_edge = all(found) if ends == ["0", "1"] else any(found)  # pandas heads columns so
    return edges if is_edge else edges.headed()


def _named_by_edges(table: Table, edges: Table | None) -> str | None:
    """The first column that holds the edges' ends, or else simply the first."""
    columns = sorted(table.cells.columns[:20], key=lambda name: name == UNNAMED)
    with suppress(InvalidInput):  # a first row that repeats a value is an edge
        edges = None if edges is None else edges.headed()
    if edges is not None and len(edges):
        ends = edges.text(_end_columns(edges)[0]).head(1000)
        for column in columns:
            cells = table.text(column)
            if ends.is_in(cells.implode()).all() and cells.n_unique() > 0.9 * len(cells):
                return column
    return columns[0] if columns else None


def _without_totals(table: Table, id_column: str, edges: Table | None) -> Table:
    """A spreadsheet's last row of sums is no node: no edge names it."""
    name = table.text(id_column)[-1] or ""
    if not re.fullmatch(r"(?i)(grand )?(totals?|sum):?", name):
        return table
    if edges is not None and any(name in edges.text(each) for each in _end_columns(edges)):
        return table
    log.info("%s: left out the last row, %r.", table.name, name)
    return table.rows(np.arange(len(table) - 1))


def checked_ids(table: Table, column: str) -> pl.Series:
    ids = table.text(column)
    if ids.has_nulls():
        raise table.fault(ids.is_null().arg_true()[0], column, "the id is blank")
    if (repeats := (~ids.is_first_distinct()).arg_true()).len():
        raise table.fault(repeats[0], column, f"the id {ids[repeats[0]]!r} is repeated")
    return ids


def _end_columns(table: Table) -> list[str]:
    """`source` and `target`, or else the first two that do not number the rows."""
    columns = [name for names in END_NAMES if (name := table.find(*names))]
    if len(columns) < 2:
        columns = [name for name in table.cells.columns if name != UNNAMED]
        numbered = len(columns) > 2 and columns[0].lower() in ROW_NAMES
        columns = (
            columns[1:3] if numbered and table.cells[columns[0]].is_unique().all() else columns[:2]
        )
    if len(columns) < 2:
        raise InvalidInput(f"{table.name} needs the columns `source` and `target`")
    return columns


def positions_in(ids: pl.Series, table: Table, column: str) -> Array:
    """For each cell, the first place of its id."""
    cells, first = table.text(column), ids.is_first_distinct().arg_true()
    found = cells.replace_strict(ids[first], first, default=None, return_dtype=pl.Int64)
    if found.has_nulls():
        row = found.is_null().arg_true()[0]
        raise table.fault(row, column, f"no node has the id {cells[row] or ''!r}")
    return found.to_numpy()
