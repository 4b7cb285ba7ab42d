"""Labelled graphs, and their split into parts that train, choose and score."""

from dataclasses import dataclass

import numpy as np

from trine.errors import InvalidInput
from trine.graphs.structure import Graph
from trine.runtime.onnx_graph import Array

MOST_CLASSES = 1000


@dataclass(frozen=True)
class Split:
    train: Array
    validation: Array
    test: Array


@dataclass(frozen=True)
class Labelled:
    """One graph with a class for some of its nodes, or many graphs with a class each."""

    graphs: list[Graph]  # with raw values
    columns: list[str]
    labels: list[str]
    classes: Array  # an index into `labels`, or −1
    split: Split
    categories: tuple[str, ...] = ()  # attributes that are spread over one-hot columns


def classes_of(values: list[str | None], what: str) -> tuple[list[str], Array]:
    """The labels as the file spells them, and each value's index among them."""
    labels = sorted({value for value in values if value is not None})
    known = sum(value is not None for value in values)
    if not 2 <= len(labels) <= min(MOST_CLASSES, known / 2):
        raise InvalidInput(
            f"{what} has {len(labels)} different values in {known} labelled rows; a classifier "
            "needs two classes or more, with several examples of each"
        )
    indices: dict[str | None, int] = {label: index for index, label in enumerate(labels)}
    return labels, np.array([indices.get(value, -1) for value in values])


def hold_out(rows: Array, classes: Array, share: float, seed: int) -> tuple[Array, Array]:
    """The rest of `rows`, and a random `share` of them with the same mix of classes."""
    mixed = np.random.default_rng(seed).permutation(rows)
    by_class = mixed[np.argsort(classes[mixed], kind="stable")]
    count = max(1, round(share * len(rows)))
    if len(rows) - count < 2:
        raise InvalidInput("there are too few labelled examples to train, validate and test")
    held = np.zeros(len(rows), bool)
    held[((np.arange(count) + 0.5) * len(rows) / count).astype(int)] = True
    return np.sort(by_class[~held]), np.sort(by_class[held])


def complete_split(classes: Array, given: Split | None, seed: int) -> Split:
    """Take the parts that the user did not give out of the training part."""
    empty = np.empty(0, np.int64)
    given = given or Split(np.flatnonzero(classes >= 0), empty, empty)
    train, validation, test = given.train, given.validation, given.test
    if not test.size:
        train, test = hold_out(train, classes, 0.2, seed)
    if not validation.size:
        train, validation = hold_out(train, classes, 0.2, seed + 1)
    return Split(train, validation, test)
