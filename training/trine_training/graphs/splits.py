"""Divides labelled examples into parts that train, choose and score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trine.errors import InvalidInput
from trine.runtime.arrays import Array

FEWEST = 8
MOST_VALIDATED = 5000  # more would cost time and change no choice


@dataclass(frozen=True)
class Split:
    train: Array
    validation: Array
    test: Array


def split_of(
    targets: Array, parts: Array | None, families: Sequence[str] | None, seed: int
) -> Split:
    """Parts that the user did not mark are taken out of the training part.

    Each is a tenth of the examples, or up to a fifth while that leaves it under 100.
    """
    labelled = ~np.isnan(targets)
    if parts is None:
        parts = np.zeros(len(targets), np.int64)
    elif not (labelled & (parts == 0)).any():  # only the held-out rows are marked
        parts = np.maximum(parts, 0)
    train, validation, test = (np.flatnonzero(labelled & (parts == at)) for at in range(3))
    if len(train) < (2 if validation.size and test.size else FEWEST):
        raise InvalidInput(
            f"{len(train)} labelled examples are too few to train, validate and test"
        )
    count = round(np.clip(100, len(train) / 10, len(train) / 5))
    kin = None if families is None else np.unique(families, return_inverse=True)[1]
    if not test.size:
        train, test = hold_out(train, targets, kin, count, seed)
    if not validation.size:
        train, validation = hold_out(train, targets, kin, min(count, MOST_VALIDATED), seed + 1)
    elif len(validation) > 2 * MOST_VALIDATED:
        _, validation = hold_out(validation, targets, None, MOST_VALIDATED, seed)
    return Split(train, validation, test)


def hold_out(
    rows: Array, targets: Array, kin: Array | None, count: int, seed: int
) -> tuple[Array, Array]:
    """The rest of `rows`, and about `count` random ones with the same mix of targets.

    Rows of one `kin` stay together, and a kin too large for half of the part is not held out.
    """
    kin = np.arange(len(rows)) if kin is None else np.unique(kin[rows], return_inverse=True)[1]
    sizes = np.bincount(kin)
    small = np.random.default_rng(seed).permutation(np.flatnonzero(sizes <= max(1, count / 2)))
    if not small.size:
        raise InvalidInput(
            "the molecules are too alike to split; check them, or use --split random"
        )
    means = np.bincount(kin, targets[rows]) / sizes
    ordered = small[np.argsort(means[small], kind="stable")]
    share = min(count / sizes[small].sum(), 0.5)
    taken = max(1, round(share * len(small)))
    held = np.isin(kin, ordered[((np.arange(taken) + 0.5) * len(small) / taken).astype(int)])
    return rows[~held], rows[held]
