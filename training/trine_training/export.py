"""The one export: write, compare with PyTorch, score, and only then move into place."""

import logging
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from pydantic import BaseModel

from trine.errors import InvalidBundle
from trine.runtime.arrays import Array
from trine.runtime.bundle import Bundle, Manifest, Task, assembling, seal
from trine.runtime.sessions import Runtime
from trine_training.options import Run

log = logging.getLogger(__name__)

TOLERANCE = 1e-4
TRACED_OPSET = 20  # the exporter's own, so nothing is converted

Comparison = tuple[Array, Array]  # what the exported model gives, and what PyTorch gives


def export(
    run: Run,
    *,
    task: Task,
    spec: BaseModel,
    steps: int,
    write: Callable[[Path], None],
    compare: Callable[[Path, Runtime], Comparison],
    score: Callable[[Bundle, Runtime], dict[str, float]],
) -> Bundle:
    """`compare` must use shapes that `write` never saw. Scores come from the CPU's defaults."""
    run.team.dismiss()
    cuda = run.torch_device.type == "cuda"
    device = torch.cuda.get_device_name() if cuda else "CPU"
    provenance = run.provenance.model_copy(update={"steps": steps, "trained_on": device})
    manifest = Manifest(task=task, spec=spec.model_dump(exclude_none=True), provenance=provenance)
    with assembling(run.out) as folder, torch.no_grad():
        write(folder)
        require_close(*compare(folder, Runtime.choose("cpu", precision="fp32")))
        scores = score(seal(folder, manifest), Runtime.choose("cpu"))
        manifest.scores = {name: round(value, 4) for name, value in scores.items()}
        seal(folder, manifest)
    log.info("Wrote %s after %d steps.", run.out, steps)
    for name, value in manifest.scores.items():
        log.info("  %s: %g", name, value)
    return Bundle.read(run.out)


def require_close(exported: Array, expected: Array) -> None:
    if exported.shape != expected.shape:
        fault = f"has shape {exported.shape} where PyTorch has {expected.shape}"
    elif not (gap := np.abs(exported - expected).max()) <= TOLERANCE * (1 + np.abs(expected).max()):
        fault = f"differs from PyTorch by {gap:.3g}"
    else:
        return
    raise InvalidBundle(f"the exported model {fault}; no bundle was written")


def trace(
    module: torch.nn.Module,
    inputs: dict[str, torch.Tensor],
    lengths: Sequence[str],
    output: str,
) -> onnx.ModelProto:
    """Export a module whose inputs each vary along their first axis, named in `lengths`."""
    dims = {name: torch.export.Dim(name) for name in lengths}
    shapes = torch.export.ShapesCollection()
    for tensor, name in zip(inputs.values(), lengths, strict=True):
        shapes[tensor] = {0: dims[name]}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists absent optional packages
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=[output],
            dynamic_shapes=shapes.dynamic_shapes(module, tuple(inputs.values())),
            opset_version=TRACED_OPSET,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")  # stack traces, with this machine's folders
    if any(node.op_type == "ScatterND" and _reduces(node) for node in graph.node):
        raise InvalidBundle(
            "the network exports to ScatterND with a reduction, which ONNX Runtime gets wrong "
            "on several threads; sum over neighbours with `Groups` instead"
        )
    return model


def _reduces(node: onnx.NodeProto) -> bool:
    return any(each.name == "reduction" and each.s != b"none" for each in node.attribute)
