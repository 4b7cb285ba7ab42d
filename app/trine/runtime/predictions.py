"""What graph and image classifiers answer."""

from typing import NotRequired, TypedDict

import numpy as np

from trine.runtime.arrays import Array
from trine.runtime.schemas import ModelReply


class Prediction(TypedDict):
    """`label` and `probabilities`, or `value` for a numeric target."""

    label: NotRequired[str]
    probabilities: NotRequired[dict[str, float]]
    value: NotRequired[float]


class ClassifyReply(ModelReply):
    predictions: list[Prediction]


def predictions_of(outputs: Array, labels: list[str]) -> list[Prediction]:
    """They have float32's digits, and no more. Without labels, the outputs are values."""
    if not labels:
        return [{"value": float(f"{value:.7g}")} for value in outputs[:, 0].tolist()]
    rows = outputs.astype(np.float64).round(7).tolist()
    return [
        {"label": labels[best], "probabilities": dict(zip(labels, row, strict=True))}
        for best, row in zip(outputs.argmax(axis=1).tolist(), rows, strict=True)
    ]
