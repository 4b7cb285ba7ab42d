"""Scores an exported GAN, so that poor samples, collapse and copying all show."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from trine.images.anomaly import squared_distances
from trine.images.networks import Draw, Gan
from trine.runtime.arrays import Array
from trine_training.images.data import Images, ImageSet
from trine_training.images.judge import Judge, JudgeRecipe
from trine_training.loop import fit
from trine_training.options import Run

PUPIL_IMAGES, PUPIL_STEPS = 5000, 600


def drawn_like(exported: Gan, real: Images) -> Images:
    """A sample of each real image's class."""
    draws = [Draw(0, place, label) for place, label in enumerate(real.labels.tolist())]
    drawn = (each for at in range(0, len(draws), 100) for each in exported(draws[at : at + 100]))
    return Images.of(np.stack([each.pixels for each in drawn]), real.labels.numpy())


def gan_scores(exported: Gan, judge: Judge, images: ImageSet, effort: float) -> dict[str, float]:
    """`effort`, up to 1, scales the numbers of images and steps."""
    count = max(100, round(PUPIL_IMAGES * effort))
    real, test = images.train[:count], images.test[: 2 * count]
    samples = drawn_like(exported, real)
    some, some_real = samples[:2000], test[:2000]
    scores = {
        "judge_accuracy_on_samples": judge.accuracy(some.centred, some.labels),
        "judge_accuracy_on_test_images": judge.accuracy(some_real.centred, some_real.labels),
        "judge_frechet_distance": judge.distance(some_real.centred, some.centred),
    }
    for name, lessons in (("samples", samples), ("real_images", real)):
        if len(images.labels) > 1:
            pupil = _taught_by(replace(images, train=lessons), max(20, round(PUPIL_STEPS * effort)))
            scores[f"test_accuracy_taught_by_{name}"] = pupil.accuracy(test.centred, test.labels)
    train, few = images.train.pixels.numpy(), min(count // 10, len(test), len(samples))
    for name, own in (("samples", samples), ("test_images", test)):
        first = own.pixels[:few].numpy()
        apart = squared_distances(first, first) + np.diag(np.full(few, np.inf))
        scores[f"{name}_to_nearest_training_image"] = _typical(_nearest(first, train))
        scores[f"{name}_to_each_other"] = _typical(apart.min(axis=1))
    return scores | {"samples": len(samples), "test_images": len(test)}


def _taught_by(images: ImageSet, steps: int) -> Judge:
    """It is validated on its own lessons, so that no real image helps it."""
    with tempfile.TemporaryDirectory() as folder, torch.enable_grad():
        run = Run(out=Path(folder) / "pupil", steps=steps, device="cpu", quiet=True)
        torch.manual_seed(0)
        return fit(JudgeRecipe(replace(images, validation=images.train[:500]), run), run).network


def _nearest(images: Array, others: Array) -> Array:
    parts = np.array_split(others, 1 + len(others) // 2000)
    return np.asarray(np.min([squared_distances(images, each).min(axis=1) for each in parts], 0))


def _typical(squares: Array) -> float:
    """The median root-mean-square difference, in levels."""
    return float(np.median(np.sqrt(squares)))
