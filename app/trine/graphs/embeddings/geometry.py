"""Nearest neighbours and clusters of unit vectors."""

import numpy as np

from trine.runtime.arrays import Array

PRODUCTS_AT_ONCE = 4_000_000
CLUSTERED_SAMPLE = 10_000
RESTARTS, ROUNDS = 8, 30


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def nearest(vectors: Array, rows: Array, count: int) -> tuple[Array, Array]:
    """For each of `rows`, the most alike other rows and their cosines, best first."""
    count = min(count, len(vectors) - 1)
    found, cosines = np.empty((len(rows), count), np.int64), np.empty((len(rows), count))
    step = max(1, PRODUCTS_AT_ONCE // len(vectors))
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        apart = -vectors[rows[part]] @ vectors.T
        apart[np.arange(len(apart)), rows[part]] = np.inf
        best = np.argpartition(apart, count, axis=1)[:, :count]
        order = np.take_along_axis(apart, best, axis=1).argsort(axis=1, kind="stable")
        found[part] = np.take_along_axis(best, order, axis=1)
        cosines[part] = -np.take_along_axis(apart, found[part], axis=1)
    return found, cosines


def clusters(vectors: Array, count: int) -> Array:
    """Spherical k-means from k-means++ seeds, the same every time. Cluster 0 is the largest."""
    generator = np.random.default_rng(0)
    sample = vectors[generator.permutation(len(vectors))[:CLUSTERED_SAMPLE]]
    tries = [_centres(sample, count, generator) for _ in range(RESTARTS if count <= 32 else 1)]
    centres = max(tries, key=lambda each: (sample @ each.T).max(axis=1).sum())
    parts = np.array_split(vectors, 1 + len(vectors) * count // PRODUCTS_AT_ONCE)
    labels = np.concatenate([(part @ centres.T).argmax(axis=1) for part in parts])
    by_size = np.argsort(-np.bincount(labels, minlength=count), kind="stable")
    return np.asarray(np.argsort(by_size)[labels])


def _centres(sample: Array, count: int, generator: np.random.Generator) -> Array:
    chosen, apart = [], np.ones(len(sample))
    for _ in range(count):
        chosen.append(generator.choice(len(sample), p=apart / apart.sum()))
        apart = np.minimum(apart, 1 - sample @ sample[chosen[-1]]).clip(min=1e-12)
    centres, labels = sample[chosen], np.full(len(sample), -1)
    for _ in range(ROUNDS):
        before, labels = labels, (sample @ centres.T).argmax(axis=1)
        if np.array_equal(before, labels):
            break
        members = (labels == np.arange(count)[:, None]).astype(np.float32)
        centres = unit(members @ sample + 1e-6 * centres)  # an empty cluster stays where it is
    return centres
