"""Least squares on the confounds, without the label, for many sets of rows at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

NEGLIGIBLE = 1e-12
"""A sum of squares below this share of the sums it was derived from is rounding error."""


@dataclass(frozen=True)
class Confounds:
    """`values` is (n, k). The 0/1 columns of one category share a number in `category`; others have -1."""

    values: np.ndarray
    category: np.ndarray

    def of_rows(self, rows: np.ndarray) -> Confounds:
        return Confounds(self.values[rows], self.category)


class Regression:
    """The confounds' least squares fit on each set of rows in `inside`, (sets, n) booleans.

    Rows outside a set are multiplied by zero before anything is summed, so they leave no trace in it.

    Attributes
    ----------
    mean : (sets, k).
    design : (sets, n, k) every row, centred on the set. A category that the set has not seen is zero,
        and so gets no adjustment.
    inverse : (sets, k, k) the pseudo-inverse of the set's centred cross-products.
    rank : (sets,) the degrees of freedom that the fit uses up.
    """

    def __init__(self, confounds: Confounds, inside: np.ndarray) -> None:
        values = confounds.values
        self.inside = inside
        self.mean = inside @ values / np.maximum(inside.sum(axis=1, keepdims=True), 1)
        self.design = values - self.mean[:, None, :]
        for category in np.unique(confounds.category[confounds.category >= 0]):
            levels = confounds.category == category
            seen = (self.mean * levels) @ values.T > 0
            self.design[:, :, levels] *= seen[:, :, None]

        own = self.design * inside[:, :, None]
        products = own.transpose(0, 2, 1) @ own
        squares = np.einsum("skk->sk", products)
        varies = squares > NEGLIGIBLE**2 * (inside @ values**2)
        scale = np.divide(1, np.sqrt(squares), out=np.zeros_like(squares), where=varies)
        eigenvalues, vectors = np.linalg.eigh(products * scale[:, :, None] * scale[:, None, :])
        independent = eigenvalues > 1e-10
        vectors *= scale[:, :, None]
        reciprocals = np.divide(1, eigenvalues, out=np.zeros_like(eigenvalues), where=independent)
        self.inverse = (vectors * reciprocals[:, None, :]) @ vectors.transpose(0, 2, 1)
        self.rank = independent.sum(axis=1)

    def solver(self, index: int) -> np.ndarray:
        """(k, n): times a column of all rows, it gives that column's slopes on one set."""
        return self.inverse[index] @ (self.design[index].T * self.inside[index])
