"""`--layer auto`: trains several networks in the time given, and joins the best on validation."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from trine.runtime.arrays import Array
from trine_training.graphs.judging import gain_of, validation_loss
from trine_training.graphs.networks import Design, Ensemble, Network
from trine_training.graphs.problem import Problem
from trine_training.graphs.recipes import recipe_for
from trine_training.graphs.runs import part_of
from trine_training.loop import fit
from trine_training.options import Run

log = logging.getLogger(__name__)

MOST_MEMBERS = 6  # each costs time in every request
MORE_TRIALS = 8  # after each design has had one
TOLERATED = 1.01  # a larger ensemble is steadier, so it may have this much more loss


@dataclass(frozen=True)
class Trial:
    network: Network
    steps: int
    gain: float  # calibrates the network's outputs
    validation: Array  # calibrated outputs
    test: Array | None  # only the baseline has these, to be reported
    loss: float


def run_trial(problem: Problem, design: Design, run: Run, *, tested: bool = False) -> Trial:
    recipe = recipe_for(problem, design, run)
    trained = fit(recipe, run)
    network, split = trained.network.to(recipe.device), problem.split
    validation = recipe.final_outputs(network, split.validation)
    gain, loss = gain_of(problem, validation), validation_loss(problem, validation)
    test = gain * recipe.final_outputs(network, split.test) if tested else None
    return Trial(network.cpu(), trained.steps, gain, gain * validation, test, loss)


def search(problem: Problem, designs: Sequence[Design], run: Run, reserve: float) -> list[Trial]:
    """The first design is the baseline. `reserve` seconds are left over."""
    for stale in [] if run.resume else run.trials.glob("*.checkpoint"):
        stale.unlink()
    trials, took = list[Trial](), dict[Design, float]()
    torch.optim.SGD([torch.zeros(1)])  # the first takes seconds, which no trial should pay for
    whole = run.seconds_left - reserve
    for index, design in enumerate(_plan(problem, designs, trials)):
        left = run.seconds_left - reserve
        if len(trials) > 1 and left < min(whole / 10, took.get(design, np.inf)):
            break
        allowed = whole / 8 if not index else max(left / 3, min(left, whole / 4))
        began = time.monotonic()
        trial_run = part_of(run, f"{index} {design.name}", index, allowed)
        trials.append(trial := run_trial(problem, design, trial_run, tested=not index))
        took[design] = time.monotonic() - began
        log.info("%s: validation loss %.3f after %d steps.", design.name, trial.loss, trial.steps)
    return trials


def _plan(problem: Problem, designs: Sequence[Design], trials: list[Trial]) -> Iterator[Design]:
    """Each design once. Then new seeds for those in the best ensemble, the least tried first."""
    yield from designs
    for _ in range(MORE_TRIALS):
        tried = Counter(trial.network.design for trial in trials)
        yield min((each.network.design for each in choose(problem, trials)), key=tried.__getitem__)


def choose(problem: Problem, trials: Sequence[Trial]) -> list[Trial]:
    """From the best down, each that does the mean no harm. So few choices overfit little."""
    best, *others = sorted(trials, key=lambda trial: trial.loss)
    members, lowest = [best], best.loss
    for trial in others:
        loss = validation_loss(problem, mean_of([*members, trial]))
        if len(members) < MOST_MEMBERS and loss <= TOLERATED * lowest:
            members.append(trial)
            lowest = min(lowest, loss)
    return members


def mean_of(members: Sequence[Trial]) -> Array:
    return np.asarray(np.mean([each.validation for each in members], axis=0))


def ensemble_of(problem: Problem, members: Sequence[Trial]) -> Ensemble:
    networks = [each.network for each in members]
    if problem.numeric:
        mean, scale = problem.moments
        return Ensemble(networks, [scale / len(members)] * len(members), mean).eval()
    gain = gain_of(problem, mean_of(members)) / len(members)
    return Ensemble(networks, [gain * each.gain for each in members]).eval()
