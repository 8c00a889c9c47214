"""Principal components from the smaller of a matrix's two Gram matrices."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from neuroprct.core.adjust.adjustment import Residualiser, adjusted_rows
from neuroprct.core.cohort import Cohort
from neuroprct.core.errors import InputError
from neuroprct.core.fold_fit import Components, FoldFit, Linear, Projection
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.pca.eigen_update import Eigenpairs
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run
from neuroprct.core.sums.gram import combine_rows, gram_matrix
from neuroprct.core.sums.row_products import AmendedGram, Coordinates

ROWS_TO_UPDATE = 150
"""From this many rows on, a fold updates its pool's eigenvectors instead of finding its own."""
MOST_LEFT_OUT = 10
"""Updating for one row costs about a twentieth of a fresh decomposition."""
WELL_CONDITIONED = 1e-5
"""The least ratio of a pool's smallest eigenvalue to its largest, if folds are to update them."""
NO_VARIANCE = 1e-14
"""An eigenvalue below this share of the trace is rounding error."""


def kept_components(values: np.ndarray, m: int, magnitude: float = 0) -> np.ndarray:
    """Places among rising eigenvalues, largest first. Zeros go, then the `m` smallest or the -`m` largest.

    `magnitude` is the trace before centring, which sets the size of the rounding error.
    """
    rank = np.count_nonzero(values > NO_VARIANCE * max(magnitude, values.sum()))
    if rank == 0:
        raise InputError("isPCA has nothing to work on: no feature varies among the training rows.")
    if abs(m) >= rank:
        raise InputError(
            f"m = {m} would discard every component: the training rows have {rank} with any variance. "
            f"Choose m from {1 - rank} to {rank - 1}."
        )
    return len(values) - 1 - np.arange(max(-m, 0), rank - max(m, 0))


@dataclass(frozen=True)
class PrincipalAxes:
    """`axes` is (components, features): unit vectors whose largest entry is positive, by falling `squares`.

    `share` is their part of the variance.
    """

    mean: np.ndarray
    axes: np.ndarray
    squares: np.ndarray
    share: float

    @classmethod
    def of(cls, rows: np.ndarray, m: int) -> PrincipalAxes:
        # Counting from a row first leaves a constant feature exactly zero, which its mean might not.
        centred = np.subtract(rows, rows[0], dtype=np.float64)
        shift = centred.mean(axis=0)
        centred -= shift
        few_features = centred.shape[1] < len(centred)
        values, vectors = np.linalg.eigh(centred.T @ centred if few_features else centred @ centred.T)
        kept = kept_components(values, m)
        axes = vectors.T[kept]
        if not few_features:
            axes = (axes / np.sqrt(values[kept, None])) @ centred
        axes *= np.where(axes.max(axis=1) >= -axes.min(axis=1), 1, -1)[:, None]
        share = values[kept].sum() / values[kept_components(values, 0)].sum()
        return cls(rows[0] + shift, axes, values[kept], float(share))

    def to_features(self, model: Linear) -> Linear:
        weights = model[0] @ self.axes
        return weights, model[1] - float(weights @ self.mean)


def shares_gram(cohort: Cohort) -> bool:
    """Folds fill missing cells differently, so they share no Gram matrix; and few features need none."""
    return cohort.n_features >= cohort.n_rows and not cohort.has_missing


def pca_folds(cohort: Cohort, folds: Sequence[Fold], m: int, run: Run) -> Iterator[FoldFit]:
    """Each fold's components: where folds can share a Gram matrix, with no further pass over the features."""
    if shares_gram(cohort):
        shared = _SharedGram(cohort, folds, m, run)
        return run.for_items_of(10 * cohort.n_rows**3).map(shared.fit, range(len(folds)))

    def fit(fold: Fold) -> FoldFit:
        rows = adjusted_rows(cohort, fold)
        found = PrincipalAxes.of(rows[fold.train], m)
        return _from_scores(
            cohort, fold, (rows - found.mean) @ found.axes.T, found.squares, found.to_features
        )

    return run.for_items_of(10 * cohort.n_rows * cohort.n_features**2).map(fit, folds)


def _from_scores(
    cohort: Cohort, fold: Fold, scores: np.ndarray, squares: np.ndarray, back: Callable[[Linear], Linear]
) -> FoldFit:
    if fold.final:
        return Projection(fold=fold, nsel=len(squares), reduced=scores, back=back, common_scale=True)
    return Components(
        fold=fold,
        nsel=len(squares),
        squares=squares,
        positive_sums=(cohort.design.mask(fold.train) & cohort.design.y) @ scores,
        tested=scores[fold.test],
        products=Coordinates(scores),
        scores=lambda: scores,
    )


