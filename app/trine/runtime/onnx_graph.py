"""A small writer of ONNX graphs, for the networks that are better written than traced."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import external_data_helper, helper, numpy_helper

from trine.errors import InvalidBundle
from trine.runtime.arrays import Array

Operand = str | Array | np.generic | list[int] | None  # a value's name, a constant, or left out
Shape = Sequence[int | str | None] | None

OPSET = 24
IR_VERSION = 11


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def inputs_of(node: onnx.NodeProto) -> list[str]:
    """With those that its subgraphs read."""
    inner = (name for each in node.attribute for part in each.g.node for name in part.input)
    return [*node.input, *inner]


def external_tensor(name: str, like: Array, file: str, offset: int) -> onnx.TensorProto:
    """A tensor whose bytes lie in `file`, beside the graph."""
    tensor = onnx.TensorProto(name=name, data_type=element_type(like.dtype), dims=like.shape)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": file, "offset": offset, "length": like.nbytes}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def _tensors(message: Any) -> Iterator[onnx.TensorProto]:
    """Wherever they lie: in subgraphs, attributes, functions or sparse tensors."""
    for descriptor, value in message.ListFields():
        if descriptor.message_type and descriptor.message_type.name != "ValueInfoProto":
            for each in value if descriptor.is_repeated else [value]:
                yield from [each] if isinstance(each, onnx.TensorProto) else _tensors(each)


@dataclass(frozen=True)
class MemoryModel:
    """A model with its weights beside it, which spares copying them through protobuf."""

    proto: onnx.ModelProto
    weights: Mapping[str, Array] = field(default_factory=dict)
    lent: frozenset[str] = frozenset()  # weights that sessions read where they lie, and so share

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read whole, so that the file may be replaced while the model serves."""
        proto = onnx.load_model_from_string(path.read_bytes())
        if any(map(external_data_helper.uses_external_data, _tensors(proto))):
            raise InvalidBundle(f"{path.parent.name}: {path.name} refers to another file")
        return cls(proto)


class GraphWriter:
    """Collects nodes. Values are their names; arrays and lists of integers become constants."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._weights: dict[str, Array] = {}
        self._lent: set[str] = set()

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, element_type(dtype), shape))
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, shape: Shape) -> None:
        """Give `value` a public name. It is renamed, not copied, so it can be written in place."""
        for node in self._nodes:
            for names in (node.input, node.output):
                names[:] = [name if old == value else old for old in names]
        self._outputs.append(helper.make_tensor_value_info(name, element_type(dtype), shape))

    def weight(self, name: str, array: Array, *, lent: bool = False) -> str:
        """A constant that stays outside the graph's own bytes."""
        self._weights[name] = array
        if lent:
            self._lent.add(name)
        return name

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        return self.many(1, operator, *operands, **attributes)[0]

    def many(self, count: int, operator: str, *operands: Operand, **attributes: Any) -> list[str]:
        """Add a node with `count` outputs. `operator` may start with its domain."""
        domain, _, kind = operator.rpartition(".")
        label = f"{self.name}/{kind}{len(self._nodes)}"
        outputs = [f"{label}:{index}" for index in range(count)]
        inputs = [self._name_of(operand) for operand in operands]
        self._nodes.append(
            helper.make_node(kind, inputs, outputs, label, None, domain, **attributes)
        )
        return outputs

    def like(self, node: onnx.NodeProto, *operands: Operand) -> list[str]:
        """Add a copy of a standard node, with other operands."""
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        return self.many(len(node.output), node.op_type, *operands, **attributes)

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self("Cast", value, to=element_type(dtype))

    def graph(self) -> onnx.GraphProto:
        return helper.make_graph(
            self._nodes, self.name, self._inputs, self._outputs, self._constants
        )

    def model(self) -> MemoryModel:
        graph = self.graph()
        graph.initializer.extend(
            external_tensor(name, array, "memory", 0) for name, array in self._weights.items()
        )
        domains = sorted({"", *(node.domain for node in self._nodes)})
        opsets = [helper.make_opsetid(domain, 1 if domain else OPSET) for domain in domains]
        proto = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="trine"
        )
        return MemoryModel(proto, self._weights, frozenset(self._lent))

    def _name_of(self, operand: Operand) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        array = np.asarray(operand, np.int64 if isinstance(operand, list) else None)
        name = f"{self.name}/constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name
