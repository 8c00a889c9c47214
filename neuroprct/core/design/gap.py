"""The gap between a predicted number and the true one, such as brain age less age.

Predictions shrink towards the training mean, so the plain gap is too high where the true value is low, and
too low where it is high. The corrected gap is what is left of it after a straight line in the true value is
taken away. The correction uses the truth, so it must never enter a score.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class GapLine:
    """The gap that is expected at each true value: intercept + slope * truth."""

    intercept: float
    slope: float

    @classmethod
    def fitted(cls, truth: np.ndarray, predicted: np.ndarray) -> GapLine:
        """Fit the line by least squares.

        Parameters
        ----------
        truth, predicted : ndarray of shape (n_rows,)
            The true values and their held-out predictions.

        Returns
        -------
        GapLine
        """
        centred = truth - truth.mean()
        mean_gap, slope = _lines(_terms(centred, predicted - truth).sum(axis=1), centred @ centred)
        return cls(float(mean_gap - slope * truth.mean()), float(slope))

    def corrected_gaps(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """(n_rows,) the gaps of new rows, less the line. A row whose truth is NaN gets NaN."""
        return predicted - truth - (self.intercept + self.slope * truth)


def corrected_gaps(truth: np.ndarray, predicted: np.ndarray, fold_of_row: np.ndarray) -> np.ndarray:
    """Correct each fold's gaps by the line that is fitted to the gaps of the other folds.

    Parameters
    ----------
    truth, predicted : ndarray of shape (n_rows,)
        The true values and their held-out predictions.
    fold_of_row : ndarray of shape (n_rows,)
        The fold that tested each row. If there is only one, each row is corrected by the other rows.

    Returns
    -------
    ndarray of shape (n_rows,)
        Predicted less true, less the line. NaN if there is no other row to fit a line to.
    """
    folds = np.unique(fold_of_row, return_inverse=True)[1]
    if not folds.any():
        folds = np.arange(len(truth))
    gaps = predicted - truth
    centred = truth - truth.mean()  # so that the sums of squares keep their precision
    fold_sums = np.array([np.bincount(folds, term) for term in _terms(centred, gaps)])
    other_sums = fold_sums.sum(axis=1, keepdims=True) - fold_sums
    intercepts, slopes = _lines(other_sums, centred @ centred)
    return gaps - (intercepts[folds] + slopes[folds] * centred)


def _terms(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(5, n_rows) what each row adds to the sums that a line of y on x needs."""
    return np.array([np.ones(len(x)), x, y, x * x, x * y])


def _lines(sums: np.ndarray, total_squares: float) -> tuple[np.ndarray, np.ndarray]:
    """The intercepts and slopes, from sums of `_terms`. A line is level where its rows share one x."""
    n, sum_x, sum_y, sum_xx, sum_xy = sums
    with np.errstate(invalid="ignore", divide="ignore"):
        squares = sum_xx - sum_x * sum_x / n
        products = sum_xy - sum_x * sum_y / n
        varies = squares > 1e-10 * total_squares  # less than this is rounding
        slopes = np.where(varies, products / squares, 0.0)
        return (sum_y - slopes * sum_x) / n, slopes
