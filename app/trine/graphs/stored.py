"""The graph that a node classifier was trained on, kept so that users can ask by id."""

import json
from pathlib import Path

import numpy as np

from trine.graphs.parsing import Ids
from trine.graphs.structure import Graph


def save_graph(path: Path, raw: Graph, ids: Ids) -> None:
    names = np.frombuffer(json.dumps(list(ids)).encode(), np.uint8)
    np.savez_compressed(path, x=raw.x, edges=raw.edges, ids=names)


def load_graph(path: Path) -> tuple[Graph, Ids]:
    with np.load(path, allow_pickle=False) as arrays:
        return Graph(arrays["x"], arrays["edges"]), json.loads(arrays["ids"].tobytes())
