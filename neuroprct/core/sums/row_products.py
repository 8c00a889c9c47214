"""The inner products of a cohort's rows under one fold, in forms that spare writing out all n x n."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from neuroprct.core.compiled import kernel

FLOAT32_ROUNDING = 2.0**-24


@dataclass(frozen=True)
class Coordinates:
    """`values` is (n, k): the rows themselves. The cheaper form where k is below n."""

    values: np.ndarray

    @property
    def rank(self) -> int:
        return self.values.shape[1]

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def among(self, rows: np.ndarray) -> np.ndarray:
        """The Gram matrix of some rows."""
        part = self.values.take(rows, axis=0)
        return part @ part.T

    def times(self, by_row: np.ndarray) -> np.ndarray:
        """The whole Gram matrix times a vector."""
        return self.values @ (by_row @ self.values)

    def scaled(self, factor: float) -> Coordinates:
        return Coordinates(self.values * np.sqrt(factor))


@dataclass(frozen=True)
class AmendedGram:
    """factor * shared + left' right: an n x n matrix that folds may share, and a few rows of their own."""

    shared: np.ndarray
    left: np.ndarray
    right: np.ndarray
    factor: float = 1.0

    @property
    def rank(self) -> int:
        """An upper bound, which only steers the solver's strategy."""
        return len(self.shared)

    @property
    def nbytes(self) -> int:
        return self.left.nbytes + self.right.nbytes

    def among(self, rows: np.ndarray) -> np.ndarray:
        gram = self.left.take(rows, axis=1).T @ self.right.take(rows, axis=1)
        _add_submatrix(gram, self.factor, self.shared, rows)
        return gram

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        """Whole rows of the matrix."""
        return self.factor * self.shared[rows] + self.left[:, rows].T @ self.right

    def times(self, by_row: np.ndarray) -> np.ndarray:
        return self.factor * (self.shared @ by_row) + (self.right @ by_row) @ self.left

    def scaled(self, factor: float) -> AmendedGram:
        return replace(self, left=self.left * factor, factor=self.factor * factor)

    def plus(self, left: np.ndarray, right: np.ndarray) -> AmendedGram:
        return replace(
            self, left=np.concatenate([self.left, left]), right=np.concatenate([self.right, right])
        )

    def float32_error(self, by_row: np.ndarray) -> float:
        """About how far off `times` is, at rows that take part in it, if products are made in float32."""
        squares = self.factor * np.abs(self.shared.diagonal())  # amending can leave an empty row below zero
        return float(
            FLOAT32_ROUNDING * np.sqrt(squares.max(initial=0, where=by_row != 0) * (squares @ by_row**2))
        )


RowProducts = Coordinates | AmendedGram


@kernel
def _add_submatrix(total: np.ndarray, factor: float, matrix: np.ndarray, rows: np.ndarray) -> None:
    for i in range(len(rows)):
        source, out = matrix[rows[i]], total[i]
        for j in range(len(rows)):
            out[j] += factor * source[np.uint64(rows[j])]
