"""`trine train nodes` and `trine train graphs`."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from trine.errors import InvalidInput
from trine.graphs.files import tu
from trine.graphs.files.dataset import Dataset
from trine.graphs.files.readers import is_document, read_graphs, read_nodes
from trine.graphs.inputs import Inputs
from trine.graphs.network import GraphNetwork
from trine.graphs.spec import STORED_GRAPH
from trine.graphs.stored import save_graph
from trine.runtime.arrays import Array
from trine.runtime.bundle import Bundle, Task
from trine.runtime.sessions import Runtime
from trine_training.checkpoint import resumes_older
from trine_training.export import Comparison, export
from trine_training.graphs import designs
from trine_training.graphs.batches import graphs_of
from trine_training.graphs.layers import LAYERS
from trine_training.graphs.networks import Design, Ensemble
from trine_training.graphs.passing import Aggregation
from trine_training.graphs.problem import Problem, Reading, pose
from trine_training.graphs.report import final_scores, print_table
from trine_training.graphs.runs import searching
from trine_training.graphs.search import Trial, choose, ensemble_of, run_trial, search
from trine_training.graphs.sparse import batch_of
from trine_training.graphs.tracing import save_network
from trine_training.options import Run

AUTO = "auto"
COMPARED_NODES = 5000
TASKS: dict[tuple[bool, bool], Task] = {  # by (pooled, numeric)
    (False, False): "node-classification",
    (False, True): "node-regression",
    (True, False): "graph-classification",
    (True, True): "graph-regression",
}


@dataclass(frozen=True, kw_only=True)
class Choices:
    """The user's choices about the network. None leaves each design's own."""

    layer: str = AUTO
    width: int | None = None
    depth: int | None = None
    aggregation: Aggregation | None = None
    recurrent: bool = False

    def applied(self, design: Design, problem: Problem) -> Design:
        design = replace(design, width=self.width or design.width)
        if self.depth and design.layer == "sgc" and design.plain:
            design = replace(design, hops=self.depth)
        elif self.depth:
            design = replace(design, depth=self.depth)
        if self.aggregation:
            design = replace(design, aggregation=self.aggregation, pooling=(self.aggregation,))
        if self.recurrent and design.plain:  # its layers differ in width
            return self.applied(designs.residual(design.layer, problem), problem)
        return replace(design, recurrent=self.recurrent)


def train_nodes(
    nodes: Path, edges: Path | None, reading: Reading, choices: Choices, run: Run
) -> Bundle:
    if edges is None and not is_document(nodes) and choices.layer != designs.FEATURES_ONLY:
        raise InvalidInput("give --edges, or for --nodes a GraphML or JSON file that has its edges")
    if choices.aggregation and choices.layer != AUTO and not LAYERS[choices.layer].aggregates:
        able = ", ".join(name for name, kind in LAYERS.items() if kind.aggregates)
        raise InvalidInput(f"--aggregation: {choices.layer} has its own; these take one: {able}")
    return train(
        _posed(read_nodes(nodes, edges, reading.target), reading, choices, run), choices, run
    )


def train_graphs(
    path: Path, reading: Reading, choices: Choices, run: Run, *, scaffolds: bool = False
) -> Bundle:
    tu_files = set(reading.drop) & set(tu.OPTIONAL)
    reading = replace(reading, drop=[name for name in reading.drop if name not in tu_files])
    data = read_graphs(path, scaffolds=scaffolds, tu_without=tu_files)
    if scaffolds and (not data.molecules or data.parts() is not None):
        raise InvalidInput("--split scaffold needs a table of SMILES with no `split` column")
    problem = _posed(data, reading, choices, run)
    del data
    return train(problem, choices, run)


def _posed(data: Dataset, reading: Reading, choices: Choices, run: Run) -> Problem:
    edge_values = choices.layer == AUTO or LAYERS[choices.layer].uses_edge_values
    older = resumes_older(run, "0 *" if choices.layer == AUTO else None)
    return pose(data, replace(reading, binary_blanks=not older), run.seed, edge_values=edge_values)


def train(problem: Problem, choices: Choices, run: Run) -> Bundle:
    run = searching(run)
    trials, members = _trials(problem, choices, run)
    model, reaches = ensemble_of(problem, members), [each.network.reach for each in members]
    layers = "+".join(dict.fromkeys(each.network.design.layer for each in members))
    reach = None if problem.pooled or None in reaches else max(each or 1 for each in reaches)
    spec = problem.spec.model_copy(update={"layer": layers, "reach": reach})

    def write(folder: Path) -> None:
        save_network(folder, model, spec)
        if not problem.pooled:
            save_graph(folder / STORED_GRAPH, problem.raw, problem.ids)

    def opened(folder: Path, runtime: Runtime) -> GraphNetwork:
        return GraphNetwork(folder, spec, runtime, pooled=problem.pooled)

    def score(bundle: Bundle, runtime: Runtime) -> dict[str, float]:
        validation, test = _held_out_outputs(opened(bundle.folder, runtime), problem)
        return final_scores(problem, validation, test, trials[0] if trials else None)

    bundle = export(
        run,
        task=TASKS[problem.pooled, problem.numeric],
        spec=spec,
        steps=max(each.steps for each in members),
        write=write,
        compare=lambda folder, runtime: _compare(opened(folder, runtime), model, problem),
        score=score,
    )
    if trials:
        print_table(problem, trials, members, bundle.manifest.scores)
    return bundle


def _trials(problem: Problem, choices: Choices, run: Run) -> tuple[list[Trial], list[Trial]]:
    """Those of a search, if there is one, and those to export."""
    entries = len(problem.inputs.neighbours.members)
    if choices.layer != AUTO:
        design = choices.applied(designs.named(choices.layer, problem), problem)
        reserve = min(6 + entries / 2e6, run.seconds / 3)
        return [], [run_trial(problem, design, replace(run, started=run.started - reserve))]
    tried = [designs.named(designs.FEATURES_ONLY, problem), *designs.candidates(problem)]
    tried = list(dict.fromkeys(choices.applied(design, problem) for design in tried))
    trials = search(problem, tried, run, reserve=min(14 + entries / 5e5, run.seconds / 3))
    return trials, choose(problem, trials)


def _held_out_outputs(network: GraphNetwork, problem: Problem) -> list[Array]:
    parts = problem.split.validation, problem.split.test
    if not problem.pooled:
        outputs = network.run(problem.inputs)
        return [outputs[rows] for rows in parts]
    batches = (np.array_split(rows, 1 + len(rows) // 500) for rows in parts)
    return [
        np.concatenate([network.run(graphs_of(problem.inputs, rows)) for rows in each])
        for each in batches
    ]


def _compare(network: GraphNetwork, model: Ensemble, problem: Problem) -> Comparison:
    if problem.pooled:
        inputs = graphs_of(problem.inputs, problem.split.train[:32])
    else:
        nodes = np.arange(min(COMPARED_NODES, len(problem.raw.x)))
        inputs = Inputs.of(
            problem.spec, problem.raw.with_nodes(nodes), [len(nodes)], coloured=False
        )
    return network.run(inputs), model(batch_of(inputs, torch.device("cpu"))).numpy()
