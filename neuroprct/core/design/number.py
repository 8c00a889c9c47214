"""A target that is a number, such as an age or a symptom score."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from neuroprct.core.design.intervals import r_squared_interval
from neuroprct.core.design.main_score import R_SQUARED, MainScore
from neuroprct.core.design.targets import NUMBER, Target

MOST_PARTS = 5
UNITS_IN_A_PART = 8
"""The range of a number is cut at its quantiles into up to `MOST_PARTS` parts, of at least this size."""
ROUNDING = 1e-9
"""A prediction that is within this share of the training rows' range of their mean is taken as that mean."""


@dataclass(frozen=True, eq=False)
class Number(Target):
    """A continuous target.

    Decisions have the shape (n_rows, 2): the prediction, and the mean of the target in the training rows of
    the model that made it. Leaving out a high value lowers that mean, and every prediction with it, so the
    plain correlation of held-out predictions with the truth is far below 0 on noise. The scores therefore
    measure what a model adds to its training mean.

    Attributes
    ----------
    values : ndarray of float, of shape (n_rows,)
    parts : ndarray of int, of shape (n_rows,)
        The part of the range in which each row's unit lies.
    """

    values: np.ndarray
    parts: np.ndarray

    kind: ClassVar = NUMBER
    summary_scores: ClassVar = ("r2", "r", "mae", "rmse")
    biased_scores: ClassVar = ("r2", "mae")

    @classmethod
    def of(cls, values: np.ndarray, units: np.ndarray | None = None) -> Number:
        """Make the target, given (n_rows,) values, and unit numbers from 0 where units have several rows."""
        values = np.asarray(values, float)
        units = np.arange(len(values)) if units is None else units
        unit_means = np.bincount(units, values) / np.bincount(units)
        n_parts = np.clip(len(unit_means) // UNITS_IN_A_PART, 1, MOST_PARTS)
        edges = np.quantile(unit_means, np.arange(1, n_parts) / n_parts, method="lower")
        # Equal values share a part, so some parts may be empty. The others are numbered without gaps.
        part_of_unit = np.unique(np.searchsorted(edges, unit_means), return_inverse=True)[1]
        return cls(values, part_of_unit[units])

    @property
    def classes(self) -> np.ndarray:
        return self.parts

    @property
    def n_classes(self) -> int:
        return MOST_PARTS

    @property
    def main_score(self) -> MainScore:
        return R_SQUARED

    @property
    def columns(self) -> np.ndarray:
        return self.values[None]

    def take(self, rows: np.ndarray) -> Number:
        return Number(self.values[rows], self.parts[rows])

    def stratified_by(self, rows: np.ndarray, units: np.ndarray) -> Number:
        if len(rows) == len(self.values):
            return self
        own_units = np.unique(units[rows], return_inverse=True)[1]
        parts = self.parts.copy()
        parts[rows] = Number.of(self.values[rows], own_units).parts
        return Number(self.values, parts)

    def truth(self) -> np.ndarray:
        return self.values

    def predicted(self, decisions: np.ndarray) -> np.ndarray:
        return decisions[:, 0]

    def decisions_from(self, outputs: np.ndarray, train: np.ndarray) -> np.ndarray:
        known = self.values[train]
        training_mean = np.full(len(outputs), known.mean())
        # A model that learnt nothing predicts the mean. Its rounding errors must not get an r or a p-value.
        is_mean = np.abs(outputs - training_mean) <= ROUNDING * np.ptp(known)
        return np.column_stack([np.where(is_mean, training_mean, outputs), training_mean])

    def decision_columns(self, decisions: np.ndarray) -> dict[str, np.ndarray]:
        return {"training_mean": decisions[:, 1]}

    def errors(self, decisions: np.ndarray) -> np.ndarray:
        return np.abs(self.predicted(decisions) - self.values)

    def _scores(self, decisions: np.ndarray) -> dict[str, float]:
        if not len(decisions):
            return dict.fromkeys(self.summary_scores, np.nan)
        squared_errors, of_the_mean = self._squared_errors(decisions)
        predicted, training_mean = decisions.T
        return {
            "r2": float(1 - squared_errors.sum() / of_the_mean.sum()) if of_the_mean.any() else np.nan,
            "r": _correlation(predicted - training_mean, self.values),
            "mae": float(self.errors(decisions).mean()),
            "rmse": float(np.sqrt(squared_errors.mean())),
        }

    def _squared_errors(self, decisions: np.ndarray) -> np.ndarray:
        """(2, n_rows) those of the predictions, and those of the training means."""
        return np.square(decisions.T - self.values)

    def partial_score(self, decisions: np.ndarray, rows: np.ndarray, among: np.ndarray) -> float:
        squared_errors, of_the_mean = self.take(rows)._squared_errors(decisions)
        total_squares = len(among) * self.values[among].var()
        return float((of_the_mean - squared_errors).sum() / total_squares) if total_squares else 0.0

    def unit_scores(
        self, decisions: np.ndarray, units: np.ndarray, training_share: float | None = None
    ) -> dict[str, float]:
        units = np.unique(units, return_inverse=True)[1]
        by_unit = [np.bincount(units, squares) for squares in self._squared_errors(decisions)]
        low, high = r_squared_interval(by_unit[0], by_unit[1], training_share)
        return {R_SQUARED.low: low, R_SQUARED.high: high}

    def within_sites(self, decisions: np.ndarray, sites: np.ndarray) -> dict[str, float]:
        """The correlation after each site's mean is taken from the truth and from the predictions."""
        site_of_row = np.unique(sites, return_inverse=True)[1]

        def less_site_means(values: np.ndarray) -> np.ndarray:
            return values - (np.bincount(site_of_row, values) / np.bincount(site_of_row))[site_of_row]

        predicted, training_mean = decisions.T
        r = _correlation(less_site_means(predicted - training_mean), less_site_means(self.values))
        return {"r_within_sites": r}


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's r; NaN if either is constant."""
    if not (np.ptp(first) and np.ptp(second)):
        return np.nan
    return float(np.corrcoef(first, second)[0, 1])
