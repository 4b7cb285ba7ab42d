"""Attention over a pool of slots.

A slot holds one token's key and value in 8 bits, then a float32 step for each head of each. Reading
slots from memory is most of the work.
"""

from functools import reduce

from trine.runtime.kernels.compiler import Share
from trine.runtime.kernels.language import (
    F32,
    I8,
    LANES,
    LINE,
    Float,
    Floats,
    Int,
    Levels,
    Longs,
    Value,
    Variable,
    constant,
    exp,
    fma,
    loop,
    maximum,
    minimum,
    rounded,
)
from trine.text.spec import MOST_POSITIONS

AHEAD = 2  # slots that are being fetched


def head_lanes(heads: int) -> int:
    return -(-heads // LANES) * LANES


def slot_bytes(heads: int, head_width: int) -> int:
    return 2 * heads * head_width + 2 * 4 * head_lanes(heads)


def store(
    share: Share,
    rows: Int,
    x: Floats,
    stride: Int,
    first: Int,
    pool: Levels,
    slots: Longs,
    *,
    heads: int,
    head_width: int,
) -> None:
    """Each row's key and value start at column `first`."""
    for row in share.of(rows):
        given, slot = x + (row * stride + first), pool + slots[row] * slot_bytes(heads, head_width)
        steps = (slot + 2 * heads * head_width).read_as(Floats)
        for head in loop(0, 2 * heads):
            values = given.vector(head * head_width, head_width)
            parts = (values.shuffled(range(at, at + LANES)) for at in range(0, head_width, LANES))
            step = maximum(reduce(maximum, map(abs, parts)).folded(maximum) * (1 / 127), 1e-30)
            slot[head * head_width] = rounded(values * (constant(1) / step), I8)
            steps[head // heads * head_lanes(heads) + head % heads] = step


def _totals(vectors: list[Value]) -> Value:
    """Each of eight vectors' sum, in one vector."""
    for apart in (1, 2, 4):
        # From two vectors, in turns, the lanes whose place has that bit clear, then set.
        low = [lane & ~apart | LANES * bool(lane & apart) for lane in range(LANES)]
        high = [lane + apart for lane in low]
        pairs = zip(vectors[0::2], vectors[1::2], strict=True)
        vectors = [a.shuffled(low, b) + a.shuffled(high, b) for a, b in pairs]
    return vectors[0]


def attend(
    share: Share,
    rows: Int,
    queries: Floats,
    query_stride: Int,
    pool: Levels,
    slots: Longs,
    spans: Longs,
    bias: Floats,
    reach: Int,
    scale: Float,
    y: Floats,
    stride: Int,
    *,
    heads: int,
    head_width: int,
) -> None:
    """y = softmax(q·Kᵀ·scale + bias)·V, for one query a row.

    spans: [rows, 3], where a row's keys start in `slots`, their count, and the query's position.
    bias: [2·reach + 1, heads rounded up to whole vectors], by how far behind the query a key is.
    """
    inner, lanes, size = heads * head_width, head_lanes(heads), slot_bytes(heads, head_width)
    parts, zeros = range(0, head_width, LANES), constant(0, F32, LANES)
    weights = Floats.local(MOST_POSITIONS * LANES)
    for row in share.of(rows):
        own, count, position = slots + spans[3 * row], spans[3 * row + 1], spans[3 * row + 2]
        query = queries + row * query_stride
        for first in range(0, heads, LANES):  # each lane works for one head
            starts = range(0, inner, head_width)[first : first + LANES]
            highest = Variable(constant(-1e30, F32, LANES))
            for at in loop(0, count):
                slot, products = pool + own[at] * size, []
                coming = pool + own[minimum(at + AHEAD, count - 1)] * size
                for line in () if first else range(0, size, LINE):
                    coming.prefetch(line)
                for start in starts:
                    products.append(zeros)
                    for place in (start + part for part in parts):
                        products[-1] = fma(slot.vector(place), query.vector(place), products[-1])
                dots = _totals(products + [zeros] * (LANES - len(products)))
                steps = (slot + 2 * inner).read_as(Floats).vector(first)
                behind = minimum(maximum(position - at, reach * -1), reach) + reach
                scores = fma(dots, steps * scale, bias.vector(behind * lanes + first))
                weights[at * LANES], highest.value = scores, maximum(scores, highest.value)
            total = Variable(zeros)
            for at in loop(0, count):
                weight = exp(weights.vector(at * LANES) - highest.value)
                steps = (pool + (own[at] * size + 2 * inner)).read_as(Floats).vector(lanes + first)
                weights[at * LANES] = weight * steps
                total.value += weight
            (shares := Floats.local(LANES))[0] = constant(1) / total.value
            for lane in loop(0, len(starts)):
                head, sums = lane * head_width + starts[0], [Variable(zeros) for _ in parts]
                for at in loop(0, count):
                    value = pool + (own[at] * size + inner + head)
                    weight = weights[at * LANES + lane].spread()
                    for part, each in zip(parts, sums, strict=True):
                        each.value = fma(value.vector(part), weight, each.value)
                for part, each in zip(parts, sums, strict=True):
                    y[row * stride + head + part] = each.value * shares[lane]
