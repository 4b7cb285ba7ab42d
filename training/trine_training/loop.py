"""The one training loop."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn
from torch.optim import Optimizer

from trine.errors import InvalidInput
from trine_training.checkpoint import TrainingState
from trine_training.options import Run
from trine_training.recipe import Recipe

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 20
TRAINING_PER_CHECKPOINT = 50  # in seconds for each second; a large network saves less often
TRAINING_PER_VALIDATION = 4  # in seconds for each second, when time is limited
SGD_RATE = 0.1


@dataclass(frozen=True)
class Trained[Network: torch.nn.Module]:
    network: Network  # the best on validation data, on the CPU and in evaluation mode
    steps: int
    loss: float  # on validation data


def rate_factor(fraction: float, warm_up: float) -> float:
    """A linear rise, then half a cosine down to zero (Loshchilov and Hutter 2017)."""
    if fraction < warm_up:
        return fraction / warm_up
    return 0.5 * (1 + math.cos(math.pi * (fraction - warm_up) / (1 - warm_up)))


def gains_from_bfloat16(device: torch.device) -> bool:
    """Only native bfloat16 is faster than float32; emulated, it is slower."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def fit[Network: torch.nn.Module](recipe: Recipe[Network], run: Run) -> Trained[Network]:
    """Train until the run's steps or minutes are spent, and return the best weights."""
    torch.set_num_threads(run.team.threads)
    return _Trainer(recipe, run).fit()


class _Trainer[Network: torch.nn.Module]:
    def __init__(self, recipe: Recipe[Network], run: Run) -> None:
        self.recipe, self.run, self.tuning = recipe, run, recipe.tuning
        objectives = recipe.objectives()
        self.state = TrainingState(recipe, objectives, run)
        self.losses = [run.team.averaging(each.learner, each.loss) for each in objectives]
        if self.state.progress.step:
            log.info("Resuming from step %d of %s.", self.state.progress.step, run.checkpoint)
        elif run.resume:
            log.info("There is no %s yet, so training starts afresh.", run.checkpoint)
        self.device = run.torch_device
        self.half = self.tuning.half_precision and gains_from_bfloat16(self.device)
        default_rate = SGD_RATE if self.state.optimizer == "sgd" else self.tuning.learning_rate
        self.peak_rate = run.learning_rate or default_rate
        self.most_steps = run.steps or self.tuning.most_steps
        self.began, self.began_at = time.monotonic(), self.state.progress.fraction
        held_back = min(self.tuning.export_seconds, run.seconds / 2)
        self.seconds = max(run.seconds_left - held_back, 1e-3)

    def fraction(self, step: float) -> float:
        """How far the schedule is: by steps or by the clock, whichever will run out first."""
        if self.run.steps:
            return min(1.0, step / self.most_steps)
        spent = (time.monotonic() - self.began) / self.seconds
        return min(1.0, max(step / self.most_steps, self.began_at + (1 - self.began_at) * spent))

    def fit(self) -> Trained[Network]:
        progress, marks = self.state.progress, self.tuning.validations
        if self.run.steps:
            progress.fraction = self.fraction(progress.step)
        console = Console(stderr=True)
        columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
        save_after = validate_after = -math.inf
        team, quiet = self.run.team, self.run.quiet
        hidden = not team.leads or (quiet and not console.is_terminal)
        with Progress(*columns, console=console, transient=quiet, disable=hidden) as bar:
            task = bar.add_task("training", total=1.0)
            while progress.fraction < 1:
                loss = self.step()
                before, progress.fraction = (
                    progress.fraction,
                    team.leaders(self.fraction(progress.step)),
                )
                if not team.leads:
                    continue
                due, now = int(progress.fraction * marks) > int(before * marks), time.monotonic()
                if due and (self.run.steps or progress.fraction == 1 or now > validate_after):
                    status = self.validate(loss)
                    validate_after = now + (1 + TRAINING_PER_VALIDATION) * (time.monotonic() - now)
                    bar.update(task, description=status)
                    tenth = int(progress.fraction * 10) > int(before * 10)
                    if tenth and not (console.is_terminal or quiet):  # a log file shows no bar
                        console.print(f"{progress.fraction:4.0%} {status}", soft_wrap=True)
                if (now := time.monotonic()) >= save_after or progress.fraction == 1:
                    self.state.save()
                    pause = TRAINING_PER_CHECKPOINT * (time.monotonic() - now)
                    save_after = now + max(CHECKPOINT_SECONDS, pause)
                bar.update(task, completed=progress.fraction)
        return Trained(self.state.best.cpu().eval(), progress.step, progress.best)

    def step(self) -> torch.Tensor:
        step, team = self.state.progress.step, self.run.team
        batch = step * team.size + team.rank
        # A resumed run draws the same. `torch.manual_seed` takes as long as a small network's step.
        seed = self.run.seed * 1_000_003 + batch
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        fraction = team.leaders(self.fraction(step + 0.5))
        rate = self.peak_rate * rate_factor(fraction, self.tuning.warm_up)
        if not self.state.network.training:
            self.state.network.train()
        pairs = zip(self.losses, self.state.optimizers, strict=True)
        losses = [self.update(partial(loss, batch), optimizers, rate) for loss, optimizers in pairs]
        if self.tuning.average:
            self.update_average(min(self.tuning.average, (1 + step) / (10 + step)))
        self.state.progress.step += 1
        return losses[-1]

    def update(
        self, objective: Callable[[], torch.Tensor], optimizers: list[Optimizer], rate: float
    ) -> torch.Tensor:
        groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        parameters = [each for group in groups for each in group["params"]]
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.half):
            loss = objective()
        for optimizer in optimizers:
            optimizer.zero_grad()
        loss.backward(inputs=parameters)
        torch.nn.utils.clip_grad_norm_(parameters, self.tuning.clip)
        for group in groups:
            group["lr"] = rate
        for optimizer in optimizers:
            optimizer.step()
        return loss.detach()

    @torch.no_grad()
    def update_average(self, decay: float) -> None:
        averaged, current = (
            [
                each
                for each in (*network.parameters(), *network.buffers())
                if each.is_floating_point()
            ]
            for network in (self.state.averaged, self.state.network)
        )
        torch._foreach_lerp_(averaged, current, 1 - decay)

    @torch.no_grad()
    def validate(self, loss: torch.Tensor) -> str:
        progress, candidate = self.state.progress, self.state.averaged
        value = self.recipe.validate(candidate.eval()) if loss.isfinite() else math.nan
        if not math.isfinite(value):
            raise InvalidInput(f"training diverged by step {progress.step}; lower --learning-rate")
        if value <= progress.best:
            progress.best, progress.best_step = value, progress.step
            self.state.best.load_state_dict(candidate.state_dict())
        progress.history.append((progress.step, loss.item(), value))
        self.recipe.show(candidate, progress.history, self.run.checkpoint.with_suffix(".progress"))
        return (
            f"step {progress.step:,}  loss {loss.item():.3f}  "
            f"{self.recipe.metric} {value:.3f} (best {progress.best:.3f})"
        )
