"""Writes a PixelCNN's or PixelRNN's cached form: a graph that draws one row of pixels.

What each layer takes from the row above is computed once for the whole row. A Scan then takes one
small step for each pixel, from each layer's input at the pixel to the left. An image so costs the
arithmetic of one full pass, and not of one for each pixel.

Tensors are [width, count, channels], or [count, channels] inside the Scan.
"""

from typing import Any

import numpy as np
import onnx
from torch import Tensor, nn

from trine.images.mixture import COMPONENTS, LOWEST_LOG_SCALE, couplings, parts_of
from trine.runtime.arrays import Array
from trine.runtime.onnx_graph import GraphWriter, MemoryModel
from trine_training.images.pixel_networks import FIRST_REACH, PixelModel

FLOAT = np.float32


def array(tensor: Tensor | None) -> Array:
    assert tensor is not None
    return np.ascontiguousarray(tensor.detach().numpy())


def matrix(convolution: nn.Conv2d) -> Array:
    """[out, in, rows, columns] → [columns·rows·in, out], for inputs laid side by side."""
    return array(convolution.weight.permute(3, 2, 1, 0).flatten(0, 2))


def gate(op: GraphWriter, x: str) -> str:
    content, opening = op.many(2, "Split", x, axis=-1, num_outputs=2)
    return op("Mul", op("Tanh", content), op("Sigmoid", opening))


def write_row(network: PixelModel) -> MemoryModel:
    op, layers = GraphWriter("row"), list[Any](network.layers)
    (channels, _, width), colours = network.position.shape, network.spec.channels
    labels, row = op.input("labels", np.int64, ["count"]), op.input("row", np.int64, [])

    def given(name: str, depth: int) -> str:
        return op.input(name, FLOAT, [width, "count", depth])

    def convolve(x: str, convolution: nn.Conv2d, reach: int) -> str:
        padded = op("Pad", x, [reach, 0, 0, reach, 0, 0])
        shifts = [op("Slice", padded, [at], [at + width], [0]) for at in range(2 * reach + 1)]
        return op("MatMul", op("Concat", *shifts, axis=2), matrix(convolution))

    known, noise = given("known", colours), given("noise", COMPONENTS + colours)
    position = op("Gather", array(network.position.permute(1, 2, 0)[:, :, None]), row)
    v = op(
        "Add", convolve(given("state.pixels", colours + 1), network.above, FIRST_REACH), position
    )
    scanned, states = [v if network.recurrent else position, known, noise], {}
    for index, layer in enumerate(layers):
        earlier, cells = given(f"state.{index}", channels), []
        if network.recurrent:
            above, cells = (
                convolve(earlier, layer.vertical, 1),
                [given(f"state.cell{index}", channels)],
            )
        else:
            states[earlier] = op("Identity", v)
            own = convolve(op("Concat", earlier, v, axis=2), layer.vertical, 1)
            own = op("Add", own, op("Gather", array(layer.vertical_class), labels))
            above = op("MatMul", own, matrix(layer.link))
            if index + 1 < len(layers):
                v = op("Add", v, gate(op, own))
        scanned += [op("Add", above, op("Gather", array(layer.horizontal_class), labels)), *cells]

    def zeros(depth: int) -> str:
        return op("ConstantOfShape", op("Concat", op("Shape", labels), [depth], axis=0))

    carried, body = [zeros(colours + 1), *[zeros(channels)] * len(layers)], _write_pixel(network)
    outputs = op.many(
        len(body.output), "Scan", *carried, *scanned, body=body, num_scan_inputs=len(scanned)
    )
    pixels, mixtures, features, *below = outputs[len(carried) :]
    if network.recurrent:
        names = (f"state.{kind}{index}" for index in range(len(layers)) for kind in ("", "cell"))
        states = dict(zip(names, below, strict=True))
    op.output("pixels", pixels, FLOAT, [width, "count", colours])
    op.output("mixtures", mixtures, FLOAT, [width, "count", parts_of(colours) * COMPONENTS])
    op.output("state.pixels.next", features, FLOAT, [width, "count", colours + 1])
    for name, value in states.items():
        op.output(f"{name}.next", value, FLOAT, [width, "count", channels])
    return op.model()


