"""The parts of a Transformer that differ by precision: products and cached attention.

Values between these parts are always float32, because T5's residual stream outgrows float16.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from trine.choices import Precision
from trine.runtime.arrays import Array
from trine.runtime.onnx_graph import GraphWriter
from trine.text.layers import EMBEDDING
from trine.text.spec import Architecture
from trine.text.weights import Weights


def cache_dtype(shape: Architecture, precision: Precision) -> DTypeLike:
    """An int8 cache's ranges follow from the norm before each projection, so it needs one."""
    if shape.recurrent:
        return np.float32
    if precision == "int8":
        return np.int8 if shape.norm_first else np.float32
    return np.float16 if precision == "fp16" else np.float32


@dataclass(frozen=True)
class CacheView:
    """Which positions of a cache each row attends to."""

    last: str  # [rows] int64, each row's last valid position
    bias: str | None  # [rows, heads or 1, 1, span], added to the scores


class FloatArithmetic:
    """float32 or float16, in standard operators that every provider has."""

    def __init__(
        self, graph: GraphWriter, shape: Architecture, weights: Weights, precision: Precision
    ) -> None:
        self.graph, self.shape, self.weights = graph, shape, weights
        self.dtype: type[np.floating] = np.float16 if precision == "fp16" else np.float32
        self.precision, self.cache_dtype = precision, cache_dtype(shape, precision)

    def parameter(self, name: str) -> str:
        """A tensor as the bundle stores it, as float32. Casts of constants fold at load time."""
        return self.graph.cast(self.graph.weight(name, self.weights[name]), np.float32)

    def embed(self, tokens: str) -> str:
        name = f"{EMBEDDING}.weight"
        if self.precision == "fp32":
            table = self.graph.weight(name, self.weights[name])
        else:
            table = self.graph.weight(f"{name}.rows", self.weights.halved(name), lent=True)
        return self.graph.cast(self.graph("Gather", table, tokens), np.float32)

    def linear(self, x: str, layer: str, *, relu: bool = False, large: bool = False) -> str:
        """y = W·x + b, of max(x, 0) with `relu`. `large` results may exceed float16's range."""
        y = self.product(x, f"{layer}.weight", relu=relu, large=large)
        bias = f"{layer}.bias"
        return self.graph("Add", y, self.parameter(bias)) if bias in self.weights else y

    def product(self, x: str, name: str, *, relu: bool, large: bool) -> str:
        op = self.graph
        x = op("Relu", x) if relu else x
        if self.dtype == np.float32:
            return op("MatMul", x, op("Transpose", self.parameter(name)))
        headroom = np.float32(32 if large else 1)
        matrix = np.ascontiguousarray((self.weights[name].T / headroom).astype(self.dtype))
        y = self.wide(op("MatMul", self.narrow(x), op.weight(f"{name}.half", matrix)))
        return op("Mul", y, headroom) if large else y

    def factored(self, x: str, layer: str) -> tuple[str, str | None]:
        """W·x + b as y·s, with an s ≥ 0 for each row that the caller can apply to fewer values."""
        return self.linear(x, layer), None

    def narrow(self, x: str) -> str:
        return x if self.dtype == np.float32 else self.graph.cast(x, self.dtype)

    def wide(self, x: str) -> str:
        return x if self.dtype == np.float32 else self.graph.cast(x, np.float32)

    def as_cached(self, memory: str) -> str:
        return self.narrow(memory)

    def span(self, last: str, cache: str) -> str:
        """How many positions a bias must cover: here, the cache's whole capacity."""
        return self.graph("Gather", self.graph("Shape", cache), np.int64(2))

    def view(self, last: str, distances: str, bias: str | None) -> CacheView:
        """Hide what lies past each row's end. distances: [rows, span], from the last position."""
        op = self.graph
        beyond = op("Unsqueeze", op("Less", distances, np.int64(0)), [1, 2])
        hidden = np.float32(np.finfo(self.dtype).min / 2)
        return CacheView(last, self.narrow(op("Where", beyond, hidden, bias or np.float32(0))))

    def attend(self, x: str, keys: str, values: str, view: CacheView, *, append: bool) -> str:
        """softmax(q·Kᵀ·scale + bias)·V for one query a row, over caches [rows, heads, span, d].

        x is the query [rows, 1, heads·d]. With `append` it is the query, key and value side by
        side, and the last two are first written to the caches, in place.
        """
        op, shape = self.graph, self.shape
        query = op("Reshape", self.narrow(x), [0, -1, 1, shape.head_width])
        if append:
            query, key, value = op.many(3, "Split", query, axis=1, num_outputs=3)
            keys = self.written(keys, op("TensorScatter", keys, key, view.last))
            values = self.written(values, op("TensorScatter", values, value, view.last))
        mixed = op("Attention", query, keys, values, view.bias, scale=shape.attention_scale)
        return self.wide(op("Reshape", mixed, [0, 1, -1]))

    def written(self, cache: str, value: str) -> str:
        """Declare the output that the engine binds to the same memory as the input `cache`."""
        name = f"{cache}.written"
        self.graph.output(name, value, self.cache_dtype, ["rows", self.shape.heads, None, None])
        return name


