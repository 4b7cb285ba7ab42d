"""Trains and serves a graph of 1,000,000 nodes and 10,000,000 edges, from two CSV files."""

import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.harness import resident, seconds, trine

NODES, EDGES, FEATURES, CLASSES = 1_000_000, 10_000_000, 32, 8


def write_graph(folder: Path) -> None:
    """Features hint at a node's class, and two fifths of the edges keep to it. There are hubs."""
    generator = np.random.default_rng(0)
    classes = np.arange(NODES) % CLASSES
    centres = generator.normal(0, 0.2, (CLASSES, FEATURES))
    x = (centres[classes] + generator.normal(size=(NODES, FEATURES))).round(3)
    names = "user" + pl.Series(generator.permutation(NODES)).cast(pl.String)
    labels = pl.Series(classes).set(pl.Series(generator.random(NODES) < 0.8), None)
    plans = generator.choice(["free", "team", "business"], NODES)
    table = pl.DataFrame({"id": names, "plan": plans, "segment": labels}).hstack(pl.DataFrame(x))
    table.write_csv(folder / "nodes.csv")
    sources = generator.integers(NODES, size=EDGES)
    targets = (NODES * generator.random(EDGES) ** 2).astype(int)
    alike = generator.random(EDGES) < 0.4
    targets[alike] += classes[sources[alike]] - classes[targets[alike]]
    pl.DataFrame({"source": names[sources], "target": names[targets]}).write_csv(
        folder / "edges.csv"
    )


def peak_gigabytes(process: psutil.Process) -> float:
    return resident(process.pid)[1] * 1e6 / 2**30


def scale() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        write_graph(folder := Path(temporary))
        words = "train nodes --nodes nodes.csv --edges edges.csv --target segment --out m/big"
        began, peak = time.monotonic(), 0.0
        training = psutil.Popen([sys.executable, "-m", "trine", *words.split()], cwd=folder)
        while training.poll() is None:
            peak = max(peak, peak_gigabytes(training))
            time.sleep(0.2)
        if training.returncode:
            raise subprocess.CalledProcessError(training.returncode, words)
        print(f"Training: {time.monotonic() - began:.0f} s, and at most {peak:.1f} GB", flush=True)
        began = time.monotonic()
        with trine(folder / "m", "--offline") as server:
            print(f"Ready after {time.monotonic() - began:.0f} s")
            new = {"id": "new", "plan": "team"} | {f"column_{at}": 0.1 for at in range(FEATURES)}

            def added(at: int) -> dict:
                links = [{"source": "new", "target": f"user{at + step}"} for step in range(3)]
                return {"add": {"nodes": [new], "links": links}}

            for work, path, body in (
                ("A stored node", "nodes", lambda at: {"nodes": [f"user{at}"]}),
                ("A new node with three edges", "nodes", added),
                ("Explaining a stored node", "explain", lambda at: {"node": f"user{at}"}),
            ):
                bodies = (body(at) | {"model": "big"} for at in range(0, NODES - 3, NODES // 50))
                times = [
                    seconds(partial(server.post, f"/v1/graphs/{path}", each)) for each in bodies
                ]
                median, worst = 1000 * statistics.median(times), 1000 * max(times)
                print(f"{work}: {median:.1f} ms, at worst {worst:.0f}")
            print(f"Serving: at most {peak_gigabytes(server.process):.1f} GB")
