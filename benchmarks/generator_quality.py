"""Generated graphs against held-out ones, beside Erdős–Rényi graphs."""

import json
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np

from benchmarks.harness import find
from benchmarks.text_quality import train


def write_communities(path: Path, count: int = 1000) -> None:
    """12 to 20 nodes in two halves. Pairs are linked with p = 0.7 within one, and 0.03 across."""
    generator, lines = np.random.default_rng(0), []
    for seed, size in enumerate(generator.integers(12, 21, count).tolist()):
        graph = nx.random_partition_graph([size // 2, size - size // 2], 0.7, 0.03, seed=seed)
        edges = [{"source": source, "target": target} for source, target in graph.edges]
        lines.append(json.dumps({"nodes": [{"id": at} for at in graph], "edges": edges}))
    path.write_text("\n".join(lines))


def generators(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_communities(communities := Path(folder) / "communities.jsonl")
        for file, steps in ((communities, 500), (find(data, "ENZYMES.zip"), 1200)):
            train("graph-generator", file, "--steps", steps, "--out", Path(folder) / file.stem)
