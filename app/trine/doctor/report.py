"""What `trine doctor` prints."""

import platform
from collections.abc import Callable
from importlib.metadata import version

import onnxruntime as ort

from trine.catalog import available
from trine.doctor import machine
from trine.doctor.checks import check
from trine.runtime.sessions import cuda_fault
from trine.settings import Settings


def examine(settings: Settings, say: Callable[[str], None]) -> bool:
    """Whether every model loads, is right, and runs wholly on the chosen device."""
    python = platform.python_version()
    say(f"Trine {version('trine')}, Python {python}, ONNX Runtime {ort.__version__}")
    for name, state in machine.libraries().items():
        say(f"{name}: {state}")
    say(f"CUDA: {cuda_fault() or f'works, on {machine.gpu_name()}'}")
    runtime = settings.runtime()
    say(f"Device: {runtime.device}, with {runtime.threads} CPU threads")
    healthy = True
    for folder in available(settings.models):
        try:
            found = check(folder, runtime)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            say(f"{folder.name}: FAILS: {error}")
            healthy = False
            continue
        verdict = "ok" if found.right else "WRONG"
        line = f"{verdict}, {found.precision} is within {found.gap:.1g} of float32 on the CPU"
        if found.fallen_back:
            line += f"; FELL BACK to the CPU: {', '.join(found.fallen_back)}"
        say(f"{folder.name}: {line}")
        healthy &= found.right and not found.fallen_back
    return healthy
