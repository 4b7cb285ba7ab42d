"""The three ways to feed a graph network: the whole graph, sampled vicinities, or many graphs."""

import math
from abc import abstractmethod
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trine.graphs.inputs import Inputs
from trine.runtime.arrays import Array
from trine_training.graphs.batches import graphs_of, sampled
from trine_training.graphs.judging import validation_loss
from trine_training.graphs.networks import Design, Network, build
from trine_training.graphs.problem import Problem
from trine_training.graphs.sparse import batch_of
from trine_training.options import Run
from trine_training.recipe import Recipe, Tuning, batch_indices

WHOLE_ENTRIES = 400_000  # a larger graph learns faster from samples
WHOLE_PRODUCT = 100_000_000  # entries × 64 + feature values, where a layer is one sparse product
SAMPLED_NODES = 40_000  # about so many in one step
SEEDS = 384
FINAL_WIDENING = 8  # calibration needs outputs close to those of whole neighbourhoods
FEWEST_STEPS = 300


def is_large(problem: Problem) -> bool:
    return not problem.pooled and len(problem.inputs.neighbours.members) > WHOLE_ENTRIES


def convolves_whole(problem: Problem) -> bool:
    inputs = problem.inputs
    values = int(np.count_nonzero(inputs.x)) if problem.sparse else inputs.x.size
    return not is_large(problem) or 64 * len(inputs.neighbours.members) + values <= WHOLE_PRODUCT


def recipe_for(problem: Problem, design: Design, run: Run) -> GraphRecipe:
    if problem.pooled:
        return ManyGraphs(problem, design, run)
    whole = design.plain or not is_large(problem)
    return (WholeGraph if whole else Vicinities)(problem, design, run)


class GraphRecipe(Recipe[Network]):
    metric = "validation loss"

    def __init__(self, problem: Problem, design: Design, run: Run) -> None:
        self.problem, self.design, self.seed = problem, design, run.seed
        self.device = run.torch_device
        torch.manual_seed(run.seed)
        self.network = build(design, problem.spec, pooled=problem.pooled).to(self.device)
        self.fingerprint = f"{problem.fingerprint} {design}"
        self.other_input = problem.other_input
        self.batch_size = self.examples_in_a_step()
        steps = design.epochs * len(problem.split.train) // self.batch_size
        self.tuning = Tuning(
            learning_rate=design.learning_rate,
            most_steps=max(steps, min(design.epochs * 10, FEWEST_STEPS)),
            weight_decay=design.weight_decay,
            validations=40 if isinstance(self, WholeGraph) else 12,
            export_seconds=0,  # the search holds them back
        )
        self._weights = [each for each in self.network.parameters() if each.ndim > 1]

    @abstractmethod
    def examples_in_a_step(self) -> int: ...

    @abstractmethod
    def forward(self, network: Network, rows: Array, seed: int) -> Tensor:
        """The outputs for these examples."""

    def outputs(self, network: Network, rows: Array) -> Array:
        parts = np.array_split(rows, math.ceil(len(rows) / max(self.batch_size, 256)))
        with torch.no_grad():
            return torch.cat([self.forward(network, part, 0) for part in parts]).cpu().numpy()

    def final_outputs(self, network: Network, rows: Array) -> Array:
        return self.outputs(network, rows)

    def validate(self, network: Network) -> float:
        outputs = self.outputs(network, self.problem.split.validation)
        return validation_loss(self.problem, outputs) if np.isfinite(outputs).all() else math.nan

    def rows_at(self, step: int) -> Array:
        train = self.problem.split.train
        if self.batch_size == len(train):
            return train
        return train[batch_indices(len(train), self.batch_size, self.seed, step)]

    def loss(self, step: int) -> Tensor:
        rows = self.rows_at(step)
        return self.error(self.forward(self.network, rows, step + 1), rows) + self.penalty()

    def error(self, outputs: Tensor, rows: Array) -> Tensor:
        targets = torch.from_numpy(self.problem.targets[rows]).to(self.device)
        if not self.problem.numeric:
            return F.cross_entropy(outputs, targets.long())
        mean, scale = self.problem.moments
        return F.mse_loss(outputs[:, 0], (targets - mean) / scale)

    def penalty(self) -> Tensor | float:
        if not self.design.penalty:
            return 0.0
        return self.design.penalty / 2 * sum(x.flatten() @ x.flatten() for x in self._weights)

    def hiding_targets(self, x: Array, rows: Array) -> Array:
        """A node whose target is to be learnt must not be told it."""
        if known := self.problem.spec.known_targets:
            x = x.copy()
            x[rows, -known.width :] = known.scaled(np.full((1, 1), np.nan, np.float32))
        return x


