"""Makes a classifier's probabilities match how often it is right."""

import numpy as np
from scipy.optimize import minimize

from trine.runtime.arrays import Array


def softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def sharpness(logits: Array, classes: Array) -> float:
    """The β for which softmax(β·z) has the least log loss: temperature scaling (Guo et al. 2017).

    The labels are softened by one example's worth, so that a flawless part gives no certainty.
    The loss is convex in β, so its slope is bisected.
    """
    doubt = 1 / (len(classes) + 2)
    wanted = (1 - doubt) * logits[np.arange(len(classes)), classes].mean() + doubt * logits.mean()
    low, high = -6.0, 6.0  # of log₂ β
    for _ in range(9):
        middle = (low + high) / 2
        expected = (softmax(2**middle * logits) * logits).sum() / len(logits)
        low, high = (middle, high) if expected < wanted else (low, middle)
    return float(2 ** ((low + high) / 2))


def calibrated_loss(logits: Array, classes: Array) -> float:
    """Log loss at the best sharpness. It follows accuracy, with less noise than a count."""
    probabilities = softmax(sharpness(logits, classes) * logits.astype(np.float64))
    return float(-np.log(probabilities[np.arange(len(classes)), classes] + 1e-12).mean())


def logistic_fit(logits: Array, truths: Array) -> tuple[float, float]:
    """The a and b for which σ(a·z + b) has the least log loss, when both classes weigh the same.

    As in Platt's scaling, each label is softened by one example's worth.
    """
    counts = np.where(truths, truths.sum(), (~truths).sum())
    wanted = np.where(truths, counts + 1, 1) / (counts + 2)

    def loss(line: Array) -> float:
        z = np.exp(line[0]) * logits.astype(np.float64) + line[1]  # a > 0 keeps the ranking
        return float(((np.logaddexp(0, z) - wanted * z) / counts).sum())

    log_gain, shift = minimize(loss, np.zeros(2), bounds=[(-4, 4), (None, None)]).x
    return float(np.exp(log_gain)), float(shift)
