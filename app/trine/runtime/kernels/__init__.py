"""CPU loops that are written in Python, and compiled by LLVM for the CPU that runs them.

Only this module can be imported where `available()` is false.
"""

from functools import cache
from importlib.util import find_spec


@cache
def available() -> bool:
    """llvmlite is installed on x86-64 only, and the loops need AVX2."""
    if not find_spec("llvmlite"):
        return False
    from trine.runtime.kernels.compiler import HOST

    return {"avx2", "f16c", "fma"} <= HOST.features
