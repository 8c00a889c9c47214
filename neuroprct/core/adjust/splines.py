"""Natural cubic splines, by which a confound may act along a curve."""

from collections.abc import Sequence

import numpy as np

KNOT_QUANTILES = {3: (0.05, 0.35, 0.65, 0.95), 2: (0.1, 0.5, 0.9)}
"""By degrees of freedom."""
MOST_LEVELS_OF_A_LINE = 4
"""A confound with no more distinct values than this stays a straight line."""


def spline_knots(values: np.ndarray, degrees: int) -> list[float]:
    """Place the knots of a spline.

    Parameters
    ----------
    values : ndarray of shape (n_rows,)
    degrees : int
        The most degrees of freedom, from 1 to 3.

    Returns
    -------
    list of float
        One more than the degrees of freedom, in rising order. Empty for a straight line.
    """
    distinct = np.unique(values)
    if degrees not in KNOT_QUANTILES or len(distinct) <= MOST_LEVELS_OF_A_LINE:
        return []
    knots = np.quantile(values, KNOT_QUANTILES[degrees])
    if len(np.unique(knots)) < len(knots):  # many rows share one value, as with a dose of 0
        knots = np.quantile(distinct, KNOT_QUANTILES[degrees])
    return knots.tolist()


def spline_basis(values: np.ndarray, knots: Sequence[float]) -> np.ndarray:
    """The columns of a natural cubic spline: cubic between the knots, and straight beyond the outer two.

    Parameters
    ----------
    values : ndarray of shape (n_rows,)
    knots : sequence of float

    Returns
    -------
    ndarray of shape (n_rows, max(len(knots) - 1, 1))
        The first column is `values` itself. All are in its units.
    """
    if not knots:
        return values[:, None]
    last = knots[-1]

    def truncated_cubic(knot: float) -> np.ndarray:
        return (np.maximum(values - knot, 0) ** 3 - np.maximum(values - last, 0) ** 3) / (last - knot)

    # Beyond the last knot these all have the same square term, so their differences are straight there.
    bends = [truncated_cubic(knot) - truncated_cubic(knots[-2]) for knot in knots[:-2]]
    return np.column_stack([values, *(bend / (last - knots[0]) for bend in bends)])
