"""Token sequences, in padded batches of like length."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from trine.runtime.arrays import Array
from trine_training.recipe import shuffled

PADDING = -1

type Example = tuple[list[int], list[int]]  # a source, and a target with its first and last token
type Batch = tuple[Tensor, Tensor]


class Batches:
    """Each has up to `tokens` padded tokens a side. Epochs differ in order and in batch-mates."""

    def __init__(self, examples: Sequence[Example], tokens: int, seed: int = 0) -> None:
        self.tokens = np.fromiter(chain.from_iterable(chain.from_iterable(examples)), np.int32)
        self._lengths = np.array([(len(source), len(target)) for source, target in examples])
        self._starts = self._lengths.cumsum().reshape(-1, 2) - self._lengths
        self._seed, self._epoch = seed, 0
        self._order = self._sorted(0)
        self._bounds, longest = [0], 0
        for at, length in enumerate(self._lengths[self._order].max(axis=1).tolist()):
            longest = max(longest, length)
            if (at + 1 - self._bounds[-1]) * longest > tokens and at:
                self._bounds.append(at)
                longest = length
        self._bounds.append(len(examples))

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __iter__(self) -> Iterator[Batch]:
        return (self.at(step) for step in range(len(self)))

    def at(self, step: int) -> Batch:
        epoch, place = divmod(step, len(self))
        if epoch != self._epoch:
            self._epoch, self._order = epoch, self._sorted(epoch)
        group = shuffled(len(self), self._seed, epoch)[place]
        rows = self._order[self._bounds[group] : self._bounds[group + 1]]
        return self._padded(rows, 0), self._padded(rows, 1)

    def _sorted(self, epoch: int) -> Array:
        ties = np.random.default_rng([self._seed, epoch]).random(len(self._lengths))
        return np.lexsort((ties, *self._lengths.T))

    def _padded(self, rows: Array, side: int) -> Tensor:
        lengths = self._lengths[rows, side, None]
        places = np.arange(lengths.max())
        tokens = self.tokens.take(self._starts[rows, side, None] + places, mode="clip")
        return torch.from_numpy(np.where(places < lengths, tokens, PADDING)).long()
