"""The Transformer's layers, written once for ONNX graphs and for compiled kernels."""

import math
from abc import ABC, abstractmethod
from typing import Literal

import numpy as np

from trine.runtime.arrays import Array
from trine.text.spec import Architecture

EMBEDDING = "embedding"

type Stack = Literal["encoder", "decoder"]
type Attending = Literal["encoder", "self", "cross"]


class Layers[Value](ABC):
    """A subclass says what a value is, and how each operation is carried out."""

    shape: Architecture

    @abstractmethod
    def linear(self, x: Value, layer: str, *, large: bool = False) -> Value:
        """W·x + b. `large` results may exceed float16's range."""

    @abstractmethod
    def expand(self, x: Value, up: str, down: str) -> Value:
        """down(activation(up(x)))."""

    @abstractmethod
    def attend(self, x: Value, kind: Attending, index: int) -> Value:
        """x is the query, key and value side by side, or for `cross` the query alone."""

    @abstractmethod
    def norm(self, x: Value, layer: str) -> Value: ...

    @abstractmethod
    def add(self, x: Value, update: Value) -> Value: ...

    def memory(self, x: Value) -> Value:
        """The encoder, up to the keys and values of every cross-attention layer."""
        for index in range(self.shape.encoder_layers):
            x = self._attention(x, f"encoder.{index}.attention", "encoder", index)
            x = self._feed_forward(x, f"encoder.{index}")
        return self.linear(self.before(x, "encoder_norm"), "memory")

    def decoder_layers(self, x: Value) -> Value:
        for index in range(self.shape.decoder_layers):
            x = self._attention(x, f"decoder.{index}.attention", "self", index)
            if self.shape.encoder_layers:
                x = self._attention(x, f"decoder.{index}.cross", "cross", index)
            x = self._feed_forward(x, f"decoder.{index}")
        return x

    def before(self, x: Value, norm: str) -> Value:
        return self.norm(x, norm) if self.shape.norm_first else x

    def _after(self, x: Value, update: Value, norm: str) -> Value:
        total = self.add(x, update)
        return total if self.shape.norm_first else self.norm(total, norm)

    def _attention(self, x: Value, block: str, kind: Attending, index: int) -> Value:
        projection = f"{block}.query" if kind == "cross" else f"{block}.qkv"
        mixed = self.attend(self.linear(self.before(x, f"{block}_norm"), projection), kind, index)
        return self._after(x, self.linear(mixed, f"{block}.out", large=True), f"{block}_norm")

    def _feed_forward(self, x: Value, layer: str) -> Value:
        update = self.expand(self.before(x, f"{layer}.feed_norm"), f"{layer}.up", f"{layer}.down")
        return self._after(x, update, f"{layer}.feed_norm")


def relative_buckets(offsets: Array, shape: Architecture, *, both_ways: bool) -> Array:
    """T5's bucket for each offset = key − query (Raffel et al. 2020).

    Half of a direction's buckets are exact; the rest widen logarithmically.
    """
    buckets = shape.relative_buckets // 2 if both_ways else shape.relative_buckets
    distance = np.abs(offsets) if both_ways else np.maximum(-offsets, 0)
    exact = buckets // 2
    growth = np.log(np.maximum(distance, 1) / exact) / math.log(shape.relative_distance / exact)
    far = np.minimum(exact + (growth * (buckets - exact)).astype(np.int64), buckets - 1)
    ahead = buckets * (offsets > 0) if both_ways else 0
    return np.where(distance < exact, distance, far) + ahead


def buckets_behind(shape: Architecture, stack: Stack) -> Array:
    """The bucket of a key that lies −reach … reach behind its query. Further ones are alike."""
    reach = shape.relative_distance
    return relative_buckets(-np.arange(-reach, reach + 1), shape, both_ways=stack == "encoder")


def position_rates(width: int) -> Array:
    """A position p adds sin(p·ω) ‖ cos(p·ω) to its token's embedding, with ω_i = 10000^(−2i/d)."""
    rates: Array = (10000.0 ** (-np.arange(0, width, 2) / width)).astype(np.float32)
    return rates