class Int8Arithmetic(FloatArithmetic):
    """8-bit products and caches on the CPU.

    Each row of activations has its own scale, integer sums are exact, and attention reads only a
    row's own positions. So a row's result is the same to the bit, whatever shares its batch.
    """

    _nothing: str | None = None  # no new key or value, for cross-attention

    @cached_property
    def cache_steps(self) -> dict[str, Array]:
        """The quantisation step of each channel of each cache, [1, heads, 1, d]."""
        shape = self.shape
        each = (-1, 1, shape.heads, 1, shape.head_width)
        steps = [
            self.output_steps(f"{block}.qkv", f"{block}_norm").reshape(each)[1:]  # not the query
            for block in (f"decoder.{index}.attention" for index in range(shape.decoder_layers))
        ]
        if shape.encoder_layers:
            steps.append(self.output_steps("memory", "encoder_norm").reshape(each))
        names = shape.cache_names("self") + shape.cache_names("cross")
        return dict(zip(names, np.concatenate(steps), strict=True))

    def output_steps(self, layer: str, norm: str) -> Array:
        """int8 steps for y = W·(g ⊙ x̂ + β) + b, from the weights alone.

        x̂ has unit variance, so y_c spreads by about ‖W_c ⊙ g‖ around W_c·β + b_c. Real text
        reaches 7 such spreads in T5; the range covers 8.
        """
        weights = self.weights
        matrix = weights[f"{layer}.weight"].astype(np.float32)
        centre = np.zeros(len(matrix), np.float32)
        if f"{norm}.bias" in weights:
            centre += (matrix * weights[f"{norm}.bias"]).sum(axis=1)
        if f"{layer}.bias" in weights:
            centre += weights[f"{layer}.bias"]
        spread = np.linalg.norm(matrix * weights[f"{norm}.weight"], axis=1)
        steps: Array = np.maximum(np.abs(centre) + 8 * spread, 1e-20) / 127
        return steps

    def as_cached(self, memory: str) -> str:
        if self.cache_dtype != np.int8:
            return memory
        steps = self.output_steps("memory", "encoder_norm")
        levels = self.graph("Mul", memory, 1 / steps)
        return self.graph("QuantizeLinear", levels, np.float32(1), np.int8(0))

    def product(self, x: str, name: str, *, relu: bool, large: bool) -> str:
        return self.graph("Mul", *self.unscaled_product(x, name, relu=relu))

    def factored(self, x: str, layer: str) -> tuple[str, str | None]:
        if f"{layer}.bias" in self.weights:
            return super().factored(x, layer)
        return self.unscaled_product(x, f"{layer}.weight", relu=False)

    def unscaled_product(self, x: str, name: str, *, relu: bool) -> tuple[str, str]:
        op = self.graph
        # Saturating at a zero point of 0 is the ReLU, and leaves all 8 bits to the positive half.
        unit, zero = np.float32(1 / (255 if relu else 127)), np.uint8(0 if relu else 128)
        # A row of zeros gets arbitrary levels, which its peak of zero then cancels.
        peak = op("ReduceMax", x if relu else op("Abs", x), [-1])
        peak = op("Relu", peak) if relu else peak
        activations = op("QuantizeLinear", op("Div", x, peak), unit, zero)
        levels, steps = self.weights.quantized(name)
        matrix = op.weight(f"{name}.levels", levels)
        steps_name = op.weight(f"{name}.steps", steps)
        y = op("com.microsoft.MatMulIntegerToFloat", activations, matrix, unit, steps_name, zero)
        return y, peak

    def span(self, last: str, cache: str) -> str:
        return self.graph("Add", self.graph("ReduceMax", last, keepdims=0), np.int64(1))

    def view(self, last: str, distances: str, bias: str | None) -> CacheView:
        return CacheView(last, bias)

    def attend(self, x: str, keys: str, values: str, view: CacheView, *, append: bool) -> str:
        op, shape = self.graph, self.shape
        if not append and self._nothing is None:
            self._nothing = op("Slice", x, [0], [0], [1])
        nothing = None if append else self._nothing
        quantised = self.cache_dtype == np.int8
        kinds = {"k_quant_type": "PER_CHANNEL", "v_quant_type": "PER_CHANNEL"}
        mixed, new_keys, new_values = op.many(
            3,
            "com.microsoft.GroupQueryAttention",
            *(x, nothing, nothing, keys, values),
            *(op.cast(view.last, np.int32), op.cast(self.span(view.last, keys), np.int32)),
            *(None, None, None, view.bias, None),
            *((self.cache_steps[keys], self.cache_steps[values]) if quantised else ()),
            **({**kinds, "kv_cache_bit_width": 8} if quantised else {}),
            num_heads=shape.heads,
            kv_num_heads=shape.heads,
            scale=shape.attention_scale,
        )
        self.written(keys, new_keys)
        self.written(values, new_values)
        return mixed
