"""A text model's ONNX sessions, and the calls into them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime as ort
from numpy.typing import DTypeLike

from trine.errors import InvalidInput
from trine.runtime.buffers import Buffer, VectorCopier
from trine.runtime.onnx_graph import Array
from trine.runtime.sessions import Runtime, device_of
from trine.settings import Precision
from trine.text.arithmetic import cache_dtype
from trine.text.cache import KeyValueCache
from trine.text.network import GraphWriting, write_decoder, write_encoder, write_single_row_decoder
from trine.text.spec import CHOICES, DECODER, ENCODER, WEIGHTS, Architecture
from trine.text.weights import Weights


def precision_for(runtime: Runtime) -> Precision:
    if runtime.precision == "auto":
        return "fp16" if runtime.device == "cuda" else "int8"
    if runtime.precision == "int8" and runtime.device == "cuda":
        raise InvalidInput("int8 runs on the CPU only; use --precision fp16 or --device cpu")
    return runtime.precision


@dataclass(frozen=True)
class Lane:
    """An encoder and a decoder with one thread setting."""

    encoder: ort.InferenceSession  # None for a language model
    decoder: ort.InferenceSession


class TransformerSessions:
    """Shared by all workers. Other precisions than the bundle's float32 are derived on loading.

    Busy workers each take a core of the `shared` lane. A worker that runs alone takes the `solo`
    lane, which spreads each product over all cores and gives the same results. For a lone greedy
    sentence, T5 has the `single` lane: the same tokens sooner, with slightly other probabilities.
    """

    def __init__(self, folder: Path, shape: Architecture, runtime: Runtime) -> None:
        self.shape = shape
        self.precision = precision_for(runtime)
        self._dtype = cache_dtype(shape, self.precision)
        self.cache_bytes = np.dtype(self._dtype).itemsize
        weights = Weights(folder / WEIGHTS)
        callers = sorted({1, runtime.workers})

        def opened(file: str, write: GraphWriting) -> list[ort.InferenceSession]:
            stored = self.precision == "fp32"
            model = folder / file if stored else write(shape, weights, self.precision)
            return [runtime.open(model, callers=count) for count in callers]

        encoders = opened(ENCODER, write_encoder) if shape.encoder_layers else [None]
        decoders = opened(DECODER, write_decoder)
        self.solo, self.shared = Lane(encoders[0], decoders[0]), Lane(encoders[-1], decoders[-1])
        self.single = self.solo
        if self.precision == "int8" and shape.norm == "rms" and shape.width % 16 == 0:
            decoder = runtime.open(write_single_row_decoder(shape, weights))
            self.single = Lane(self.solo.encoder, decoder)
        self.device = device_of(self.shared.decoder)
        self._copy = VectorCopier(runtime, self._dtype, shape.head_width)

    def new_cache(self, positions: int) -> KeyValueCache:
        return KeyValueCache(self.shape, positions, self._dtype, self.device, self._copy)

    def encode(self, lane: Lane, tokens: Array) -> Buffer:
        binding = lane.encoder.io_binding()
        binding.bind_cpu_input("tokens", tokens)
        binding.bind_output("memory", self.device)
        lane.encoder.run_with_iobinding(binding)
        return Buffer.holding(binding.get_outputs()[0], self._dtype, self.device)


class Decoder:
    """One worker's caches, bound to the decoder as both its inputs and its outputs."""

    def __init__(self, sessions: TransformerSessions, positions: int) -> None:
        # Memory is spent only where it is touched. Translations can outgrow their sources.
        self.own, self.cross = sessions.new_cache(3 * positions), sessions.new_cache(2 * positions)
        self._shape = sessions.shape
        self._names = sessions.shape.cache_names("self"), sessions.shape.cache_names("cross")
        self._outputs = {output.name for output in sessions.shared.decoder.get_outputs()}
        self._binding: ort.IOBinding = None
        self._bound: object = None

    def step(
        self, lane: Lane, tokens: Array, positions: Array, source_ends: Array
    ) -> tuple[Array, Array]:
        """Feed one token to each of the first rows.

        Returns next tokens and their log-probabilities. A translator's are [rows, CHOICES],
        likeliest first, and a language model's [rows, vocabulary].
        """
        rows = len(tokens)
        binding = self._bind_caches(lane, rows)
        binding.bind_cpu_input("tokens", tokens)
        binding.bind_cpu_input("positions", positions)

        def output(name: str, width: int, dtype: DTypeLike) -> Array:
            array = np.empty((rows, width), dtype)
            binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
            return array

        if not lane.encoder:
            log_probs = output("log_probabilities", self._shape.vocabulary, np.float32)
            lane.decoder.run_with_iobinding(binding)
            return np.broadcast_to(np.arange(log_probs.shape[1]), log_probs.shape), log_probs
        binding.bind_cpu_input("source_ends", source_ends)
        choices = output("choices", CHOICES, np.int64)
        probabilities = output("probabilities", CHOICES, np.float32)
        lane.decoder.run_with_iobinding(binding)
        return choices, np.log(np.maximum(probabilities, 1e-38, dtype=np.float64))

    def _bind_caches(self, lane: Lane, rows: int) -> ort.IOBinding:
        layouts = self.own.layout, self.cross.layout
        wanted = (
            lane,
            rows,
            [(each.pool.address, each.pool.shape, each.capacity) for each in layouts],
        )
        if wanted == self._bound:
            return self._binding
        self._binding = lane.decoder.io_binding()
        for names, layout in zip(self._names, layouts, strict=True):
            for index, name in enumerate(names):
                tensor = layout.tensor(index, rows)
                tensor.bind_input(self._binding, name)
                if f"{name}.written" in self._outputs:
                    tensor.bind_output(self._binding, f"{name}.written")
        self._bound = wanted
        return self._binding
