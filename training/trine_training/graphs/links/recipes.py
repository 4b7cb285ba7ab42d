"""Each step hides one fold of the training edges, and asks for them among unlinked pairs."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trine.graphs.inputs import Inputs
from trine.graphs.links.overlap import Adjacency
from trine.runtime.arrays import Array
from trine.runtime.scores import auc
from trine_training.graphs.links.networks import Autoencoder, Encoder, LinkDesign, PairDecoder
from trine_training.graphs.links.problem import LinkProblem, Pairs
from trine_training.graphs.passing import Batch
from trine_training.graphs.sparse import batch_of, is_sparse
from trine_training.options import Run
from trine_training.recipe import Recipe, Tuning, batch_indices, fingerprint

RESTORED_NODES = 256  # in each step
UNLINKED_PER_EDGE = 3


def area(logits: Array, pairs: Pairs) -> float:
    return auc(np.stack([-logits, logits], axis=1), pairs.truths.astype(np.int64)) or 0.0


def balanced_loss(linked: Tensor, unlinked: Tensor) -> Tensor:
    """Of logits. Probabilities then assume that half of the pairs that are asked are links."""
    return (F.softplus(-linked).mean() + F.softplus(unlinked).mean()) / 2


def _batches(problem: LinkProblem, device: torch.device) -> tuple[Batch, list[Batch]]:
    """The training graph, and each fold's. They share the features."""
    inputs = problem.inputs
    whole = batch_of(inputs, device, sparse_x=is_sparse(inputs.x))
    return whole, [batch_of(each, device, x=whole.x) for each, _ in problem.folds]


class AutoencoderRecipe(Recipe[Autoencoder]):
    metric = "validation 1 − AUC"

    def __init__(self, problem: LinkProblem, design: LinkDesign, run: Run) -> None:
        self.problem, self.design, self.seed = problem, design, run.seed
        torch.manual_seed(run.seed)
        self.network = Autoencoder(problem.inputs.x, design).to(run.torch_device)
        self.graph, self.folds = _batches(problem, run.torch_device)
        self.fingerprint = f"{fingerprint(problem.whole.x, problem.train)} {design}"
        self.tuning = Tuning(learning_rate=0.003, most_steps=200, validations=20, export_seconds=0)

    def loss(self, step: int) -> Tensor:
        network, problem, at = self.network, self.problem, step % len(self.folds)
        graph, linked = self.folds[at], problem.folds[at][1]
        generator = np.random.default_rng([self.seed, step])
        unlinked = problem.unlinked(UNLINKED_PER_EDGE * linked.shape[1], generator)
        z = network.encoder(graph)
        loss = balanced_loss(*(network.structure(*_ends(z, each)) for each in (linked, unlinked)))
        if not self.design.attributes:
            return loss
        rows = generator.integers(len(z), size=RESTORED_NODES)
        wanted = torch.from_numpy(problem.inputs.x[rows]).to(z.device) * network.encoder.scales
        restored = network.restored(graph, z, torch.from_numpy(rows).to(z.device))
        return loss + self.design.attributes * (1 - F.cosine_similarity(restored, wanted)).mean()

    def validate(self, network: Autoencoder) -> float:
        pairs = self.problem.validation
        logits = network.structure(*_ends(network.encoder(self.graph), pairs.both))
        return 1 - area(logits.cpu().numpy(), pairs)


class PairRecipe(Recipe[PairDecoder]):
    """The encoder is fixed, so each pair is measured once. It has learnt these very edges, so its
    dropout stays on, which leaves it about as sure of them as it is of new ones."""

    metric = "validation loss"

    def __init__(self, problem: LinkProblem, encoder: Encoder, run: Run) -> None:
        self.seed, generator = run.seed, np.random.default_rng(run.seed)
        torch.manual_seed(run.seed)
        self.network = PairDecoder().to(run.torch_device)
        graph, folds = _batches(problem, torch.device("cpu"))

        @torch.no_grad()
        def measured(graph: Batch, inputs: Inputs, pairs: Pairs) -> tuple[Tensor, ...]:
            first, second = _ends(encoder(graph), pairs.both)
            overlaps = torch.from_numpy(Adjacency(inputs.neighbours).overlaps(pairs.both))
            rows = torch.cat([(first * second).sum(1, keepdim=True), overlaps], dim=1)
            return rows.to(run.torch_device).tensor_split([pairs.linked.shape[1]])

        self.validation = measured(graph, problem.inputs, problem.validation)
        encoder.train()
        parts = []
        for fold, (inputs, linked) in run.while_time_lasts(
            zip(folds, problem.folds, strict=True), spare=min(run.seconds_left, 1e6) / 2
        ):
            pairs = Pairs(linked, problem.unlinked(max(linked.shape[1], 2000), generator))
            parts.append(measured(fold, inputs, pairs))
        encoder.eval()
        self.train = [torch.cat(each) for each in zip(*parts, strict=True)]
        self.fingerprint = fingerprint(problem.whole.x, problem.train)
        self.tuning = Tuning(
            learning_rate=0.02, most_steps=600, weight_decay=0.05, validations=5, export_seconds=0
        )

    def loss(self, step: int) -> Tensor:
        rows = (each[batch_indices(len(each), 1024, self.seed, step)] for each in self.train)
        return balanced_loss(*map(self.network.of, rows))

    def validate(self, network: PairDecoder) -> float:
        return balanced_loss(*map(network.of, self.validation)).item()


def _ends(z: Tensor, pairs: Array) -> tuple[Tensor, Tensor]:
    first, second = torch.from_numpy(pairs).to(z.device)
    return z.index_select(0, first), z.index_select(0, second)
