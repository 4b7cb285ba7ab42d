"""Writes the PixelCNN's cached form: a graph that draws one row of pixels.

The vertical stack runs once on the whole row, from each layer's input on the row above. A Scan
then takes one small step for each pixel, from each layer's input at the pixel to the left. An
image so costs the arithmetic of one full pass, and not of one for each pixel.

Tensors are [width, count, channels], or [count, channels] inside the Scan.
"""

import numpy as np
import onnx
from torch import Tensor, nn

from trine.runtime.onnx_graph import Array, GraphWriter
from trine_training.images.mixture import LOWEST_LOG_SCALE
from trine_training.images.pixelcnn import COMPONENTS, FIRST_REACH, GatedLayer, PixelCNN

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


def gated_layers(network: PixelCNN) -> list[GatedLayer]:
    return [layer for layer in network.layers if isinstance(layer, GatedLayer)]


def write_row(network: PixelCNN) -> onnx.ModelProto:
    op, layers = GraphWriter("row"), gated_layers(network)
    channels, _, width = network.position.shape
    labels, row = op.input("labels", np.int64, ["count"]), op.input("row", np.int64, [])
    known = op.input("known", FLOAT, [width, "count", 1])
    noise = op.input("noise", FLOAT, [width, "count", COMPONENTS + 1])

    def convolve(x: str, convolution: nn.Conv2d, reach: int) -> str:
        padded = op("Pad", x, [reach, 0, 0, reach, 0, 0])
        shifts = [op("Slice", padded, [at], [at + width], [0]) for at in range(2 * reach + 1)]
        return op("MatMul", op("Concat", *shifts, axis=2), matrix(convolution))

    position = op("Gather", array(network.position.permute(1, 2, 0)[:, :, None]), row)
    pixels_above = op.input("state.pixels", FLOAT, [width, "count", 2])
    v = op("Add", convolve(pixels_above, network.above, FIRST_REACH), position)
    from_above, states = [], {}
    for index, layer in enumerate(layers):
        earlier = op.input(f"state.{index}", FLOAT, [width, "count", channels])
        states[earlier] = op("Identity", v)
        above = convolve(op("Concat", earlier, v, axis=2), layer.vertical, 1)
        above = op("Add", above, op("Gather", array(layer.vertical_class), labels))
        linked = op("MatMul", above, matrix(layer.link))
        from_above.append(op("Add", linked, op("Gather", array(layer.horizontal_class), labels)))
        if index + 1 < len(layers):
            v = op("Add", v, gate(op, above))

    def zeros(depth: int) -> str:
        return op("ConstantOfShape", op("Concat", op("Shape", labels), [depth], axis=0))

    scanned = [position, known, noise, *from_above]
    carried = [zeros(2), *[zeros(channels)] * len(layers)]
    *_, pixels, mixtures, features = op.many(
        len(carried) + 3,
        "Scan",
        *carried,
        *scanned,
        body=_write_pixel(network),
        num_scan_inputs=len(scanned),
    )
    op.output("pixels", pixels, FLOAT, [width, "count", 1])
    op.output("mixtures", mixtures, FLOAT, [width, "count", 3 * COMPONENTS])
    op.output("state.pixels.next", features, FLOAT, [width, "count", 2])
    for name, value in states.items():
        op.output(f"{name}.next", value, FLOAT, [width, "count", channels])
    return op.model().proto


def _write_pixel(network: PixelCNN) -> onnx.GraphProto:
    op, layers = GraphWriter("pixel"), gated_layers(network)
    channels = len(network.position)

    def given(name: str, depth: int, count: int | str = "count") -> str:
        return op.input(f"pixel.{name}", FLOAT, [count, depth])

    pixel_left = given("left", 2)
    lefts = [given(f"left{index}", channels) for index in range(len(layers))]
    position = given("position", channels, count=1)
    known, noise = given("known", 1), given("noise", COMPONENTS + 1)
    from_above = [given(f"above{index}", 2 * channels) for index in range(len(layers))]

    h, inputs = op("Gemm", pixel_left, matrix(network.left), position), []
    for layer, left, above in zip(layers, lefts, from_above, strict=True):
        inputs.append(h)
        here = op("Gemm", op("Concat", left, h, axis=1), matrix(layer.horizontal), above)
        h = op("Gemm", gate(op, here), matrix(layer.out), h)
    hidden = op("Relu", op("Gemm", h, matrix(network.hidden), array(network.hidden.bias)))
    mixture = op("Gemm", hidden, matrix(network.head), array(network.head.bias))

    # k = argmax(logits + Gumbel noise);  x = μ_k + s_k · logistic noise, rounded to a level.
    logits, means, log_scales = op.many(3, "Split", mixture, axis=1, num_outputs=3)
    gumbel, logistic = op.many(2, "Split", noise, [COMPONENTS, 1], axis=1)
    component = op("ArgMax", op("Add", logits, gumbel), axis=1)
    scales = op("Exp", op("Max", log_scales, FLOAT(LOWEST_LOG_SCALE)))
    x = op("GatherElements", op("Add", means, op("Mul", scales, logistic)), component, axis=1)
    level = op("Round", op("Mul", op("Add", x, FLOAT(1)), FLOAT(127.5)))
    level = op("Where", op("Less", known, FLOAT(0)), op("Clip", level, FLOAT(0), FLOAT(255)), known)
    features = op(
        "Add", op("Mul", level, np.array([1 / 127.5, 0], FLOAT)), np.array([-1, 1], FLOAT)
    )

    op.output("pixel.features", op("Identity", features), FLOAT, ["count", 2])
    for index, value in enumerate(inputs):
        op.output(f"pixel.input{index}", value, FLOAT, ["count", channels])
    op.output("pixel.level", level, FLOAT, ["count", 1])
    op.output("pixel.mixture", mixture, FLOAT, ["count", 3 * COMPONENTS])
    op.output("pixel.features_below", features, FLOAT, ["count", 2])
    return op.graph()
