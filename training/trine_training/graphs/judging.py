"""Calibration, and the loss by which validation data chooses."""

import numpy as np

from trine.graphs.scores import auc
from trine.runtime.onnx_graph import Array
from trine_training.graphs.problem import Problem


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


def gain_of(problem: Problem, outputs: Array) -> float:
    """What a network's outputs on the validation part are to be multiplied by."""
    if problem.numeric:
        return 1.0
    return sharpness(outputs, problem.targets[problem.split.validation].astype(np.int64))


def finished(problem: Problem, outputs: Array) -> Array:
    """Probabilities, or values in the target's own unit."""
    if not problem.numeric:
        return softmax(outputs.astype(np.float64))
    mean, scale = problem.moments
    return mean + scale * outputs.astype(np.float64)


def validation_loss(problem: Problem, outputs: Array) -> float:
    """Lower is better. Calibrated log loss follows accuracy, with less noise than a count."""
    targets = problem.targets[problem.split.validation]
    answers = finished(problem, gain_of(problem, outputs) * outputs)
    if problem.numeric:
        return float(np.sqrt(np.mean((answers[:, 0] - targets) ** 2)) / problem.moments[1])
    classes = targets.astype(np.int64)
    loss = -np.log(answers[np.arange(len(classes)), classes] + 1e-12).mean()
    if problem.metric == "auc":
        return float(1 - (auc(answers, classes) or 0) + loss / 10)  # the loss settles near ties
    return float(loss)
