"""Runs a network on a large graph with every core: dense stages, and between them its loops.

ONNX Runtime takes a loop's tables one after the other, and each is too small to share out. Here a
loop's body is compiled into a kernel where it can be. Otherwise threads take a table each.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import onnx
from onnx import helper

from trine.graphs.structure import Groups
from trine.runtime import kernels
from trine.runtime.arrays import Array
from trine.runtime.onnx_graph import MemoryModel, element_type, inputs_of
from trine.runtime.sessions import Runtime, Session

TABLE_ENTRIES = 8192
LOOP = ["SequenceMap", "ConcatFromSequence", "Gather"]  # as each reduction is exported

type Table = tuple[Array, Array]  # entries [size, groups], and those groups
type Kernel = Callable[[Groups, Mapping[str, Array], int], Array]

FIRST_ENTRY = np.zeros((1, 1), np.int64), np.zeros(1, np.int64)  # a table that shows the width


@cache
def _threads(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, "tables")


class _Part:
    """Some of a model's nodes. Its session opens on the first run, which shows the input types."""

    def __init__(
        self, model: onnx.ModelProto, graph: onnx.GraphProto, runtime: Runtime, callers: int
    ) -> None:
        made = {name for node in graph.node for name in node.output}
        read = {name for node in graph.node for name in node.input} - made - {""}
        self._model = helper.make_model(
            graph, opset_imports=model.opset_import, ir_version=model.ir_version
        )
        self.graph = self._model.graph
        constants = self.graph.initializer
        constants.extend(each for each in model.graph.initializer if each.name in read)
        self.inputs = sorted(read - {each.name for each in constants})
        self.outputs = [each.name for each in graph.output]
        self._runtime, self._callers = runtime, callers
        self._session: Session | None = None

    def __call__(self, values: Mapping[str, Array]) -> list[Array]:
        feed = {name: values[name] for name in self.inputs}
        if self._session is None:
            model = onnx.ModelProto()
            model.CopyFrom(self._model)
            model.graph.ClearField("input")
            model.graph.input.extend(
                helper.make_tensor_value_info(name, element_type(x.dtype), [None] * x.ndim)
                for name, x in feed.items()
            )
            self._session = self._runtime.open(MemoryModel(model), callers=self._callers)
        return self._session.outputs(feed)


class _Loop:
    def __init__(
        self, model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto], runtime: Runtime
    ) -> None:
        (body,) = (each.g for each in nodes[0].attribute)
        self.groups, self.outputs = nodes[0].input[0].partition(".")[0], list(nodes[-1].output)
        pairs = zip(body.input, nodes[0].input, strict=True)
        self._kinds = {inner.name: outer.partition(".")[2] for inner, outer in pairs}
        self._body, self._threads = _Part(model, body, runtime, runtime.workers), runtime.workers
        self.inputs = [name for name in self._body.inputs if name not in self._kinds]
        self._kernel: Kernel | None = None
        self._may_compile = kernels.available()

    def __call__(
        self, groups: Groups, tables: Callable[[], list[Table]], values: dict[str, Array]
    ) -> Array:
        def reduce(entries: Array, owners: Array) -> Array:
            given = {"entries": entries, "owners": owners, "tables": groups.members[entries]}
            return self._body(values | {name: given[x] for name, x in self._kinds.items()})[0]

        if self._may_compile:
            self._kernel = self._compiled(values, reduce(*FIRST_ENTRY).shape[1])
            self._may_compile = False
        if self._kernel:
            return self._kernel(groups, values, self._threads)
        result = np.empty((len(groups.sizes), reduce(*FIRST_ENTRY).shape[1]), np.float32)

        def fill(table: Table) -> None:
            result[table[1]] = reduce(*table)

        list(_threads(self._threads).map(fill, tables()))
        return result

    def _compiled(self, values: Mapping[str, Array], outputs: int) -> Kernel | None:
        from trine.graphs.compiled.messages import Reduction, Unsupported

        examples = {name: values[name] for name in self.inputs}
        try:
            return Reduction(self._body.graph, self._kinds, examples, outputs)
        except Unsupported:
            return None


class Stages:
    def __init__(self, network: MemoryModel, runtime: Runtime) -> None:
        model, nodes = network.proto, list(network.proto.graph.node)
        self._outputs = [each.name for each in model.graph.output]
        self._stages: list[_Part | _Loop] = []
        kinds, start = [node.op_type for node in nodes], 0
        loops = [at for at in range(len(nodes)) if kinds[at : at + len(LOOP)] == LOOP]
        for end in (*loops, len(nodes)):
            later = {*self._outputs, *(name for node in nodes[end:] for name in inputs_of(node))}
            made = (name for node in nodes[start:end] for name in node.output)
            if outputs := [onnx.ValueInfoProto(name=name) for name in made if name in later]:
                dense = helper.make_graph(nodes[start:end], "stage", [], outputs)
                self._stages.append(_Part(model, dense, runtime, callers=1))
            start = end + len(LOOP)
            if end < len(nodes):
                self._stages.append(_Loop(model, nodes[end:start], runtime))

    def outputs(self, feed: Mapping[str, Array], groups: Mapping[str, Groups]) -> list[Array]:
        """`groups` stands in for the tables that the whole network is fed."""
        tables = cache(lambda name: list(zip(*groups[name].tables(TABLE_ENTRIES)[:2], strict=True)))
        values = dict(feed)
        for index, stage in enumerate(self._stages, start=1):
            if isinstance(stage, _Part):
                results = stage(values)
            else:
                results = [stage(groups[stage.groups], partial(tables, stage.groups), values)]
            needed = {*self._outputs, *(x for each in self._stages[index:] for x in each.inputs)}
            values |= zip(stage.outputs, results, strict=True)
            values = {name: value for name, value in values.items() if name in needed}
        return [values[name] for name in self._outputs]
