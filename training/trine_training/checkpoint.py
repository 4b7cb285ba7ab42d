"""The state of a training run, and its file."""

import copy
import math
import os
import pickle
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from trine.errors import InvalidBundle
from trine_training.options import Run
from trine_training.recipe import Objective, Recipe

FORMAT_VERSION = 2  # 1 lacks the history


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
        self.optimizers = [_optimizer(each.learner, recipe, run) for each in objectives]
        self._identity = {"data": recipe.fingerprint, "optimizer": run.optimizer, "seed": run.seed}

    def _parts(self) -> dict[str, torch.nn.Module | torch.optim.Optimizer]:
        optimizers = {f"optimizer{index}": each for index, each in enumerate(self.optimizers)}
        return {"network": self.network, "averaged": self.averaged, "best": self.best, **optimizers}

    def save(self, path: Path) -> None:
        """Replace the file in one move, so that a kill leaves the previous checkpoint whole."""
        contents: dict[str, Any] = {name: part.state_dict() for name, part in self._parts().items()}
        contents |= {"format_version": FORMAT_VERSION, "progress": asdict(self.progress)}
        partial = path.with_name(f".{path.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            torch.save(contents | self._identity, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)

    def load(self, path: Path) -> None:
        try:
            contents = torch.load(path, map_location="cpu", weights_only=True)
            if contents["format_version"] > FORMAT_VERSION:
                raise InvalidBundle(f"{path} was written by a newer Trine; upgrade to resume it")
            for key, value in self._identity.items():
                if contents[key] != value:
                    raise InvalidBundle(
                        f"the {key} of {path} is not this run's; repeat the first command with "
                        "--resume, or leave --resume out to start again"
                    )
            for name, part in self._parts().items():
                part.load_state_dict(contents[name])
            self.progress = Progress(**contents["progress"])
        except (RuntimeError, KeyError, ValueError, EOFError, pickle.UnpicklingError) as error:
            cause = str(error).partition("\n")[0]
            raise InvalidBundle(f"{path} is damaged or holds another network: {cause}") from None


def _optimizer(learner: torch.nn.Module, recipe: Recipe[Any], run: Run) -> torch.optim.Optimizer:
    tuning, parameters = recipe.tuning, list(learner.parameters())
    groups = [  # gains and biases do not decay
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": tuning.weight_decay},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if run.optimizer == "adamw":
        return torch.optim.AdamW(groups, betas=tuning.betas, fused=True)
    # SGD adds its decay to the gradient, where AdamW's strengths would swamp the loss.
    return torch.optim.SGD(parameters, momentum=0.9, nesterov=True)
