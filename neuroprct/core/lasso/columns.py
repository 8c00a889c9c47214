"""A sample's standardised columns, as the lasso's kernels take them."""

from typing import NamedTuple

import numpy as np

from neuroprct.core.adjust.confounds import NEGLIGIBLE
from neuroprct.core.compiled import inlined, summing_kernel
from neuroprct.core.sums.small_products import (
    dot,
)


class Sample(NamedTuple):
    """Some rows of a cohort, as the solver takes them.

    Attributes
    ----------
    rows, present : their numbers, and 1 for each. Padding repeats a row, and is 0 in every vector.
    basis : orthonormal vectors that span the centred confounds.
    target : the standardised label.
    rank : the most columns that a lasso can use.
    """

    rows: np.ndarray
    present: np.ndarray
    basis: np.ndarray
    target: np.ndarray
    rank: int


@summing_kernel
def standardise(
    values: np.ndarray, weights: np.ndarray, sample: Sample, chosen: np.ndarray, out: np.ndarray
) -> None:
    """Fill, centre, free of confounds and scale to their weights the `chosen` columns; 0 if constant."""
    rows, present, basis = sample.rows, sample.present, sample.basis
    width, size = len(rows), dot(present, present)
    for place in range(len(chosen)):
        j = chosen[place]
        # Counting from a value of its own makes a constant column exactly zero.
        origin, total, count = np.nan, 0.0, size
        for i in range(width):
            origin = values[j, rows[i]]
            if not np.isnan(origin):
                break
        for i in range(width):
            out[place, i] = values[j, rows[i]] - origin
        for i in range(width):
            total += out[place, i] * present[i]
        if np.isnan(total):
            total, count = 0.0, 1e-300
            for i in range(width):
                if not np.isnan(out[place, i]):
                    total, count = total + out[place, i] * present[i], count + present[i]
        mean, magnitude = total / count, 0.0
        for i in range(width):
            centred = (out[place, i] - mean) * present[i]
            out[place, i] = centred = 0.0 if np.isnan(centred) else centred
            magnitude += centred * centred
        squares = magnitude
        for direction in range(len(basis)):
            along = squares = 0.0
            for i in range(width):
                along += out[place, i] * basis[direction, i]
            for i in range(width):
                out[place, i] = rest = out[place, i] - along * basis[direction, i]
                squares += rest * rest
        scale = weights[j] / np.sqrt(squares) if squares > NEGLIGIBLE * magnitude else 0.0
        for i in range(width):
            out[place, i] *= scale


@inlined
def write_screen(
    values: np.ndarray, weights: np.ndarray, sample: Sample, everything: np.ndarray, screen: np.ndarray
) -> float:
    """Standardise every column into `screen`. Returns the least penalty that selects nothing."""
    columns, target, largest = np.empty((16, len(sample.rows))), sample.target, 0.0
    for start in range(0, len(everything), 16):
        chosen = everything[start : start + 16]
        standardise(values, weights, sample, chosen, columns)
        for place in range(len(chosen)):
            product = 0.0
            for i in range(len(target)):
                screen[start + place, i] = columns[place, i]
                product += columns[place, i] * target[i]
            largest = max(largest, abs(product))
    return largest
