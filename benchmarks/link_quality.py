"""Links and embeddings beside PyG's VGAE and Adamic-Adar, and the autoencoder's parts."""

import tempfile
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import torch
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import confusion_matrix, normalized_mutual_info_score

from benchmarks.harness import find, seconds, trine
from benchmarks.pyg import nn as pyg
from trine.graphs.embeddings.geometry import clusters, unit
from trine.graphs.links.scoring import LinkScorer
from trine.graphs.spec import STORED_GRAPH, GraphSpec
from trine.graphs.stored import load_graph
from trine.runtime.sessions import Runtime
from trine_training.graphs.links.command import train, train_links
from trine_training.graphs.links.networks import LinkDesign
from trine_training.graphs.links.problem import LinkProblem, pose_links
from trine_training.graphs.links.recipes import area
from trine_training.graphs.problem import Reading
from trine_training.options import Run

SEEDS = 3


class Variational(torch.nn.Module):
    """As in Kipf and Welling 2016."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.first = pyg.GCNConv(inputs, 32, cached=True)
        self.mean, self.spread = (pyg.GCNConv(32, 16, cached=True) for _ in range(2))

    def forward(self, x, edges):
        h = self.first(x, edges).relu()
        return self.mean(h, edges), self.spread(h, edges)


def vgae(problem: LinkProblem, seed: int) -> tuple[float, np.ndarray]:
    """Its test AUC and vectors, at the best of 300 epochs on validation pairs."""
    torch.manual_seed(seed)
    count, featureless = len(problem.ids), problem.spec.signature_width
    x = torch.eye(count) if featureless else torch.from_numpy(np.nan_to_num(problem.whole.x))
    x = x.to_sparse_csr()
    edges = torch.from_numpy(np.hstack([problem.train, problem.train[::-1]]))
    model = pyg.VGAE(Variational(x.shape[1]))
    optimizer, results = torch.optim.Adam(model.parameters(), 0.01), []
    for epoch in range(1, 301):
        optimizer.zero_grad()
        (
            model.recon_loss(model.train().encode(x, edges), edges) + model.kl_loss() / count
        ).backward()
        optimizer.step()
        if epoch % 10 == 0:
            z = model.eval().encode(x, edges).detach().numpy()
            parts = problem.validation, problem.test
            results.append((*(area(z[each.both].prod(0).sum(1), each) for each in parts), z))
    return max(results, key=lambda each: each[0])[1:]


def citation(data: Path, name: str, seed: int) -> LinkProblem:
    files = find(data, f"{name}-edges.csv"), find(data, f"{name}-nodes.csv")
    return pose_links(*files, Reading(drop=["label"]), seed)


def clustered(vectors: np.ndarray, data: Path) -> tuple[float, float]:
    """Accuracy under the best matching of clusters to classes, and NMI."""
    labels = pl.read_csv(find(data, "cora-nodes.csv"), columns=["label"])["label"].to_numpy()
    classes = np.unique(labels, return_inverse=True)[1]
    found = clusters(unit(vectors), classes.max() + 1)
    counts = confusion_matrix(classes, found)
    matched = counts[linear_sum_assignment(counts, maximize=True)].sum()
    return matched / len(classes), normalized_mutual_info_score(classes, found)


def exported(problem: LinkProblem, design: LinkDesign | None, decoder: str, seed: int):
    """The exported model's scores, and its vectors of the training graph."""
    with tempfile.TemporaryDirectory() as folder:
        bundle = train(problem, decoder, Run(out=Path(folder) / "model", seed=seed), design)
        scorer = LinkScorer(bundle.folder, bundle.spec(GraphSpec), Runtime())
        return bundle.manifest.scores, scorer.encode(problem.known, problem.ids).vectors


def show(name: str, rows: list, columns: str) -> None:
    cells = zip(columns.split(", "), 100 * np.mean(rows, 0), 100 * np.std(rows, 0), strict=True)
    print(f"{name}:", ", ".join(f"{x} {mean:.1f} ± {sd:.1f}" for x, mean, sd in cells), flush=True)


def links(data: Path) -> None:
    def bare(file: str):
        return lambda seed: pose_links(find(data, file), None, Reading(), seed)

    for name, posed in {
        "Cora": lambda seed: citation(data, "cora", seed),
        "CiteSeer": lambda seed: citation(data, "citeseer", seed),
        "CiteSeer's edges alone": bare("citeseer-edges.csv"),
        "Political books": bare("political-books-edges.csv"),
        "Les Misérables": lambda seed: pose_links(
            find(data, "miserables.json"), None, Reading(drop=["group"]), seed
        ),
    }.items():
        rows = []
        for seed in range(SEEDS):
            scores, _ = exported(problem := posed(seed), None, "auto", seed)
            rows.append(
                [scores["test_auc"], vgae(problem, seed)[0], scores["test_auc_of_adamic_adar"]]
            )
        show(name, rows, "Trine, VGAE, Adamic-Adar")


def autoencoder(data: Path) -> None:
    """On Cora, with the inner product alone."""
    problems, whole = [citation(data, "cora", seed) for seed in range(SEEDS)], LinkDesign()
    columns = "AUC, clustering accuracy, NMI"
    results = [vgae(problem, seed) for seed, problem in enumerate(problems)]
    show("VGAE", [(auc, *clustered(z, data)) for auc, z in results], columns)
    for name, design in {
        "Plain": replace(whole, completely_low_pass=False, attributes=0),
        "With the low-pass encoder": replace(whole, attributes=0),
        "With the high-pass decoder too": whole,
    }.items():
        results = [exported(each, design, "inner-product", at) for at, each in enumerate(problems)]
        show(name, [(scores["test_auc"], *clustered(z, data)) for scores, z in results], columns)


def top_links(nodes: int = 100_000) -> None:
    """One node's ten likeliest links over HTTP, beside the encoder's pass over the whole graph."""
    with tempfile.TemporaryDirectory() as temporary:
        folder, graph = Path(temporary), nx.powerlaw_cluster_graph(nodes, 5, 0.5, seed=0)
        nx.write_edgelist(graph, folder / "edges.tsv", delimiter="\t", data=False)
        run = Run(out=folder / "m/big", minutes=1.5)
        bundle = train_links(folder / "edges.tsv", None, Reading(), "auto", run)
        print(f"{nodes:,} nodes: {bundle.manifest.scores}")
        scorer = LinkScorer(bundle.folder, bundle.spec(GraphSpec), Runtime.choose("cpu"))
        stored = load_graph(bundle.folder / STORED_GRAPH)
        whole = min(seconds(lambda: scorer.encode(*stored)) for _ in range(3))
        asked, encoded = range(0, nodes, nodes // 20), scorer.encode(*stored)
        with trine(folder / "m", "--offline") as server:
            bodies = [{"model": "big", "node": stored[1][at]} for at in asked]
            times = [seconds(lambda x=x: server.post("/v1/graphs/links", x)) for x in bodies]
        kept = []
        for node in asked:
            others = np.setdiff1d(np.arange(nodes), [node, *encoded.adjacency.of(node)])
            logits = scorer.logits(encoded, np.stack([np.full_like(others, node), others]))
            kept.append(
                np.isin(others[np.argsort(-logits)[:10]], scorer.likeliest(encoded, node, 10)[0])
            )
    print(
        f"Top ten: {1000 * np.median(times):.1f} ms, at worst {1000 * max(times):.0f}; a full pass "
        f"{1000 * whole:.0f} ms. {np.mean(kept):.0%} are those that scoring every node gives."
    )
