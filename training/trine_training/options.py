"""The options that every `trine train` command shares."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from trine.choices import DeviceChoice
from trine.errors import DeviceUnavailable, InvalidInput
from trine.runtime.bundle import Provenance, check_replaceable
from trine_training.recipe import OptimizerName
from trine_training.team import Team

DEFAULT_MINUTES = 10.0


@dataclass(frozen=True, kw_only=True)
class Run:
    out: Path
    minutes: float | None = None
    steps: int | None = None
    seed: int = 0
    device: DeviceChoice = "auto"
    resume: bool = False
    optimizer: OptimizerName | None = None  # else a resumed checkpoint's, or the recipe's
    learning_rate: float | None = None
    provenance: Provenance = field(default_factory=lambda: Provenance(command="Python API"))
    quiet: bool = False  # one of many short runs, which a log need not follow
    team: Team = field(default_factory=Team)
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if self.minutes is not None and self.steps is not None:
            raise InvalidInput("give --minutes or --steps, not both")
        if self.device == "cuda" and not torch.cuda.is_available():
            raise DeviceUnavailable("PyTorch finds no CUDA device; use --device cpu")
        check_replaceable(self.out)  # now, and not after the training

    @property
    def torch_device(self) -> torch.device:
        return torch.device("cuda" if self.device != "cpu" and torch.cuda.is_available() else "cpu")

    @property
    def checkpoint(self) -> Path:
        out = self.out.resolve()
        return out.with_name(f"{out.name}.checkpoint")

    @property
    def trials(self) -> Path:
        """The folder of its short runs' checkpoints."""
        return self.checkpoint.with_suffix(".trials")

    @property
    def seconds(self) -> float:
        """The whole command's budget. A run of exact steps has none."""
        if self.steps is not None:
            return math.inf
        return 60 * (DEFAULT_MINUTES if self.minutes is None else self.minutes)

    @property
    def seconds_left(self) -> float:
        return self.started + self.seconds - time.monotonic()

    def lasting(self, seconds: float) -> Run:
        """A share of this run that starts now. A run of exact steps keeps them."""
        minutes = None if self.steps else max(seconds, 0.01) / 60
        return replace(self, minutes=minutes, started=time.monotonic())

    def while_time_lasts[Turn](self, turns: Iterable[Turn], spare: float = 0) -> Iterator[Turn]:
        """Yield the first turn, and then more while the budget has room for another and `spare`."""
        for turn in turns:
            began = time.monotonic()
            yield turn
            if self.seconds_left < 1 + spare + time.monotonic() - began:
                return
