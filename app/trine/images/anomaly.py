"""How unlike the training images an image is.

Likelihood alone fails at this: it mostly measures how plain an image is, so a blank one looks the
most normal of all. So the likelihood is set beside what a generic coder needs for the same image,
the most surprising spot, and the distance to typical images. The score is the Mahalanobis distance
of these four from their values on held-out training images.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trine.runtime.arrays import Array

FALSE_ALARMS = 0.01
GAUSSIAN_THRESHOLD = 3.64  # √χ² with four degrees of freedom, at that rate


def squared_distances(first: Array, second: Array) -> Array:
    """The mean squared difference of levels, between each of the first images and each second."""
    a, b = (each.reshape(len(each), -1).astype(np.float32) - 128 for each in (first, second))
    sums = (a * a).sum(axis=1)[:, None] - 2 * a @ b.T + (b * b).sum(axis=1)
    return np.asarray(np.maximum(sums, 0) / a.shape[1])


def generic_bits(image: Array) -> float:
    """The entropy of the errors of predicting each level from three neighbours, as in JPEG-LS."""
    padded = np.pad(image.astype(np.int64), ((1, 0), (1, 0), (0, 0)))
    left, above, corner = padded[1:, :-1], padded[:-1, 1:], padded[:-1, :-1]
    guess = np.clip(left + above - corner, np.minimum(left, above), np.maximum(left, above))
    counts = np.bincount(((image - guess) % 256).ravel())
    shares = counts[counts > 0] / image.size
    return float(-(shares * np.log2(shares)).sum())


def statistics(images: Array, bits: Array, prototypes: Array) -> Array:
    """images: [count, h, w, channels]; bits: [count, h, w] for each value. Returns [count, 4]."""
    spots = sliding_window_view(bits, (3, 3), axis=(1, 2)).mean(axis=(3, 4))
    columns = (
        bits.mean(axis=(1, 2)),
        [generic_bits(image) for image in images],
        np.log1p(spots.max(axis=(1, 2))),
        np.log1p(squared_distances(images, prototypes).min(axis=1)),
    )
    return np.stack(columns, axis=1, dtype=np.float64)


@dataclass(frozen=True)
class Norms:
    prototypes: Array  # means of clusters of training images
    mean: Array
    whitening: Array
    threshold: float

    @classmethod
    def fit(cls, images: Array, bits: Array, prototypes: Array) -> Self:
        """From images that trained neither the network nor the prototypes."""
        values = statistics(images, bits, prototypes)
        count, width = values.shape
        spread = np.cov(values.T)
        spread += np.diag(spread.diagonal() * width / count + 1e-6)  # few images understate it
        mean, whitening = values.mean(axis=0), np.linalg.cholesky(np.linalg.inv(spread))
        own = np.linalg.norm((values - mean) @ whitening, axis=1)
        least = GAUSSIAN_THRESHOLD * (1 + 2 * width / (count - 2))
        return cls(
            prototypes, mean, whitening, max(least, float(np.quantile(own, 1 - FALSE_ALARMS)))
        )

    def scores(self, images: Array, bits: Array) -> Array:
        """Scaled so that 1 is the threshold."""
        white = (statistics(images, bits, self.prototypes) - self.mean) @ self.whitening
        return np.asarray(np.linalg.norm(white, axis=1) / self.threshold)

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path, allow_pickle=False) as saved:
            return cls(
                saved["prototypes"], saved["mean"], saved["whitening"], float(saved["threshold"])
            )
