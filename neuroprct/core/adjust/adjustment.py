"""Filling missing cells and removing confounds, as one fold's training rows dictate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import TWO_CLASSES
from neuroprct.core.folds import Fold
from neuroprct.core.linear_model import LinearModel
from neuroprct.core.row_sets import RowSets
from neuroprct.core.sums.row_products import AmendedGram


def adjusted_rows(cohort: Cohort, fold: Fold, columns: np.ndarray | None = None) -> np.ndarray:
    """Every row's `columns`, filled and freed of confounds by the training rows. Means are kept."""
    if cohort.design.confounds is None and not cohort.has_missing:
        rows = cohort.stored(slice(None) if columns is None else columns)
        return rows if rows.dtype.kind == "f" else rows.astype(np.float64)

    sets = RowSets.training(cohort, [fold])
    rows = np.empty((cohort.n_rows, cohort.n_features if columns is None else len(columns)))
    confounds = None if sets.regression is None else sets.regression.design(0)
    for place, block in sets.blocks(columns):
        moments = sets.moments(block)
        values = moments.filled(0)
        if confounds is not None and moments.slopes is not None:
            values -= confounds @ moments.slopes[0]
        # What is left of a feature that the confounds explain is rounding error, which scaling would inflate.
        rows[:, place] = np.where(sets.total(moments) > 0, values, moments.mean) + moments.block.centre
    return rows


def collapse(cohort: Cohort, fold: Fold, weights: np.ndarray, intercept: Any) -> LinearModel:
    """The model on raw rows that decides as `weights` and `intercept` do on `adjusted_rows`.

    For many classes, both have a first axis over the classes.
    """
    sets = RowSets.training(cohort, [fold])
    means = np.zeros(cohort.n_features)
    confound_mean = np.empty(0) if sets.regression is None else sets.regression.mean[0]
    confound_weights = np.zeros((*weights.shape[:-1], len(confound_mean)))
    used = np.flatnonzero(np.atleast_2d(weights).any(axis=0))
    for _, columns in sets.blocks(used, copies_rows=False):
        moments = sets.moments(columns)
        means[columns] = moments.mean[0] + moments.block.centre
        if moments.slopes is not None:
            confound_weights -= weights[..., columns] @ moments.slopes[0].T
    if_unseen = confound_weights * confound_mean
    intercept = intercept - if_unseen.sum(axis=-1)
    return LinearModel(weights, weights * means, confound_weights, if_unseen, intercept)


def blind_to_confounds(
    cohort: Cohort, weights: np.ndarray, intercept: float
) -> tuple[np.ndarray, float] | None:
    """The weights nearest to `weights` that no confound can move, and their intercept.

    They serve new rows whose confounds are unknown. None if the confounds reach every direction.
    """
    whole = Fold.whole(cohort)
    sets = RowSets.training(cohort, [whole])
    moments = sets.moments(slice(None))
    assert moments.slopes is not None
    # On standardised features, take the weights' projection on the confounds' slopes away.
    spread = np.sqrt(sets.total(moments)[0])
    varies = spread > 0
    slopes = (moments.slopes[0][:, varies] / spread[varies]).T
    standardised = weights[varies] * spread[varies]
    explained, _, rank, _ = np.linalg.lstsq(slopes, standardised)
    if rank >= varies.sum():
        return None
    blind = np.zeros(len(weights))
    blind[varies] = (standardised - slopes @ explained) / spread[varies]
    rows = cohort.stored(slice(None))
    if cohort.design.target.kind != TWO_CLASSES:  # the mean row keeps its output
        return blind, intercept + float(rows.mean(axis=0, dtype=np.float64) @ (weights - blind))
    decisions = rows @ blind
    midpoint = (decisions[cohort.design.y].mean() + decisions[~cohort.design.y].mean()) / 2
    return blind, -float(midpoint)


@dataclass(frozen=True)
class Residualiser:
    """Centring and confound removal for one set of rows, as the n x n operator I - design @ solver."""

    design: np.ndarray
    solver: np.ndarray

    @classmethod
    def of(cls, sets: RowSets, index: int) -> Residualiser:
        inside = sets.pool.inside(sets.members[index : index + 1])
        design, solver = np.ones((sets.cohort.n_rows, 1)), inside / sets.size[index]
        if sets.regression is not None:
            design = np.hstack([design, sets.regression.design(index)])
            solver = np.vstack([solver, sets.regression.solver(index)])
        return cls(design, solver)

    def apply(self, by_row: np.ndarray) -> np.ndarray:
        fitted = self.design @ (self.solver @ by_row)
        return np.subtract(by_row, fitted, out=fitted)  # in place, since it can be as large as the cohort

    def to_raw(self, by_row: np.ndarray) -> np.ndarray:
        """From coefficients of the adjusted rows to those of the raw rows."""
        return by_row - (by_row @ self.design) @ self.solver

    def gram(self, gram: np.ndarray) -> AmendedGram:
        """From the raw rows' Gram matrix to the adjusted rows'."""
        # (I - D S) G (I - D S)' is G less a product of thin matrices.
        slopes = self.solver @ gram
        half = (slopes @ self.solver.T) @ self.design.T / 2 - slopes
        return AmendedGram(gram, np.concatenate([self.design.T, half]), np.concatenate([half, self.design.T]))
