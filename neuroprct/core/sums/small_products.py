"""Vector and matrix products for kernels, at sizes where a call of BLAS costs more than the work."""

import numpy as np

from neuroprct.core.compiled import summing_kernel

SLACK = 4
"""Rows to spare at the end of a matrix, for loops that take four at a time."""


@summing_kernel
def dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@summing_kernel
def add_scaled(to: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for i in range(len(vector)):
        to[i] += factor * vector[i]


@summing_kernel
def set_scaled(to: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for i in range(len(vector)):
        to[i] = factor * vector[i]


@summing_kernel
def row_dots(out: np.ndarray, matrix: np.ndarray, count: int, vector: np.ndarray) -> None:
    """out[:count] = matrix[:count] @ vector. Rows go in fours, so both need `SLACK`."""
    for k in range(0, count, 4):
        a = b = c = d = out.dtype.type(0)
        for i in range(len(vector)):
            a += matrix[k, i] * vector[i]
            b += matrix[k + 1, i] * vector[i]
            c += matrix[k + 2, i] * vector[i]
            d += matrix[k + 3, i] * vector[i]
        out[k], out[k + 1], out[k + 2], out[k + 3] = a, b, c, d


@summing_kernel
def subtract_rows(to: np.ndarray, matrix: np.ndarray, count: int, weights: np.ndarray) -> None:
    """to -= weights[:count] @ matrix[:count], also in fours. The slack of `matrix` is finite."""
    weights[count] = weights[count + 1] = weights[count + 2] = 0.0
    for k in range(0, count, 4):
        a, b, c, d = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for i in range(len(to)):
            to[i] -= a * matrix[k, i] + b * matrix[k + 1, i] + c * matrix[k + 2, i] + d * matrix[k + 3, i]


@summing_kernel
def subtract_outer(matrix: np.ndarray, count: int, left: np.ndarray, right: np.ndarray) -> None:
    for k in range(count):
        factor = left[k]
        for i in range(len(right)):
            matrix[k, i] -= factor * right[i]
