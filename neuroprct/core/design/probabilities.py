"""Probabilities of the classes, from a logistic fit to held-out decisions, and how well they come true.

The classes count as equally common throughout, as they do for the classifiers.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from neuroprct.core.design.intervals import wilson_interval

SLOPE_PRIOR_SD = 2.5
"""Of a normal prior on the log odds of a typical decision. It keeps the slope finite if no row is wrong."""
N_BINS = 5
_TRIAL_SLOPES = np.append(0, np.geomspace(0.01, 100, 40))


@dataclass(frozen=True)
class Calibration:
    """probabilities = (1 - doubt) * softmax(slope * decisions) + doubt / n_classes.

    There is no intercept, and all classes share one slope that is not negative. So the predicted class is
    always a most probable one.

    Attributes
    ----------
    slope : float
        0 where the held-out decisions do not tell the classes apart.
    doubt : float
        The share of the probability that is spread evenly, however large a decision is.
    """

    slope: float
    doubt: float

    @classmethod
    def fitted(cls, classes: np.ndarray, decisions: np.ndarray, units: np.ndarray) -> Calibration:
        """Find the most probable slope.

        Parameters
        ----------
        classes : ndarray of int, of shape (n_rows,)
            Each row's true class, numbered from 0.
        decisions : ndarray of shape (n_rows,) for two classes, or (n_rows, n_classes)
            Held out, and on any scale.
        units : ndarray of shape (n_rows,)
            A unit counts once in each class that it has rows of.

        Returns
        -------
        Calibration
        """
        from scipy.optimize import minimize_scalar  # slow to load, and only `predict` needs it

        by_class = _by_class(decisions)
        n_classes = by_class.shape[1]
        ranked = np.sort(by_class, axis=1)
        leads = ranked[:, -1] - ranked[:, -2]
        if len(np.unique(classes)) < n_classes or not leads.any():
            return cls(0.0, 1.0)
        typical_lead = float(np.median(leads[leads > 0]))
        weights = _unit_weights(classes, units)
        # After n right answers of n, Laplace's rule of succession leaves 1 / (n + 2) for a wrong one.
        doubt = n_classes / (n_classes - 1) / (weights.sum() + 2)

        def loss(log_odds: float) -> float:
            """Less the logarithm of the posterior, if a typical decision has these log odds."""
            probabilities = cls(log_odds / typical_lead, doubt).probabilities(decisions)
            of_the_truth = probabilities[np.arange(len(classes)), classes]
            return float(-weights @ np.log(of_the_truth) + (log_odds / SLOPE_PRIOR_SD) ** 2 / 2)

        # The doubt limits what one wild decision can cost, but allows several minima. A grid finds the best.
        best = int(np.argmin([loss(trial) for trial in _TRIAL_SLOPES[:-1]]))
        if best == 0:
            return cls(0.0, doubt)
        found = minimize_scalar(loss, bounds=(_TRIAL_SLOPES[best - 1], _TRIAL_SLOPES[best + 1]))
        return cls(float(found.x) / typical_lead, doubt)

    def probabilities(self, decisions: np.ndarray) -> np.ndarray:
        """(n_rows, n_classes) the probability of each class, from decisions shaped as for `fitted`."""
        logistic = special.softmax(self.slope * _by_class(decisions), axis=1)
        return (1 - self.doubt) * logistic + self.doubt / logistic.shape[1]


def _by_class(decisions: np.ndarray) -> np.ndarray:
    """(n_rows, n_classes) the decisions. Of two classes, the negative one has 0."""
    return decisions if decisions.ndim == 2 else np.column_stack([np.zeros(len(decisions)), decisions])


def _unit_weights(classes: np.ndarray, units: np.ndarray) -> np.ndarray:
    """(n_rows,) weights that are equal for the classes, and for the units of a class.

    They add up to the number of units that a study with equal classes would need to be as precise.
    """
    unit_numbers = np.unique(units, return_inverse=True)[1]
    class_counts = np.zeros((unit_numbers.max() + 1, classes.max() + 1), int)
    np.add.at(class_counts, (unit_numbers, classes), 1)
    units_by_class = np.count_nonzero(class_counts, axis=0)
    harmonic_mean = 1 / np.mean(1 / units_by_class)
    return harmonic_mean / (units_by_class[classes] * class_counts[unit_numbers, classes])


def _forecasts(classes: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The probabilities, whether each came true, and (n_rows,) weights that make the classes equal.

    Of two classes only the positive one is kept, since the other mirrors it.
    """
    came_true = classes[:, None] == np.arange(probabilities.shape[1])
    first = 1 if probabilities.shape[1] == 2 else 0
    return probabilities[:, first:], came_true[:, first:], 1 / np.bincount(classes)[classes]


def brier_score(classes: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean squared error of the probabilities, with the classes weighted equally.

    Parameters
    ----------
    classes : ndarray of int, of shape (n_rows,)
    probabilities : ndarray of shape (n_rows, n_classes)

    Returns
    -------
    float
        Even odds score 0.25 for two classes. For more, the errors of all classes are added, and even odds
        score 1 - 1 / n_classes. NaN if the rows are all of one class.
    """
    if len(np.unique(classes)) < 2:
        return np.nan
    given, came_true, weights = _forecasts(classes, probabilities)
    return float(np.average(np.square(given - came_true).sum(axis=1), weights=weights))


def calibration_curve(classes: np.ndarray, probabilities: np.ndarray, units: np.ndarray) -> np.ndarray:
    """How often probabilities came true, in `N_BINS` equal ranges, with the classes weighted equally.

    Parameters
    ----------
    classes : ndarray of int, of shape (n_rows,)
    probabilities : ndarray of shape (n_rows, n_classes)
        Those of three or more classes are pooled.
    units : ndarray of shape (n_rows,)

    Returns
    -------
    ndarray of shape (n_ranges, 4)
        For each range that is not empty: its mean probability, the share that came true, and the two ends of
        that share's approximate 95% interval.
    """
    given, came_true, weights = _forecasts(classes, probabilities)
    bins = np.minimum((N_BINS * given).astype(int), N_BINS - 1)
    points = []
    for number in np.unique(bins):
        inside = bins == number
        rows = np.nonzero(inside)[0]
        own_weights = weights[rows] / weights[rows].sum()
        share = min(float(own_weights @ came_true[inside]), 1.0)
        # Kish's effective sample size, in which the rows of a unit count as one.
        by_unit = np.bincount(np.unique(units[rows], return_inverse=True)[1], own_weights)
        n_effective = 1 / float(by_unit @ by_unit)
        points.append([own_weights @ given[inside], share, *wilson_interval(share, n_effective)])
    return np.array(points)
