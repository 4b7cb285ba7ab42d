"""Two layers on a large graph, in-process, against PyG with each of its adjacency formats."""

import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch

from benchmarks import twins
from benchmarks.harness import CPUS, fastest, race, resident, seconds
from benchmarks.pyg import EdgeIndex, to_torch_csr_tensor
from benchmarks.pyg import nn as pyg
from benchmarks.results import Result, report
from trine.catalog import return_freed_memory
from trine.graphs.features import Features
from trine.graphs.inputs import Inputs
from trine.graphs.network import GraphNetwork
from trine.graphs.spec import GraphSpec
from trine.graphs.structure import Graph
from trine.runtime.sessions import Runtime
from trine_training.graphs.networks import Design, Ensemble, build
from trine_training.graphs.tracing import save_network

NODES, EDGES, WIDTH, CLASSES = 100_000, 1_000_000, 64, 10
SPEC = GraphSpec(
    layer="",
    labels=[*map(str, range(CLASSES))],
    features=Features(columns=[*map(str, range(WIDTH))], required=[], fill=[0] * WIDTH),
)
FORMATS = "edge_index", "sorted EdgeIndex", "CSR"


def graph() -> Graph:
    """As PyG counts edges: each is listed both ways."""
    generator = np.random.default_rng(0)
    pairs = np.unique(np.sort(generator.integers(NODES, size=(2, EDGES // 2)), axis=0), axis=1)
    pairs = pairs[:, pairs[0] != pairs[1]]
    edges = generator.permutation(np.hstack([pairs, pairs[::-1]]), axis=1)
    return Graph(generator.standard_normal((NODES, WIDTH), np.float32), np.ascontiguousarray(edges))


def network(layer: str) -> torch.nn.Module:
    torch.manual_seed(0)
    design = Design(layer=layer, plain=True, width=WIDTH, aggregation="sum")
    return build(design, SPEC, pooled=False).eval().requires_grad_(False)


def in_trine(folder: Path, *, prebuilt: bool) -> Callable[[], np.ndarray]:
    exported, given = GraphNetwork(folder, SPEC, Runtime.choose("cpu"), pooled=False), graph()
    if prebuilt:
        return partial(exported.run, Inputs.of(SPEC, given, [NODES], coloured=False))
    return lambda: exported([given])[0]


def in_pyg(layer: str, form: str) -> Callable[[], np.ndarray]:
    """Its self-loops, order and any CSR matrix are made beforehand."""
    given, ours = graph(), network(layer)
    x, edges = torch.from_numpy(given.x), torch.from_numpy(given.edges)
    edges = torch.cat([edges, torch.arange(NODES).expand(2, -1)], dim=1)
    if form == "sorted EdgeIndex":
        edges = EdgeIndex(edges, sparse_size=(NODES, NODES)).sort_by("col")[0].fill_cache_()
    elif form == "CSR":
        weights = pyg.conv.gcn_conv.gcn_norm(edges, add_self_loops=False)[1]
        edges = to_torch_csr_tensor(edges.flip(0), weights, NODES)
    first, second = (twins.in_pyg(each, normalise=form != "CSR") for each in ours.layers)

    @torch.no_grad()
    def run() -> np.ndarray:
        return second(ours.activation(first(x, edges)), edges).softmax(1).numpy()

    return run


def _rise(make: Callable[[], Callable[[], object]]) -> float:
    run = make()
    return_freed_memory()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, _ = resident()
    run()
    return resident()[1] - before


def memory(make: Callable[[], Callable[[], object]]) -> float:
    """The MB by which a first run raises the peak of a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_rise, make).result()


def large_graphs(rounds: int) -> None:
    for layer in ("gat", "mpnn", "gcn"):
        with tempfile.TemporaryDirectory() as folder:
            save_network(Path(folder), Ensemble([network(layer)], [1.0]), SPEC)
            _contest(layer, partial(in_trine, Path(folder)), rounds)


def _contest(layer: str, trine: Callable[..., Callable[[], np.ndarray]], rounds: int) -> None:
    """Trine starts from a list of edges, except in the rows that say "both prebuilt"."""
    work, peers = f"{layer.upper()} on 1,000,000 edges", {x: in_pyg(layer, x) for x in FORMATS}

    def timed(form: str, threads: int) -> float:
        torch.set_num_threads(threads)
        return min(seconds(peers[form]) for _ in range(2))

    best, threads = fastest({each: timed(*each) for each in product(FORMATS, {1, CPUS})})
    torch.set_num_threads(threads)
    rows = [(work, best, False, 2), (f"{work}, both prebuilt", best, True, 2)]
    if layer == "gcn":
        rows = [(work, "edge_index", False, 2), (f"{work}, both prebuilt", "CSR", True, 1)]
    for name, form, prebuilt, target in rows:
        (ours := trine(prebuilt=prebuilt))()
        outputs = race(name, ours, f"PyG, {form}", peers[form], rounds=3 * rounds, target=target)
        np.testing.assert_allclose(*outputs, atol=1e-5)
    if layer != "gcn":
        rises = memory(partial(trine, prebuilt=False)), memory(partial(in_pyg, layer, best))
        report(Result(f"{work}: memory", f"PyG, {best}", [rises], "MB", target=2))
