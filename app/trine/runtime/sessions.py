"""The one place where ONNX Runtime sessions are made."""

import io
import logging
import os
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from ctypes import CDLL
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from trine.choices import Device, DeviceChoice, PrecisionChoice
from trine.errors import DeviceUnavailable
from trine.runtime.arrays import Array
from trine.runtime.cpus import usable_cpus
from trine.runtime.offload import once
from trine.runtime.onnx_graph import GraphWriter, MemoryModel

log = logging.getLogger(__name__)
ort.disable_telemetry_events()

CUDA = "CUDAExecutionProvider"
DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
CUDA_OPTIONS = {
    "cudnn_conv_algo_search": "HEURISTIC",  # the default searches again for each new batch size
    "use_tf32": "0",  # float32 graphs give the CPU's results
}
MOST_WORKERS = 8  # beyond this, workers would mostly wait for Python's interpreter lock


_cuda_turn, _no_turn = threading.RLock(), nullcontext()


def turn_on(device: Device) -> AbstractContextManager[object]:
    """While one thread captures a CUDA graph, no other may allocate, free or synchronise."""
    return _cuda_turn if device == "cuda" else _no_turn


class Session(ort.InferenceSession):  # type: ignore[misc]
    device: Device
    lent: object

    def outputs(self, feed: Mapping[str, Any]) -> list[Array]:
        """For a network that runs once for each batch, and so keeps nothing on the device."""
        with turn_on(self.device):
            outputs: list[Array] = self.run(None, feed)
        return outputs


@dataclass(frozen=True)
class Runtime:
    """Where and how models run."""

    device: Device = "cpu"
    threads: int = 1
    precision: PrecisionChoice = "auto"
    as_on_cuda: bool = False  # the CPU runs CUDA's graphs and shapes, to check them

    @classmethod
    def choose(
        cls,
        device: DeviceChoice = "auto",
        threads: int | None = None,
        precision: PrecisionChoice = "auto",
    ) -> Self:
        """Take CUDA when a product really runs on it. Only `auto` falls back to the CPU."""
        fault = None if device == "cpu" else cuda_fault()
        if fault and device == "cuda":
            raise DeviceUnavailable(f"CUDA does not work here: {fault}. Or use --device cpu.")
        if fault:
            log.info("Running on the CPU: %s.", fault)
        chosen: Device = "cpu" if fault or device == "cpu" else "cuda"
        return cls(chosen, threads or usable_cpus(), precision)

    @property
    def workers(self) -> int:
        """Independent batches use CPU cores better than one batch spread over them."""
        return 1 if self.device == "cuda" else min(self.threads, MOST_WORKERS)

    @property
    def replays(self) -> bool:
        """Whether steps keep to a few fixed shapes and addresses, which CUDA graphs need."""
        return self.device == "cuda" or self.as_on_cuda

    def open(self, model: Path | MemoryModel, *, callers: int = 1, steps: bool = False) -> Session:
        """A session that fills the CPUs when `callers` threads run it at the same time.

        A session for `steps` is run only through `BoundRun`.
        """
        model = MemoryModel.read(model) if isinstance(model, Path) else model
        options = self.options(callers)
        values = [ort.OrtValue.ortvalue_from_numpy(array) for array in model.weights.values()]
        options.add_external_initializers(list(model.weights), values)  # these are copied
        lent = {name: ort.OrtValue.ortvalue_from_numpy(model.weights[name]) for name in model.lent}
        for name, value in lent.items() if self.device == "cpu" else []:
            options.add_initializer(name, value)
        source = model.proto.SerializeToString()

        def started(*, captured: bool) -> Session:
            cuda = CUDA, {**CUDA_OPTIONS, "enable_cuda_graph": str(int(captured))}
            providers = [cuda if self.device == "cuda" else "CPUExecutionProvider"]
            with turn_on(self.device):
                return Session(source, options, providers, enable_fallback=False)

        try:
            session = started(captured=steps)
        except Fail as error:  # as when an operator has no CUDA kernel; `trine doctor` names it
            if not steps or self.device == "cpu":
                raise
            log.warning("%s runs without CUDA graphs: %s", model.proto.graph.name, error)
            session = started(captured=False)
        if self.device == "cuda" and CUDA not in session.get_providers():
            raise DeviceUnavailable(
                "ONNX Runtime could not start its CUDA provider; install Trine's `cuda` extra"
            )
        # It holds only pointers to what was lent, so their owners must live as long as it does.
        session.device, session.lent = self.device, lent
        return session

    def options(self, callers: int) -> ort.SessionOptions:
        options = ort.SessionOptions()
        # Callers compute too, and share one pool of helper threads.
        helpers = max(0, self.threads - callers) if self.device == "cpu" else 0
        options.intra_op_num_threads = 1 + helpers
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # it keeps a plan for every shape that it has seen
        # Helpers stay awake from one decoder step to the next, and an idle server costs nothing.
        options.add_session_config_entry("session.intra_op.spin_duration_us", "500")
        _register_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
        return options


@once
def _register_arena() -> None:
    """One arena for all sessions. An arena never shrinks, so one each would add up their peaks."""
    memory = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({}))


def preload_libraries() -> None:
    """CUDA's, from NVIDIA's wheels or the system."""
    with redirect_stdout(io.StringIO()):  # it prints a line for each library that is missing
        ort.preload_dlls()


@cache
def cuda_fault() -> str | None:
    """Why CUDA cannot be used, or None. The GPU wheel lists its provider even with no GPU."""
    if CUDA not in ort.get_available_providers():
        return "this build of ONNX Runtime has no CUDA provider"
    try:
        CDLL(DRIVER)
    except OSError:
        return "no NVIDIA driver was found"
    preload_libraries()
    probe = GraphWriter("probe")
    ones = np.ones((1, 1, 2, 2), np.float32)
    image = probe.input("image", np.float32, ones.shape)
    # One product from cuBLAS and one convolution from cuDNN.
    probe.output("sum", probe("Conv", probe("MatMul", image, image), ones), np.float32, None)
    try:
        Runtime("cuda").open(probe.model()).outputs({"image": ones})
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        return str(error).strip()
    return None
