"""Ridge regression on z-scored features, for numbers and for classes.

With the training rows Z and their Gram matrix G = Z Z', the fitted values of new rows x are x Z' beta, where
(G + penalty I) beta is the centred target. So the features enter only through the rows' inner products.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Number, Target
from neuroprct.core.fold_fit import Components, Decisions, Selection, Supports
from neuroprct.core.run import Run
from neuroprct.core.sums.row_products import Coordinates, RowProducts
from neuroprct.core.svm.linear_svm import BATCH_BYTES, FLOAT32_FROM
from neuroprct.core.svm.scaled_folds import ScaledFolds, in_batches

LEAST_ALPHA_FOR_FLOAT32 = 0.1
"""The penalty bounds the condition number by n / alpha, so a float32 Gram matrix then gives five digits."""


def ridge_folds(cohort: Cohort, fits: Sequence[Selection], alpha: float, run: Run) -> list[Decisions]:
    """Fit ridge to each fold's selected features, z-scored on its training rows, and decide its test rows.

    Parameters
    ----------
    cohort : Cohort
    fits : sequence of Selection
        One for each fold. The folds share their pool.
    alpha : float
        The penalty, as a multiple of the mean diagonal of the training rows' Gram matrix.
    run : Run

    Returns
    -------
    list of Decisions
        In the order of `fits`. A final fold's holds its model.
    """
    bytes_per_fold = (12 if cohort.has_missing else 4) * len(Supports(fits).columns)
    decisions: list[Decisions] = []
    for batch, step in run.in_turn(in_batches(range(len(fits)), bytes_per_fold, BATCH_BYTES)):
        scaling, solving = step.split(1, 4)
        decisions += _decide_batch(
            ScaledFolds(cohort, [fits[index] for index in batch], scaling), alpha, solving
        )
    return decisions


def _decide_batch(folds: ScaledFolds, alpha: float, run: Run) -> list[Decisions]:
    n_rows = folds.cohort.n_rows
    threads = run.silent() if len(folds) == 1 else run.alone()

    def decide(index: int) -> Decisions:
        fit = folds.fits[index]
        products: RowProducts
        if fit.nsel < n_rows:
            products = folds.coordinates(index)
        else:
            rounded = fit.nsel >= FLOAT32_FROM and alpha >= LEAST_ALPHA_FOR_FLOAT32 and not fit.fold.final
            products = folds.adjusted_gram(index, np.float32 if rounded else np.float64, threads)
        betas, intercepts, outputs = _solve(products, folds.cohort.design.target, fit.fold.train, alpha)
        models = []
        if fit.fold.final:
            models = [folds.model(index, *own, threads) for own in zip(betas, intercepts, strict=True)]
        return Decisions.of_outputs(outputs[:, fit.fold.test], models)

    return list(run.for_items_of(n_rows**2 * (folds.fits[0].nsel + n_rows)).map(decide, range(len(folds))))


def ridge_components(cohort: Cohort, fits: Sequence[Components], alpha: float, run: Run) -> list[Decisions]:
    """`ridge_folds` for principal components, which keep their relative sizes."""

    def decide(fit: Components) -> Decisions:
        outputs = _solve(fit.products, cohort.design.target, fit.fold.train, alpha)[2]
        return Decisions.of_outputs(outputs[:, fit.fold.test], [])

    return list(run.for_items_of(cohort.n_rows**3).map(decide, fits))


def _solve(
    products: RowProducts, target: Target, train: np.ndarray, alpha: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit each of the target's columns. `products` are of rows that are centred on the training rows.

    Returns
    -------
    betas : ndarray of shape (n_outputs, n_rows)
        0 for the rows that do not train.
    intercepts : ndarray of shape (n_outputs,)
    outputs : ndarray of shape (n_outputs, n_rows)
    """
    is_number = isinstance(target, Number)
    wanted = target.columns[:, train] if is_number else 2 * target.columns[:, train] - 1
    means = wanted.mean(axis=1)
    betas = np.zeros((len(wanted), len(target.values)))
    betas[:, train] = _dual_coefficients(products, train, (wanted - means[:, None]).T, alpha).T
    outputs = np.array([products.times(beta) for beta in betas])

    intercepts = means
    if not is_number:
        # Equal priors: the mean of the classes' mean outputs is 0, whatever their sizes are.
        classes = target.classes[train]
        shares = 1 / (target.n_classes * np.bincount(classes)[classes])
        intercepts = -outputs[:, train] @ shares
    return betas, intercepts, outputs + intercepts[:, None]


def _dual_coefficients(
    products: RowProducts, train: np.ndarray, wanted: np.ndarray, alpha: float
) -> np.ndarray:
    """(G + penalty I)^-1 times `wanted`, of shape (n_train, n_outputs). 0 if no feature varies."""
    rows = products.values[train] if isinstance(products, Coordinates) else None
    # Z'Z has the same trace as G, and is the smaller where features are few.
    square = products.among(train) if rows is None else rows.T @ rows
    penalty = alpha * np.trace(square) / len(train)
    if not penalty > 0:
        return np.zeros_like(wanted)
    square[np.diag_indices_from(square)] += penalty
    factor = linalg.cho_factor(square, overwrite_a=True, check_finite=False)
    if rows is None:
        return linalg.cho_solve(factor, wanted, check_finite=False)
    # The residuals are the penalty times the dual coefficients.
    weights = linalg.cho_solve(factor, rows.T @ wanted, check_finite=False)
    return (wanted - rows @ weights) / penalty
