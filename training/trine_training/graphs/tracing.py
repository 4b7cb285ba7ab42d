"""The message-passing core as ONNX runs it: table by table, with no scatter.

Tracing leaves a placeholder for each operation of `Passing`. Then all that leads from the
gathers to a reduction moves into a loop over `Groups.tables()`. So messages never exist for the
whole graph at once, and stay in the CPU's cache.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper
from torch import Tensor, nn

from trine.graphs.inputs import COLOUR_ROUNDS
from trine.graphs.spec import NETWORK, GraphSpec
from trine.runtime.onnx_graph import GraphWriter, inputs_of
from trine_training.export import trace
from trine_training.graphs.passing import Batch, Passing

DOMAIN = "trine"
GATHERS = {"source": "tables", "target": "owners", "entry": "entries"}  # with what they index by
REDUCTIONS = {"sum": "ReduceSum", "max": "ReduceMax"}


class TracedPassing(Passing):
    def __init__(self, name: str, inputs: dict[str, Tensor]) -> None:
        self._name = name
        self.sizes, self._places = inputs[f"{name}.sizes"], inputs[f"{name}.places"]
        self._rows = inputs[f"{name}.rows"]  # stands for the entries while tracing
        weights = inputs.get(f"{name}.weights")
        self._weights = None if weights is None else self.entry(weights)
        self.degrees = self.sizes if weights is None else inputs[f"{name}.degrees"]

    def _placeholder(self, kind: str, value: Tensor, like: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            f"{DOMAIN}::{kind}",
            (value, like),
            {"groups": self._name},
            dtype=value.dtype,
            shape=(like.shape[0], value.shape[1]),
            version=1,
        )

    def entry(self, values: Tensor) -> Tensor:
        return self._placeholder("entry", values, self._rows)

    def source(self, h: Tensor) -> Tensor:
        return self._placeholder("source", h, self._rows)

    def target(self, h: Tensor) -> Tensor:
        return self._placeholder("target", h, self._rows)

    def spread(self, h: Tensor) -> Tensor:
        return self.sum(self.source(h) if self._weights is None else self._weights * self.source(h))

    def sum(self, messages: Tensor) -> Tensor:
        return self._placeholder("sum", messages, self._places)

    def max(self, messages: Tensor) -> Tensor:
        return self._placeholder("max", messages, self._places)

    def softmax(self, scores: Tensor) -> Tensor:
        return self._placeholder("softmax", scores, self._rows)


class _Traceable(nn.Module):
    """A network of a `Batch`, with plain tensors for inputs."""

    def __init__(self, network: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, *tensors: Tensor) -> Tensor:
        inputs = dict(zip(self.names, tensors, strict=True))
        neighbours, edge_x = TracedPassing("neighbours", inputs), inputs.get("neighbours.edge_x")
        batch = Batch(
            x=inputs["x"],
            neighbours=neighbours,
            members=TracedPassing("members", inputs),
            graph_of=inputs["graph_of"],
            edge_x=None if edge_x is None else neighbours.entry(edge_x),
            graph_x=inputs.get("graph_x"),
            colours=inputs["colours"],
        )
        outputs: Tensor = self.network(batch)
        return outputs


def save_network(folder: Path, network: nn.Module, spec: GraphSpec) -> None:
    """`network` takes a `Batch`. Inputs that it does not use are left out."""
    counts = {"nodes": 5, "graphs": 3, "pairs": 7, "parts": 9, "entries": 11}
    shapes: dict[str, tuple[str, int | None, torch.dtype]] = {
        "x": ("nodes", spec.node_width, torch.float32),
        "graph_of": ("nodes", None, torch.int64),
        "colours": ("nodes", COLOUR_ROUNDS + 1, torch.int64),
    }
    for name, groups, rows in (("neighbours", "nodes", "pairs"), ("members", "graphs", "parts")):
        shapes[f"{name}.sizes"] = groups, 1, torch.float32
        shapes[f"{name}.places"] = groups, None, torch.int64
        shapes[f"{name}.rows"] = rows, None, torch.int64
    if spec.weight or spec.directed:
        shapes["neighbours.degrees"] = "nodes", 1, torch.float32
        shapes["neighbours.weights"] = "entries", 1, torch.float32
    if spec.edge_width:
        shapes["neighbours.edge_x"] = "entries", spec.edge_width, torch.float32
    if spec.graph_width:
        shapes["graph_x"] = "graphs", spec.graph_width, torch.float32
    inputs = {
        name: torch.ones([counts[length], *filter(None, [width])], dtype=dtype)
        for name, (length, width, dtype) in shapes.items()
    }
    lengths = [length for length, _, _ in shapes.values()]
    output = "probabilities" if spec.labels else "values"
    model = trace(_Traceable(network, list(inputs)), inputs, lengths, output)
    _loop_over_tables(model)
    onnx.save(model, folder / NETWORK)


def _loop_over_tables(model: onnx.ModelProto) -> None:
    graph = model.graph
    per_entry: dict[str, onnx.NodeProto] = {}  # by output, in the order in which they run
    nodes, sequences = list[onnx.NodeProto](), set[str]()
    for node in graph.node:
        if node.domain == DOMAIN and node.op_type in REDUCTIONS:
            nodes += _reduction(node, per_entry, sequences)
        elif node.domain == DOMAIN or any(
            name in per_entry or name.endswith(".rows") for name in node.input
        ):
            per_entry |= dict.fromkeys(node.output, node)
        else:
            nodes.append(node)
    used = {name for node in nodes for name in inputs_of(node)}
    inputs = [each for each in graph.input if each.name in used] + [
        helper.make_tensor_sequence_value_info(name, onnx.TensorProto.INT64, None)
        for name in sorted(sequences)
    ]
    known = [each for each in graph.value_info if each.name not in per_entry]
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, inputs, graph.output, graph.initializer, None, known)
    )
    standard = [each for each in model.opset_import if each.domain != DOMAIN]
    model.ClearField("opset_import")
    model.opset_import.extend(standard)


def _reduction(
    node: onnx.NodeProto, per_entry: dict[str, onnx.NodeProto], sequences: set[str]
) -> list[onnx.NodeProto]:
    """Nodes that compute the messages of each table, reduce them, and put the results in order."""
    (messages, places), (result,) = node.input, node.output
    groups = places.removesuffix(".places")
    body = _TableBody(f"{result}/table", per_entry)
    reduced = body.op(REDUCTIONS[node.op_type], body.by_group(messages), [0], keepdims=0)
    body.op.output(f"{result}/reduced", reduced, np.float32, [None, None])
    names = [f"{groups}.{kind}" for kind in body.tables]
    sequences.update(names)
    op = GraphWriter(result)
    parts = op("SequenceMap", *names, body=body.op.graph())
    op.output(
        result, op("Gather", op("ConcatFromSequence", parts, axis=0), places), np.float32, None
    )
    return list(op.graph().node)


class _TableBody:
    """Writes the computation of per-entry values for one table [size, groups]."""

    def __init__(self, name: str, per_entry: dict[str, onnx.NodeProto]) -> None:
        self.op, self._per_entry = GraphWriter(name), per_entry
        self.tables: dict[str, str] = {}
        self._written: dict[str, str] = {}

    def _table(self, kind: str) -> str:
        if kind not in self.tables:
            shape = [None] if kind == "owners" else [None, None]
            self.tables[kind] = self.op.input(f"{self.op.name}/{kind}", np.int64, shape)
        return self.tables[kind]

    def by_group(self, name: str) -> str:
        """[size, groups, width]"""
        op, node = self.op, self._per_entry[name]
        if node.domain == DOMAIN and node.op_type in GATHERS:
            gathered = op("Gather", node.input[0], self._table(GATHERS[node.op_type]))
            return op("Expand", gathered, self._shape(1)) if node.op_type == "target" else gathered
        if node.domain == DOMAIN:  # written out, since Softmax transposes to its last axis
            scores = self.by_group(node.input[0])
            powers = op("Exp", op("Sub", scores, op("ReduceMax", scores, [0])))
            return op("Div", powers, op("ReduceSum", powers, [0]))
        return op("Reshape", self._flat(name), self._shape(-1))

    def _shape(self, last: int) -> str:
        if (key := f"shape {last}") not in self._written:
            sizes = self.op("Shape", self._table("tables"))
            self._written[key] = self.op("Concat", sizes, [last], axis=0)
        return self._written[key]

    def _flat(self, name: str) -> str:
        """[size × groups, ...], as it was traced. Values from outside the loop keep their names."""
        if name.endswith(".rows"):
            return self.op("Reshape", self._table("tables"), [-1])
        if name in self._per_entry and name not in self._written:
            node = self._per_entry[name]
            if node.domain == DOMAIN:
                self._written[name] = self.op("Flatten", self.by_group(name), axis=2)
            else:
                outputs = self.op.like(node, *map(self._flat, node.input))
                self._written |= zip(node.output, outputs, strict=True)
        return self._written.get(name, name)
