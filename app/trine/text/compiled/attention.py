"""Attention over a pool of float16 slots. A slot is one token's key and value, side by side."""

from trine.runtime.kernels.compiler import Share
from trine.runtime.kernels.language import (
    F32,
    LANES,
    LINE,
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
)
from trine.text.spec import MOST_POSITIONS

LARGEST_HALF = 65504


def store(
    share: Share,
    rows: Int,
    x: Floats,
    stride: Int,
    first: Int,
    width: Int,
    pool: Halves,
    slots: Longs,
) -> None:
    """pool[slots] = x[:, first : first + width]."""
    for row in share.of(rows):
        source, target = x + (row * stride + first), pool + slots[row] * width
        for at in loop(0, width, LANES):
            target[at] = minimum(maximum(source.vector(at), -LARGEST_HALF), LARGEST_HALF)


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
    pool: Halves,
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
    inner, groups, parts = heads * head_width, -(-heads // LANES), range(0, head_width, LANES)
    weights, zeros = Floats.local(MOST_POSITIONS * LANES), constant(0, F32, LANES)
    for row in share.of(rows):
        own, count, position = slots + spans[3 * row], spans[3 * row + 1], spans[3 * row + 2]
        query = queries + row * query_stride
        for group in range(groups):  # each lane works for one head
            starts = range(0, inner, head_width)[group * LANES :][:LANES]
            highest = Variable(constant(-1e30, F32, LANES))
            for at in loop(0, count):
                key = pool + own[at] * (2 * inner)
                coming, products = pool + own[minimum(at + 1, count - 1)] * (2 * inner), []
                for start in starts:
                    for line in range(start, start + head_width, LINE // 2):
                        coming.prefetch(line)
                        key.prefetch(inner + line)
                    products.append(zeros)
                    for place in (start + part for part in parts):
                        products[-1] = fma(key.vector(place), query.vector(place), products[-1])
                behind = minimum(maximum(position - at, reach * -1), reach) + reach
                dots = _totals(products + [zeros] * (LANES - len(products)))
                scores = fma(dots, scale, bias.vector((behind * groups + group) * LANES))
                weights[at * LANES], highest.value = scores, maximum(scores, highest.value)
            total = Variable(zeros)
            for at in loop(0, count):
                weights[at * LANES] = weight = exp(weights.vector(at * LANES) - highest.value)
                total.value += weight
            (shares := Floats.local(LANES))[0] = constant(1) / total.value
            for lane in loop(0, len(starts)):
                head, sums = lane * head_width + starts[0], [Variable(zeros) for _ in parts]
                for at in loop(0, count):
                    value = pool + (own[at] * (2 * inner) + inner + head)
                    weight = weights[at * LANES + lane].spread()
                    for part, each in zip(parts, sums, strict=True):
                        each.value = fma(value.vector(part), weight, each.value)
                for part, each in zip(parts, sums, strict=True):
                    y[row * stride + head + part] = each.value * shares[lane]
