"""Sets of units that are alike in their confounds, within which the target may be shuffled.

If the target is unrelated to the features once the confounds are given, units with the same confounds are
exchangeable. No two have quite the same age, so units are matched on one number instead: the target that
their confounds predict, which for two classes is the propensity score.
"""

from itertools import combinations

import numpy as np
from scipy import special

from neuroprct.core.adjust.confounds import Confounds
from neuroprct.core.adjust.splines import spline_basis, spline_knots

STRATUM_SIZE = 4
"""Smaller strata leave too little to shuffle. Larger ones mix units whose confounds differ."""
LENIENT_LEVEL = 0.25
"""A term that is missed gives false alarms, while a needless one costs only a little power."""


def predicted_target(target: np.ndarray, confounds: Confounds) -> np.ndarray:
    """Fit the target by least squares on the confounds.

    Confounds can act along curves, and together: age may act differently in men and women, or at different
    doses. So each number gets a spline, and its own slope in each level of each category, if there are units
    enough. If not, these terms are added one at a time while they improve the fit, as other products and
    finer splines are.

    Parameters
    ----------
    target : ndarray of shape (n_units,)
    confounds : Confounds
        One row for each unit.

    Returns
    -------
    ndarray of shape (n_units,)
    """
    n_units = len(target)
    centred = confounds.values - confounds.values.mean(axis=0)
    numbers = centred[:, confounds.is_plain_number]
    categories = np.unique(confounds.category[confounds.category >= 0])
    levels = [centred[:, confounds.category == category] for category in categories]
    # Full splines, even where the features were adjusted along straight lines.
    splines = [spline_basis(number, spline_knots(number, 3)) for number in numbers.T]
    splines = [spline - spline.mean(axis=0) for spline in splines]

    columns = np.column_stack([np.ones(n_units), numbers, *levels])
    bends = [spline[:, 1:] for spline in splines]
    slopes_by_level = [_products(number[:, None], own) for number in numbers.T for own in levels]
    for terms in bends, slopes_by_level:
        wider = np.column_stack([columns, *terms])
        has_room = wider.shape[1] <= n_units / 3
        columns = wider if has_room else _with_helpful(columns, terms, target, LENIENT_LEVEL)

    rarer = [_products(first[:, None], second[:, None]) for first, second in combinations(numbers.T, 2)]
    rarer += [_products(spline, own) for spline in splines for own in levels]
    rarer += [_finer_spline(number) for number in numbers.T]
    columns = _with_helpful(columns, rarer, target, LENIENT_LEVEL / max(len(rarer), 1))
    return _fitted(columns, target)[0]


def _finer_spline(number: np.ndarray) -> np.ndarray:
    """A spline of up to 7 degrees of freedom, which can follow a step or several turns."""
    knots = np.unique(np.quantile(number, np.linspace(0.025, 0.975, 8)))
    return spline_basis(number, knots.tolist() if len(knots) > 2 else [])


def _products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Every column of `first` times every column of `second`."""
    return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)


def _with_helpful(
    columns: np.ndarray, candidates: list[np.ndarray], target: np.ndarray, level: float
) -> np.ndarray:
    """Forward selection among sets of columns, by F-tests at this `level`."""
    n_units = len(target)
    while candidates:
        fitted, rank = _fitted(columns, target)
        squares = np.sum((target - fitted) ** 2)
        p_values = np.ones(len(candidates))
        for index, candidate in enumerate(candidates):
            wider, wider_rank = _fitted(np.column_stack([columns, candidate]), target)
            if rank < wider_rank <= n_units / 2:
                left = np.sum((target - wider) ** 2)
                p_values[index] = _f_test(squares - left, wider_rank - rank, left, n_units - wider_rank)
        if p_values.min() > level:
            break
        columns = np.column_stack([columns, candidates.pop(int(p_values.argmin()))])
    return columns


def _f_test(explained: float, n_terms: int, residual: float, dof: int) -> float:
    """The p-value of the sum of squares that some terms explain."""
    f_statistic = (max(explained, 0) / n_terms) / (max(residual, 1e-12) / dof)
    return float(special.fdtrc(n_terms, dof, f_statistic))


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
    return fitted if _f_test(explained, rank, n_units - explained, n_units - rank) < 0.05 else None


def _fitted(columns: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, int]:
    """The least squares fit, and the columns' rank."""
    lengths = np.linalg.norm(columns, axis=0)
    scaled = columns / np.where(lengths > 0, lengths, 1)
    coefficients, _, rank, _ = np.linalg.lstsq(scaled, target, rcond=1e-8)
    return scaled @ coefficients, int(rank)
