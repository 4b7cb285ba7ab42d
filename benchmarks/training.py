"""Training against PyG: the same network, optimiser, schedule, steps and validations on each side.

The clock runs from data in memory to the best weights.
"""

import copy
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, product, repeat
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from benchmarks import twins
from benchmarks.graph_quality import citation_graph
from benchmarks.harness import CPUS, fastest, find, seconds
from benchmarks.pyg import Batch, Data, DataLoader, to_torch_csr_tensor
from benchmarks.pyg import nn as pyg
from benchmarks.results import Result, report
from trine.graphs.files.readers import read_graphs
from trine.graphs.structure import Graph, apart
from trine_training.graphs.designs import named
from trine_training.graphs.problem import Problem, Reading, pose
from trine_training.graphs.recipes import recipe_for
from trine_training.loop import fit, rate_factor
from trine_training.optimizers import optimizers_for
from trine_training.options import Run

Parts = dict[str, Callable[[], tuple[torch.Tensor, torch.Tensor]]]  # give logits and classes


def cora_in_pyg(recipe, form: str) -> Parts:
    """`form` says which of the adjacency and the features are CSR matrices."""
    problem, network, design = recipe.problem, recipe.network, recipe.design
    pairs = problem.inputs.neighbours
    edges = torch.from_numpy(np.stack([pairs.members, pairs.owners]))
    adjacency = pyg.conv.gcn_conv.gcn_norm(edges, add_self_loops=False)
    if "adjacency" in form:
        adjacency = [to_torch_csr_tensor(*adjacency)]
    first, second = (twins.in_pyg(layer, normalise=False) for layer in network.layers)
    dense = torch.from_numpy(problem.inputs.x)
    rows, classes = dense.to_sparse_csr(), torch.from_numpy(problem.targets).long()

    def outputs(chosen: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        if "features" in form:
            kept = F.dropout(rows.values(), design.input_dropout, network.training)
            x = torch.sparse_csr_tensor(rows.crow_indices(), rows.col_indices(), kept, rows.shape)
        else:
            x = F.dropout(dense, design.input_dropout, network.training)
        h = F.dropout(first(x, *adjacency).relu(), design.dropout, network.training)
        return second(h, *adjacency)[chosen], classes[chosen]

    return {name: partial(outputs, chosen) for name, chosen in vars(problem.split).items()}


def nci1_in_pyg(recipe, form: str) -> Parts:
    problem, logits = recipe.problem, twins.gin_in_pyg(recipe.network)
    pairs = problem.inputs.neighbours
    edges = np.stack([pairs.members, pairs.owners])[:, pairs.members != pairs.owners]
    graphs = [
        Data(torch.from_numpy(each.x), torch.from_numpy(each.edges), y=torch.tensor([int(y)]))
        for each, y in zip(
            apart(Graph(problem.inputs.x, edges), problem.sizes), problem.targets, strict=True
        )
    ]
    parts = {name: [graphs[at] for at in rows] for name, rows in vars(problem.split).items()}
    loader = DataLoader(parts.pop("train"), recipe.batch_size, shuffle=True, drop_last=True)

    def outputs(batches: Iterator[Batch]) -> tuple[torch.Tensor, torch.Tensor]:
        return logits(batch := next(batches)), batch.y

    sources = {name: repeat(Batch.from_data_list(part)) for name, part in parts.items()}
    sources["train"] = chain.from_iterable(repeat(loader))
    return {name: partial(outputs, batches) for name, batches in sources.items()}


def train_peer(recipe, parts: Parts, threads: int, steps: int) -> float:
    """Returns the test accuracy."""
    torch.set_num_threads(threads)
    network, tuning, lowest, best = recipe.network, recipe.tuning, np.inf, None
    (optimizer,) = optimizers_for(network, "adamw", tuning)
    for step in range(steps):
        rate = tuning.learning_rate * rate_factor((step + 0.5) / steps, tuning.warm_up)
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.zero_grad()
        (F.cross_entropy(*parts["train"]()) + recipe.penalty()).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), tuning.clip)
        optimizer.step()
        if (step + 1) * tuning.validations // steps > step * tuning.validations // steps:
            with torch.no_grad():
                network.eval()
                if (loss := F.cross_entropy(*parts["validation"]())) < lowest:
                    lowest, best = loss, copy.deepcopy(network.state_dict())
                network.train()
    network.eval().load_state_dict(best)
    logits, classes = parts["test"]()
    return (logits.argmax(1) == classes).float().mean().item()


def contest(work: str, problem: Problem, layer: str, peer, forms: list[str], rounds: int) -> None:
    design, test = named(layer, problem), problem.split.test
    with tempfile.TemporaryDirectory() as folder:

        def run(seed: int) -> Run:
            return Run(out=Path(folder) / "model", seed=seed, device="cpu", quiet=True)

        def theirs(seed: int, form: str, threads: int, steps: int = 0) -> Callable[[], float]:
            recipe = recipe_for(problem, design, run(seed))
            recipe.network.train()
            steps = steps or recipe.tuning.most_steps
            return partial(train_peer, recipe, peer(recipe, form), threads, steps)

        def ours(seed: int) -> float:
            recipe = recipe_for(problem, design, run(seed))
            outputs = recipe.outputs(fit(recipe, run(seed)).network, test)
            return float((outputs.argmax(1) == problem.targets[test]).mean())

        theirs(0, forms[0], 1, steps=2)()  # PyTorch's first optimiser takes seconds to import
        options = product(forms, {1, CPUS})
        best = fastest({each: seconds(theirs(0, *each, steps=40)) for each in options})
        turns = [
            [_timed(side) for side in (partial(ours, seed), theirs(seed, *best))]
            for seed in range(rounds)
        ]
    costs = [tuple(cost for cost, _ in turn) for turn in turns]
    report(Result(work, f"PyG, {best[0]}", costs, "s", target=2))
    scores = (statistics.mean(score for _, score in side) for side in zip(*turns, strict=True))
    print("  Test accuracy:", " and ".join(f"{each:.1%}" for each in scores), flush=True)


def _timed(work: Callable[[], float]) -> tuple[float, float]:
    began, score = time.perf_counter(), work()
    return time.perf_counter() - began, score


def training(data: Path, rounds: int) -> None:
    forms = ["CSR adjacency and features", "CSR features", "CSR adjacency", "edge_index"]
    cora = citation_graph(data, "cora")
    contest("Training a GCN on Cora", cora, "gcn", cora_in_pyg, forms, rounds)
    nci1 = pose(read_graphs(find(data, "NCI1.zip")), Reading(), seed=0)
    contest("Training GIN on NCI1", nci1, "gin", nci1_in_pyg, ["edge_index"], rounds)
