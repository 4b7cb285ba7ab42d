"""The device and the libraries that CUDA needs."""

import ctypes
import os
from contextlib import suppress

from trine.runtime.sessions import DRIVER, preload_libraries

CUDA_EXTRA = "install Trine's `cuda` extra"
# Each library's file on Linux and on Windows, and where it comes from.
LIBRARIES = {
    "NVIDIA driver": (DRIVER, DRIVER, "install it, and start a container with `--gpus all`"),
    "CUDA runtime": ("libcudart.so.13", "cudart64_13.dll", CUDA_EXTRA),
    "cuBLAS": ("libcublas.so.13", "cublas64_13.dll", CUDA_EXTRA),
    "cuDNN": ("libcudnn.so.9", "cudnn64_9.dll", CUDA_EXTRA),
}


def libraries() -> dict[str, str]:
    """Whether each can be loaded, from the system or from NVIDIA's wheels."""
    preload_libraries()
    states = {}
    for name, (linux, windows, remedy) in LIBRARIES.items():
        file = windows if os.name == "nt" else linux
        states[name] = f"{file} is missing; for a GPU, {remedy}"
        with suppress(OSError):
            ctypes.CDLL(file)
            states[name] = f"{file} found"
    return states


def gpu_name() -> str:
    """Of the first visible device, once CUDA is known to work."""
    driver, device, name = ctypes.CDLL(DRIVER), ctypes.c_int(), ctypes.create_string_buffer(256)
    driver.cuDeviceGet(ctypes.byref(device), 0)
    driver.cuDeviceGetName(name, len(name), device)
    return name.value.decode()
