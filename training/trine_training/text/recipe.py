"""The recipe of every text network: predict each next token."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from trine_training.options import Run
from trine_training.recipe import Recipe, Tuning, fingerprint
from trine_training.text.batches import PADDING, Batch, Batches, Example
from trine_training.text.losses import consistent_loss, summed_loss
from trine_training.text.transformer import TextNetwork

FROM_SCRATCH = Tuning(
    learning_rate=4e-3,
    most_steps=2000,  # for the least data
    optimizer="muon",
    weight_decay=0.1,
    betas=(0.9, 0.98),
    average=0.999,
    half_precision=True,
    validations=10,
    export_seconds=15,
)


@dataclass(frozen=True, kw_only=True)
class Lessons:
    train: Sequence[Example]
    validation: Sequence[Example]
    batch_tokens: int  # for each process
    most_epochs: int
    smoothing: float = 0.0
    consistency: float = 0.0


class TextRecipe(Recipe[TextNetwork]):
    metric = "validation loss"

    def __init__(self, network: TextNetwork, lessons: Lessons, tuning: Tuning, run: Run) -> None:
        self.device, self.team, self.lessons = run.torch_device, run.team, lessons
        self.network = network.to(self.device)
        self.train = Batches(lessons.train, lessons.batch_tokens * run.team.size, run.seed)
        self.validation = list(Batches(lessons.validation, lessons.batch_tokens))
        self.fingerprint = fingerprint(self.train.tokens)
        most_steps = max(tuning.most_steps, lessons.most_epochs * len(self.train))
        self.tuning = replace(tuning, most_steps=most_steps)

    def loss(self, step: int) -> Tensor:
        """The members of a team share one batch, and each token of it weighs the same."""
        step, rank = divmod(step, self.team.size)
        batch, lessons = self.train.at(step), self.lessons
        rows = len(batch[0])
        weight = self.team.size / _predicted(batch) * (rank < rows)  # a spare member adds nothing
        own = self._moved(batch, slice(rank % rows, None, self.team.size))
        if lessons.consistency:
            return weight * consistent_loss(
                self.network, own, lessons.smoothing, lessons.consistency
            )
        return weight * summed_loss(self.network, own, lessons.smoothing)

    def validate(self, network: TextNetwork) -> float:
        total = sum(summed_loss(network, self._moved(batch)).item() for batch in self.validation)
        return total / sum(map(_predicted, self.validation))

    def _moved(self, batch: Batch, rows: slice = slice(None)) -> Batch:
        source, target = (each[rows].to(self.device, non_blocking=True) for each in batch)
        return source, target


def _predicted(batch: Batch) -> int:
    return int((batch[1][:, 1:] != PADDING).sum())
