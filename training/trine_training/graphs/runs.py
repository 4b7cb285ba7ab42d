"""How the graph commands budget a run, and split it into short ones."""

from dataclasses import replace

from trine.errors import InvalidInput
from trine_training.options import Run

DEFAULT_MINUTES = 5.0


def searching(run: Run) -> Run:
    if run.team.size > 1:
        raise InvalidInput("graph models train in many short runs; start them without torchrun")
    return with_default_minutes(run)


def with_default_minutes(run: Run) -> Run:
    unlimited = run.minutes is None and run.steps is None
    return replace(run, minutes=DEFAULT_MINUTES) if unlimited else run


def part_of(run: Run, name: str, index: int, seconds: float) -> Run:
    seed = run.seed * 100 + index
    return replace(run.lasting(seconds), out=run.trials / name, seed=seed, quiet=True)
