"""The state of a training run, and its file."""

import copy
import math
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from trine.errors import InvalidBundle
from trine.runtime.replacing import replacing
from trine_training.optimizers import optimizers_for
from trine_training.options import Run
from trine_training.recipe import Objective, Recipe

FORMAT_VERSION = 2  # 1 lacks the history
INPUT = "input"  # a key that older checkpoints lack, even once they are resumed


@dataclass
class Progress:
    step: int = 0
    fraction: float = 0.0  # of the schedule
    best: float = math.inf
    best_step: int = 0
    history: list[tuple[int, float, float]] = field(default_factory=list)


class TrainingState[Network: torch.nn.Module]:
    def __init__(self, recipe: Recipe[Network], objectives: list[Objective], run: Run) -> None:
        self.progress = Progress()
        self.network = recipe.network
        self.averaged = copy.deepcopy(self.network) if recipe.tuning.average else self.network
        self.best = copy.deepcopy(self.network)
        self._path = run.checkpoint
        saved = resumed(run)
        self.optimizer = run.optimizer or saved.get("optimizer", recipe.tuning.optimizer)
        self.optimizers = [
            optimizers_for(each.learner, self.optimizer, recipe.tuning) for each in objectives
        ]
        self._identity = {"data": recipe.fingerprint, "optimizer": self.optimizer, "seed": run.seed}
        if not saved or INPUT in saved:
            self._identity[INPUT] = recipe.other_input
        if saved:
            self._restore(saved)

    def _parts(self) -> dict[str, torch.nn.Module | torch.optim.Optimizer]:
        optimizers = {f"optimizer{at}": each for at, each in enumerate(chain(*self.optimizers))}
        return {"network": self.network, "averaged": self.averaged, "best": self.best, **optimizers}

    def save(self) -> None:
        contents: dict[str, Any] = {name: part.state_dict() for name, part in self._parts().items()}
        contents |= {"format_version": FORMAT_VERSION, "progress": asdict(self.progress)}
        with replacing(self._path) as file:
            torch.save(contents | self._identity, file)

    def _restore(self, contents: dict[str, Any]) -> None:
        with _reading(self._path):
            for key, value in self._identity.items():
                if contents[key] != value:
                    raise InvalidBundle(
                        f"the {key} of {self._path} is not this run's; repeat the first command "
                        "with --resume, or leave --resume out to start again"
                    )
            for name, part in self._parts().items():
                part.load_state_dict(contents[name])
            self.progress = Progress(**contents["progress"])


def resumed(run: Run) -> dict[str, Any]:
    """What the checkpoint holds that this run goes on from. Empty if it starts afresh."""
    return _loaded(run.checkpoint) if run.resume and run.checkpoint.exists() else {}


def resumes_older(run: Run, first_trial: str | None) -> bool:
    """Whether its checkpoint lacks `INPUT`. A run of trials gives a pattern of the first."""
    paths = run.trials.glob(f"{first_trial}.checkpoint") if first_trial else [run.checkpoint]
    return run.resume and any(path.exists() and INPUT not in _loaded(path) for path in paths)


def _loaded(path: Path) -> dict[str, Any]:
    with _reading(path):
        contents: dict[str, Any] = torch.load(path, "cpu", weights_only=True)
        if contents["format_version"] > FORMAT_VERSION:
            raise InvalidBundle(f"{path} was written by a newer Trine; upgrade to resume it")
    return contents


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, KeyError, ValueError, EOFError, pickle.UnpicklingError) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidBundle(f"{path} is damaged or holds another network: {cause}") from None
