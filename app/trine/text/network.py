"""Writes a text model's ONNX graphs from its weights, with no PyTorch.

encoder: tokens [sentences, length] → memory [sentences, length, 2·layers·heads·d], the keys and
    values of every cross-attention layer. Sentences run together only when equally long.
decoder: one token for each row, each at its own position → the likeliest next tokens. A
    language model has only this graph, and gives every token's log-probability.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
import onnx

from trine.choices import Precision
from trine.runtime.onnx_graph import GraphWriter, MemoryModel, external_tensor
from trine.text.arithmetic import CacheView, FloatArithmetic, Int8Arithmetic
from trine.text.layers import EMBEDDING, Attending, Layers, Stack, buckets_behind, position_rates
from trine.text.spec import CHOICES, DECODER, ENCODER, MOST_POSITIONS, WEIGHTS, Architecture
from trine.text.weights import Weights

type GraphWriting = Callable[[Architecture, Weights, Precision], MemoryModel]


def write_encoder(shape: Architecture, weights: Weights, precision: Precision) -> MemoryModel:
    return _Writer("encoder", shape, weights, precision).encoder()


def write_decoder(shape: Architecture, weights: Weights, precision: Precision) -> MemoryModel:
    return _Writer("decoder", shape, weights, precision).decoder()


def save_graphs(folder: Path, shape: Architecture) -> None:
    """Add the float32 graphs to a bundle. They point into its weights file, and copy nothing."""
    weights = Weights(folder / WEIGHTS)
    encoder = [(ENCODER, write_encoder)] if shape.encoder_layers else []
    for file, write in (*encoder, (DECODER, write_decoder)):
        model = write(shape, weights, "fp32")
        for tensor in model.proto.graph.initializer:
            if (name := tensor.name) in model.weights:
                offset = weights.offset(name)
                tensor.CopyFrom(external_tensor(name, model.weights[name], WEIGHTS, offset))
        onnx.save(model.proto, folder / file)


class _Writer(Layers[str]):
    def __init__(
        self, stack: Stack, shape: Architecture, weights: Weights, precision: Precision
    ) -> None:
        self.stack, self.shape = stack, shape
        self.op = GraphWriter(stack)
        arithmetic = Int8Arithmetic if precision == "int8" else FloatArithmetic
        self.math = arithmetic(self.op, shape, weights, precision)
        self.encoder_bias: str | None = None
        self.caches: dict[Attending, tuple[list[str], CacheView]] = {}

    def encoder(self) -> MemoryModel:
        op, shape = self.op, self.shape
        tokens = op.input("tokens", np.int64, ["sentences", "length"])
        positions = self.count_to(op("Gather", op("Shape", tokens), np.int64(1)))
        x = self.embed(tokens, positions)
        if shape.positions == "relative":
            table = self.relative_bias(op("Sub", op("Unsqueeze", positions, [1]), positions))
            by_head = op("Unsqueeze", op("Transpose", table, perm=[2, 0, 1]), [0])
            self.encoder_bias = self.math.narrow(by_head)
        memory = self.math.as_cached(self.memory(x))
        op.output("memory", memory, self.math.cache_dtype, ["sentences", "length", None])
        return op.model()

    def decoder(self) -> MemoryModel:
        op, shape = self.op, self.shape
        tokens = op.input("tokens", np.int64, ["rows"])
        positions = op.input("positions", np.int64, ["rows"])
        x = self.embed(op("Unsqueeze", tokens, [1]), op("Unsqueeze", positions, [1]))
        x = (self.lstm_layers if shape.recurrent else self.attention_layers)(x, positions)
        x = op("Mul", self.before(x, "decoder_norm"), np.float32(shape.output_scale))
        if shape.encoder_layers:
            choices, probabilities = self.choose(x)
            op.output("choices", choices, np.int64, ["rows", CHOICES])
            op.output("probabilities", probabilities, np.float32, ["rows", CHOICES])
        else:
            log_probs = op("LogSoftmax", op("Flatten", self.math.linear(x, EMBEDDING)))
            op.output("log_probabilities", log_probs, np.float32, ["rows", shape.vocabulary])
        return op.model()

    def attention_layers(self, x: str, positions: str) -> str:
        own, cross = self.cache_inputs("self"), self.cache_inputs("cross")
        relative = self.shape.positions == "relative"
        self.caches["self"] = own, self.view(positions, own[0], relative=relative)
        if cross:
            source_ends = self.op.input("source_ends", np.int64, ["rows"])  # length − 1
            self.caches["cross"] = cross, self.view(source_ends, cross[0], relative=False)
        return self.decoder_layers(x)

    def attend(self, x: str, kind: Attending, index: int) -> str:
        if kind != "encoder":
            names, view = self.caches[kind]
            keys, values = names[2 * index : 2 * index + 2]
            return self.math.attend(x, keys, values, view, append=kind == "self")
        mixed = self.op(
            "Attention",
            *self.op.many(3, "Split", self.math.narrow(x), axis=2, num_outputs=3),
            self.encoder_bias,
            q_num_heads=self.shape.heads,
            kv_num_heads=self.shape.heads,
            scale=self.shape.attention_scale,
        )
        return self.math.wide(mixed)

    def lstm_layers(self, x: str, positions: str) -> str:
        """i, f, g, o = W·(x̂ ‖ h) + b; c ← σ(f)·c + σ(i)·tanh(g); h ← σ(o)·tanh(c); x ← x + h.

        The states take turns in two positions of the cache, so that a step can be run again.
        """
        op, caches = self.op, self.cache_inputs("self")
        place = op("Mod", positions, np.int64(2))
        started, odd = (
            op("Unsqueeze", op("Greater", each, np.int64(0)), [1, 2]) for each in (positions, place)
        )

        def earlier(cache: str) -> str:
            both = (op("Gather", cache, np.int64(at), axis=2) for at in (0, 1))
            return op("Where", started, op("Where", odd, *both), np.float32(0))

        for index in range(self.shape.decoder_layers):
            layer, states = f"decoder.{index}", caches[2 * index : 2 * index + 2]
            h, c = map(earlier, states)
            joined = op("Concat", self.norm(x, f"{layer}.norm"), h, axis=2)
            gates = self.math.linear(joined, f"{layer}.gates")
            i, f, g, o = op.many(4, "Split", gates, axis=2, num_outputs=4)
            c = op(
                "Add", op("Mul", op("Sigmoid", f), c), op("Mul", op("Sigmoid", i), op("Tanh", g))
            )
            h = op("Mul", op("Sigmoid", o), op("Tanh", c))
            x = op("Add", x, h)
            for cache, state in zip(states, (h, c), strict=True):
                stored = op("TensorScatter", cache, op("Unsqueeze", state, [2]), place)
                self.math.written(cache, stored)
        return x

    def cache_inputs(self, kind: Literal["self", "cross"]) -> list[str]:
        dims = ("rows", self.shape.heads, f"{kind}_capacity", self.shape.head_width)
        names = self.shape.cache_names(kind)
        return [self.op.input(name, self.math.cache_dtype, dims) for name in names]

    def view(self, last: str, cache: str, *, relative: bool) -> CacheView:
        op = self.op
        behind = op("Sub", op("Unsqueeze", last, [1]), self.count_to(self.math.span(last, cache)))
        bias = None
        if relative:
            bias = op("Unsqueeze", op("Transpose", self.relative_bias(behind), perm=[0, 2, 1]), [2])
        return self.math.view(last, behind, bias)

    def count_to(self, end: str | np.int64) -> str:
        return self.op("Range", np.int64(0), end, np.int64(1))

    def embed(self, tokens: str, positions: str) -> str:
        op, shape = self.op, self.shape
        x = op("Mul", self.math.embed(tokens), np.float32(shape.embedding_scale))
        if shape.positions != "sinusoidal":
            return x
        every = op.cast(op("Unsqueeze", self.count_to(np.int64(MOST_POSITIONS)), [1]), np.float32)
        angles = op("Mul", every, position_rates(shape.width))
        table = op("Concat", op("Sin", angles), op("Cos", angles), axis=1)  # folds at load time
        return op("Add", x, op("Gather", table, positions))

    def relative_bias(self, behind: str) -> str:
        """Each head's learnt bias for keys that lie `behind` their query: [...] → [..., heads]."""
        op, reach = self.op, self.shape.relative_distance
        buckets = buckets_behind(self.shape, self.stack)
        table = op("Gather", self.math.parameter(f"{self.stack}_positions.weight"), buckets)
        clipped = op("Clip", behind, np.int64(-reach), np.int64(reach))
        return op("Gather", table, op("Add", clipped, np.int64(reach)))

    def norm(self, x: str, layer: str) -> str:
        gain, epsilon = self.math.parameter(f"{layer}.weight"), self.shape.norm_epsilon
        if self.shape.norm == "rms":
            return self.op("RMSNormalization", x, gain, epsilon=epsilon)
        bias = self.math.parameter(f"{layer}.bias")
        return self.op("LayerNormalization", x, gain, bias, epsilon=epsilon)

    def linear(self, x: str, layer: str, *, large: bool = False) -> str:
        return self.math.linear(x, layer, large=large)

    def add(self, x: str, update: str) -> str:
        return self.op("Add", x, update)

    def scaled(self, x: str, scale: str | None) -> str:
        return self.op("Mul", x, scale) if scale else x

    def expand(self, x: str, up: str, down: str) -> str:
        relu = self.shape.activation == "relu"
        if relu and f"{down}.bias" not in self.math.weights:
            hidden, scale = self.math.factored(x, up)  # max(y·s, 0) = max(y, 0)·s
        else:
            hidden, scale = self.math.linear(x, up), None
        if not relu:
            hidden = self.op("Mul", hidden, self.op("Sigmoid", hidden))
        return self.scaled(self.math.linear(hidden, down, relu=relu, large=True), scale)

    def choose(self, x: str) -> tuple[str, str]:
        """The likeliest next tokens and their probabilities, from x [rows, 1, width].

        Nine tenths of T5's int8 error arise in the output layer. So that layer only nominates
        tokens, and their logits are computed again from the unquantised embedding.
        """
        op = self.op
        shares, nominees = self.likeliest(*self.math.factored(x, EMBEDDING))
        exact = op("ReduceSum", op("Mul", self.math.embed(nominees), x), [2], keepdims=0)
        if (bias := f"{EMBEDDING}.bias") in self.math.weights:
            exact = op("Add", exact, op("Gather", self.math.parameter(bias), nominees))
        # The nominees keep their joint probability, and share it out by their exact logits.
        joint = op("ReduceSum", shares, [1])
        probabilities, order = op.many(2, "TopK", op("Mul", op("Softmax", exact), joint), [CHOICES])
        return op("GatherElements", nominees, order, axis=1), probabilities

    def likeliest(self, logits: str, scale: str | None) -> tuple[str, str]:
        """The exact top k, found within the k blocks with the highest maxima, and their softmax.

        A maximum is vectorised and TopK is not, so this is several times faster on the CPU.
        """
        op, vocabulary = self.op, self.shape.vocabulary
        size = math.gcd(vocabulary, 64)
        rough = self.math.precision == "int8"
        blocks = op(
            "Reshape", logits if rough else op("Softmax", logits), [0, vocabulary // size, size]
        )
        maxima = op("ReduceMax", blocks, [2], keepdims=0)
        _, best = op.many(2, "TopK", maxima, [min(CHOICES, vocabulary // size)])
        pool = op("Flatten", op("GatherND", blocks, op("Unsqueeze", best, [2]), batch_dims=1))
        if rough:  # each other block adds only its maximum to the softmax's sum
            hidden = op("Expand", np.float32(-1e20), op("Shape", best))
            both = op("Concat", pool, op("ScatterElements", maxima, best, hidden, axis=1), axis=1)
            shares = op("Softmax", self.scaled(both, scale and op("Flatten", scale)))
            pool = op("Slice", shares, [0], [min(CHOICES * size, vocabulary)], [1])
        values, places = op.many(2, "TopK", pool, [CHOICES])
        block = op("GatherElements", best, op("Div", places, [size]), axis=1)
        return values, op("Add", op("Mul", block, [size]), op("Mod", places, [size]))
