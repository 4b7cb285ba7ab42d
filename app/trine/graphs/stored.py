"""The graph that a node model was trained on, kept so that users can ask by id."""

import json
from pathlib import Path

import numpy as np

from trine.graphs.parsing import Ids
from trine.graphs.structure import Graph

COMPRESSED_BYTES = 50 * 2**20  # beyond this, dense values gain little and take long


def save_graph(path: Path, raw: Graph, ids: Ids) -> None:
    arrays = {name: values for name, values in vars(raw).items() if values is not None}
    arrays["ids"] = np.frombuffer(json.dumps(list(ids)).encode(), np.uint8)
    dense = raw.x.itemsize * np.count_nonzero(raw.x) + raw.edges.nbytes > COMPRESSED_BYTES
    (np.savez if dense else np.savez_compressed)(path, **arrays)


def load_graph(path: Path) -> tuple[Graph, Ids]:
    with np.load(path, allow_pickle=False) as arrays:
        graph = Graph(arrays["x"], arrays["edges"], arrays.get("edge_x"), known=arrays.get("known"))
        return graph, json.loads(arrays["ids"].tobytes())
