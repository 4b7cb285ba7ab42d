"""The product after a ReLU. In T5 it lets through one value in twenty, and only those are read."""

from trine.runtime.kernels.compiler import Share
from trine.runtime.kernels.language import (
    F32,
    I64,
    LANES,
    LINE,
    Floats,
    Int,
    Levels,
    Longs,
    Variable,
    constant,
    fma,
    loop,
    set_lanes,
)

TOGETHER = 4  # inputs for each pass over y


def multiply_positive(
    share: Share,
    rows: Int,
    x: Floats,
    x_stride: Int,
    weights: Levels,
    steps: Floats,
    bias: Floats,
    y: Floats,
    stride: Int,
    *,
    inputs: int,
    outputs: int,
) -> None:
    """y = max(x, 0)·W + b. W is weights [inputs, outputs]·steps. x is padded to whole 64s."""
    starts, values = Longs.local(inputs + 2 * TOGETHER), Floats.local(inputs + 2 * TOGETHER)
    for row in share.of(rows):
        given, own, count = x + row * x_stride, y + row * stride, Variable(constant(0, I64))
        for first in loop(0, inputs, 64):
            for lane in set_lanes(given.vector(first, 64) > 0):
                starts[count.value] = (first + lane) * outputs
                values[count.value] = given[first + lane]
                count.value += 1
        starts[count.value] = constant(0, I64, 2 * TOGETHER)
        values[count.value] = constant(0, F32, 2 * TOGETHER)
        for at in loop(0, outputs, LANES):
            own[at] = constant(0, F32, LANES)
        for first in loop(0, count.value, TOGETHER):
            now, coming = (
                [weights + starts[first + ahead + at] for at in range(TOGETHER)]
                for ahead in (0, TOGETHER)
            )
            factors = [values[first + at].spread() for at in range(TOGETHER)]
            step = LINE if outputs % LINE == 0 else LANES
            for line in loop(0, outputs, step):
                for each in coming:
                    each.prefetch(line)
                for place in (line + each for each in range(0, step, LANES)):
                    total = own.vector(place)
                    for each, factor in zip(now, factors, strict=True):
                        total = fma(each.vector(place), factor, total)
                    own[place] = total
        for at in loop(0, outputs, LANES):
            own[at] = fma(own.vector(at), steps.vector(at), bias.vector(at))
