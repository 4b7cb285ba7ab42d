"""Writes a translator's encoder and decoder step as programs of kernels. A row is one token."""

import numpy as np

from trine.errors import InvalidBundle
from trine.runtime.arrays import Array
from trine.runtime.kernels.compiler import HOST
from trine.runtime.kernels.program import Program, Scratch
from trine.text.compiled import attention, products, rows, sparse
from trine.text.layers import EMBEDDING, Attending, Layers, Stack, buckets_behind, position_rates
from trine.text.quantizing import CHUNK, padded
from trine.text.spec import MOST_POSITIONS, Architecture
from trine.text.weights import Weights

MULTIPLIER = products.Multiplier.of(HOST)


def write_encoder(shape: Architecture, weights: Weights) -> Program:
    """Fills the cross-attention pools, at `cross.written`."""
    writer = _Writer("encoder", shape, weights)
    memory = writer.memory(writer.embed())
    for index in range(shape.decoder_layers):
        writer.store(memory, index * shape.slot_width, "cross", index)
    return writer.program


def write_decoder(shape: Architecture, weights: Weights) -> Program:
    """Fills `choices` and `probabilities`."""
    writer = _Writer("decoder", shape, weights)
    writer.choose(writer.before(writer.decoder_layers(writer.embed()), "decoder_norm"))
    return writer.program


def _rows_of(width: int) -> Scratch:
    return Scratch(width, padded(width) + 16)  # a power of two would crowd the cache's sets


