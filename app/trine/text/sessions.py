"""A text model's ONNX sessions, and the calls into them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import DTypeLike

from trine.choices import Precision
from trine.runtime.arrays import Array
from trine.runtime.buffers import BoundRun, Buffer, VectorCopier
from trine.runtime.sessions import Runtime, Session
from trine.text.arithmetic import cache_dtype
from trine.text.cache import KeyValueCache
from trine.text.decoder import Budget, Source
from trine.text.network import GraphWriting, write_decoder, write_encoder
from trine.text.spec import CHOICES, Architecture
from trine.text.weights import Weights

FIRST_POSITIONS = 64
BUDGETS = {"cpu": Budget(rows=96, positions=4096), "cuda": Budget(rows=256, positions=12288)}


@dataclass(frozen=True)
class Lane:
    """An encoder and a decoder with one thread setting."""

    encoder: Session | None  # a language model has none
    decoder: Session


class TransformerSessions:
    """Shared by all workers. Their graphs are written from the bundle's weights on loading.

    Busy workers each take a core of the `shared` lane. A worker that runs alone takes the `solo`
    lane, which spreads each product over all cores and gives the same results.
    """

    def __init__(
        self, shape: Architecture, weights: Weights, runtime: Runtime, precision: Precision
    ) -> None:
        self.shape, self.runtime, self.precision = shape, runtime, precision
        self._dtype = cache_dtype(shape, self.precision)
        self.budget = BUDGETS[runtime.device]
        if self._dtype == np.float32:  # these caches get fewer positions, to bound their memory
            self.budget = Budget(self.budget.rows, self.budget.positions // 3)
        callers = sorted({1, runtime.workers})

        def opened(write: GraphWriting, *, steps: bool) -> list[Session]:
            model = write(shape, weights, self.precision)
            with ThreadPoolExecutor() as pool:
                return list(
                    pool.map(lambda x: runtime.open(model, callers=x, steps=steps), callers)
                )

        decoders = opened(write_decoder, steps=True)
        encoders = opened(write_encoder, steps=False) if shape.encoder_layers else (None,)
        self.solo, self.shared = Lane(encoders[0], decoders[0]), Lane(encoders[-1], decoders[-1])
        self.device, self.replays = runtime.device, runtime.replays
        self._copy = VectorCopier(runtime, self._dtype, shape.head_width)

    def new_decoder(self, positions: int) -> BoundDecoder:
        return BoundDecoder(self, positions)

    def new_cache(self, positions: int) -> KeyValueCache:
        dims = (2 * self.shape.decoder_layers, positions, self.shape.heads, self.shape.head_width)
        pool = Buffer.zeros(dims, self._dtype, self.device)
        return KeyValueCache(pool, self._copy, few_shapes=self.replays)


class BoundDecoder:
    """One worker's caches, bound to the decoder as both its inputs and its outputs."""

    def __init__(self, sessions: TransformerSessions, positions: int) -> None:
        # Caches grow as needed, unless CUDA graphs hold their addresses.
        positions = positions if sessions.replays else min(positions, FIRST_POSITIONS)
        self.own = sessions.new_cache(3 * positions)  # translations can outgrow their sources
        self.cross = sessions.new_cache(2 * positions if sessions.shape.encoder_layers else 1)
        self._sessions, self._shape = sessions, sessions.shape
        self._names = sessions.shape.cache_names("self"), sessions.shape.cache_names("cross")
        self._outputs = {output.name for output in sessions.shared.decoder.get_outputs()}
        self._runs: dict[object, BoundRun] = {}

    def encode(self, sources: Sequence[Source], *, alone: bool) -> None:
        encoder, device = self._lane(alone).encoder, self._sessions.device
        assert encoder
        by_length = sorted(sources, key=lambda source: len(source.tokens))
        for _, alike in groupby(by_length, key=lambda source: len(source.tokens)):
            group, binding = list(alike), encoder.io_binding()
            tokens = np.array([source.tokens for source in group], np.int64)
            binding.bind_cpu_input("tokens", tokens)
            binding.bind_output("memory", device)
            encoder.run_with_iobinding(binding)
            memory = Buffer.holding(binding.get_outputs()[0], self.cross.layout.pool.dtype, device)
            for index, source in enumerate(group):
                for row in source.rows:
                    self.cross.fill(memory, index, row)

    def step(
        self, tokens: Array, positions: Array, source_ends: Array, *, alone: bool
    ) -> tuple[Array, Array]:
        lane = self._lane(alone)
        run, feed = self._bound(lane, len(tokens)), {"tokens": tokens, "positions": positions}
        if not lane.encoder:
            (log_probs,) = run(feed, "log_probabilities")
            return np.broadcast_to(np.arange(log_probs.shape[1]), log_probs.shape), log_probs
        choices, chances = run(feed | {"source_ends": source_ends}, "choices", "probabilities")
        return choices, np.log(np.maximum(chances, 1e-38, dtype=np.float64))

    def _lane(self, alone: bool) -> Lane:
        return self._sessions.solo if alone else self._sessions.shared

    def _bound(self, lane: Lane, rows: int) -> BoundRun:
        layouts = self.own.layout, self.cross.layout
        key = lane, rows, *((x.pool.address, x.pool.shape, x.capacity) for x in layouts)
        if key in self._runs:
            return self._runs[key]
        if not self._sessions.replays:  # shapes are many, and binding again costs little
            self._runs.clear()

        def new(dtype: DTypeLike, *width: int) -> Buffer:
            return Buffer.zeros((rows, *width), dtype, self._sessions.device)

        inputs = {"tokens": new(np.int64), "positions": new(np.int64)}
        if lane.encoder:
            inputs["source_ends"] = new(np.int64)
            outputs = {"choices": new(np.int64, CHOICES), "probabilities": new(np.float32, CHOICES)}
        else:
            outputs = {"log_probabilities": new(np.float32, self._shape.vocabulary)}
        for names, layout in zip(self._names, layouts, strict=True):
            for index, name in enumerate(names):
                inputs[name] = layout.tensor(index, rows)
                if f"{name}.written" in self._outputs:
                    outputs[f"{name}.written"] = inputs[name]
        run = self._runs[key] = BoundRun(lane.decoder, inputs, outputs)
        return run
