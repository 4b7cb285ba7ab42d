"""Test scores of exported graph models, as means over seeds or folds."""

import io
import tempfile
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.attentive_fp import attentive_fp
from benchmarks.harness import find
from trine.graphs.files.dataset import Dataset
from trine.graphs.files.readers import read_graphs, read_nodes
from trine_training.graphs.command import Choices, train
from trine_training.graphs.problem import Problem, Reading, pose
from trine_training.options import Run

NAMED = ("gcn", "chebnet", "sgc", "monet", "gat", "gatv2")
MOLECULES = {
    "BBBP.csv": ("p_np", "auc"),
    "bace.csv": ("Class", "auc"),
    "delaney-processed.csv": ("measured log solubility in mols per litre", "rmse"),
}
FOLDS = 10


def trained(problem: Problem, seed: int, minutes: float, layer: str = "auto") -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        run = Run(out=Path(folder) / "model", minutes=minutes, seed=seed, quiet=True)
        return train(problem, Choices(layer=layer), run).manifest.scores


def report(work: str, scores: list[float]) -> None:
    each = " ".join(f"{score:.3f}" for score in scores)
    print(f"{work}: {np.mean(scores):.4f} ± {np.std(scores, ddof=1):.4f} ({each})", flush=True)


def citation_graph(data: Path, name: str) -> Problem:
    files = find(data, f"{name}-nodes.csv"), find(data, f"{name}-edges.csv")
    return pose(read_nodes(*files, "label"), Reading(target="label"), seed=0)


def layers(data: Path) -> None:
    cora = citation_graph(data, "cora")
    for layer in NAMED:
        report(f"Cora, {layer}", [trained(cora, n, 1, layer)["test_accuracy"] for n in range(5)])


def citations(data: Path) -> None:
    for name in ("cora", "citeseer"):
        problem = citation_graph(data, name)
        report(f"{name}, auto", [trained(problem, n, 1)["test_accuracy"] for n in range(3)])


def with_test_rows(graphs: Dataset, rows: np.ndarray) -> Dataset:
    marks = np.full(len(graphs.examples), "train")
    marks[rows] = "test"
    cells = graphs.examples.cells.with_columns(pl.Series("split", marks))
    return replace(graphs, examples=replace(graphs.examples, cells=cells))


def folds(path: Path, minutes: float) -> None:
    """Stratified folds. Each search takes its validation part from the other nine."""
    graphs = read_graphs(path)
    mixed = np.random.default_rng(0).permutation(len(graphs.examples))
    labels = graphs.examples.cells[graphs.target].to_numpy()
    by_class, scores = mixed[np.argsort(labels[mixed], kind="stable")], []
    for fold in range(FOLDS):
        problem = pose(with_test_rows(graphs, by_class[fold::FOLDS]), Reading(), fold)
        scores.append(trained(problem, fold, minutes)["test_accuracy"])
    report(f"{path.stem}, auto", scores)


def molecules(data: Path, minutes: float = 1) -> None:
    """Each seed has its own scaffold split, which both sides share."""
    for name, (target, metric) in MOLECULES.items():
        table = read_graphs(find(data, name), scaffolds=True)
        problems = dict(enumerate(pose(table, Reading(target=target), n) for n in range(3)))
        ours = [trained(each, n, minutes)[f"test_{metric}"] for n, each in problems.items()]
        report(f"{name}, {metric}, auto", ours)
        theirs = [attentive_fp(each, n, minutes, metric) for n, each in problems.items()]
        report(f"{name}, {metric}, AttentiveFP", theirs)
