"""A classifier's vectors are what its last layers read. They are found in its ONNX graph."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import onnx

from trine.graphs.embeddings.geometry import unit
from trine.runtime.arrays import Array
from trine.runtime.onnx_graph import MemoryModel, inputs_of


def with_hidden_outputs(network: MemoryModel) -> MemoryModel:
    """The network, with one more output for each last product with a weight matrix: its input."""
    model = deepcopy(network.proto)
    graph = model.graph
    makers = {name: node for node in graph.node for name in node.output}
    weights = {each.name for each in graph.initializer}
    waiting, seen, hidden = [graph.output[0].name], set[str](), list[str]()
    while waiting:
        if (name := waiting.pop()) in seen or name not in makers:
            continue
        seen.add(name)
        node = makers[name]
        if node.op_type in ("Gemm", "MatMul") and node.input[1] in weights:
            hidden += [node.input[0]] if node.input[0] in makers else []  # and not the raw input
        else:
            waiting += inputs_of(node)
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(hidden))
    return replace(network, proto=model)


def joined(outputs: list[Array], *, classes: bool) -> Array:
    """The hidden states, and beside them the answer, which has seen the most hops."""
    answer, *hidden = outputs
    if classes:
        answer = np.log(np.maximum(answer, 1e-30))
        answer -= answer.mean(axis=1, keepdims=True)
    parts = [unit(each) / np.sqrt(np.float32(len(hidden))) for each in hidden]
    if classes and answer.shape[1] > 2:  # two classes would leave only a sign
        parts.append(unit(answer))
    return unit(np.hstack(parts or [answer, np.ones_like(answer[:, :1])]))
