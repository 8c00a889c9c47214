"""Weighted sums of the rows of a few columns, over many sets of units at once.

Rows are first added into *subtotals*, of rows that every set takes or leaves together. A set's sum is then
made of its own subtotals alone. Subtracting the other units from a grand total would be simpler, but their
rounding error would stay behind, and for a held-out unit that is a leak. There are two ways to combine them:

- Sets that leave out at most one unit add the subtotals before it to those after it.
- Other sets, such as half-samples, could take a product with 0/1 indicators, but that multiplies by 0 and 1.
  Tabulating the 16 subsets of every four subtotals, and adding one entry for each four, is several times as
  fast as BLAS.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from neuroprct.core.compiled import inlined, kernel
from neuroprct.core.folds import Pool
from neuroprct.core.sums.lanes import LANES, load, store, zeros

NEGATIVE, POSITIVE, SQUARES, CROSS = range(4)
"""The channels of the sums: negative rows, positive rows, squares, and then confounds and further classes."""

GROUP = 4
"""Subtotals whose subsets are tabulated together."""
TABLE_GROUPS = 16
"""Groups tabulated at a time, so that the table stays in the fastest cache."""


class SetSums(NamedTuple):
    """Which rows go into each subtotal, and which subtotals into each set's sum.

    Attributes
    ----------
    weights : ndarray of shape (n_channels, n_rows)
    rows : ndarray of shape (n_channels, n_rows)
        Each channel's rows whose weight is not zero, subtotal after subtotal.
    starts : ndarray of shape (n_channels, n_subtotals + 1)
        Where each subtotal starts among those.
    n_subtotals : ndarray of shape (n_channels,)
        A class or a site has only some of the units, and a table needs no others.
    left_out : ndarray of shape (n_sets,)
        The subtotal that each set leaves out. Empty where some set leaves out several.
    entries : ndarray of shape (n_channels, n_sets, n_groups)
        Otherwise, where in the table each set finds its part of each group.
    """

    weights: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    n_subtotals: np.ndarray
    left_out: np.ndarray
    entries: np.ndarray

    @classmethod
    def of(cls, pool: Pool, members: np.ndarray, weights: np.ndarray) -> SetSums:
        """Plan the sums.

        Parameters
        ----------
        pool : Pool
        members : ndarray of bool, of shape (n_sets, n_pool_units)
        weights : ndarray of shape (n_channels, n_rows)
        """
        subtotal_of_unit: np.ndarray = np.arange(members.shape[1])
        left_out = np.empty(0, np.int64)
        if len(members) == 1:
            subtotal_of_unit = members[0].astype(np.int64) - 1  # one subtotal, and -1 outside the set
            left_out = np.ones(1, np.int64)
        elif members.sum(axis=1).min() >= members.shape[1] - 1:
            # The units that no set leaves out share subtotal 0. A set of all leaves out an empty last one.
            ever_left_out = ~members.all(axis=0)
            subtotal_of_unit = np.cumsum(ever_left_out) * ever_left_out
            empty = subtotal_of_unit.max() + 1
            left_out = np.where(members.all(axis=1), empty, subtotal_of_unit[members.argmin(axis=1)])
        subtotal_of_row = np.where(pool.place >= 0, subtotal_of_unit[pool.place], -1)
        by_subtotal = subtotal_of_row.argsort(kind="stable")

        tabulated = np.ascontiguousarray(members[:0] if len(left_out) else members)
        rows, starts, n_subtotals, entries = _plan(weights, subtotal_of_row, by_subtotal, tabulated)
        return cls(weights, rows, starts, n_subtotals, left_out, entries)


@kernel
def _plan(
    weights: np.ndarray, subtotal_of_row: np.ndarray, by_subtotal: np.ndarray, tabulated: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The `rows`, `starts`, `n_subtotals` and `entries` of `SetSums`, given the members of tabulated sets."""
    n_channels, n_rows = weights.shape
    most_subtotals = subtotal_of_row[by_subtotal[-1]] + 2
    rows = np.zeros((n_channels, n_rows), np.int64)
    starts = np.zeros((n_channels, most_subtotals + 1), np.int64)
    n_subtotals = np.zeros(n_channels, np.int64)
    entries = np.zeros((n_channels, len(tabulated), most_subtotals // GROUP + 1), np.uint16)
    for channel in range(n_channels):
        n_listed = position = 0
        for subtotal in range(most_subtotals):
            while position < n_rows and subtotal_of_row[by_subtotal[position]] <= subtotal:
                row = by_subtotal[position]
                position += 1
                if subtotal_of_row[row] == subtotal and weights[channel, row] != 0:
                    rows[channel, n_listed] = row
                    n_listed += 1
            number = n_subtotals[channel]
            if len(tabulated) and n_listed == starts[channel, number]:
                continue
            starts[channel, number + 1] = n_listed
            n_subtotals[channel] += 1
            # Read as a binary number, a set's membership of a group is its entry in that group's subsets.
            group, digit = divmod(number, GROUP)
            group_start = 0 if digit else (group % TABLE_GROUPS) << GROUP
            for index in range(len(tabulated)):
                entry = group_start + (tabulated[index, subtotal] << digit)
                entries[channel, index, group] += LANES * entry
    return rows, starts, n_subtotals, entries


@inlined
def table_length(plan: SetSums) -> int:
    """The rows of the `table` that `add_up` works in."""
    return 2 * plan.starts.shape[1] if len(plan.left_out) else TABLE_GROUPS << GROUP


@kernel
def add_up(values: np.ndarray, plan: SetSums, table: np.ndarray, sums: np.ndarray) -> None:
    """Write the sums of every channel over every set.

    Parameters
    ----------
    values : ndarray of shape (n_rows, LANES)
    plan : SetSums
    table : ndarray of shape (table_length(plan), LANES)
        Room to work in.
    sums : ndarray of shape (n_channels, n_sets, LANES)
    """
    weights, rows, starts, n_subtotals, left_out, entries = plan
    for channel in range(len(sums)):
        count = n_subtotals[channel]
        if len(left_out):
            # Row k of the table gets the sum of the subtotals before k, and row count + k of those after.
            before = after = zeros()
            for number in range(count):
                subtotal = _subtotal(values, weights, rows, starts, channel, number)
                store(table, number, before)
                store(table, count + number, subtotal)
                before += subtotal
            for number in range(count - 1, -1, -1):
                subtotal = load(table, count + number)
                store(table, count + number, after)
                after += subtotal
            for index in range(len(left_out)):
                number = left_out[index]
                store(sums, (channel, index), load(table, number) + load(table, count + number))
            continue

        for first in range(0, max(count, 1), GROUP * TABLE_GROUPS):
            stop = min(first + GROUP * TABLE_GROUPS, count)
            for number in range(first, stop):
                subtotal = _subtotal(values, weights, rows, starts, channel, number)
                # The subsets with this subtotal are those tabulated so far, each plus the subtotal. A
                # group's first entry, the empty subset, stays zero.
                start = ((number - first) // GROUP) << GROUP
                n_known = 1 << number % GROUP
                for entry in range(start, start + n_known):
                    store(table, entry + n_known, load(table, entry) + subtotal)
            _add_entries(table, entries, channel, first // GROUP, (stop + GROUP - 1) // GROUP, sums)


@inlined
def _subtotal(
    values: np.ndarray, weights: np.ndarray, rows: np.ndarray, starts: np.ndarray, channel: int, number: int
) -> Any:
    total = zeros()
    for position in range(starts[channel, np.uint64(number)], starts[channel, np.uint64(number + 1)]):
        row = np.uint64(rows[channel, np.uint64(position)])
        value = load(values, row)
        total += value * value if channel == SQUARES else value * weights[channel, row]
    return total


@inlined
def _add_entries(
    table: np.ndarray, entries: np.ndarray, channel: int, first: int, stop: int, sums: np.ndarray
) -> None:
    """Add each set's entries for the groups from `first` to `stop`. Group 0 starts the sums afresh."""
    last_set = sums.shape[1] - 1
    # Four sets at a time keep the processor's adders busy. The last may be done more than once.
    for a in range(0, last_set + 1, 4):
        b = np.uint64(min(a + 1, last_set))
        c = np.uint64(min(a + 2, last_set))
        d = np.uint64(min(a + 3, last_set))
        sum_a = load(sums, (channel, a)) if first else zeros()
        sum_b = load(sums, (channel, b)) if first else zeros()
        sum_c = load(sums, (channel, c)) if first else zeros()
        sum_d = load(sums, (channel, d)) if first else zeros()
        for group in range(np.uint64(first), np.uint64(stop)):
            sum_a += load(table, (0, entries[channel, np.uint64(a), group]))
            sum_b += load(table, (0, entries[channel, b, group]))
            sum_c += load(table, (0, entries[channel, c, group]))
            sum_d += load(table, (0, entries[channel, d, group]))
        store(sums, (channel, a), sum_a)
        store(sums, (channel, b), sum_b)
        store(sums, (channel, c), sum_c)
        store(sums, (channel, d), sum_d)
