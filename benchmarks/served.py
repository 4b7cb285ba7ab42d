"""Graphs and the GAN over HTTP, against PyG and PyTorch behind other servers."""

import base64
import io
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from PIL import Image

from benchmarks import twins
from benchmarks.harness import CPUS, Server, encoded, fastest, race, seconds, serving, trine
from trine.graphs.stored import load_graph
from trine.runtime.bundle import BUNDLED

WORKERS_THREADS_BATCH = [(1, 1, 32), (1, CPUS, 32), (CPUS, 1, 16), (1, 1, 16), (1, 1, 8)]


@contextmanager
def twin_server(name: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as models:
        twins.write_twin(name, Path(models))
        with trine(Path(models), "--offline") as server:
            yield server


def numbers(reply: Any) -> np.ndarray:
    if "images" in reply:
        return np.array(Image.open(io.BytesIO(base64.b64decode(reply["images"][0]["png"])))) / 2550
    return np.array([list(each["probabilities"].values()) for each in reply["predictions"]])


def contest(
    work: str,
    model: str,
    path: str,
    bodies: list[bytes],
    options: list[tuple[int, int, int]],
    rounds: int,
    target: float,
) -> None:
    """Many bodies come from 32 clients, and a single one from one. Rounds are short, so many."""

    def load(server: Server) -> Callable[[], object]:
        return (
            partial(server.flood, path, bodies)
            if bodies[1:]
            else partial(server.post, path, *bodies)
        )

    peer, times = partial(serving, "benchmarks.peers", model, ready="/health"), {}
    for option in options:
        with peer(*option) as theirs:
            times[option] = min(seconds(load(theirs)) for _ in range(2))
    best = fastest(times)
    with twin_server(model) as ours, peer(*best) as theirs:
        answers = (numbers(server.post(path, bodies[0])) for server in (ours, theirs))
        np.testing.assert_allclose(*answers, atol=5e-4)  # for images, one grey level
        load(ours)(), load(theirs)()
        name = "PyTorch" if "gan" in model else "PyG"
        name += " behind LitServe" if bodies[1:] else " behind FastAPI"
        how = {"items": len(bodies), "unit": "/s"} if bodies[1:] else {}
        race(work, load(ours), name, load(theirs), rounds=3 * rounds, target=target, **how)


def both_ways(edges: np.ndarray) -> list[list[int]]:
    return np.hstack([edges, edges[::-1]]).tolist()


def cora_body() -> bytes:
    graph, _ = load_graph(BUNDLED / "cora/graph.npz")
    return json.dumps(
        {"graph": {"x": graph.x.tolist(), "edge_index": both_ways(graph.edges)}}
    ).encode()


def graphs(rounds: int) -> None:
    options = [(1, 1, 1), (1, CPUS, 1)]
    contest("Cora as JSON", "cora", "/v1/graphs/nodes", [cora_body()], options, rounds, 3)
    generator, bodies = np.random.default_rng(0), []
    for seed, size in enumerate(generator.integers(10, 29, 2000).tolist()):
        edges = np.array(nx.random_labeled_tree(size, seed=seed).edges).T
        x = np.eye(7, dtype=int)[generator.integers(7, size=size)].tolist()
        bodies.append({"graphs": [{"x": x, "edge_index": both_ways(edges)}]})
    work = "32 clients, one molecule each"
    contest(work, "mutag", "/v1/graphs/classify", encoded(bodies), WORKERS_THREADS_BATCH, rounds, 3)


def gan(rounds: int) -> None:
    bodies = [{"model": "fashion-gan", "seed": seed, "label": seed % 10} for seed in range(1500)]
    work = "32 clients, one GAN image each"
    contest(
        work, "fashion-gan", "/v1/images/sample", encoded(bodies), WORKERS_THREADS_BATCH, rounds, 2
    )
