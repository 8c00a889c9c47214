"""Principal components from the smaller of a matrix's two Gram matrices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from neuroprct.core.adjustment import Residualiser
from neuroprct.core.cohort import Cohort
from neuroprct.core.eigen_update import Eigenpairs, without_rows
from neuroprct.core.errors import InputError
from neuroprct.core.fold_fit import Linear, Projection
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.gram import combine_rows, gram_matrix
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run

ROWS_TO_UPDATE = 150
"""From this many rows on, a fold updates its pool's eigenvectors instead of finding its own."""


@dataclass(frozen=True)
class Spectrum:
    """The eigenvalues kept, largest first; their vectors as columns; and their share of the variance."""

    values: np.ndarray
    vectors: np.ndarray
    share: float

    @classmethod
    def of(cls, pairs: Eigenpairs, m: int, magnitude: float = 0) -> Spectrum:
        """Drop zero eigenvalues, then the `m` smallest or, if `m` is negative, the -`m` largest.

        `magnitude` is the trace before centring, which sets the size of the rounding error.
        """
        values, vectors = pairs
        rank = np.count_nonzero(values > 1e-14 * max(magnitude, values.sum()))
        if rank == 0:
            raise InputError("isPCA has nothing to work on: no feature varies among the training rows.")
        if abs(m) >= rank:
            raise InputError(
                f"m = {m} would discard every component: the training rows have {rank} with any variance. "
                f"Choose m from {1 - rank} to {rank - 1}."
            )
        kept = len(values) - 1 - np.arange(max(-m, 0), rank - max(m, 0))
        return cls(values[kept], vectors.take(kept, axis=1), float(values[kept].sum() / values[-rank:].sum()))


def principal_axes(centred: np.ndarray, m: int) -> Spectrum:
    """The spectrum of centred' centred, with unit vectors whose largest entry is positive."""
    if centred.shape[1] < len(centred):
        spectrum = Spectrum.of(np.linalg.eigh(centred.T @ centred), m)
        axes = spectrum.vectors
    else:
        spectrum = Spectrum.of(np.linalg.eigh(centred @ centred.T), m)
        axes = ((spectrum.vectors / np.sqrt(spectrum.values)).T @ centred).T
    axes *= np.where(axes.max(axis=0) >= -axes.min(axis=0), 1, -1)
    return Spectrum(spectrum.values, axes, spectrum.share)


def pca_folds(cohort: Cohort, folds: Sequence[Fold], m: int, run: Run) -> Iterator[Projection]:
    """Every fold's components from one n x n Gram matrix, with no further pass over the features."""
    sets = RowSets.training(cohort, folds)
    gram = _pool_gram(sets.pool, run.silent())
    shared = _pool_eigenpairs(sets.pool, gram) if len(folds) > 3 else None

    def project(index: int) -> Projection:
        fold, residualiser = folds[index], Residualiser.of(sets, index)
        with_training = residualiser.gram(gram).take(fold.train, axis=1)
        trains = cohort.mask(fold.train)[fold.pool]
        # Each row left out costs a third of a fresh decomposition.
        if shared and np.sum(~trains) <= 2 and (pairs := without_rows(shared, np.flatnonzero(~trains))):
            pairs = pairs[0], pairs[1][trains]
        else:
            pairs = np.linalg.eigh(with_training[fold.train])
        spectrum = Spectrum.of(pairs, m, gram[fold.train, fold.train].sum())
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


def _pool_eigenpairs(pool: Pool, gram: np.ndarray) -> Eigenpairs | None:
    """None unless the pool is large, and so well conditioned that no row can leave a trace in an update."""
    if len(pool.rows) < ROWS_TO_UPDATE:
        return None
    everyone = RowSets(pool, np.ones((1, len(pool.units)), bool))
    values, vectors = np.linalg.eigh(Residualiser.of(everyone, 0).gram(gram)[np.ix_(pool.rows, pool.rows)])
    first = len(values) - int(everyone.dof[0]) - 1
    sound = values[first] > 1e-5 * values[-1]
    return (values[first:], np.ascontiguousarray(vectors[:, first:])) if sound else None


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
