"""Runs a model on its device and on the CPU, and compares."""

import json
import math
import tempfile
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from trine.catalog import load_model
from trine.doctor.probes import probe
from trine.runtime.onnx_graph import MemoryModel
from trine.runtime.sessions import CUDA, Runtime, Session

TOLERANCES = {"fp32": 5e-3, "fp16": 2e-2, "int8": 0.15}  # a GAN may differ by one grey level
LONGEST_SHAPE = 8


@dataclass(frozen=True)
class Finding:
    precision: str
    gap: float  # the largest difference from float32 on the CPU, relative to 1 + |value|
    fallen_back: list[str]

    @property
    def right(self) -> bool:
        return self.gap <= TOLERANCES[self.precision]


@dataclass(frozen=True, kw_only=True)
class Profiled(Runtime):
    folder: Path
    sessions: list[Session] = field(default_factory=list)

    def options(self, callers: int) -> ort.SessionOptions:
        options = super().options(callers)
        options.enable_profiling = True
        options.profile_file_prefix = str(self.folder / str(len(self.sessions)))
        return options

    def open(self, model: Path | MemoryModel, *, callers: int = 1, steps: bool = False) -> Session:
        self.sessions.append(super().open(model, callers=callers, steps=steps))
        return self.sessions[-1]

    def events(self) -> list[dict[str, Any]]:
        files = (Path(session.end_profiling()) for session in self.sessions)
        return [event for file in files for event in json.loads(file.read_bytes())]


def check(folder: Path, runtime: Runtime) -> Finding:
    with closing(load_model(folder, Runtime("cpu", runtime.threads, "fp32"))) as reference:
        expected = probe(reference)
    with tempfile.TemporaryDirectory() as scratch:
        profiled = Profiled(**vars(runtime), folder=Path(scratch))
        watched = profiled if runtime.device == "cuda" else runtime
        with closing(load_model(folder, watched)) as model:
            gap = np.abs(probe(model) - expected) / (1 + np.abs(expected))
        return Finding(model.precision, float(gap.max()), fallen_back(profiled.events()))


def fallen_back(events: list[dict[str, Any]]) -> list[str]:
    """Operators that ran on the CPU. ONNX Runtime keeps arithmetic on shapes there by design."""
    runs = (each["args"] for each in events if each.get("args", {}).get("provider", CUDA) != CUDA)
    return sorted({run["op_name"] for run in runs if not all(map(_is_shape, _values(run)))})


def _values(run: dict[str, Any]) -> list[tuple[str, list[int]]]:
    outputs = run.get("output_type_shape") or [{"sequence": []}]
    return [item for each in outputs for item in each.items()]


def _is_shape(value: tuple[str, list[int]]) -> bool:
    kind, dims = value
    return kind in ("int64", "bool") and len(dims) <= 1 and math.prod(dims) <= LONGEST_SHAPE
