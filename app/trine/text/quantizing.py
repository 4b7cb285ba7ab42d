"""Weights in 8 bits, for compiled kernels and for ONNX Runtime."""

import numpy as np

from trine.runtime.arrays import Array

CHUNK = 64
# The norms of the 32 levels that compiled products sum in 16 bits. Rounding adds √32 / 2 at most
# to each, which leaves their product under 2¹⁵.
INPUT_NORM, WEIGHT_NORM = 160, 198


def padded(size: int) -> int:
    return -(-size // CHUNK) * CHUNK


def quantize_to_panels(matrix: Array, panel: int) -> tuple[Array, Array]:
    """matrix ≈ (levels − 128)·steps, padded with zeros, as `compiled.products` reads it."""
    outputs, inputs = map(padded, matrix.shape)
    levels = np.empty((outputs // panel, inputs // 4, panel, 4), np.uint8)
    steps = np.empty(outputs, np.float32)
    for start in range(0, outputs, CHUNK):
        block, given = np.zeros((CHUNK, inputs), np.float32), matrix[start : start + CHUNK]
        block[: len(given), : given.shape[1]] = given
        lanes = block.reshape(CHUNK, -1, CHUNK // 4, 4)
        squares = np.einsum("ocij,ocij->ocj", lanes, lanes)
        norms = np.sqrt((squares[..., 0::2] + squares[..., 1::2]).max(axis=(1, 2)))
        step = np.maximum(norms / WEIGHT_NORM, np.abs(block).max(axis=1) / 127).clip(min=1e-20)
        whole = (np.rint(block / step[:, None]) + 128).astype(np.uint8)
        panels = whole.reshape(-1, panel, inputs // 4, 4).swapaxes(1, 2)
        levels[start // panel :][: len(panels)], steps[start : start + CHUNK] = panels, step
    return levels, steps


def quantize(matrix: Array) -> tuple[Array, Array]:
    """matrixᵀ ≈ levels · steps, with int8 levels and one step for each output.

    x86 CPUs without VNNI add neighbouring products in 16 bits and saturate. The step keeps each
    pair's levels within |a + b| ≤ 128, so 255·(a + b) fits and every CPU gives the same sums.
    """
    levels, steps = np.empty(matrix.shape, np.int8), np.empty(len(matrix), np.float32)
    for start in range(0, len(matrix), 256):  # in blocks that stay in the CPU's cache
        rows = slice(start, start + 256)
        block = matrix[rows].astype(np.float32)
        pairs = np.abs(block[:, 0:-1:2] + block[:, 1::2]).max(axis=1)
        peaks = np.maximum(np.abs(block).max(axis=1), pairs)
        steps[rows] = np.maximum(peaks, 1e-20) / 127  # rounding both up then reaches 128 at most
        levels[rows] = np.rint(block / steps[rows, None])
    return np.ascontiguousarray(levels.T), steps
