"""Products with a matrix of 0 and 1 whose rows are long runs of either, as those of lesion maps are.

Neighbouring voxels are lesioned in nearly the same people. So a weighted sum of the rows follows from that of
the column before, by adding the rows whose run of ones starts here and subtracting those whose run has ended.
Likewise a sum over a row's ones is, for each run, the rise of a running total from its start to its end. The
cost is then in proportion to the runs, and not to the cells.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.compiled import kernel
from neuroprct.core.run import Run
from neuroprct.core.sums.lanes import LANES, aligned_zeros, load, store, zeros

CELLS_PER_EDGE = 10
"""The start or end of a run costs about as much as so many cells of a dense product."""


def features_to_multiply(cohort: Cohort, n_features: int) -> int:
    """For `core.expected_times`: how many dense features take as long to multiply as `n_features` here."""
    runs = BinaryRuns.of(cohort)
    if runs is None:
        return n_features
    # The solving takes no less time than with as many features as rows.
    return min(n_features, max(CELLS_PER_EDGE * len(runs.rows) // cohort.n_rows, cohort.n_rows))


@dataclass(frozen=True)
class BinaryRuns:
    """The edges of a binary matrix's runs of ones, column after column.

    Attributes
    ----------
    rows : int32 ndarray of shape (n_edges,)
    signs : int8 ndarray of shape (n_edges,)
        1 at a run's first column, and -1 just after its last.
    starts : ndarray of shape (n_features + 2,)
        Where each column's edges start. Runs that reach the last column end in a further one.
    """

    rows: np.ndarray
    signs: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, cohort: Cohort) -> BinaryRuns | None:
        """The runs of a cohort's matrix, or None unless it is binary and has few of them."""
        if "runs" not in cohort.cache:
            cohort.cache["runs"] = cls._find(cohort)
        return cohort.cache["runs"]

    @classmethod
    def _find(cls, cohort: Cohort) -> BinaryRuns | None:
        if not np.isin(cohort.stored(slice(1)), (0, 1)).all():  # a quick answer for most cohorts
            return None
        n_spare_edges = cohort.n_rows * cohort.n_features // CELLS_PER_EDGE
        all_rows, all_signs = [], []
        n_edges = np.zeros(cohort.n_features + 1, np.int64)
        for place, columns in cohort.blocks():
            block = cohort.stored(columns)
            # Between columns of zeros, every run starts and ends within its block.
            ones = np.zeros((cohort.n_rows, block.shape[1] + 2), bool)
            ones[:, 1:-1] = block == 1
            edges = np.flatnonzero(ones[:, 1:] != ones[:, :-1])
            n_spare_edges -= len(edges)
            if n_spare_edges < 0 or np.count_nonzero(ones) != np.count_nonzero(block != 0):
                return None
            rows, edge_columns = np.divmod(edges, block.shape[1] + 1)
            by_column = edge_columns.argsort(kind="stable")
            all_rows.append(rows[by_column].astype(np.int32))
            all_signs.append(np.where(by_column % 2, -1, 1).astype(np.int8))  # starts and ends alternate
            n_edges[place.start : place.stop + 1] += np.bincount(edge_columns, minlength=block.shape[1] + 1)
        return cls(np.concatenate(all_rows), np.concatenate(all_signs), np.r_[0, n_edges.cumsum()])

    def products(
        self,
        coefficients: np.ndarray,
        features: np.ndarray,
        scale: np.ndarray,
        factors: np.ndarray,
        folds: np.ndarray,
        run: Run,
    ) -> np.ndarray:
        """X S^2 X' c for some vectors c, in float64, where X holds the columns `features`.

        Parameters
        ----------
        coefficients : ndarray of shape (n_vectors, n_rows)
        features : ndarray of int, of shape (k,)
            Sorted.
        scale : ndarray of shape (k,)
        factors : float32 ndarray of shape (n_folds, k)
        folds : ndarray of int, of shape (n_vectors,)
            The diagonal of vector i's S is scale * factors[folds[i]].
        run : Run

        Returns
        -------
        ndarray of shape (n_vectors, n_rows)
        """

        def multiply(first: int) -> np.ndarray:
            some = slice(first, first + LANES)
            vectors = np.array(coefficients[some], np.float64, order="C")
            edges = self.rows, self.signs, self.starts
            return _products(*edges, vectors, features, scale, factors, folds[some]).T[: len(vectors)]

        return np.vstack(list(run.map(multiply, range(0, len(folds), LANES))))

    def plus_gram(self, gram: np.ndarray, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """A symmetric `gram` plus X W X', for the sorted columns `features` and the diagonal `weights`."""
        total = gram.copy()
        _add_gram(total, self.rows, self.starts, features, weights)
        return total


@kernel
def _add_gram(
    gram: np.ndarray, rows: np.ndarray, starts: np.ndarray, features: np.ndarray, weights: np.ndarray
) -> None:
    """Add each column's weight to every pair of the rows that have a 1 in it."""
    n_rows = len(gram)
    is_one = np.zeros(n_rows, np.uint8)
    ones = np.empty(n_rows + 1, np.uint32)
    n_passed = 0
    for k in range(len(features)):
        n_edges = starts[features[k] + 1]
        for row in rows[n_passed:n_edges]:
            is_one[np.uint64(row)] ^= 1
        n_passed = n_edges
        n_ones = 0
        for row in range(n_rows):
            ones[np.uint64(n_ones)] = row  # a row with a 0 is overwritten by the next, which spares a branch
            n_ones += is_one[row]
        weight = weights[k]
        for first in range(n_ones):
            own = gram[ones[first]]
            for second in range(first + 1):
                own[ones[second]] += weight
    for i in range(n_rows):
        for j in range(i):
            gram[j, i] = gram[i, j]


@kernel
def _products(
    rows: np.ndarray,
    signs: np.ndarray,
    starts: np.ndarray,
    vectors: np.ndarray,
    features: np.ndarray,
    scale: np.ndarray,
    factors: np.ndarray,
    folds: np.ndarray,
) -> np.ndarray:
    """`BinaryRuns.products` for up to `LANES` vectors, one in each lane. Returns (n_rows, LANES)."""
    n_vectors, n_rows = vectors.shape
    coefficients = aligned_zeros(n_rows)
    products = aligned_zeros(n_rows)
    for vector in range(n_vectors):
        for row in range(n_rows):
            coefficients[row, vector] = vectors[vector, row]
    own_factors = aligned_zeros(128)

    column_sum = zeros()  # c'x, for the present column x
    running_total = zeros()  # of s^2 c'x, over the columns before it
    n_passed = 0
    for k in range(len(features) + 1):
        is_end = k == len(features)
        n_edges = len(rows) if is_end else starts[features[k] + 1]
        for edge in range(np.uint64(n_passed), np.uint64(n_edges)):
            row = rows[edge]
            column_sum += load(coefficients, row) * signs[edge]
            store(products, row, load(products, row) - running_total * signs[edge])
        n_passed = n_edges
        if is_end:
            break
        place = k % len(own_factors)
        if place == 0:
            for vector in range(n_vectors):
                upcoming = factors[folds[vector], k : k + len(own_factors)]
                for j in range(len(upcoming)):
                    own_factors[j, vector] = upcoming[j]
        own_scale = load(own_factors, place) * scale[k]
        running_total += column_sum * own_scale * own_scale
    return products
