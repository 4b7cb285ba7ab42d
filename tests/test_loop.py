"""The training loop and the checked export."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from trine.errors import InvalidBundle, InvalidInput
from trine.images.spec import ImageSpec
from trine_training import loop
from trine_training.export import export, trace
from trine_training.loop import fit, rate_factor
from trine_training.options import Run
from trine_training.recipe import Recipe, Tuning, batch_indices


class Line(Recipe):
    metric, fingerprint = "error", "line"
    tuning = Tuning(learning_rate=0.2, most_steps=10**9, average=0.5, export_seconds=0)

    def __init__(self, on_step=lambda step: None):
        torch.manual_seed(0)
        self.network, self.on_step = torch.nn.Linear(3, 1), on_step
        self.x = torch.randn(64, 3)
        self.y = self.x @ torch.tensor([[1.0], [-2.0], [0.5]])

    def loss(self, step):
        self.on_step(step)
        rows = batch_indices(64, 16, 0, step)
        return F.mse_loss(self.network(self.x[rows] + torch.randn(16, 3) / 100), self.y[rows])

    def validate(self, network):
        return F.mse_loss(network(self.x), self.y).item()


def run(folder, **options):
    return Run(out=folder / "model", device="cpu", **options)


def test_the_rate_rises_and_then_follows_a_cosine():
    factors = [rate_factor(fraction, 0.2) for fraction in (0, 0.1, 0.2, 0.4, 0.6, 1)]
    assert factors == pytest.approx([0, 0.5, 1, 0.5 + 2**0.5 / 4, 0.5, 0])


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_both_optimizers_learn(tmp_path, optimizer):
    trained = fit(Line(), run(tmp_path, steps=150, optimizer=optimizer))
    assert trained.steps == 150
    assert trained.network.weight[0].tolist() == pytest.approx([1, -2, 0.5], abs=0.02)


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path, monkeypatch):
    def crash(step):
        if step == 17:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "TRAINING_PER_CHECKPOINT", 0)
    unbroken = fit(Line(), run(tmp_path / "a", steps=40))
    with pytest.raises(KeyboardInterrupt):
        fit(Line(crash), run(tmp_path / "b", steps=40))
    steps = []
    resumed = fit(Line(steps.append), run(tmp_path / "b", steps=40, resume=True))
    assert steps[0] == 17
    assert torch.equal(resumed.network.weight, unbroken.network.weight)


def test_a_checkpoint_of_other_data_or_a_damaged_one_is_refused(tmp_path):
    fit(Line(), run(tmp_path, steps=2))
    other, again = Line(), run(tmp_path, steps=4, resume=True)
    other.fingerprint = "other"
    with pytest.raises(InvalidBundle, match="the data of"):
        fit(other, again)
    again.checkpoint.write_bytes(b"not a checkpoint")
    with pytest.raises(InvalidBundle, match="damaged"):
        fit(Line(), again)


def test_the_best_weights_are_returned_and_not_the_last(tmp_path):
    recipe, seen = Line(), []

    def worse_after_the_third(network):
        seen.append(network.weight.clone())
        return abs(len(seen) - 3)

    recipe.validate = worse_after_the_third
    best = fit(recipe, run(tmp_path, steps=40)).network.weight
    assert torch.equal(best, seen[2]) and not torch.equal(best, seen[-1])


def test_the_schedule_fits_itself_to_the_minutes(tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    recipe = Line(lambda _: clock.append(clock.pop() + 1))  # a second a step
    assert fit(recipe, run(tmp_path, minutes=1, started=-10.0)).steps == 50


def test_divergence_is_reported(tmp_path):
    recipe = Line()
    recipe.y[0] = torch.inf
    with pytest.raises(InvalidInput, match="diverged"):
        fit(recipe, run(tmp_path, steps=20))


@pytest.mark.parametrize("exported", [np.full(3, 1.01), np.full(3, np.nan), np.ones(1)])
def test_an_export_that_differs_from_pytorch_writes_nothing(tmp_path, exported):
    with pytest.raises(InvalidBundle, match="no bundle was written"):
        export(
            run(tmp_path),
            task="image-generation",
            spec=ImageSpec(network="gan", height=1, width=1, channels=1, labels=["a"]),
            steps=1,
            write=lambda folder: (folder / "file").touch(),
            compare=lambda *_: (exported, np.ones(3)),
            score=lambda *_: {},
        )
    assert not list(tmp_path.iterdir())


def test_a_scatter_that_sums_wrongly_on_threads_is_refused():
    class Scatter(torch.nn.Module):
        def forward(self, x, index):
            return torch.zeros_like(x).index_put((index,), x, accumulate=True)

    with pytest.raises(InvalidBundle, match="ScatterND"):
        trace(Scatter(), {"x": torch.ones(4, 2), "index": torch.arange(4)}, ["n", "n"], "y")
