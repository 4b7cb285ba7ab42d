"""Compiles the body of an exported loop, so that messages are reduced without leaving registers.

The body is read as if its table were [1, 1]. Each tensor is then one vector, for one entry. A
reduction over the table's first axis becomes a pass over a group's entries.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trine.graphs.structure import Groups
from trine.runtime.arrays import Array
from trine.runtime.kernels.compiler import Share
from trine.runtime.kernels.language import (
    ADDRESS,
    F32,
    LINE,
    Floats,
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
    vector,
    where,
)
from trine.runtime.kernels.program import Program, Workspace

WIDEST = 512  # values for one entry. Beyond this, compiling takes longer than it saves
AHEAD = 12  # entries whose rows are being fetched from memory

ELEMENTWISE: dict[str, Callable[..., Value]] = {
    "Add": Value.__add__,
    "Sub": Value.__sub__,
    "Mul": Value.__mul__,
    "Div": Value.__truediv__,
    "Exp": exp,
    "Relu": lambda x: maximum(x, 0),
    "LeakyRelu": lambda x, alpha=0.01: where(x > 0, x, x * alpha),
}
REDUCTIONS: dict[str, tuple[Callable[[Value, Value], Value], float]] = {
    "ReduceSum": (Value.__add__, 0),
    "ReduceMax": (maximum, -math.inf),
}
# These only rearrange, so they work on shapes and on a vector's lane numbers alike.
REARRANGEMENTS: dict[str, Callable[..., Array]] = {
    "Reshape": lambda x, shape, allowzero=0: x.reshape(
        [size or x.shape[at] for at, size in enumerate(shape)]
    ),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
}


class Unsupported(Exception):
    """The body has an operation, such as a large matrix product, that is left to ONNX Runtime."""


class _Tensor(NamedTuple):
    values: Value
    lanes: Array  # of the tensor's shape: where in `values` each element is

    @classmethod
    def of(cls, values: Value, shape: Sequence[int]) -> _Tensor:
        return cls(values, np.arange(values.lanes).reshape(shape))

    def as_vector(self, shape: Sequence[int]) -> Value:
        return self.values.shuffled(np.broadcast_to(self.lanes, shape).ravel().tolist())


class _Body:
    """Writes the code for one group."""

    def __init__(
        self,
        graph: onnx.GraphProto,
        kinds: Mapping[str, str],
        matrices: Mapping[str, tuple[Floats, int]],
        members: Longs,
        last_entry: Value,
    ) -> None:
        self._nodes = {node.output[0]: node for node in graph.node}
        self._kinds, self._matrices = kinds, matrices
        self._members, self._last_entry = members, last_entry
        self._known: dict[str, Any] = {x.name: numpy_helper.to_array(x) for x in graph.initializer}
        self._known |= {name: np.zeros((1, 1)) for name in kinds}  # for their shapes

    def reduced(self, name: str, group: Value, entries: tuple[Value, Value]) -> Value:
        for node in filter(self._is_over_entries, self._nodes.values()):
            combine, neutral = REDUCTIONS[node.op_type]
            # Its width is known only once it is written, so an unused copy is written first.
            shape = self._tensor(node.input[0], group, entries[0], {}).lanes.shape
            total = Variable(constant(neutral, F32, math.prod(shape)))
            for entry in loop(*entries):
                message = self._tensor(node.input[0], group, entry, {})
                total.value = combine(total.value, message.as_vector(shape))
            self._known[node.output[0]] = _Tensor.of(total.value, shape)
        if not isinstance(result := self._known.get(name), _Tensor):
            raise Unsupported(name)
        return result.values

    def _is_over_entries(self, node: onnx.NodeProto) -> bool:
        return node.op_type in REDUCTIONS and np.array_equal(
            self._known.get(node.input[-1], []), [0]
        )

    def _tensor(self, name: str, group: Value, entry: Value, written: dict[str, Any]) -> Any:
        """A `_Tensor`, or an array if it is constant."""
        if name in self._known:
            return self._known[name]
        if name not in self._nodes:
            raise Unsupported(name)
        if name not in written:
            node = self._nodes[name]
            if node.op_type == "Gather" and node.input[0] in self._matrices:
                written[name] = self._gathered(node, group, entry)
            else:
                inputs = [self._tensor(each, group, entry, written) for each in node.input]
                written[name] = _applied(node, inputs)
        return written[name]

    def _gathered(self, node: onnx.NodeProto, group: Value, entry: Value) -> _Tensor:
        (matrix, width), kind = self._matrices[node.input[0]], self._kinds[node.input[1]]
        if kind == "owners":
            return _Tensor.of(matrix.vector(group * width, width), (1, width))
        if kind == "tables":
            coming = matrix + self._members[minimum(entry + AHEAD, self._last_entry)] * width
            for at in (*range(0, width - 1, LINE // 4), width - 1):
                coming.prefetch(at)
        row = self._members[entry] if kind == "tables" else entry
        return _Tensor.of(matrix.vector(row * width, width), (1, 1, width))


def _applied(node: onnx.NodeProto, inputs: list[Any]) -> Any:
    kind, (first, *others) = node.op_type, inputs
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    constant_only = not any(isinstance(each, _Tensor) for each in inputs)
    if kind == "Shape" and constant_only and not attributes:
        return np.array(first.shape)
    if kind == "Concat" and constant_only:
        return np.concatenate(inputs, **attributes)
    if kind in REARRANGEMENTS and isinstance(first, _Tensor):
        return first._replace(lanes=REARRANGEMENTS[kind](first.lanes, *others, **attributes))
    if kind in REDUCTIONS and isinstance(first, _Tensor) and len(others) == len(others[0]) == 1:
        slices = np.unstack(first.lanes, axis=int(others[0][0]))
        parts = (first._replace(lanes=each).as_vector(each.shape) for each in slices)
        shape = first.lanes.sum(int(others[0][0]), keepdims=attributes.get("keepdims", 1)).shape
        return _Tensor.of(reduce(REDUCTIONS[kind][0], parts), shape)
    if kind == "Gemm" and isinstance(first, _Tensor):
        return _product(first, *others, **attributes)
    if kind not in ELEMENTWISE or constant_only:
        raise Unsupported(kind)
    tensors = [_as_tensor(each) for each in inputs]
    shape = np.broadcast_shapes(*(each.lanes.shape for each in tensors))
    if math.prod(shape) > WIDEST:
        raise Unsupported(kind)
    return _Tensor.of(
        ELEMENTWISE[kind](*(x.as_vector(shape) for x in tensors), **attributes), shape
    )


def _as_tensor(x: _Tensor | Array) -> _Tensor:
    return x if isinstance(x, _Tensor) else _Tensor.of(vector(x.ravel().tolist()), x.shape)


def _product(x: _Tensor, matrix: Any, bias: Any = None, **attributes: float) -> _Tensor:
    """With a small constant matrix, as for an edge's values."""
    usual = {"alpha": 1, "beta": 1, "transA": 0, "transB": attributes.get("transB")}
    if isinstance(matrix, _Tensor) or matrix.size > 2 * WIDEST or usual | attributes != usual:
        raise Unsupported("Gemm")
    matrix = matrix.T if attributes.get("transB") else matrix
    inputs, shape = x.as_vector((1, len(matrix))), (1, matrix.shape[1])
    total = _as_tensor(np.zeros(1) if bias is None else bias).as_vector(shape)
    for at, row in enumerate(matrix):
        total = fma(inputs.shuffled([at]), vector(row.tolist()), total)
    return _Tensor.of(total, shape)


