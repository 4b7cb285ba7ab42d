"""A translator's programs, and one worker's memory for them."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from trine.choices import Precision
from trine.runtime.arrays import Array
from trine.runtime.kernels.program import Program, Workspace, aligned
from trine.runtime.sessions import Runtime
from trine.text.compiled.attention import slot_bytes
from trine.text.compiled.cache import PagedCache
from trine.text.compiled.network import write_decoder, write_encoder
from trine.text.compiled.products import TILE
from trine.text.decoder import Budget, Source
from trine.text.spec import CHOICES, MOST_POSITIONS, Architecture
from trine.text.weights import Weights

BUDGET = Budget(rows=48, positions=4096)  # more rows outgrow the CPU's caches
ENCODED_TOKENS = 96  # at a time, which keeps a layer's inputs in the CPU's cache
MOST_THREADS = 4  # for one step. It waits on memory, and waking each takes the interpreter lock
LEAST_WIDTH = 256  # a narrower model's step is over before a second thread has woken


class Programs:
    def __init__(self, shape: Architecture, weights: Weights, runtime: Runtime) -> None:
        self.shape, self.runtime, self.budget = shape, runtime, BUDGET
        self.precision: Precision = "int8"
        self.encoder, self.decoder = write_encoder(shape, weights), write_decoder(shape, weights)

    def threads(self, *, alone: bool) -> int:
        available = self.runtime.threads // (1 if alone else self.runtime.workers)
        return min(available, MOST_THREADS) if self.shape.width >= LEAST_WIDTH else 1

    def new_decoder(self, positions: int) -> CompiledDecoder:
        return CompiledDecoder(self, positions)


def _with_room(space: Workspace, program: Program, rows: int) -> Workspace:
    room = (rows * 5 // 4 // TILE + 1) * TILE  # products read their rows in whole tiles
    return space if rows <= space.rows else Workspace(program, room)


def _pools(kind: str, cache: PagedCache) -> dict[str, Array]:
    return {f"{kind}.{layer}": pool for layer, pool in enumerate(cache.pools)}


def _spans(starts: Array, counts: Array, positions: Array) -> Array:
    spans = np.empty((len(starts), 3), np.int64)
    spans[:, 0], spans[:, 1], spans[:, 2] = starts, counts, positions
    return spans


class CompiledDecoder:
    def __init__(self, programs: Programs, positions: int) -> None:
        shape = self._shape = programs.shape
        self._slot_bytes = slot_bytes(shape.heads, shape.head_width)
        self.own = PagedCache(shape.decoder_layers, self._slot_bytes, positions)
        self.cross = PagedCache(shape.decoder_layers, self._slot_bytes, positions)
        self._encoder, self._decoder = Workspace(programs.encoder), Workspace(programs.decoder)
        self._programs, self._threads = programs, programs.threads

    def encode(self, sources: Sequence[Source], *, alone: bool) -> None:
        for source in sources:
            self.cross.lengths[source.rows] = self.own.lengths[source.rows] = 0
        group, size = list[Source](), 0
        for source in sources:
            group.append(source)
            if (size := size + len(source.tokens)) >= ENCODED_TOKENS or source is sources[-1]:
                self._encode(group, self._threads(alone=alone))
                group, size = [], 0

    def _encode(self, sources: Sequence[Source], threads: int) -> None:
        lengths = np.array([len(source.tokens) for source in sources])
        tokens = np.fromiter(chain.from_iterable(source.tokens for source in sources), np.int64)
        starts, every = np.cumsum(lengths) - lengths, np.arange(len(tokens))
        positions = every - starts.repeat(lengths)
        self._check(tokens, positions)
        written = self.cross.take(len(tokens))
        for source, slots in zip(sources, np.split(written, starts[1:]), strict=True):
            self.cross.slots[source.rows, : len(slots)] = slots
            self.cross.lengths[source.rows] = len(slots)
        given = _pools("cross", self.cross) | {
            "tokens": tokens,
            "positions": positions,
            "cross.written": written,
            "encoder.0": aligned((len(tokens), self._slot_bytes), np.int8),
            "encoder.written": every,
            "encoder.slots": every,
            "encoder.spans": _spans(every - positions, lengths.repeat(lengths), positions),
        }
        self._encoder = _with_room(self._encoder, self._programs.encoder, len(tokens))
        self._encoder.run({"rows": len(tokens), **given}, threads)

    def step(
        self, tokens: Array, positions: Array, source_ends: Array, *, alone: bool
    ) -> tuple[Array, Array]:
        self._check(tokens, positions)
        rows, own, cross = len(tokens), self.own, self.cross
        every = np.arange(rows)
        own.lengths[rows:] = cross.lengths[rows:] = 0
        own.slots[every, positions] = written = own.take(rows)
        own.lengths[:rows] = positions + 1
        choices, chances = (
            np.empty((rows, CHOICES), np.int64),
            np.empty((rows, CHOICES), np.float32),
        )
        given = (
            _pools("self", own)
            | _pools("cross", cross)
            | {
                "tokens": tokens,
                "positions": positions,
                "self.written": written,
                "self.slots": own.slots,
                "self.spans": _spans(every * MOST_POSITIONS, own.lengths[:rows], positions),
                "cross.slots": cross.slots,
                "cross.spans": _spans(every * MOST_POSITIONS, cross.lengths[:rows], positions),
                "choices": choices,
                "probabilities": chances,
            }
        )
        self._decoder = _with_room(self._decoder, self._programs.decoder, rows)
        self._decoder.run({"rows": rows, **given}, self._threads(alone=alone))
        return choices, np.log(np.maximum(chances, 1e-38, dtype=np.float64))

    def _check(self, tokens: Array, positions: Array) -> None:
        """Kernels check no index. A negative one is large when read as unsigned."""
        for what, values, end in (
            ("token", tokens, self._shape.vocabulary),
            ("position", positions, MOST_POSITIONS),
        ):
            if values.view(np.uint64).max() >= end:
                raise IndexError(f"a {what} is out of bounds: the model has {end:,}")
