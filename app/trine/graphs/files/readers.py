"""Chooses the reader for a file, by its name."""

from collections.abc import Collection
from pathlib import Path

import polars as pl

from trine.errors import InvalidInput
from trine.graphs.files.dataset import Dataset
from trine.graphs.files.node_link import read_graph_document, read_graph_lines
from trine.graphs.files.node_tables import read_node_tables
from trine.graphs.files.smiles import read_smiles_table
from trine.graphs.files.tu import read_tu
from trine.unpacking import format_of


def is_document(path: Path) -> bool:
    return format_of(path) in (".json", ".graphml")


def read_nodes(
    nodes: Path, edges: Path | None, target: str | None, others: pl.Series | None = None
) -> Dataset:
    if not is_document(nodes):
        return read_node_tables(nodes, edges, target, others)
    if edges:
        raise InvalidInput(f"{nodes.name} holds its own edges; leave out --edges")
    return read_graph_document(nodes)


def read_graphs(
    path: Path, *, scaffolds: bool | None = None, tu_without: Collection[str] = ()
) -> Dataset:
    if path.is_dir() or format_of(path) == ".zip":
        return read_tu(path, tu_without)
    if format_of(path) in (".jsonl", ".ndjson", ".json"):
        return read_graph_lines(path)
    return read_smiles_table(path, scaffolds=scaffolds)
