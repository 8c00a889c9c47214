"""The three ways in which labels move in a permutation. `exchangeability` chooses among them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np


class Shuffle:
    """A way to move the labels of some units.

    Attributes
    ----------
    log_count : float
        The logarithm of the number of distinct labellings that it can give.
    n_movable : int
        The units whose labels it can change.
    has_mirror_image : bool
        Whether one of those labellings has every label of these units reversed.
    follows_confounds : bool
        Whether confounds or sites limit it.
    """

    log_count: float
    n_movable: int
    has_mirror_image: bool
    follows_confounds: bool = False

    def apply(self, source: np.ndarray, random: np.random.Generator) -> None:
        """Write into `source`, for each row of these units, the row whose target it takes."""
        raise NotImplementedError

    def describe(self) -> str:
        """What it does, in a sentence for a paper."""
        raise NotImplementedError


class TradeUnits(Shuffle):
    """Whole units trade labels within strata.

    Parameters
    ----------
    rows : list of ndarray
        The rows of each unit.
    labels : ndarray of shape (n_units,)
    strata : list of ndarray
        Indices into `rows`.
    shared : list of str
        What the units of a stratum have in common, for `describe`.
    matched_on_numbers : bool
        Whether they are also alike in the target that their confounds predict.
    """

    def __init__(
        self,
        rows: list[np.ndarray],
        labels: np.ndarray,
        strata: list[np.ndarray],
        shared: list[str],
        matched_on_numbers: bool,
    ) -> None:
        self._strata = _Strata(strata, labels)
        self._shared = shared
        self._matched_on_numbers = matched_on_numbers
        self._rows = np.concatenate(rows)
        self._sizes = np.array([len(own) for own in rows])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._unit_of_row = np.repeat(np.arange(len(rows)), self._sizes)
        self.log_count = self._strata.log_count
        self.n_movable = self._strata.n_movable
        self.has_mirror_image = all(2 * labels[stratum].sum() == len(stratum) for stratum in strata)
        self.follows_confounds = len(strata) > 1

    def apply(self, source: np.ndarray, random: np.random.Generator) -> None:
        donor = self._strata.permutation(random)[self._unit_of_row]
        # A unit's k-th row takes from its donor's k-th row. A donor with fewer rows lends them again.
        rank_in_unit = np.arange(len(self._rows)) - self._starts[self._unit_of_row]
        rank_in_donor = rank_in_unit % self._sizes[donor]
        source[self._rows] = self._rows[self._starts[donor] + rank_in_donor]

    def describe(self) -> str:
        sharing = f"shared their {' and '.join(self._shared)}"
        if self._matched_on_numbers:
            also = f"{sharing} and " if self._shared else ""
            among = f" within strata of about four that {also}were alike in what the confounds predicted"
        else:
            among = f" with others that {sharing}" if self._shared else ""
        return f"Units with one label exchanged labels whole{among}."


class SwapLabels(Shuffle):
    """The two labels are swapped throughout a unit, with chance 1/2. This keeps any pattern in time.

    Where a confound such as head motion goes with the label within units, free swaps would break that link.
    Units then trade, within strata, whether their labels agree with their confounds.

    Parameters
    ----------
    negative, positive : list of ndarray
        Each unit's rows of either label.
    agrees : ndarray of bool, of shape (n_units,), optional
        Whether each unit's confounds point to its true labels.
    strata : list of ndarray, optional
        Units whose confounds point about equally strongly.
    """

    def __init__(
        self,
        negative: list[np.ndarray],
        positive: list[np.ndarray],
        agrees: np.ndarray | None = None,
        strata: list[np.ndarray] | None = None,
    ) -> None:
        pairs = list(zip(negative, positive, strict=True))
        self._n_units = len(pairs)
        self._rows = np.concatenate([np.r_[one, other] for one, other in pairs])
        self._opposite_rows = np.concatenate(
            [np.r_[np.resize(other, len(one)), np.resize(one, len(other))] for one, other in pairs]
        )
        self._unit_of_row = np.repeat(np.arange(len(pairs)), [len(one) + len(other) for one, other in pairs])
        self._strata = None if agrees is None or strata is None else _Strata(strata, agrees)
        self.follows_confounds = self._strata is not None
        self.has_mirror_image = self._strata is None
        self.log_count = len(pairs) * math.log(2) if self._strata is None else self._strata.log_count
        self.n_movable = len(pairs) if self._strata is None else self._strata.n_movable

    def apply(self, source: np.ndarray, random: np.random.Generator) -> None:
        if self._strata is None:
            swapped = random.random(self._n_units) < 0.5
        else:
            agrees = self._strata.values
            swapped = agrees != agrees[self._strata.permutation(random)]
        source[self._rows] = np.where(swapped[self._unit_of_row], self._opposite_rows, self._rows)

    def describe(self) -> str:
        how = "so as to keep their link with the confounds" if self.follows_confounds else "with chance 1/2"
        return f"In each unit that had both labels, the two were swapped throughout or left alone, {how}."


class ReorderBlocks(Shuffle):
    """Within each unit, blocks of labels are laid over the rows in a new order.

    Parameters
    ----------
    blocks : list of list of ndarray
        For each unit, the rows of each of its blocks, which may be single rows.
    labels : ndarray of shape (n_rows,)
    """

    def __init__(self, blocks: list[list[np.ndarray]], labels: np.ndarray) -> None:
        every_block = [block for own in blocks for block in own]
        self._rows = np.concatenate(every_block)
        self._block_of_row = np.repeat(np.arange(len(every_block)), [len(block) for block in every_block])
        self._unit_of_row = np.repeat(np.arange(len(blocks)), [sum(map(len, own)) for own in blocks])
        self._n_blocks = len(every_block)
        kinds = [[(labels[block[0]], len(block)) for block in own] for own in blocks]
        self.log_count = sum(_log_arrangements(own) for own in kinds)
        self.n_movable = len(blocks)
        self.has_mirror_image = all(
            Counter(own) == Counter((not label, length) for label, length in own) for own in kinds
        )

    def apply(self, source: np.ndarray, random: np.random.Generator) -> None:
        key_of_row = random.random(self._n_blocks)[self._block_of_row]
        # The sort is stable, so each block's rows stay together.
        source[self._rows] = self._rows[np.lexsort((key_of_row, self._unit_of_row))]

    def describe(self) -> str:
        what = "labels were" if self._n_blocks == len(self._rows) else "whole blocks of labels were"
        return f"In each unit that had both labels, {what} shuffled among its rows."


@dataclass(frozen=True)
class _Strata:
    """Sets of units, and a value for each unit that is permuted within them."""

    members: list[np.ndarray]
    values: np.ndarray

    @property
    def log_count(self) -> float:
        return sum(_log_arrangements(self.values[stratum].tolist()) for stratum in self.members)

    @property
    def n_movable(self) -> int:
        return sum(len(stratum) for stratum in self.members if len(set(self.values[stratum])) > 1)

    def permutation(self, random: np.random.Generator) -> np.ndarray:
        """For each unit, a donor from its own stratum."""
        units = np.concatenate(self.members)
        stratum_of_unit = np.repeat(np.arange(len(self.members)), [len(stratum) for stratum in self.members])
        donors = np.empty(len(units), int)
        donors[units] = units[np.lexsort((random.random(len(units)), stratum_of_unit))]
        return donors


def _log_arrangements(items: Iterable[Hashable]) -> float:
    """The logarithm of the number of distinct orders of some items: the multinomial coefficient."""
    counts = Counter(items).values()
    return math.lgamma(sum(counts) + 1) - sum(math.lgamma(count + 1) for count in counts)
