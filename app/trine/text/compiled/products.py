"""Matrix products in 8 bits.

Without VNNI, x86 multiplies bytes into 16-bit sums of two, and widening those halves its speed.
Here a lane adds up 32 products in 16 bits first. That is exact, because a·w ≤ ‖a‖·‖w‖ and both
are scaled to keep the norms' product under 2¹⁵. Sums may wrap around on the way.

A chunk is 64 inputs. Its 16-bit lanes take alternate pairs: 0, 1, 4, 5, … and 2, 3, 6, 7, ….
"""

from dataclasses import dataclass
from functools import reduce
from typing import Self

from llvmlite import ir

from trine.runtime.kernels.compiler import Processor, Share
from trine.runtime.kernels.language import (
    F32,
    I8,
    I16,
    I32,
    LANES,
    LINE,
    Bytes,
    Floats,
    Int,
    Ints,
    Value,
    Variable,
    constant,
    exp,
    fma,
    intrinsic,
    loop,
    maximum,
    minimum,
    sqrt,
    when,
)
from trine.text.quantizing import CHUNK, INPUT_NORM

TILE = 6  # rows that share a pass over the weights. Their sums fill 12 of AVX2's 16 registers
STEP, OFFSET = CHUNK, CHUNK + 4  # a chunk's levels are followed by these two
RECORD = CHUNK + 8


@dataclass(frozen=True)
class Multiplier:
    """Which instruction multiplies bytes. All give the same sums."""

    lanes: int
    vnni: bool

    @classmethod
    def of(cls, processor: Processor) -> Self:
        wide = {"avx512vnni", "avx512bw", "avx512vl"} <= processor.features
        return cls(16 if wide else 8, wide or "avxvnni" in processor.features)

    @property
    def panel(self) -> int:
        """Outputs whose weights lie together."""
        return 2 * self.lanes

    def start(self, offset: Value) -> Value:
        sums = offset.spread(self.lanes)
        return sums if self.vnni else sums.bits_as(I16)

    def add(self, sums: Value, weights: Value, levels: Value) -> Value:
        """Weights are unsigned, and levels signed."""
        if self.vnni:
            name = f"x86.avx512.vpdpbusd.{32 * self.lanes}"
            return intrinsic(name, sums.raw.type, sums, weights, levels)
        return sums + intrinsic("x86.avx2.pmadd.ub.sw", sums.raw.type, weights, levels)

    def finish(self, sums: Value) -> Value:
        if not self.vnni:
            ones = constant(1, I16, sums.lanes)
            sums = intrinsic("x86.avx2.pmadd.wd", ir.VectorType(I32, LANES), sums, ones)
        return sums.to(F32, "sitofp")


