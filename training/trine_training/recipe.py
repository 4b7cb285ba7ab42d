"""What the training loop needs to know about a model."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from torch import Tensor, nn

from trine.runtime.arrays import Array

OptimizerName = Literal["adamw", "muon", "sgd"]


@dataclass(frozen=True, kw_only=True)
class Tuning:
    learning_rate: float
    most_steps: int  # more would not help, so a larger time budget is left unspent
    optimizer: OptimizerName = "adamw"
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    warm_up: float = 0.05  # the share of the run in which the rate rises
    clip: float = 1.0
    average: float = 0.0  # the decay of a moving average of the weights; 0 keeps none
    half_precision: bool = False  # whether the products are large enough to gain from bfloat16
    validations: int = 20
    export_seconds: float = 5.0  # held back from the budget, to export and score


@dataclass(frozen=True)
class Objective:
    """A loss for each batch number, and the part of the network that learns from it."""

    learner: nn.Module
    loss: Callable[[int], Tensor]


class Recipe[Network: nn.Module](ABC):
    network: Network  # on the training device
    tuning: Tuning
    fingerprint: str  # of the data; a checkpoint resumes only on the same
    other_input: str = ""  # likewise, unless the checkpoint is too old to record it
    metric: str  # names what `validate` returns

    def objectives(self) -> list[Objective]:
        """Each takes one update in a step, in this order."""
        return [Objective(self.network, self.loss)]

    @abstractmethod
    def loss(self, step: int) -> Tensor:
        """The batch must depend on this number alone, so that a resumed run repeats it.

        In a team of n, step s gives the member of rank r the number n·s + r.
        """

    @abstractmethod
    def validate(self, network: Network) -> float:
        """Lower is better."""

    def show(self, network: Network, history: list[tuple[int, float, float]], folder: Path) -> None:
        """May picture the run so far. history: the step, the loss and the validation value."""
        return


def fingerprint(*parts: Array | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else np.ascontiguousarray(part).tobytes())
    return digest.hexdigest()


@lru_cache(maxsize=4)
def shuffled(count: int, seed: int, epoch: int) -> Array:
    return np.random.default_rng([seed, epoch]).permutation(count)


def batch_indices(count: int, size: int, seed: int, step: int) -> Array:
    """A step's examples, when each epoch goes through all of them in a new order."""
    epoch, place = divmod(step, max(1, count // size))
    return shuffled(count, seed, epoch)[place * size : (place + 1) * size]
