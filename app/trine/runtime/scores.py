"""How good predictions are."""

import numpy as np

from trine.runtime.arrays import Array

CALIBRATION_BINS = 10


def measure(outputs: Array, targets: Array, *, numeric: bool) -> dict[str, float]:
    """outputs: probabilities [rows, classes], or [rows, 1]. targets: class indices, or values."""
    if numeric:
        errors = outputs[:, 0].astype(np.float64) - targets
        return {"rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(np.abs(errors).mean())}
    classes = targets.astype(np.int64)
    right, confidence = outputs.argmax(axis=1) == classes, outputs.max(axis=1)
    scores = {"accuracy": float(right.mean())}
    if (area := auc(outputs, classes)) is not None:
        scores["auc"] = area
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.int64)
    gaps = np.bincount(bins, confidence - right)
    return scores | {"calibration_error": float(np.abs(gaps).sum() / len(classes))}


def auc(probabilities: Array, classes: Array) -> float | None:
    """The area under the ROC curve: each class against the rest, averaged. It needs two classes."""
    present = np.flatnonzero(np.bincount(classes))
    if len(present) < 2:
        return None
    areas = []
    for each in present[1:] if probabilities.shape[1] == 2 else present:
        scores, positive = probabilities[:, each], classes == each
        others, own = np.sort(scores[~positive]), scores[positive]
        beaten = np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")
        areas.append(beaten.mean() / 2 / len(others))  # a tie counts half
    return float(np.mean(areas))
