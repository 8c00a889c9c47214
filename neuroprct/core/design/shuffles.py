"""The ways in which labels or values change rows in a permutation. `exchangeability` chooses among them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np


class Shuffle:
    """A way to move the target of some units.

    Attributes
    ----------
    log_count : float
        The logarithm of the number of distinct labellings that it can give.
    n_movable : int
        The units whose target it can change.
    n_equivalent : int
        How many of those labellings differ from any one of them only in the names of the classes, or in the
        sign of a number. They give the same scores and two-sided statistics.
    follows_confounds : bool
        Whether confounds or sites limit it.
    """

    log_count: float
    n_movable: int
    n_equivalent: int = 1
    follows_confounds: bool = False

    def apply(self, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A copy of the (n_rows,) `values`, in which those of these units are shuffled."""
        raise NotImplementedError

    def describe(self) -> str:
        """What it does, in a sentence for a paper."""
        raise NotImplementedError


class TradeUnits(Shuffle):
    """Whole units trade labels, or values, within strata.

    Parameters
    ----------
    rows : list of ndarray
        The rows of each unit.
    labels : ndarray of shape (n_units,)
        Floats stand for the values of a number.
    strata : list of ndarray
        Indices into `rows`.
    shared : list of str
        What the units of a stratum have in common, for `describe`.
    predictors : list of str
        What they were also matched on, through the target that it predicts.
    """

    def __init__(
        self,
        rows: list[np.ndarray],
        labels: np.ndarray,
        strata: list[np.ndarray],
        shared: list[str],
        predictors: list[str],
    ) -> None:
        self._units = LendingSets(rows)
        self._strata = _Strata(strata, labels)
        self._shared = shared
        self._predictors = predictors
        self._is_number = labels.dtype.kind == "f"
        self.log_count = self._strata.log_count
        self.n_movable = self._strata.n_movable
        self.follows_confounds = len(strata) > 1
        if not self._is_number:
            self.n_equivalent = _n_renamings(
                (labels[unit], number) for number, stratum in enumerate(strata) for unit in stratum
            )

    def apply(self, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return self._units.taken_from(self._strata.permutation(random), values)

    def describe(self) -> str:
        what = "Units exchanged their values" if self._is_number else "Units with one label exchanged labels"
        return f"{what} whole{self._among()}."

    def _among(self) -> str:
        sharing = f"shared their {' and '.join(self._shared)}"
        if not self._predictors:
            return f" with others that {sharing}" if self._shared else ""
        also = f"{sharing} and " if self._shared else ""
        predictors = " and ".join(self._predictors)
        return f" within strata of about four that {also}were alike in what {predictors} predicted"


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
        self._n_units = len(negative)
        # Sets 2u and 2u + 1 are the negative and the positive rows of unit u.
        self._sets = LendingSets([rows for pair in zip(negative, positive, strict=True) for rows in pair])
        self._strata = None if agrees is None or strata is None else _Strata(strata, agrees)
        self.follows_confounds = self._strata is not None
        self.n_equivalent = 2 if self._strata is None else 1
        self.log_count = self._n_units * math.log(2) if self._strata is None else self._strata.log_count
        self.n_movable = self._n_units if self._strata is None else self._strata.n_movable

    def apply(self, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        if self._strata is None:
            swapped = random.random(self._n_units) < 0.5
        else:
            agrees = self._strata.values
            swapped = agrees != agrees[self._strata.permutation(random)]
        own = np.arange(2 * self._n_units).reshape(-1, 2)
        donors = np.where(swapped[:, None], own[:, ::-1], own)
        return self._sets.taken_from(donors.ravel(), values)

    def describe(self) -> str:
        how = "so as to keep their link with the confounds" if self.follows_confounds else "with chance 1/2"
        return f"In each unit that had both labels, the two were swapped throughout or left alone, {how}."


class PermuteLabels(Shuffle):
    """A unit's labels are permuted throughout it: `SwapLabels` for three or more classes.

    Where a confound goes with the label within units, each unit's labels are ranked by that confound, and
    units trade their rankings within strata.

    Parameters
    ----------
    rows : list of dict
        For each unit, the rows of each of its labels. With `strata`, they are in the order of their ranks.
    strata : list of ndarray, optional
        Units that have the same labels, and whose confounds differ about equally between them.
    """

    def __init__(self, rows: list[dict[int, np.ndarray]], strata: list[np.ndarray] | None = None) -> None:
        self._sets = LendingSets([own for unit in rows for own in unit.values()])
        self._n_labels = np.array([len(unit) for unit in rows])
        self._unit_of_set = np.repeat(np.arange(len(rows)), self._n_labels)
        self._labels = np.array([label for unit in rows for label in unit])
        self._strata = None
        if strata is None:
            self.log_count = sum(_log_arrangements(unit.keys()) for unit in rows)
            self.n_movable = len(rows)
            self.n_equivalent = _n_renamings(zip(self._labels, self._unit_of_set, strict=True))
        else:
            rankings = np.unique([str(list(unit)) for unit in rows], return_inverse=True)[1]
            self._strata = _Strata(strata, rankings)
            self.log_count = self._strata.log_count
            self.n_movable = self._strata.n_movable
            self.follows_confounds = True

    def apply(self, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        unit = self._unit_of_set
        if self._strata is None:
            return self._sets.taken_from(np.lexsort((random.random(len(unit)), unit)), values)
        first_set = np.cumsum(self._n_labels) - self._n_labels
        rank = np.arange(len(unit)) - first_set[unit]
        new_labels = self._labels[first_set[self._strata.permutation(random)[unit]] + rank]
        # Each set takes from the set of its own unit that had its new label.
        donors = np.empty(len(unit), int)
        donors[np.lexsort((new_labels, unit))] = np.lexsort((self._labels, unit))
        return self._sets.taken_from(donors, values)

    def describe(self) -> str:
        how = ", so as to keep their link with the confounds" if self.follows_confounds else ""
        return f"In each unit that had several labels, these were permuted throughout the unit{how}."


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
        self._n_classes = len(np.unique(labels))
        kinds = [[(labels[block[0]], len(block)) for block in own] for own in blocks]
        self.log_count = sum(_log_arrangements(own) for own in kinds)
        self.n_movable = len(blocks)
        self.n_equivalent = _n_renamings(
            (label, (unit, length)) for unit, own in enumerate(kinds) for label, length in own
        )

    def apply(self, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        key_of_row = random.random(self._n_blocks)[self._block_of_row]
        shuffled = values.copy()
        # The sort is stable, so each block's rows stay together.
        shuffled[self._rows] = values[self._rows[np.lexsort((key_of_row, self._unit_of_row))]]
        return shuffled

    def describe(self) -> str:
        what = "labels were" if self._n_blocks == len(self._rows) else "whole blocks of labels were"
        how_many = "both" if self._n_classes == 2 else "several"
        return f"In each unit that had {how_many} labels, {what} shuffled among its rows."


class LendingSets:
    """Sets of rows that take their values from one another."""

    def __init__(self, sets: list[np.ndarray]) -> None:
        self._rows = np.concatenate(sets)
        self._sizes = np.array([len(own) for own in sets])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._set_of_row = np.repeat(np.arange(len(sets)), self._sizes)

    def taken_from(self, donors: np.ndarray, values: np.ndarray) -> np.ndarray:
        """A copy of the (n_rows,) `values`, in which set i has those of set `donors[i]`."""
        donor = donors[self._set_of_row]
        # A set's k-th row takes from its donor's k-th row. A donor with fewer rows lends them again.
        rank_in_set = np.arange(len(self._rows)) - self._starts[self._set_of_row]
        rank_in_donor = rank_in_set % self._sizes[donor]
        shuffled = values.copy()
        shuffled[self._rows] = values[self._rows[self._starts[donor] + rank_in_donor]]
        return shuffled

    def means(self, values: np.ndarray) -> np.ndarray:
        """(n_sets,) each set's mean of the (n_rows,) `values` that are not NaN."""
        own = values[self._rows]
        totals = np.bincount(self._set_of_row, np.nan_to_num(own))
        with np.errstate(invalid="ignore"):
            return totals / np.bincount(self._set_of_row, ~np.isnan(own))

    def to_rows(self, by_set: np.ndarray) -> np.ndarray:
        """(n_rows,) the value of each row's set. Every row must be in one."""
        by_row = np.empty(len(self._rows))
        by_row[self._rows] = by_set[self._set_of_row]
        return by_row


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


def _n_renamings(occurrences: Iterable[tuple[Hashable, Hashable]]) -> int:
    """The ways in which classes can exchange names, so that each (label, place) occurs as often as before."""
    places: dict[Hashable, Counter[Hashable]] = {}
    for label, place in occurrences:
        places.setdefault(label, Counter())[place] += 1
    alike = Counter(frozenset(own.items()) for own in places.values())
    return math.prod(math.factorial(n_classes) for n_classes in alike.values())
