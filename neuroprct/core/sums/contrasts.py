"""How every kind of target becomes the one statistic: the difference between two sides, over sqrt(W).

- Two classes are the sides.
- Of K classes, the last is the positive side and all the others are the negative one. The differences among
  those others are K - 2 *further* contrasts, whose sums of squares move from W to the explained part.
- A number acts as two equal classes, one SD below its mean and one above. Their difference d is twice the
  slope on the standardised number, and h d^2 with h = n / 4 is the sum of squares that the slope explains.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from neuroprct.core.adjust.confounds import NEGLIGIBLE
from neuroprct.core.design import Number
from neuroprct.core.folds import Pool


@dataclass(frozen=True)
class Contrasts:
    """The target's side of the sums, for some sets of rows.

    Attributes
    ----------
    weights : ndarray of shape (n_contrasts, n_rows)
        Each row's weight in the positive sum, and then in the sums of the classes 1 to K - 2.
    counts : ndarray of shape (n_sets, 2)
        The rows on the negative side, and on the positive.
    further_counts : ndarray of shape (n_sets, n_contrasts - 1)
        The rows of the classes 1 to K - 2.
    standardising : ndarray of shape (n_sets, 2), or empty for classes
        The mean of a number's `weights` in each set, and 1 / (2 SD).
    """

    weights: np.ndarray
    counts: np.ndarray
    further_counts: np.ndarray
    standardising: np.ndarray

    @classmethod
    def of(cls, pool: Pool, members: np.ndarray) -> Contrasts:
        """Work them out for sets of units, given as (n_sets, n_pool_units) booleans."""
        target = pool.cohort.design.target
        class_sizes = members.astype(np.float64) @ pool.counts
        size = class_sizes.sum(axis=1)
        if isinstance(target, Number):
            return cls._of_number(target.values, pool, members, size)
        last = target.n_classes - 1
        weights = target.classes == np.array([last, *range(1, last)])[:, None]
        counts = np.column_stack([size - class_sizes[:, last], class_sizes[:, last]])
        return cls(weights, counts, class_sizes[:, 1:last].copy(), np.empty((0, 2)))

    @classmethod
    def _of_number(cls, values: np.ndarray, pool: Pool, members: np.ndarray, size: np.ndarray) -> Contrasts:
        centred = values - np.median(values[pool.rows])
        # The negative weight is 1 less this one, so it must not be huge. A power of 2 changes no digit.
        weights = np.ldexp(centred, -np.frexp(np.abs(centred[pool.rows]).max())[1])
        inside = pool.inside(members)
        mean = inside @ weights / size
        variance = np.sum(inside * np.square(weights - mean[:, None]), axis=1) / size
        varies = variance > NEGLIGIBLE * mean**2
        half_per_sd = np.divide(0.5, np.sqrt(variance), out=np.zeros(len(size)), where=varies)
        counts = np.column_stack([size / 2, size / 2])
        return cls(weights[None], counts, np.empty((len(size), 0)), np.column_stack([mean, half_per_sd]))
