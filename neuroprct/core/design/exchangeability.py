"""Which labels may trade places when there is nothing to find.

A permutation test is exact if the true labelling is one draw among equally likely ones. So a shuffle must
keep all that the labels have in common with the design, and break only their link with the features. Only the
target moves. Features, confounds and sites stay with their rows.

==========================  ==========================================================================
units                       how their labels move
==========================  ==========================================================================
one label each              `TradeUnits`: whole units trade labels, within strata of like confounds
both labels, 8 or more      `SwapLabels`: the two labels are swapped throughout a unit, or are not
both labels, otherwise      `ReorderBlocks`: blocks of rows, or single rows, change places in a unit
==========================  ==========================================================================
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from neuroprct.core.design.design import Design
from neuroprct.core.design.shuffles import ReorderBlocks, Shuffle, SwapLabels, TradeUnits
from neuroprct.core.design.strata import cut_into_strata, predicted_direction, predicted_target
from neuroprct.core.run import Run

LEAST_TO_SWAP = 8
"""Fewer units have too few ways to be swapped."""
LEAST_LABELLINGS = 20
"""With fewer, p cannot reach 0.05."""
LEAST_MOVABLE = 0.1
"""If the confounds leave a smaller share of the units free to change their label, they fix the target."""


@dataclass(frozen=True)
class Exchangeability:
    """The shuffles of one design. They serve the tests of scores, of clusters and of single features.

    Attributes
    ----------
    design : Design
    shuffles : list of Shuffle
        One for the units with a single label and one for those with both, where there are such units.
    """

    design: Design
    shuffles: list[Shuffle]

    @classmethod
    def of(cls, design: Design, run: Run) -> Exchangeability:
        """Work out the shuffles from the design alone.

        Parameters
        ----------
        design : Design
        run : Run
            Its seed breaks ties between units with equal confounds.
        """
        has_both = np.count_nonzero(design.class_counts, axis=1) > 1
        shuffles: list[Shuffle] = []
        if not has_both.all():
            shuffles.append(_between_units(design, np.flatnonzero(~has_both), run.stream("strata")))
        if has_both.any():
            shuffles.append(_within_units(design, np.flatnonzero(has_both), run.stream("strata", 1)))
        return cls(design, shuffles)

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """Draw one shuffle.

        Returns
        -------
        ndarray of shape (n_rows,)
            For each row, the row whose target it takes: `design.target.take` of this is the shuffled target.
        """
        source = np.arange(self.design.n_rows)
        for shuffle in self.shuffles:
            shuffle.apply(source, random)
        return source

    @property
    def obstacle(self) -> str | None:
        """Why this design allows no test, in a sentence; None if it allows one."""
        log_count = sum(shuffle.log_count for shuffle in self.shuffles)
        n_labellings = round(math.exp(min(log_count, 20)))
        if all(shuffle.has_mirror_image for shuffle in self.shuffles):
            n_labellings //= 2  # exchanging the two classes changes no score and no two-sided statistic
        n_movable = sum(shuffle.n_movable for shuffle in self.shuffles)
        too_few = n_labellings < LEAST_LABELLINGS
        if any(shuffle.follows_confounds for shuffle in self.shuffles):
            if too_few or n_movable < LEAST_MOVABLE * self.design.n_units:
                return (
                    f"The confounds or sites all but fix the target: only {n_movable} of the "
                    f"{self.design.n_units} units have a like unit to trade labels with. An effect of the "
                    "target cannot be told from theirs, so there are no p-values."
                )
        elif too_few:
            return (
                f"This design has too few distinct shuffles of its labels ({max(n_labellings, 1)}) for p to "
                "reach 0.05, so there are no p-values."
            )
        return None

    @property
    def caveat(self) -> str | None:
        """What no shuffle of this design can rule out, in a sentence; None if there is nothing."""
        sequences = [self.design.y[rows] for rows in self.design.rows_of_units(in_table_order=True)]
        with_both = [sequence for sequence in sequences if np.ptp(sequence.view(np.uint8))]
        # Only the order of the conditions counts, and not how long each lasted.
        orders = {sequence[_block_starts(sequence)].tobytes() for sequence in with_both}
        if len(with_both) < 2 or len(orders) > 1:
            return None
        return (
            "Every unit has its conditions in the same order in the table. If they were measured in that "
            "order, drift or practice would pass for an effect, and no shuffle can tell them apart."
        )

    def describe(self) -> str:
        """How the labels were shuffled, in sentences for a paper."""
        return " ".join(shuffle.describe() for shuffle in self.shuffles)


def _between_units(design: Design, units: np.ndarray, random: np.random.Generator) -> TradeUnits:
    all_rows = design.rows_of_units()
    rows = [all_rows[unit] for unit in units]
    labels = design.y[[own[0] for own in rows]]

    # A cell holds the units that share their site and every category.
    factors = [_indicators(keys) for keys in (design.sites, design.blocks) if keys is not None]
    confounds = design.confounds
    if confounds is not None:
        factors.append(confounds.values[:, confounds.category >= 0])
    by_row = np.column_stack([np.zeros(design.n_rows), *factors])
    by_unit = np.array([by_row[own].any(axis=0) for own in rows])
    cells = np.unique(by_unit, axis=0, return_inverse=True)[1].ravel()

    shared = ["site"] * (design.sites is not None) + ["fold"] * (design.blocks is not None)
    shared += ["categories"] * (confounds is not None and confounds.n_categories > design.has_site_term)

    score = np.zeros(len(units))
    has_numbers = confounds is not None and bool((confounds.category < 0).any())
    if confounds is not None and has_numbers:
        if design.sites is not None and not design.has_site_term:
            confounds = confounds.with_category(_indicators(design.sites))
        score = predicted_target(labels.astype(float), confounds.means(rows))
    strata = cut_into_strata(cells, score, random)
    return TradeUnits(rows, labels, strata, shared, has_numbers)


def _within_units(design: Design, units: np.ndarray, random: np.random.Generator) -> Shuffle:
    counts = design.class_counts[units]
    # A swap would turn a unit of 6 v 18 rows into one of 18 v 6, which is not the same design.
    lopsided = np.abs(counts[:, 1] - counts[:, 0]).sum() > counts.sum() / 5
    all_rows = design.rows_of_units()
    rows = [all_rows[unit] for unit in units]
    if (len(units) >= LEAST_TO_SWAP and not lopsided) or counts.max() == 1:
        negative = [own[~design.y[own]] for own in rows]
        positive = [own[design.y[own]] for own in rows]
        direction = None
        if design.confounds is not None:
            direction = predicted_direction(design.confounds.differences(positive, negative))
        if direction is None:
            return SwapLabels(negative, positive)
        strata = cut_into_strata(np.zeros(len(units)), np.abs(direction), random)
        return SwapLabels(negative, positive, direction > 0, strata)

    in_table_order = [np.sort(own) for own in rows]
    sequences = [design.y[own] for own in in_table_order]
    if not _come_in_blocks(sequences):
        return ReorderBlocks([list(own[:, None]) for own in rows], design.y)
    # Two blocks of one label that follow each other look like one. A length common to all parts them again.
    starts = [_block_starts(sequence) for sequence in sequences]
    length = int(np.gcd.reduce(np.concatenate([*starts, [len(own) for own in rows]])))
    if length > 1:
        starts = [np.arange(0, len(own), length) for own in rows]
    blocks = [np.split(own, cuts[1:]) for own, cuts in zip(in_table_order, starts, strict=True)]
    return ReorderBlocks(blocks, design.y)


def _come_in_blocks(sequences: list[np.ndarray]) -> bool:
    """Whether labels change less often than in random order, by a runs test over all units."""
    n_changes = sum(len(_block_starts(sequence)) - 1 for sequence in sequences)
    n = np.array([len(sequence) for sequence in sequences], float)
    n_positive = np.array([sequence.sum() for sequence in sequences])
    a = 2 * n_positive * (n - n_positive)
    expected = np.sum(a / n)
    variance = np.sum(a * (a - n) / (n**2 * (n - 1)))
    return bool(n_changes < expected - 2 * np.sqrt(variance))


def _block_starts(sequence: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.r_[True, sequence[1:] != sequence[:-1]])


def _indicators(keys: np.ndarray) -> np.ndarray:
    return keys[:, None] == np.unique(keys)
