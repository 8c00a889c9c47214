"""Sets of units that are alike in their confounds, within which the target may be shuffled.

If the target is unrelated to the features once the confounds are given, units with the same confounds are
exchangeable. No two have quite the same age, so units are matched on one number instead: the target that
their confounds predict, which for two classes is the propensity score.
"""

import numpy as np
from scipy import special

from neuroprct.core.adjust.confounds import Confounds

STRATUM_SIZE = 4
"""Smaller strata leave too little to shuffle. Larger ones mix units whose confounds differ."""


def predicted_target(target: np.ndarray, confounds: Confounds) -> np.ndarray:
    """Fit the target by least squares on the confounds.

    Where there are enough units, each number also gets its own slope in each level of each category, since
    age may act differently in men and women.

    Parameters
    ----------
    target : ndarray of shape (n_units,)
    confounds : Confounds
        One row for each unit.

    Returns
    -------
    ndarray of shape (n_units,)
    """
    values = confounds.values
    numbers = values[:, confounds.is_plain_number]
    numbers = numbers - numbers.mean(axis=0)
    levels = values[:, confounds.category >= 0]
    products = (numbers[:, :, None] * levels[:, None, :]).reshape(len(values), -1)
    columns = np.column_stack([np.ones(len(values)), values - values.mean(axis=0)])
    if columns.shape[1] + products.shape[1] <= len(values) / 3:
        columns = np.column_stack([columns, products])
    return _fitted(columns, target)[0]


def cut_into_strata(cells: np.ndarray, score: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    """Sort each cell's units by their score, and cut them into runs of about `STRATUM_SIZE`.

    Parameters
    ----------
    cells : ndarray of shape (n_units,)
        Units in different cells, such as sites, never share a stratum.
    score : ndarray of shape (n_units,)
        Ties are broken at random. A cell in which it does not vary stays whole.
    random : Generator

    Returns
    -------
    list of ndarray
        The units of each stratum, as indices into `cells`.
    """
    score = score.round(10)
    tie_breaks = random.random(len(cells))
    strata = []
    for cell in np.unique(cells):
        units = np.flatnonzero(cells == cell)
        units = units[np.lexsort((tie_breaks[units], score[units]))]
        n_strata = max(1, len(units) // STRATUM_SIZE) if np.ptp(score[units]) else 1
        strata += np.array_split(units, n_strata)
    return strata


def predicted_direction(differences: np.ndarray) -> np.ndarray | None:
    """How strongly the confounds tell which of a unit's rows are the positive ones.

    Parameters
    ----------
    differences : ndarray of shape (n_units, n_confounds)
        Each unit's mean confounds in its positive rows, less those in its negative rows.

    Returns
    -------
    ndarray of shape (n_units,), or None
        Above 0 where the confounds point to the true labels. None if they do no better than chance, by
        Hotelling's test that the mean difference is zero.
    """
    n_units = len(differences)
    # Regressing a column of ones on the differences gives Hotelling's T-squared as the regression's F.
    fitted, rank = _fitted(differences, np.ones(n_units))
    if not 0 < rank < n_units:
        return None
    explained = fitted @ fitted
    residual = max(n_units - explained, 1e-12)
    f_statistic = (explained / rank) / (residual / (n_units - rank))
    return fitted if special.fdtrc(rank, n_units - rank, f_statistic) < 0.05 else None


def _fitted(columns: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, int]:
    """The least squares fit, and the columns' rank."""
    lengths = np.linalg.norm(columns, axis=0)
    scaled = columns / np.where(lengths > 0, lengths, 1)
    coefficients, _, rank, _ = np.linalg.lstsq(scaled, target, rcond=1e-8)
    return scaled @ coefficients, int(rank)