class _Writer(Layers[Scratch]):
    def __init__(self, stack: Stack, shape: Architecture, weights: Weights) -> None:
        self.shape, self.weights, self.program = shape, weights, Program()
        self.call, inner = self.program.call, shape.slot_width // 2
        self.table = weights.halved(
            self.checked(f"{EMBEDDING}.weight", shape.vocabulary, shape.width)
        )
        self.outputs = {
            "qkv": 3 * inner,
            "query": inner,
            "out": shape.width,
            "up": shape.feed_width,
            "down": shape.width,
            "memory": shape.decoder_layers * shape.slot_width,
            EMBEDDING: shape.vocabulary,
        }
        self.heads = {"heads": shape.heads, "head_width": shape.head_width}
        lanes = attention.head_lanes(shape.heads)
        self.bias = self.no_bias = np.zeros((1, lanes), np.float32)
        if shape.positions == "relative":
            name = self.checked(f"{stack}_positions.weight", shape.relative_buckets, shape.heads)
            learnt = weights[name][buckets_behind(shape, stack)]
            self.bias = np.pad(learnt.astype(np.float32), ((0, 0), (0, lanes - shape.heads)))

    def checked(self, name: str, *dims: int) -> str:
        """Kernels trust these sizes, so a bundle that contradicts itself must stop here."""
        if (found := self.weights.shapes.get(name)) != dims:
            bundle = self.weights.path.parent.name
            raise InvalidBundle(
                f"{bundle}: {name} has shape {found}, and its manifest needs {dims}"
            )
        return name

    def vector(self, name: str, width: int, padding: float = 0) -> Array:
        """Zeros, if the weights hold none."""
        values = np.full(padded(width), padding, np.float32)
        values[:width] = self.weights[self.checked(name, width)] if name in self.weights else 0
        return values

    def embed(self) -> Scratch:
        shape, y = self.shape, _rows_of(self.shape.width)
        waves, wave_stride = np.zeros(shape.width, np.float32), 0
        if shape.positions == "sinusoidal":
            angles = np.arange(MOST_POSITIONS, dtype=np.float32)[:, None] * position_rates(y.width)
            waves, wave_stride = np.hstack([np.sin(angles), np.cos(angles)]), y.width
        tokens = "tokens", self.table, shape.embedding_scale
        self.call(
            rows.embed, "rows", *tokens, "positions", waves, wave_stride, y.width, y, y.stride
        )
        return y

    def product(
        self,
        x: Scratch,
        layer: str,
        bias: Array | None = None,
        *,
        scale: float = 1,
        activation: str | None = None,
    ) -> Scratch:
        """scale·W·activation(x) + b."""
        chunks, name = padded(x.width) // CHUNK, f"{layer}.weight"
        levels = Scratch(x.width, chunks * products.RECORD, np.uint8)
        how = {"multiplier": MULTIPLIER}
        self.call(
            products.quantize, "rows", x, x.stride, chunks, levels, activation=activation, **how
        )
        outputs = self.outputs[layer.rpartition(".")[2]]
        matrix, steps = self.weights.in_panels(
            self.checked(name, outputs, x.width), MULTIPLIER.panel
        )
        # A given bias is for the padding too, so then that is no longer zero, but part of y.
        y = _rows_of(outputs if bias is None else len(bias))
        bias = self.vector(f"{layer}.bias", outputs) if bias is None else bias
        weights = matrix, steps * np.float32(scale), bias, len(steps)
        self.program.barrier()  # threads share out its columns, and every other kernel's rows
        self.call(products.multiply, "rows", levels, chunks, *weights, y, y.stride, **how)
        self.program.barrier()
        return y

    def linear(self, x: Scratch, layer: str, *, large: bool = False) -> Scratch:
        return self.product(x, layer)

    def expand(self, x: Scratch, up: str, down: str) -> Scratch:
        hidden, y = self.product(x, up), _rows_of(x.width)
        if (self.shape.norm, self.shape.activation) != ("rms", "relu"):  # only T5 is that sparse
            return self.product(hidden, down, activation=self.shape.activation)
        levels, steps = self.weights.quantized(
            self.checked(f"{down}.weight", y.width, hidden.width)
        )
        self.call(
            sparse.multiply_positive,
            *("rows", hidden, hidden.stride, levels, steps, self.vector(f"{down}.bias", y.width)),
            *(y, y.stride),
            inputs=hidden.width,
            outputs=y.width,
        )
        return y

    def store(self, x: Scratch, first: int, kind: Attending, index: int) -> None:
        slots = f"{kind}.{index}", f"{kind}.written"
        self.call(attention.store, "rows", x, x.stride, first, *slots, **self.heads)

    def attend(self, x: Scratch, kind: Attending, index: int) -> Scratch:
        shape, y = self.shape, _rows_of(self.shape.slot_width // 2)
        index = 0 if kind == "encoder" else index  # no later step reads those
        if kind != "cross":
            self.store(x, y.width, kind, index)
        if kind == "encoder":  # a token reads other rows' slots
            self.program.barrier()
        bias = self.no_bias if kind == "cross" else self.bias
        self.call(
            attention.attend,
            *("rows", x, x.stride, f"{kind}.{index}", f"{kind}.slots", f"{kind}.spans"),
            *(bias, len(bias) // 2, shape.attention_scale, y, y.stride),
            **self.heads,
        )
        return y

    def norm(self, x: Scratch, layer: str) -> Scratch:
        y, centred = _rows_of(x.width), self.shape.norm == "layer"
        gain, bias = (self.vector(f"{layer}.{part}", x.width) for part in ("weight", "bias"))
        settings = gain, bias, self.shape.norm_epsilon, x.width
        self.call(rows.normalize, "rows", x, *settings, y, y.stride, centred=centred)
        return y

    def add(self, x: Scratch, update: Scratch) -> Scratch:
        self.call(rows.add, "rows", x, update, x.width, y := _rows_of(x.width), y.stride)
        return y

    def choose(self, x: Scratch) -> None:
        scale = self.shape.output_scale
        bias = self.vector(f"{EMBEDDING}.bias", self.shape.vocabulary, padding=rows.LOWEST)
        logits = self.product(x, EMBEDDING, bias, scale=scale)
        self.call(
            rows.choose,
            *("rows", logits, logits.stride, len(bias), x, x.stride, x.width),
            *(self.table, scale, bias, "choices", "probabilities"),
        )
