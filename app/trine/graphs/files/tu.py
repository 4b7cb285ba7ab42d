"""Reads the TU format (Morris et al. 2020), from a folder or a zip."""

import io
import warnings
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path

import numpy as np
import polars as pl

from trine.errors import InvalidInput, TooLarge
from trine.graphs.files.dataset import Dataset
from trine.graphs.files.tables import Table
from trine.runtime.arrays import Array

TARGETS = ("graph_labels", "graph_attributes")
REQUIRED = ("A", "graph_indicator")
OPTIONAL = ("node_labels", "node_attributes", "edge_labels", "edge_attributes")
SEPARATORS = str.maketrans(',;"', "   ")
MOST_LABELS = 5000  # each becomes a column


def read_tu(path: Path, without: Collection[str] = ()) -> Dataset:
    """A node's or edge's values are its attributes, then its label one-hot in ascending order."""
    files = {kind: content for kind, content in _files(path).items() if kind not in without}
    owners = _numbers(files, "graph_indicator", np.int64)[:, 0] - 1
    edges = _numbers(files, "A", np.int64).T - 1
    targets = {kind: _numbers(files, kind, np.str_)[:, 0] for kind in TARGETS if kind in files}
    count = int(owners[-1]) + 1
    if owners[0] != 0 or not np.isin(np.diff(owners), (0, 1)).all():
        raise InvalidInput("graph_indicator should run in order from 1, and skip no graph")
    for kind, values in targets.items():
        if len(values) != count:
            raise InvalidInput(f"the {kind} file has {len(values)} lines for {count} graphs")
    if len(edges) != 2 or edges.min() < 0 or edges.max() >= len(owners):
        raise InvalidInput(f"each line of the A file should be two nodes from 1 to {len(owners)}")
    if (across := np.flatnonzero(owners[edges[0]] != owners[edges[1]])).size:
        raise InvalidInput(f"edge {across[0] + 1} of the A file joins two different graphs")
    return Dataset(
        examples=Table.of(path.name, pl.DataFrame(targets), "graph", count),
        names=pl.DataFrame({"graph": np.arange(count) + 1}),
        nodes=_values(files, "node", len(owners)),
        edges=edges,
        edge_values=_values(files, "edge", edges.shape[1]),
        sizes=np.bincount(owners),
        target=next(iter(targets), None),
        categories=("label",),
    )


def _values(files: dict[str, bytes], of: str, count: int) -> Table:
    columns, blocks = [], [np.empty((count, 0), np.float32)]
    if f"{of}_attributes" in files:
        blocks.append(_numbers(files, f"{of}_attributes", np.float32))
        columns += [f"attribute{index}" for index in range(blocks[-1].shape[1])]
    if f"{of}_labels" in files:
        kinds = _numbers(files, f"{of}_labels", np.int64)[:, :1]
        if len(labels := np.unique(kinds)) > MOST_LABELS:
            raise TooLarge(f"{len(labels):,} {of} labels are over the limit of {MOST_LABELS:,}")
        blocks.append((kinds == labels).astype(np.float32))
        columns += [f"label={value}" for value in labels]
    if any(len(block) != count or not np.isfinite(block).all() for block in blocks):
        raise InvalidInput(f"each {of} file should have finite numbers for all {count} {of}s")
    return Table.of_numbers(f"the {of} files", np.hstack(blocks), columns, "line")


def _files(path: Path) -> dict[str, bytes]:
    def kind(name: str) -> str | None:
        file = Path(name).name.lower()
        kinds = (
            each for each in REQUIRED + OPTIONAL + TARGETS if file.endswith(f"_{each.lower()}.txt")
        )
        return None if file.startswith(".") else next(kinds, None)

    if path.is_dir():
        found = [(key, each.read_bytes()) for each in path.rglob("*") if (key := kind(each.name))]
    else:
        try:
            with zipfile.ZipFile(path) as archive:
                found = [(key, archive.read(n)) for n in archive.namelist() if (key := kind(n))]
        except (zipfile.BadZipFile, zlib.error) as error:
            raise InvalidInput(f"{path.name} is not a TU folder or a sound zip: {error}") from None
    files = dict(found)
    if len(files) < len(found):
        raise InvalidInput(f"{path.name} holds more than one data set; name one of them")
    if missing := [f"NAME_{each}.txt" for each in REQUIRED if each not in files]:
        raise InvalidInput(f"{path.name} is not a TU data set: it lacks {', '.join(missing)}")
    return files


def _numbers(files: dict[str, bytes], kind: str, dtype: type[np.generic]) -> Array:
    try:
        text = io.StringIO(files[kind].decode("utf-8-sig").translate(SEPARATORS), newline=None)
        with warnings.catch_warnings(action="ignore"):  # it remarks on each empty line
            numbers = np.loadtxt(text, dtype, comments=None, ndmin=2)
    except ValueError as error:
        raise InvalidInput(f"the {kind} file: {error}") from None
    if not numbers.size:
        raise InvalidInput(f"the {kind} file is empty")
    return numbers
