"""Principal components from the smaller of a matrix's two Gram matrices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from neuroprct.core.adjustment import Residualiser
from neuroprct.core.cohort import Cohort
from neuroprct.core.errors import InputError
from neuroprct.core.fold_fit import Linear, Projection
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.gram import combine_rows, gram_matrix
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run


@dataclass(frozen=True)
class Spectrum:
    """The eigenvalues kept, largest first; their vectors as columns; and their share of the variance."""

    values: np.ndarray
    vectors: np.ndarray
    share: float

    @classmethod
    def of(cls, gram: np.ndarray, m: int, magnitude: float = 0) -> Spectrum:
        """Drop zero eigenvalues, then the `m` smallest or, if `m` is negative, the -`m` largest.

        `magnitude` is the trace before centring, which sets the size of the rounding error.
        """
        values, vectors = np.linalg.eigh(gram)
        rank = np.count_nonzero(values > 1e-14 * max(magnitude, values.sum()))
        if rank == 0:
            raise InputError("isPCA has nothing to work on: no feature varies among the training rows.")
        if abs(m) >= rank:
            raise InputError(
                f"m = {m} would discard every component: the training rows have {rank} with any variance. "
                f"Choose m from {1 - rank} to {rank - 1}."
            )
        kept = len(values) - 1 - np.arange(max(-m, 0), rank - max(m, 0))
        return cls(values[kept], vectors[:, kept], float(values[kept].sum() / values[-rank:].sum()))


def principal_axes(centred: np.ndarray, m: int) -> Spectrum:
    """The spectrum of centred' centred, with unit vectors whose largest entry is positive."""
    if centred.shape[1] < len(centred):
        spectrum = Spectrum.of(centred.T @ centred, m)
        axes = spectrum.vectors
    else:
        spectrum = Spectrum.of(centred @ centred.T, m)
        axes = ((spectrum.vectors / np.sqrt(spectrum.values)).T @ centred).T
    axes *= np.where(axes.max(axis=0) >= -axes.min(axis=0), 1, -1)
    return Spectrum(spectrum.values, axes, spectrum.share)


def pca_folds(cohort: Cohort, folds: Sequence[Fold], m: int, run: Run) -> Iterator[Projection]:
    """Every fold's components from one n x n Gram matrix, with no further pass over the features."""
    sets = RowSets.training(cohort, folds)
    gram = _pool_gram(sets.pool, run.silent())

    def project(index: int) -> Projection:
        fold, residualiser = folds[index], Residualiser.of(sets, index)
        with_training = residualiser.gram(gram)[:, fold.train]
        spectrum = Spectrum.of(with_training[fold.train], m, gram[fold.train, fold.train].sum())
        loadings, others = spectrum.vectors / np.sqrt(spectrum.values), ~cohort.mask(fold.train)
        reduced = np.empty((cohort.n_rows, len(spectrum.values)))
        reduced[fold.train], reduced[others] = loadings * spectrum.values, with_training[others] @ loadings

        def back(model: Linear) -> Linear:
            combinations = np.array(
                [residualiser.to_raw(fold.train, loadings @ model[0]), residualiser.solver[0]]
            )
            weights, mean = combine_rows(cohort, combinations, run.alone())
            return weights, model[1] - float(weights @ mean)

        return Projection(
            fold=fold,
            nsel=len(spectrum.values),
            reduced=reduced,
            back=back if fold.final else None,
            common_scale=True,
        )

    return run.for_items_of(10 * cohort.n_rows**3).map(project, range(len(folds)))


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
    return gram_matrix(cohort, np.arange(cohort.n_features), centre.astype(np.float64), None, run)
