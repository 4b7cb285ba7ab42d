"""Memory that stays on a session's device between runs. The CPU and CUDA share this code."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Self

import numpy as np
import onnxruntime as ort
from numpy.typing import DTypeLike

from trine.choices import Device
from trine.runtime.arrays import Array
from trine.runtime.onnx_graph import GraphWriter
from trine.runtime.sessions import Runtime, Session, turn_on


@dataclass(frozen=True)
class Buffer:
    """A contiguous tensor in device memory, or a view of part of one."""

    owner: ort.OrtValue
    device: Device
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    address: int

    @classmethod
    def zeros(cls, shape: tuple[int, ...], dtype: DTypeLike, device: Device) -> Self:
        with turn_on(device):
            owner = ort.OrtValue.ortvalue_from_numpy(np.zeros(shape, dtype), device, 0)
        return cls(owner, device, np.dtype(dtype), shape, owner.data_ptr())

    @classmethod
    def holding(cls, owner: ort.OrtValue, dtype: DTypeLike, device: Device) -> Self:
        return cls(owner, device, np.dtype(dtype), tuple(owner.shape()), owner.data_ptr())

    def __getitem__(self, index: int) -> Self:
        stride = math.prod(self.shape[1:]) * self.dtype.itemsize
        return replace(self, shape=self.shape[1:], address=self.address + index * stride)

    def viewed_as(self, shape: tuple[int, ...]) -> Self:
        """The start of this memory, in another shape."""
        if math.prod(shape) > math.prod(self.shape):
            raise ValueError(f"a view of {shape} would reach outside a buffer of {self.shape}")
        return replace(self, shape=shape)

    def as_vectors(self, width: int) -> Self:
        return self.viewed_as((math.prod(self.shape) // width, width))

    def bind_input(self, binding: ort.IOBinding, name: str) -> None:
        binding.bind_input(name, self.device, 0, self.dtype, self.shape, self.address)

    def bind_output(self, binding: ort.IOBinding, name: str) -> None:
        binding.bind_output(name, self.device, 0, self.dtype, self.shape, self.address)


class BoundRun:
    """A session bound to fixed memory. On CUDA, its first call captures a graph for the rest.

    Capturing runs it several times, so no output may overwrite what it has to read again.
    """

    _graph_ids = count(1)

    def __init__(
        self, session: Session, inputs: Mapping[str, Buffer], outputs: Mapping[str, Buffer]
    ) -> None:
        self._session, self._inputs, self._outputs = session, inputs, outputs
        self._binding, self._options = session.io_binding(), ort.RunOptions()
        self._options.add_run_config_entry("gpu_graph_id", str(next(self._graph_ids)))
        for name, buffer in inputs.items():
            buffer.bind_input(self._binding, name)
        for name, buffer in outputs.items():
            buffer.bind_output(self._binding, name)

    def __call__(self, feed: Mapping[str, Array], *wanted: str) -> list[Array]:
        """What is fed or wanted must be a whole buffer, and not a view."""
        with turn_on(self._session.device):
            for name, values in feed.items():
                self._inputs[name].owner.update_inplace(values)
            self._session.run_with_iobinding(self._binding, self._options)
            return [self._outputs[name].owner.numpy().copy() for name in wanted]


class VectorCopier:
    """`target[to] = source[of]` for vectors of one width, in place and on the device."""

    def __init__(self, runtime: Runtime, dtype: DTypeLike, width: int) -> None:
        graph = GraphWriter("copy")
        source = graph.input("source", dtype, ["sources", width])
        target = graph.input("target", dtype, ["targets", width])
        vectors = graph("Gather", source, graph.input("of", np.int64, ["count"]))
        # Without a reduction, and with no index twice, ScatterND is right on any thread count.
        written = graph("ScatterND", target, graph.input("to", np.int64, ["count", 1]), vectors)
        graph.output("written", written, dtype, ["targets", width])
        self._session = runtime.open(graph.model(), callers=runtime.threads)
        self._width = width

    def __call__(self, source: Buffer, of: Array, target: Buffer, to: Array) -> None:
        binding = self._session.io_binding()
        source.as_vectors(self._width).bind_input(binding, "source")
        target.as_vectors(self._width).bind_input(binding, "target")
        target.as_vectors(self._width).bind_output(binding, "written")
        of, to = of.reshape(-1), to.reshape(-1, 1)  # named, because a binding only borrows them
        binding.bind_cpu_input("of", of)
        binding.bind_cpu_input("to", to)
        self._session.run_with_iobinding(binding)
