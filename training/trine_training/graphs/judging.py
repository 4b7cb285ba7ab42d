"""The loss by which validation data chooses."""

import numpy as np

from trine.runtime.arrays import Array
from trine.runtime.scores import auc
from trine_training.calibration import calibrated_loss, sharpness, softmax
from trine_training.graphs.problem import Problem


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
    """Lower is better."""
    targets = problem.targets[problem.split.validation]
    if problem.numeric:
        errors = finished(problem, outputs)[:, 0] - targets
        return float(np.sqrt(np.mean(errors**2)) / problem.moments[1])
    classes = targets.astype(np.int64)
    loss = calibrated_loss(outputs, classes)
    if problem.metric == "auc":  # the loss settles near ties
        return 1 - (auc(finished(problem, outputs), classes) or 0) + loss / 10
    return loss