def _records(levels: Bytes, row: Value, chunk: Value, chunks: Value) -> Bytes:
    """They lie as [tile, chunk, row], in the order that a product reads them."""
    return levels + ((row // TILE * chunks + chunk) * TILE + row % TILE) * RECORD


def quantize(
    share: Share,
    rows: Int,
    x: Floats,
    stride: Int,
    chunks: Int,
    levels: Bytes,
    *,
    activation: str | None,
    multiplier: Multiplier,
) -> None:
    """activation(x) ≈ levels·step, with a step for each chunk of each row."""
    for row in share.of(rows):
        for chunk in loop(0, chunks):
            values = [x.vector(row * stride + chunk * CHUNK + at) for at in range(0, CHUNK, LANES)]
            if activation == "relu":
                values = [maximum(each, 0) for each in values]
            elif activation == "swish":
                values = [each / (exp(each * -1) + 1) for each in values]
            squares = reduce(lambda total, x: fma(x, x, total), values, constant(0))
            norm = sqrt(_of_each_lane(squares).folded(maximum))
            # Two products saturate, and do not wrap, unless |a₀ + a₁| ≤ 128.
            pairs = [each + each.shuffled(lane ^ 1 for lane in range(LANES)) for each in values]
            peak = reduce(maximum, map(abs, values + pairs)).folded(maximum)
            step = maximum(maximum(norm * (1 / INPUT_NORM), peak * (1 / 127)), 1e-30)
            inverse = constant(1) / step
            whole = [_rounded(each * inverse) for each in values]
            record = _records(levels, row, chunk, chunks)
            for at in range(0, len(whole), 4):
                record[at * LANES] = _narrowed(whole[at : at + 4])
            # Weights are stored 128 too high, which the sums' starting value takes back.
            offsets = _of_each_lane(reduce(Value.__add__, whole)) * -128
            offset = offsets.sum() if multiplier.vnni else offsets.to(I16, "trunc").bits_as(I32)
            (record + STEP).read_as(Floats)[0] = step
            (record + OFFSET).read_as(Ints)[0] = offset


def _rounded(x: Value) -> Value:
    """LLVM's own conversion would leave a NaN's result undefined."""
    return intrinsic("x86.avx.cvt.ps2dq.256", ir.VectorType(I32, LANES), x)


def _of_each_lane(x: Value) -> Value:
    """Eight neighbouring inputs' values, summed by the 16-bit lane that they go to."""
    return x.shuffled([0, 2, 1, 3, 4, 6, 5, 7]).folded(Value.__add__, to=2)


def _narrowed(whole: list[Value]) -> Value:
    """Four vectors of 32 bits as one of 8. x86 packs each half of a vector on its own."""
    words, octets = ir.VectorType(I16, 2 * LANES), ir.VectorType(I8, 4 * LANES)
    halves = (intrinsic("x86.avx2.packssdw", words, *whole[at : at + 2]) for at in (0, 2))
    packed = intrinsic("x86.avx2.packsswb", octets, *halves)
    return packed.bits_as(I32).shuffled([0, 4, 1, 5, 2, 6, 3, 7]).bits_as(I8)


def multiply(
    share: Share,
    rows: Int,
    levels: Bytes,
    chunks: Int,
    weights: Bytes,
    steps: Floats,
    bias: Floats,
    outputs: Int,
    y: Floats,
    stride: Int,
    *,
    multiplier: Multiplier,
) -> None:
    """y = W·x + b. weights: [outputs / panel, inputs / 4, panel, 4]."""
    lanes, panel = multiplier.lanes, multiplier.panel
    tiles, chunk_bytes = (rows + (TILE - 1)) // TILE, CHUNK * panel
    # The next panel arrives from memory while this one's tiles are worked out.
    lines = (tiles + (chunk_bytes // LINE - 1)) // tiles

    def tile(first: Value, height: int, own: Bytes, ahead: Bytes, column: Value) -> None:
        places = [(row, half) for row in range(height) for half in range(2)]
        totals = Floats.local(len(places) * lanes)  # registers are taken by the sums
        for at in range(len(places)):
            totals[at * lanes] = constant(0, F32, lanes)
        for chunk in loop(0, chunks):
            for line in loop(chunk * lines, (chunk + 1) * lines):
                ahead.prefetch(line * LINE)
            records = levels + (first * chunks + chunk * TILE) * RECORD
            offsets = [
                (records + (row * RECORD + OFFSET)).read_as(Ints)[0] for row in range(height)
            ]
            sums = [Variable(multiplier.start(offsets[row])) for row, _ in places]
            part = own + chunk * chunk_bytes
            for start in loop(0, CHUNK, 4):
                halves = [
                    part.vector(start * panel + half * 4 * lanes, 4 * lanes) for half in (0, 1)
                ]
                for (row, half), each in zip(places, sums, strict=True):
                    four = (
                        (records + start + row * RECORD).read_as(Ints)[0].spread(lanes).bits_as(I8)
                    )
                    each.value = multiplier.add(each.value, halves[half], four)
            for at, (row, _) in enumerate(places):
                step = (records + (row * RECORD + STEP)).read_as(Floats)[0]
                total = totals.vector(at * lanes, lanes)
                totals[at * lanes] = fma(multiplier.finish(sums[at].value), step, total)
        for at, (row, half) in enumerate(places):
            output = column + half * lanes
            factors = totals.vector(at * lanes, lanes), steps.vector(output, lanes)
            y[(first + row) * stride + output] = fma(*factors, bias.vector(output, lanes))

    for index in share.of(outputs // panel):
        own = weights + index * chunks * chunk_bytes
        for at in loop(0, tiles):
            ahead = own + chunks * (chunk_bytes + at * lines * LINE)
            left = minimum(rows - at * TILE, TILE)
            for height in range(1, TILE + 1):
                with when(left.equals(height)):
                    tile(at * TILE, height, own, ahead, index * panel)
