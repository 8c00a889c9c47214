"""Weighted sums of a block's rows, over many sets of units at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from neuroprct.core.folds import Pool
from neuroprct.core.sums import kernels
from neuroprct.core.sums.subset_sums import LANES, subset_sums, table_entries


@dataclass(frozen=True)
class _Channel:
    """The `rows` whose weight is not zero, their `weights`, and the subtotal that each adds to.

    `entries` tells `subset_sums` which subtotals each set takes.
    """

    rows: np.ndarray
    weights: np.ndarray
    subtotal_of_row: np.ndarray
    n_subtotals: int
    entries: np.ndarray | None = None


class SetSums:
    """Sums over each of some sets of units.

    Rows are first added into *subtotals*, of rows that every set takes or leaves together. A set's sum is
    then made of its own subtotals alone. Subtracting the other units from a grand total would be simpler, but
    their rounding error would stay behind, and for a held-out unit that is a leak.

    Parameters
    ----------
    pool : Pool
    members : ndarray of bool, of shape (n_sets, n_pool_units)
    weights : ndarray of shape (n_channels, n_rows)
    squared : int
        The channel that sums the squares of the values.
    """

    def __init__(self, pool: Pool, members: np.ndarray, weights: np.ndarray, squared: int) -> None:
        self._members = members
        self._squared = squared
        self._left_out: np.ndarray | None = None

        n_sets, n_units = members.shape
        subtotal_of_unit: np.ndarray = np.arange(n_units)
        if n_sets == 1:
            subtotal_of_unit = np.where(members[0], 0, -1)
        elif members.sum(axis=1).min() >= n_units - 1:
            # Leave-one-out. The units that no set leaves out share subtotal 0.
            ever_left_out = ~members.all(axis=0)
            subtotal_of_unit = np.cumsum(ever_left_out) * ever_left_out
            self._left_out = np.where(members.all(axis=1), -1, subtotal_of_unit[members.argmin(axis=1)])
            self._by_left_out = np.argsort(self._left_out)
        subtotal_of_row = np.where(pool.place >= 0, subtotal_of_unit[pool.place], -1)
        self._channels = [self._plan(own, subtotal_of_row) for own in weights]

    def _plan(self, weights: np.ndarray, subtotal_of_row: np.ndarray) -> _Channel:
        rows = np.flatnonzero((subtotal_of_row >= 0) & (weights != 0))
        if len(self._members) == 1 or self._left_out is not None:
            return _Channel(rows, weights[rows], subtotal_of_row[rows], max(subtotal_of_row.max(), 0) + 1)
        # A class or a site has only some of the units, and the others need not be added.
        units, places = np.unique(subtotal_of_row[rows], return_inverse=True)
        return _Channel(rows, weights[rows], places, len(units), table_entries(self._members[:, units]))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Turn (n_rows, n_columns) float64 values into (n_channels, n_sets, n_columns) sums."""
        width = values.shape[1]
        padded_width = width + -width % LANES
        sums = np.empty((len(self._channels), len(self._members), padded_width))
        for number, (channel, out) in enumerate(zip(self._channels, sums, strict=True)):
            subtotals = out if len(out) == 1 else np.empty((channel.n_subtotals, padded_width))
            is_squared = number == self._squared
            kernels.add_rows(
                values, channel.rows, channel.weights, is_squared, channel.subtotal_of_row, subtotals
            )
            if self._left_out is not None:
                kernels.sum_all_but_one(subtotals, self._left_out, self._by_left_out, out)
            elif channel.entries is not None:
                subset_sums(subtotals, channel.entries, out)
        return np.ascontiguousarray(sums[:, :, :width])
