"""What one replica does, and how its costs grow with the size of a request."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from tritonclient import http as triton
from tritonclient.utils import np_to_triton_dtype

from benchmarks.graph_scale import peak_gigabytes
from benchmarks.harness import Server, encoded, seconds, trine
from benchmarks.served import cora_body
from benchmarks.translation import news
from trine import Client
from trine.graphs.stored import load_graph
from trine.runtime.bundle import BUNDLED

GERMAN = {"source": "en", "target": "de"}


def replica(data: Path, models: Path) -> None:
    """One thread, on one core that it has to itself, and 32 clients."""
    texts = news(data)[0]
    molecule = {"graphs": [{"smiles": "CC(=O)Oc1ccccc1C(=O)O"}]}
    with trine(models, "--threads", "1") as server:
        core = server.process.cpu_affinity()[:1]
        for thread in server.process.threads():
            os.sched_setaffinity(thread.id, core)
        for model, path, bodies in (
            ("t5-small", "translate", [GERMAN | {"text": each} for each in texts[::15]]),
            ("everyday-en-de", "translate", [GERMAN | {"text": each} for each in texts[::5]]),
            ("bbbp", "graphs/classify", [molecule] * 1000),
            ("cora", "graphs/nodes", [{"nodes": [at]} for at in range(2700)]),
            ("fashion-gan", "images/sample", [{"seed": at} for at in range(1000)]),
            ("fashion-pixelcnn", "images/sample", [{"seed": at} for at in range(100)]),
        ):
            taken = seconds(
                partial(server.flood, f"/v1/{path}", encoded(x | {"model": model} for x in bodies))
            )
            print(f"{model}: {len(bodies) / taken:.0f} requests/s")
        print(f"At most {peak_gigabytes(server.process):.2f} GB")


@contextmanager
def costs(server: Server, work: str) -> Iterator[None]:
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # forgets the peak
    before, began = peak_gigabytes(server.process), time.perf_counter()
    yield
    taken, more = time.perf_counter() - began, 1024 * (peak_gigabytes(server.process) - before)
    print(f"{work}: {taken:.2f} s, and {more:.0f} MB more", flush=True)


def growth(data: Path, models: Path) -> None:
    texts, generator = news(data)[0] * 2, np.random.default_rng(0)
    generator.shuffle(texts)

    def graph(edges: int) -> dict:
        x = np.eye(7, dtype=int)[generator.integers(7, size=edges // 10)].tolist()
        index = generator.integers(edges // 10, size=(2, edges)).tolist()
        return {"model": "mutag", "graphs": [{"x": x, "edge_index": index}]}

    for work, path, body, usual in (
        ("sentences", "translate", lambda n: GERMAN | {"text": texts[:n]}, 500),
        ("edges", "graphs/classify", graph, 100_000),
        ("images", "images/sample", lambda n: {"model": "fashion-gan", "count": n}, 100),
    ):
        with trine(models / "none", "--offline") as server:
            for size in (usual, 10 * usual):
                content = json.dumps(body(size)).encode()
                with costs(server, f"{size:,} {work}"):
                    server.post(f"/v1/{path}", content)
    with trine(models / "none", "--offline") as server:
        beside_large_requests(server)
        time.sleep(3)
        print(f"Idle: {server.process.cpu_percent(5):.1f}% of a core")


def beside_large_requests(server: Server) -> None:
    images = "/v1/images/sample", {"model": "fashion-pixelcnn", "count": 32}
    large, times = [images] * 8 + [("/v1/graphs/nodes", cora_body())], []
    short = partial(server.post, "/v1/translate", GERMAN | {"text": "Good morning."})
    with ThreadPoolExecutor(len(large)) as pool:
        running = [pool.submit(server.post, *each) for each in large]
        while not all(each.done() for each in running):
            times.append([seconds(partial(server.client.get, "/health/live")), seconds(short)])
            time.sleep(0.02)
    (live, text), (worst_live, worst_text) = 1000 * np.quantile(times, [0.5, 1], axis=0)
    print(
        f"Beside eight image requests and Cora: liveness {live:.0f} ms, at worst {worst_live:.0f};"
    )
    print(f"  a short translation {text:.0f} ms, at worst {worst_text:.0f}")


def refusals(models: Path) -> None:
    """How soon input past a limit is refused, and what it costs meanwhile."""
    many = {"graph": {"x": [[0]] * 2_000_001, "edge_index": []}}
    for work, path, content in (
        ("300 MiB", "graphs/nodes", b" " * 300 * 2**20),
        ("300 MiB in chunks", "graphs/nodes", (b" " * 2**20 for _ in range(300))),
        ("1,000,000 texts", "translate", json.dumps(GERMAN | {"text": ["Hello."] * 10**6})),
        ("2,000,001 nodes", "graphs/nodes", json.dumps(many)),
        ("33,000,000 values", "graphs/nodes", b'{"nodes": [%s0]}' % (b"0," * 33_000_000)),
    ):
        with trine(models / "none", "--offline") as server, costs(server, work):
            print(server.client.post(f"/v1/{path}", content=content).json()["detail"])


def interfaces(rounds: int) -> None:
    """Cora and one molecule, through each way in."""
    graph, _ = load_graph(BUNDLED / "cora/graph.npz")
    tensors = {"x": graph.x, "edge_index": graph.edges.astype(np.int64)}
    with tempfile.TemporaryDirectory() as models, trine(Path(models), "--offline") as server:
        ours = Client(f"http://127.0.0.1:{server.port}")
        theirs = triton.InferenceServerClient(f"127.0.0.1:{server.port}")

        def binary() -> None:
            inputs = [
                triton.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
                for name, x in tensors.items()
            ]
            theirs.infer("cora", inputs).as_numpy("probabilities")

        molecule = {"graphs": [{"smiles": "CCO"}]}
        for work, call in {
            "Cora, JSON made beforehand": partial(server.post, "/v1/graphs/nodes", cora_body()),
            "Cora, trine.Client": partial(ours.classify_nodes, tensors),
            "Cora, binary tensors": binary,
            "A molecule, httpx": partial(server.post, "/v1/graphs/classify", molecule),
            "A molecule, trine.Client": partial(ours.classify_graphs, "CCO"),
        }.items():
            print(f"{work}: {1000 * np.median([seconds(call) for _ in range(3 * rounds)]):.1f} ms")
    command = [sys.executable, "-m", "trine", "--help"]
    times = [seconds(partial(subprocess.check_output, command)) for _ in range(3 * rounds)]
    print(f"trine --help: {np.median(times):.2f} s")
