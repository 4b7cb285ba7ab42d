"""Reads the TU format (Morris et al. 2020), from a folder or a zip."""

import io
import warnings
import zipfile
from pathlib import Path

import numpy as np

from trine.errors import InvalidInput
from trine.graphs.structure import Graph
from trine.runtime.onnx_graph import Array
from trine_training.graphs.data import Labelled, classes_of, complete_split

REQUIRED = ("A", "graph_indicator", "graph_labels")
OPTIONAL = ("node_labels", "node_attributes")


def read_tu(path: Path, seed: int) -> Labelled:
    """A node's values are its attributes, if any, then its label one-hot in ascending order."""
    files = _files(path)
    owners = _numbers(files, "graph_indicator", np.int64)[:, 0] - 1
    edges = _numbers(files, "A", np.int64).T - 1
    names: list[str | None] = [*_numbers(files, "graph_labels", np.str_)[:, 0].tolist()]
    labels, classes = classes_of(names, "graph_labels")
    if not np.array_equal(np.unique(owners), np.arange(len(names))) or (np.diff(owners) < 0).any():
        raise InvalidInput(f"graph_indicator should run in order from 1 to {len(names)}")
    if len(edges) != 2 or edges.min() < 0 or edges.max() >= len(owners):
        raise InvalidInput(f"each line of the A file should be two nodes from 1 to {len(owners)}")
    if (across := np.flatnonzero(owners[edges[0]] != owners[edges[1]])).size:
        raise InvalidInput(f"edge {across[0] + 1} of the A file joins two different graphs")
    columns, raw = _node_values(files, len(owners))

    starts = np.searchsorted(owners, np.arange(len(names)))
    edges = edges[:, np.argsort(owners[edges[0]], kind="stable")]
    edge_starts = np.searchsorted(owners[edges[0]], np.arange(1, len(names)))
    parts = zip(
        np.split(raw, starts[1:]), np.split(edges, edge_starts, axis=1), starts, strict=True
    )
    graphs = [Graph(x, own - start) for x, own, start in parts]
    split = complete_split(classes, None, seed)
    return Labelled(
        graphs, columns, labels, classes, split, ("label",) if "node_labels" in files else ()
    )


def _node_values(files: dict[str, bytes], count: int) -> tuple[list[str], Array]:
    columns, blocks = [], [np.empty((count, 0), np.float32)]
    if "node_attributes" in files:
        blocks.append(_numbers(files, "node_attributes", np.float32))
        columns += [f"attribute{index}" for index in range(blocks[-1].shape[1])]
    if "node_labels" in files:
        kinds = _numbers(files, "node_labels", np.int64)[:, :1]
        blocks.append((kinds == np.unique(kinds)).astype(np.float32))
        columns += [f"label={value}" for value in np.unique(kinds)]
    if any(len(block) != count or not np.isfinite(block).all() for block in blocks):
        raise InvalidInput(f"each node file should have finite numbers for all {count} nodes")
    return columns, np.hstack(blocks)


def _files(path: Path) -> dict[str, bytes]:
    def kind(name: str) -> str | None:
        file = Path(name).name.lower()
        kinds = (each for each in REQUIRED + OPTIONAL if file.endswith(f"_{each.lower()}.txt"))
        return None if file.startswith(".") else next(kinds, None)

    if path.is_dir():
        found = [(key, each.read_bytes()) for each in path.rglob("*") if (key := kind(each.name))]
    else:
        try:
            with zipfile.ZipFile(path) as archive:
                found = [(key, archive.read(n)) for n in archive.namelist() if (key := kind(n))]
        except zipfile.BadZipFile as error:
            raise InvalidInput(f"{path.name} is not a TU folder or a sound zip: {error}") from None
    files = dict(found)
    if len(files) < len(found):
        raise InvalidInput(f"{path.name} holds more than one data set; name one of them")
    if missing := [f"NAME_{each}.txt" for each in REQUIRED if each not in files]:
        raise InvalidInput(f"{path.name} is not a TU data set: it lacks {', '.join(missing)}")
    return files


def _numbers(files: dict[str, bytes], kind: str, dtype: type[np.generic]) -> Array:
    try:
        text = io.StringIO(files[kind].decode("utf-8-sig").replace(",", " "), newline=None)
        with warnings.catch_warnings(action="ignore"):  # it remarks on each empty line
            numbers = np.loadtxt(text, dtype, ndmin=2)
    except ValueError as error:
        raise InvalidInput(f"the {kind} file: {error}") from None
    if not numbers.size:
        raise InvalidInput(f"the {kind} file is empty")
    return numbers
