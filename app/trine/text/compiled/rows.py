"""Kernels that work on each row alone."""

from collections.abc import Callable

from trine.runtime.kernels.compiler import Share
from trine.runtime.kernels.language import (
    F32,
    I64,
    LANES,
    Float,
    Floats,
    Halves,
    Int,
    Longs,
    Value,
    Variable,
    constant,
    exp,
    fma,
    loop,
    maximum,
    minimum,
    repeat,
    set_lanes,
    sqrt,
    when,
)
from trine.text.spec import CHOICES

LOWEST = -1e30
NEGLIGIBLE = 16  # logits so far below the highest are left out of the softmax: e⁻¹⁶ ≈ 10⁻⁷


def _summed(width: Value, term: Callable[[Value], Value]) -> Value:
    total = Variable(constant(0, F32, LANES))
    for at in loop(0, width, LANES):
        total.value += term(at)
    return total.value.sum()


def _dot(a: Halves, b: Floats, width: Value) -> Value:
    return _summed(width, lambda at: a.vector(at) * b.vector(at))


def embed(
    share: Share,
    rows: Int,
    tokens: Longs,
    table: Halves,
    scale: Float,
    positions: Longs,
    waves: Floats,
    wave_stride: Int,
    width: Int,
    y: Floats,
    stride: Int,
) -> None:
    for row in share.of(rows):
        token, wave = table + tokens[row] * width, waves + positions[row] * wave_stride
        for at in loop(0, width, LANES):
            y[row * stride + at] = fma(token.vector(at), scale, wave.vector(at))


def add(share: Share, rows: Int, a: Floats, b: Floats, width: Int, y: Floats, stride: Int) -> None:
    for row in share.of(rows):
        for at in loop(row * stride, row * stride + width, LANES):
            y[at] = a.vector(at) + b.vector(at)


def normalize(
    share: Share,
    rows: Int,
    x: Floats,
    gain: Floats,
    bias: Floats,
    epsilon: Float,
    width: Int,
    y: Floats,
    stride: Int,
    *,
    centred: bool,
) -> None:
    def one(x: Floats, y: Floats) -> None:
        count = width.to(F32, "sitofp")
        mean = _summed(width, x.vector) / count if centred else constant(0)
        variance = _summed(width, lambda at: (apart := x.vector(at) - mean) * apart) / count
        inverse = constant(1) / sqrt(variance + epsilon)
        for at in loop(0, width, LANES):
            y[at] = fma((x.vector(at) - mean) * inverse, gain.vector(at), bias.vector(at))

    for row in share.of(rows):
        one(x + row * stride, y + row * stride)


class _Ranking:
    """The CHOICES highest scores so far, in order, and their tokens."""

    def __init__(self, scores: Floats, tokens: Longs) -> None:
        self.scores, self.tokens = scores, tokens
        for at in loop(0, CHOICES):
            scores[at], tokens[at] = constant(LOWEST), constant(0, I64)

    def offer(self, score: Value, token: Value) -> None:
        with when(score > self.scores[CHOICES - 1]):
            at = Variable(constant(CHOICES - 1, I64))
            for _ in repeat(
                lambda: (at.value > 0) & (score > self.scores[maximum(at.value - 1, 0)])
            ):
                self.scores[at.value] = self.scores[at.value - 1]
                self.tokens[at.value] = self.tokens[at.value - 1]
                at.value -= 1
            self.scores[at.value], self.tokens[at.value] = score, token


def choose(
    share: Share,
    rows: Int,
    logits: Floats,
    logit_stride: Int,
    outputs: Int,
    x: Floats,
    stride: Int,
    width: Int,
    table: Halves,
    scale: Float,
    bias: Floats,
    choices: Longs,
    probabilities: Floats,
) -> None:
    """The likeliest tokens. The 8-bit logits only nominate them, and give their joint probability.

    They share that out by their exact logits, scale·table·x + bias.
    """

    def one(rough: Floats, x: Floats, chosen: _Ranking) -> None:
        # Each of 16 lanes has a logit that reaches `floor`, so no nominee is below it.
        peaks = Variable(constant(LOWEST, F32, 4 * LANES))
        for at in loop(0, outputs, 4 * LANES):
            peaks.value = maximum(rough.vector(at, 4 * LANES), peaks.value)
        highest = peaks.value.folded(maximum)
        floor = peaks.value.folded(maximum, to=2 * LANES).folded(minimum)
        nominees = _Ranking(Floats.local(2 * LANES), Longs.local(CHOICES))
        total = Variable(constant(0, F32, LANES))
        for first in loop(0, outputs, 64):
            block = rough.vector(first, 64)
            for lane in set_lanes(block >= maximum(floor, nominees.scores[CHOICES - 1])):
                nominees.offer(rough[first + lane], first + lane)
            with when(block.folded(maximum) > highest - NEGLIGIBLE):
                for at in loop(first, first + 64, LANES):
                    total.value += exp(rough.vector(at) - highest)
        joint = Variable(constant(0))
        for at in loop(0, CHOICES):
            token = nominees.tokens[at]
            chosen.offer(fma(_dot(table + token * width, x, width), scale, bias[token]), token)
            joint.value += exp(nominees.scores[at] - highest)
        best, shared = chosen.scores[0], Variable(constant(0))
        for at in loop(0, CHOICES):
            chosen.scores[at] = exp(chosen.scores[at] - best)
            shared.value += chosen.scores[at]
        factor = minimum(joint.value / total.value.sum(), 1) / shared.value
        for at in loop(0, CHOICES):
            chosen.scores[at] *= factor

    for row in share.of(rows):
        chosen = _Ranking(probabilities + row * CHOICES, choices + row * CHOICES)
        one(logits + row * logit_stride, x + row * stride, chosen)
