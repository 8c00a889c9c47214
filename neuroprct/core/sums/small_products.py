"""Vector and matrix products for kernels, at sizes where a call of BLAS costs more than the work.

Each docstring gives the NumPy statement that the function stands for. Results are written in place, and no
shape is checked.
"""

import numpy as np

from neuroprct.core.compiled import inlined, summing_kernel

SLACK = 4
"""Rows to spare at the end of a matrix, for loops that take four at a time."""


@summing_kernel
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """left @ right[:len(left)]."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@summing_kernel
def add_scaled(to: np.ndarray, factor: float, vector: np.ndarray) -> None:
    """to[:len(vector)] += factor * vector."""
    for i in range(len(vector)):
        to[i] += factor * vector[i]


@summing_kernel
def set_scaled(to: np.ndarray, factor: float, vector: np.ndarray) -> None:
    """to[:len(vector)] = factor * vector."""
    for i in range(len(vector)):
        to[i] = factor * vector[i]


@summing_kernel
def row_dots(out: np.ndarray, matrix: np.ndarray, count: int, vector: np.ndarray) -> None:
    """out[:count] = matrix[:count, :len(vector)] @ vector.

    Four rows share each load of `vector`. So `out` and `matrix` need `SLACK`, and that of `out` is spoilt.
    """
    for k in range(0, count, 4):
        a = b = c = d = out.dtype.type(0)
        for i in range(len(vector)):
            a += matrix[k, i] * vector[i]
            b += matrix[k + 1, i] * vector[i]
            c += matrix[k + 2, i] * vector[i]
            d += matrix[k + 3, i] * vector[i]
        out[k] = a
        out[k + 1] = b
        out[k + 2] = c
        out[k + 3] = d


@summing_kernel
def subtract_rows(to: np.ndarray, matrix: np.ndarray, count: int, weights: np.ndarray) -> None:
    """to -= weights[:count] @ matrix[:count, :len(to)].

    Four rows share each store. So `weights` and `matrix` need `SLACK`: that of `weights` is set to zero,
    and that of `matrix` must be finite, since 0 times NaN is NaN.
    """
    weights[count] = weights[count + 1] = weights[count + 2] = 0.0
    for k in range(0, count, 4):
        a = weights[k]
        b = weights[k + 1]
        c = weights[k + 2]
        d = weights[k + 3]
        for i in range(len(to)):
            to[i] -= a * matrix[k, i] + b * matrix[k + 1, i] + c * matrix[k + 2, i] + d * matrix[k + 3, i]


@summing_kernel
def add_row_products(lower: np.ndarray, matrix: np.ndarray, width: int) -> None:
    """lower += matrix[:, :width] @ matrix[:, :width].T, on and below the diagonal.

    Two rows meet four others, so that the eight sums stay in registers and share their loads. The number of
    rows must therefore be a multiple of four, and what is just above the diagonal is spoilt.
    """
    zero = matrix.dtype.type(0)
    for j in range(0, len(matrix), 4):
        for i in range(j, len(matrix), 2):
            first = second = (zero, zero, zero, zero)
            for k in range(width):
                others = matrix[j, k], matrix[j + 1, k], matrix[j + 2, k], matrix[j + 3, k]
                first = _plus_multiple(first, matrix[i, k], others)
                second = _plus_multiple(second, matrix[i + 1, k], others)
            for step in range(4):
                lower[i, j + step] += first[step]
                lower[i + 1, j + step] += second[step]


@inlined
def _plus_multiple(sums: tuple[float, ...], factor: float, terms: tuple[float, ...]) -> tuple[float, ...]:
    return (
        sums[0] + factor * terms[0],
        sums[1] + factor * terms[1],
        sums[2] + factor * terms[2],
        sums[3] + factor * terms[3],
    )


@summing_kernel
def subtract_outer(matrix: np.ndarray, count: int, left: np.ndarray, right: np.ndarray) -> None:
    """matrix[:count, :len(right)] -= np.outer(left[:count], right)."""
    for k in range(count):
        factor = left[k]
        for i in range(len(right)):
            matrix[k, i] -= factor * right[i]
