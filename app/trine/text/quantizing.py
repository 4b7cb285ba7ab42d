"""Weights in 8 and 4 bits."""

import math

import numpy as np

from trine.runtime.arrays import Array


def quantize_to_nibbles(table: Array, gain: Array) -> tuple[Array, Array]:
    """Blocks of (table − its mean row)·gain ≈ (nibbles − 8)·step. A byte's low nibble is first.

    Softmax ignores the mean row. With the norm's gain, rounding is finest where inputs are largest.
    """
    mean, size, parts = table.mean(axis=0, dtype=np.float32), math.gcd(len(gain), 128), []
    for start in range(0, len(table), 256):
        rows = (table[start : start + 256] - mean) * gain
        blocks = rows.reshape(len(rows), -1, size)
        steps = np.maximum(np.abs(blocks).max(axis=2), 1e-20) / np.float32(7.5)
        nibbles = np.clip(np.rint(blocks / steps[..., None]) + 8, 0, 15).astype(np.uint8)
        parts.append((nibbles[..., 0::2] | nibbles[..., 1::2] << 4, steps))
    nibbles, steps = map(np.concatenate, zip(*parts, strict=True))
    return nibbles, steps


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