class _SharedGram:
    """The Gram matrix of a pool's folds and, where they can be updated for each, its eigenpairs."""

    def __init__(self, cohort: Cohort, folds: Sequence[Fold], m: int, run: Run) -> None:
        self.cohort, self.folds, self.m = cohort, folds, m
        self.sets = RowSets.training(cohort, folds)
        self.gram = _pool_gram(self.sets.pool, run.silent())
        self.pairs = _pool_eigenpairs(self.sets.pool, self.gram) if len(folds) > 3 else None

    def fit(self, index: int) -> FoldFit:
        cohort, fold, residualiser = self.cohort, self.folds[index], Residualiser.of(self.sets, index)
        products = residualiser.gram(self.gram)
        if fold.final or self.m:
            scores, squares, loadings = self._scores(fold, products)

            def back(model: Linear) -> Linear:
                by_row = residualiser.to_raw(np.bincount(fold.train, loadings @ model[0], cohort.n_rows))
                weights, mean = combine_rows(cohort, np.array([by_row, residualiser.solver[0]]), Run())
                return weights, model[1] - float(weights @ mean)

            return _from_scores(cohort, fold, scores, squares, back)

        # With every component kept, the SVM can use the rows' own products, and LDA needs only two sums.
        pairs, rows, kept = self._decompose(fold, products)
        lengths, trains = np.sqrt(pairs.values[kept]), cohort.design.mask(fold.train)
        sums = pairs.project((np.vstack([cohort.design.y, products.of_rows(fold.test)]) * trains)[:, rows])[
            :, kept
        ]
        return Components(
            fold=fold,
            nsel=len(kept),
            squares=pairs.values[kept],
            positive_sums=sums[0] * lengths,
            tested=sums[1:] / lengths,
            products=products,
            scores=lambda: self._scores(fold, products)[0],
        )

    def _decompose(self, fold: Fold, products: AmendedGram) -> tuple[Eigenpairs, np.ndarray, np.ndarray]:
        """The training rows' eigenpairs, the rows that their vectors span, and the places of those kept."""
        left_out, rows = np.flatnonzero(~self.cohort.design.mask(fold.train)[fold.pool]), fold.pool
        pairs = self.pairs.without_rows(left_out) if self.pairs and len(left_out) <= MOST_LEFT_OUT else None
        if pairs is None:
            pairs, rows = Eigenpairs.of(products.among(fold.train)), fold.train
        return pairs, rows, kept_components(pairs.values, self.m, self.gram[fold.train, fold.train].sum())

    def _scores(self, fold: Fold, products: AmendedGram) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every row's scores, their training sums of squares, and the axes as sums of the training rows."""
        pairs, rows, kept = self._decompose(fold, products)
        squares, others = pairs.values[kept], np.flatnonzero(~self.cohort.design.mask(fold.train))
        loadings = pairs.vectors[np.searchsorted(rows, fold.train)].take(kept, axis=1) / np.sqrt(squares)
        scores = np.empty((self.cohort.n_rows, len(kept)))
        scores[fold.train] = loadings * squares
        scores[others] = products.of_rows(others).take(fold.train, axis=1) @ loadings
        return scores, squares, loadings


def _pool_eigenpairs(pool: Pool, gram: np.ndarray) -> Eigenpairs | None:
    """None unless the pool is large, and so well conditioned that no row can leave a trace in an update."""
    if len(pool.rows) < ROWS_TO_UPDATE:
        return None
    everyone = RowSets(pool, np.ones((1, len(pool.units)), bool))
    values, vectors = np.linalg.eigh(Residualiser.of(everyone, 0).gram(gram).among(pool.rows))
    rank = int(everyone.dof[0]) + 1  # `dof` counts two class means, and centring removes only one mean
    first = len(values) - rank
    sound = values[first] > WELL_CONDITIONED * values[-1]
    return Eigenpairs(values[first:], (np.ascontiguousarray(vectors[:, first:]),)) if sound else None


def cohort_gram(cohort: Cohort, run: Run) -> np.ndarray:
    """It depends on no label, so every pool and every permutation shares it."""
    if "gram" not in cohort.cache:
        cohort.cache["gram"] = _gram_about(Pool(cohort, np.arange(cohort.n_rows)), run)
    return cohort.cache["gram"]


def _pool_gram(pool: Pool, run: Run) -> np.ndarray:
    """The cohort's, unless wild rows outside the pool have dragged its centre away, and cost it digits."""
    gram = cohort_gram(pool.cohort, run)
    own = gram[np.ix_(pool.rows, pool.rows)]
    spread = np.trace(own) - own.sum() / len(own)
    return gram if np.trace(own) <= 100 * spread else _gram_about(pool, run)


def _gram_about(pool: Pool, run: Run) -> np.ndarray:
    cohort = pool.cohort
    centre = np.concatenate([pool.centre(cohort.stored(columns)) for _, columns in cohort.blocks()])
    return gram_matrix(cohort, np.arange(cohort.n_features), centre, np.ones(len(centre)), run)