def reduce_messages(
    share: Share,
    cuts: Longs,
    starts: Longs,
    members: Longs,
    last_entry: Int,
    addresses: Longs,
    result: Floats,
    *,
    graph: bytes,
    kinds: tuple[tuple[str, str], ...],
    widths: tuple[tuple[str, int], ...],
    outputs: int,
) -> None:
    matrices = {
        name: (Floats(addresses[at].to(ADDRESS, "inttoptr").raw), width)
        for at, (name, width) in enumerate(widths)
    }
    proto = onnx.GraphProto.FromString(graph)
    body = _Body(proto, dict(kinds), matrices, members, last_entry)
    for group in loop(cuts[share.piece], cuts[share.piece + 1]):
        row = body.reduced(proto.output[0].name, group, (starts[group], starts[group + 1]))
        if row.lanes != outputs:
            raise Unsupported("another width")
        result[group * outputs] = row


class Reduction:
    """For matrices of the widths of `examples`. Raises `Unsupported`."""

    def __init__(
        self,
        graph: onnx.GraphProto,
        kinds: Mapping[str, str],
        examples: Mapping[str, Array],
        outputs: int,
    ) -> None:
        if any(
            x.ndim != 2 or x.dtype != np.float32 or x.shape[1] > WIDEST for x in examples.values()
        ):
            raise Unsupported("an input")
        gathers = [node for node in graph.node if node.op_type == "Gather"]
        if any(node.input[1] not in kinds or any(x.i for x in node.attribute) for node in gathers):
            raise Unsupported("Gather")
        self._reads = [(node.input[0], kinds[node.input[1]]) for node in gathers]
        self._widths = {name: each.shape[1] for name, each in examples.items()}
        self._program, self._outputs = Program(), outputs
        self._program.call(
            reduce_messages,
            *("cuts", "starts", "members", "last_entry", "addresses", "result"),
            graph=graph.SerializeToString(),
            kinds=tuple(kinds.items()),
            widths=tuple(self._widths.items()),
            outputs=outputs,
        )

    def __call__(self, groups: Groups, values: Mapping[str, Array], threads: int) -> Array:
        count, entries = len(groups.sizes), len(groups.members)
        matrices = {name: np.ascontiguousarray(values[name], np.float32) for name in self._widths}
        rows = {"tables": groups.members.max() + 1, "owners": count, "entries": entries}
        for name, kind in self._reads:
            if len(matrix := matrices[name]) < rows[kind] or matrix.shape[1:] != (
                self._widths[name],
            ):
                raise IndexError(f"{name} has shape {matrix.shape}, which does not fit the graph")
        result = np.empty((count, self._outputs), np.float32)
        given: dict[str, Array | int] = {
            "cuts": np.searchsorted(groups.starts, np.arange(threads + 1) * entries // threads),
            "starts": groups.starts,
            "members": groups.members,
            "last_entry": entries - 1,
            "addresses": np.array([each.ctypes.data for each in matrices.values()], np.int64),
            "result": result,
        }
        Workspace(self._program).run(given, threads)
        return result
