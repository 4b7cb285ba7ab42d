"""A paged key-value cache. A row lists its tokens' slots, so beams share theirs, and none moves."""

from collections.abc import Sequence

import numpy as np

from trine.runtime.arrays import Array
from trine.runtime.kernels.program import aligned
from trine.text.cache import Move
from trine.text.spec import MOST_POSITIONS

FIRST_SLOTS = 256


class PagedCache:
    def __init__(self, layers: int, slot_width: int) -> None:
        self.pools = [aligned((FIRST_SLOTS, slot_width), np.float16) for _ in range(layers)]
        self.slots = np.zeros((0, MOST_POSITIONS), np.int64)
        self.lengths = np.zeros(0, np.int64)
        self._free: Array = np.arange(FIRST_SLOTS)

    def fits(self, rows: int, length: int) -> bool:
        return rows <= len(self.slots)

    def rearrange(self, rows: int, length: int, kept: Sequence[Move]) -> None:
        more = rows - len(self.slots)
        self.slots = np.pad(self.slots, ((0, more), (0, 0)))
        self.lengths = np.pad(self.lengths, (0, more))

    def move(self, moves: Sequence[Move]) -> None:
        """No row may be both read and written."""
        for source, target, length in moves:
            self.slots[target, :length], self.lengths[target] = self.slots[source, :length], length

    def take(self, count: int) -> Array:
        """Slots that no row lists. They must be listed before more are taken."""
        if len(self._free) < count:
            self._collect(count)
        taken, self._free = self._free[:count], self._free[count:]
        return taken

    def _collect(self, count: int) -> None:
        listed = self.slots[np.arange(MOST_POSITIONS) < self.lengths[:, None]]
        used = np.bincount(listed, minlength=len(self.pools[0])) > 0
        if (needed := int(used.sum()) + count) > 0.9 * len(used):
            used = np.pad(used, (0, int(1.4 * needed) - len(used)))
            for layer, old in enumerate(self.pools):  # one at a time, to keep the peak low
                self.pools[layer] = aligned((len(used), old.shape[1]), old.dtype)
                self.pools[layer][: len(old)] = old
        self._free = np.flatnonzero(~used)
