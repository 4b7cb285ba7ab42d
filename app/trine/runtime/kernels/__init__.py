"""CPU loops that are written in Python, and compiled by LLVM for the CPU that runs them.

Only this module can be imported where `available()` is false.
"""

import platform
from functools import cache


@cache
def available() -> bool:
    """On x86-64 Linux with AVX2, unless a policy forbids making memory executable."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return False
    from llvmlite.binding import check_jit_execution

    from trine.runtime.kernels.compiler import HOST

    try:
        check_jit_execution()
    except OSError:
        return False
    return {"avx2", "f16c", "fma"} <= HOST.features
