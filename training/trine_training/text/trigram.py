"""The baseline of a language model: interpolated, modified Kneser-Ney (Chen and Goodman 1998)."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from trine.runtime.arrays import Array


def trigram_log_probabilities(
    train: Sequence[list[int]], test: Sequence[list[int]], vocabulary: int
) -> Array:
    """Of each test token but its line's first. Lines have their start and end tokens.

    p(w | h) = (c(hw) − D(c(hw)) + Σᵥ D(c(hv))·p(w | shorter h)) / c(h). Below the top order, c
    counts the different tokens that came before, and not the occurrences.
    """
    keys, counts = np.unique(_trigrams(train, vocabulary), return_counts=True)
    orders = [(keys, counts)]
    for order in (2, 1):
        shorter, places = np.unique(keys % vocabulary**order, return_inverse=True)
        keys, counts = shorter, np.bincount(places)
        orders.append((keys, counts))
    asked = _trigrams(test, vocabulary)
    chances = np.full(len(asked), 1 / vocabulary)
    for order, (keys, counts) in enumerate(reversed(orders), start=1):
        own, discounts = asked % vocabulary**order, _discounts(counts)[np.minimum(counts, 3) - 1]
        histories, places = np.unique(keys // vocabulary, return_inverse=True)
        total, freed = (
            _look_up(histories, np.bincount(places, each), own // vocabulary)
            for each in (counts, discounts)
        )
        mixed = _look_up(keys, counts - discounts, own) + freed * chances
        chances = np.where(total > 0, mixed / np.maximum(total, 1), chances)
    return np.asarray(np.log(chances))


def _trigrams(lines: Sequence[list[int]], vocabulary: int) -> Array:
    """Each as one number in base `vocabulary`. The start token stands twice."""
    tokens = np.fromiter(chain.from_iterable([line[0], *line] for line in lines), np.int64)
    keys: Array = (tokens[:-2] * vocabulary + tokens[1:-1]) * vocabulary + tokens[2:]
    return keys[tokens[2:] != lines[0][0]]


def _discounts(counts: Array) -> Array:
    """For counts of 1, 2, and 3 or more: Dₖ = k − (k + 1)·Y·nₖ₊₁ / nₖ, with Y = n₁ / (n₁ + 2n₂)."""
    n, k = np.maximum(np.bincount(counts, minlength=5)[1:5], 1), np.arange(1, 4)
    return np.clip(k - (k + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:3], 0.1, k)


def _look_up(keys: Array, values: Array, wanted: Array) -> Array:
    places = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], 0)
