"""Writes a Scan out step by step, since a CUDA graph can hold no control flow."""

import numpy as np
import onnx
from onnx import helper

from trine.runtime.onnx_graph import GraphWriter


def unrolled(model: onnx.ModelProto, steps: int, sizes: dict[str, int]) -> onnx.ModelProto:
    """The same model with no Scan. `sizes` fixes named dimensions, so that shapes fold away."""
    flat = onnx.ModelProto()
    flat.CopyFrom(model)
    graph = flat.graph
    graph.ClearField("node")
    for node in model.graph.node:
        if node.op_type == "Scan":
            written = _steps_of(node, steps)
            graph.node.extend(written.node)
            graph.initializer.extend(written.initializer)
        else:
            graph.node.append(node)
    for value in (*graph.input, *graph.output):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in sizes:
                dim.dim_value = sizes[dim.dim_param]
    return flat


def _steps_of(scan: onnx.NodeProto, steps: int) -> onnx.GraphProto:
    """Every scanned input and output runs forwards along its first axis."""
    body = helper.get_node_attr_value(scan, "body")
    kept = len(scan.input) - helper.get_node_attr_value(scan, "num_scan_inputs")
    op, carried = GraphWriter(f"{scan.name}/unrolled"), list(scan.input[:kept])
    collected: list[list[str]] = [[] for _ in scan.output[kept:]]
    for step in range(steps):
        slices = [op("Gather", each, np.int64(step)) for each in scan.input[kept:]]
        names = dict(zip((each.name for each in body.input), carried + slices, strict=True))
        for node in body.node:
            operands = [names.get(name, name) for name in node.input]
            names |= zip(node.output, op.like(node, *operands), strict=True)
        outputs = [names[each.name] for each in body.output]
        carried = outputs[:kept]
        for parts, output in zip(collected, outputs[kept:], strict=True):
            parts.append(op("Unsqueeze", output, [0]))
    graph = op.graph()
    graph.initializer.extend(body.initializer)
    for name, value in zip(scan.output, carried, strict=False):
        graph.node.append(helper.make_node("Identity", [value], [name]))
    for name, parts in zip(scan.output[kept:], collected, strict=True):
        graph.node.append(helper.make_node("Concat", parts, [name], axis=0))
    return graph
