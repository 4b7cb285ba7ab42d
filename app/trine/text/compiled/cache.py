"""A paged key-value cache. A row lists its tokens' slots, so beams share theirs, and none moves."""

from collections.abc import Sequence

import numpy as np

from trine.runtime.arrays import Array
from trine.runtime.kernels.program import aligned
from trine.text.cache import Move
from trine.text.spec import MOST_POSITIONS

FIRST_SLOTS = 256


class PagedCache:
    def __init__(self, layers: int, slot_bytes: int, usual_slots: int) -> None:
        self.pools = [aligned((FIRST_SLOTS, slot_bytes), np.int8) for _ in range(layers)]
        self._usual, self._in_use = usual_slots, FIRST_SLOTS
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
        """Memory costs only once it is touched, so pools are larger than the part in use."""
        listed = self.slots[np.arange(MOST_POSITIONS) < self.lengths[:, None]]
        used = np.bincount(listed, minlength=self._in_use) > 0
        self._in_use = max(self._in_use, (int(used.sum()) + count) * 9 // 8)
        if self._in_use > len(self.pools[0]):
            room = max(2 * self._in_use, self._usual)
            for layer, old in enumerate(self.pools):  # one at a time, to keep the peak low
                self.pools[layer] = aligned((room, old.shape[1]), old.dtype)
                self.pools[layer][: len(used)] = old[: len(used)]
        self._free = np.flatnonzero(~np.pad(used, (0, self._in_use - len(used))))