def _write_pixel(network: PixelModel) -> onnx.GraphProto:
    op, layers = GraphWriter("pixel"), list[Any](network.layers)
    channels, colours = len(network.position), network.spec.channels

    def given(name: str, depth: int, count: int | str = "count") -> str:
        return op.input(f"pixel.{name}", FLOAT, [count, depth])

    pixel_left = given("left", colours + 1)
    lefts = [given(f"left{index}", channels) for index in range(len(layers))]
    start = given("start", channels, count="count" if network.recurrent else 1)
    known, noise = given("known", colours), given("noise", COMPONENTS + colours)

    h, inputs, below = op("Gemm", pixel_left, matrix(network.left), start), [], list[str]()
    for index, (layer, left) in enumerate(zip(layers, lefts, strict=True)):
        inputs.append(h)
        above = given(f"above{index}", layer.horizontal.out_channels)
        here = op("Gemm", op("Concat", left, h, axis=1), matrix(layer.horizontal), above)
        if network.recurrent:
            below += _lstm(op, here, given(f"cell{index}", channels))
        h = op("Gemm", below[-2] if network.recurrent else gate(op, here), matrix(layer.out), h)
    hidden = op("Relu", op("Gemm", h, matrix(network.hidden), array(network.hidden.bias)))
    mixture = op("Gemm", hidden, matrix(network.head), array(network.head.bias))
    levels = _draw(op, mixture, known, noise, colours)
    centre = np.eye(colours, colours + 1, dtype=FLOAT) / FLOAT(127.5)
    features = op("Gemm", levels, centre, np.array([*[-1] * colours, 1], FLOAT))

    op.output("pixel.features", op("Identity", features), FLOAT, ["count", colours + 1])
    for index, value in enumerate(inputs):
        op.output(f"pixel.input{index}", value, FLOAT, ["count", channels])
    op.output("pixel.levels", levels, FLOAT, ["count", colours])
    op.output("pixel.mixture", mixture, FLOAT, ["count", parts_of(colours) * COMPONENTS])
    op.output("pixel.features_below", features, FLOAT, ["count", colours + 1])
    for index, value in enumerate(below):
        op.output(f"pixel.below{index}", value, FLOAT, ["count", channels])
    return op.graph()


def _lstm(op: GraphWriter, gates: str, cell: str) -> tuple[str, str]:
    """The state and the cell."""
    *openings, content = op.many(4, "Split", gates, axis=1, num_outputs=4)
    enter, keep, show = (op("Sigmoid", each) for each in openings)
    cell = op("Add", op("Mul", keep, cell), op("Mul", enter, op("Tanh", content)))
    return op("Mul", show, op("Tanh", cell)), cell


def _draw(op: GraphWriter, mixture: str, known: str, noise: str, colours: int) -> str:
    """k = argmax(logits + Gumbel noise);  x = μ_k + s_k · logistic noise, rounded to a level."""
    parts = op.many(parts_of(colours), "Split", mixture, axis=1, num_outputs=parts_of(colours))
    gumbel, *logistics = op.many(1 + colours, "Split", noise, [COMPONENTS, *[1] * colours], axis=1)
    knowns = (
        op.many(colours, "Split", known, axis=1, num_outputs=colours) if colours > 1 else [known]
    )
    component, levels = op("ArgMax", op("Add", parts[0], gumbel), axis=1), list[str]()
    for channel in range(colours):
        means = parts[1 + channel]
        for level, index in zip(levels, couplings(channel), strict=True):
            earlier = op("Sub", op("Div", level, FLOAT(127.5)), FLOAT(1))
            means = op("Add", means, op("Mul", op("Tanh", parts[1 + 2 * colours + index]), earlier))
        bounds = FLOAT(LOWEST_LOG_SCALE), FLOAT(-LOWEST_LOG_SCALE)
        scales = op("Exp", op("Clip", parts[1 + colours + channel], *bounds))
        values = op("Add", means, op("Mul", scales, logistics[channel]))
        x = op("GatherElements", values, component, axis=1)
        level = op("Round", op("Mul", op("Add", x, FLOAT(1)), FLOAT(127.5)))
        drawn, kept = op("Clip", level, FLOAT(0), FLOAT(255)), knowns[channel]
        levels.append(op("Where", op("Less", kept, FLOAT(0)), drawn, kept))
    return op("Concat", *levels, axis=1) if colours > 1 else levels[0]