class WholeGraph(GraphRecipe):
    """Every step sees the whole graph, and the targets of training nodes alone."""

    def __init__(self, problem: Problem, design: Design, run: Run) -> None:
        super().__init__(problem, design, run)
        hides = problem.spec.known_targets is not None
        self.graph = batch_of(problem.inputs, self.device, sparse_x=problem.sparse and not hides)
        self.tuning = replace(self.tuning, most_steps=design.epochs)

    def examples_in_a_step(self) -> int:
        count = len(self.problem.split.train)
        return max(1, count // 3) if self.problem.spec.known_targets else count

    def forward(self, network: Network, rows: Array, seed: int) -> Tensor:
        graph = self.graph
        if self.problem.spec.known_targets:
            x = self.hiding_targets(self.problem.inputs.x, rows)
            graph = replace(graph, x=torch.from_numpy(x).to(self.device))
        return torch.as_tensor(network(graph)[rows])

    def outputs(self, network: Network, rows: Array) -> Array:
        with torch.no_grad():
            return self.forward(network, rows, 0).cpu().numpy()

    def loss(self, step: int) -> Tensor:
        """Two noisy passes are drawn to their sharpened mean, at every node (Feng et al. 2020)."""
        if not self.design.consistency:
            return super().loss(step)
        rows, passes = self.problem.split.train, [self.network(self.graph) for _ in range(2)]
        guesses = [each.softmax(1) for each in passes]
        aim = F.normalize((guesses[0] + guesses[1]).detach() ** 2, p=1)
        error = sum(self.error(each[rows], rows) for each in passes) / 2
        discord = sum((each - aim).square().sum(1).mean() for each in guesses) / 2
        # Before the labels have been learnt, all nodes would agree on one class.
        weight = self.design.consistency * min(1.0, 4 * step / self.design.epochs)
        return torch.as_tensor(error + weight * discord + self.penalty())


class Vicinities(GraphRecipe):
    """Every step sees a sample of the vicinity of some training nodes."""

    widening = 1

    def final_outputs(self, network: Network, rows: Array) -> Array:
        self.widening = FINAL_WIDENING
        return self.outputs(network, rows)

    def examples_in_a_step(self) -> int:
        count = len(self.problem.split.train)
        return min(SEEDS, max(1, count // 3) if self.problem.spec.known_targets else count)

    def forward(self, network: Network, rows: Array, seed: int) -> Tensor:
        hops = len(network.steps) if network.reach is None else network.reach
        fanout = round((self.widening * SAMPLED_NODES / SEEDS) ** (1 / max(hops, 2)))
        generator = np.random.default_rng([self.seed, seed])
        part = sampled(self.problem.inputs, rows, [max(fanout, 2)] * hops, generator)
        part = replace(part, x=self.hiding_targets(part.x, np.arange(len(rows))))
        return torch.as_tensor(network(batch_of(part, self.device))[: len(rows)])


class ManyGraphs(GraphRecipe):
    def examples_in_a_step(self) -> int:
        count = len(self.problem.split.train)
        return min(count, int(np.clip(count // 25, 32, 128)))

    def forward(self, network: Network, rows: Array, seed: int) -> Tensor:
        part: Inputs = graphs_of(self.problem.inputs, rows)
        return torch.as_tensor(network(batch_of(part, self.device)))
