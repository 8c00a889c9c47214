"""Cross-validation inside each fold of a pool, on models that the folds share.

The pool is cut into parts once. A fold that holds out a unit tests each part in turn, less that unit, on
a model trained without that part *and without the held-out unit's part*. With five parts, fifteen models
then serve every leave-one-out fold, and none that a fold uses has seen its held-out unit.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.errors import InputError
from neuroprct.core.folds import Fold, Pool

Split = tuple[np.ndarray, np.ndarray]
"""Training and test rows, as masks of the cohort's rows."""


def split_pool(pool: Pool, cv: Any) -> list[Split]:
    """`cv` is a number of parts, a scikit-learn splitter, or a list of (train, test) rows of the cohort."""
    cohort, inside = pool.cohort, pool.place >= 0
    if isinstance(cv, int | np.integer):
        part_of = _stratified_parts(pool, int(cv))[pool.place]
        return [(inside & (part_of != part), inside & (part_of == part)) for part in range(cv)]
    try:
        if hasattr(cv, "split"):
            rows = cohort.design.row_order[inside[cohort.design.row_order]]
            pairs = cv.split(
                rows[:, None], cohort.design.y[rows], cohort.design.units[rows] if takes_groups(cv) else None
            )
            cv = [(rows[train], rows[test]) for train, test in pairs]
        splits = [
            (inside & cohort.design.mask(train), inside & cohort.design.mask(test)) for train, test in cv
        ]
    except (ValueError, IndexError, TypeError) as error:
        raise InputError(f"cv does not fit these {len(pool.rows)} rows: {error}") from None
    if any(np.isin(cohort.design.units[train], cohort.design.units[test]).any() for train, test in splits):
        raise InputError(
            "cv splits a unit between training and test, which would inflate the accuracies. "
            "Give a number of folds, or a splitter that keeps each group together."
        )
    return [
        (inside & np.isin(cohort.design.units, cohort.design.units[train]), test) for train, test in splits
    ]


def takes_groups(splitter: Any) -> bool:
    """scikit-learn's splitters warn of groups that they ignore."""
    routing = getattr(splitter, "get_metadata_routing", None)
    return routing is None or bool(routing().consumes("split", ["groups"]))


def _stratified_parts(pool: Pool, n_parts: int) -> np.ndarray:
    """Each unit's part: what scikit-learn's `StratifiedKFold` gives for the units in the order of their ids.

    That class itself refuses strata with fewer units than parts, which paired designs often have.
    """
    strata = [np.flatnonzero(pool.strata == stratum) for stratum in np.unique(pool.strata)]
    parts, dealt = np.empty(len(pool.units), int), 0
    for units in sorted(strata, key=lambda units: pool.units[units[0]]):
        parts[units] = np.sort((dealt + np.arange(len(units))) % n_parts)
        dealt += len(units)
    return parts


@dataclass(frozen=True)
class InnerSplits:
    """The distinct models that some folds need. A *prediction* is one model's verdict on one of its `tests`.

    Attributes
    ----------
    trains, tests : by model, its rows, in the cohort's `row_order`.
    by_fold : for each fold and each of its splits, the numbers of the predictions that it counts.
    """

    pool: Pool
    trains: list[np.ndarray]
    tests: list[np.ndarray]
    by_fold: list[list[np.ndarray]]

    @classmethod
    def of(cls, cohort: Cohort, folds: Sequence[Fold], cv: Any) -> InnerSplits:
        # Users' own splits know nothing of matched sets, and may part them.
        pool = Pool.of(cohort, folds) if isinstance(cv, int | np.integer) else Pool(cohort, folds[0].pool)
        splits = split_pool(pool, cv)
        by_fold = [_own_splits(cohort, fold, splits) for fold in folds]
        models: dict[bytes, Split] = {}
        for train, test in (split for own in by_fold for split in own):
            models[train.tobytes()] = train, test | models.get(train.tobytes(), (train, test))[1]

        order, numbers, count = cohort.design.row_order, {}, 0
        trains, tests = ([order[masks[side][order]] for masks in models.values()] for side in (0, 1))
        for key, rows in zip(models, tests, strict=True):
            numbers[key] = np.full(cohort.n_rows, -1)
            numbers[key][rows] = count + np.arange(len(rows))
            count += len(rows)
        counted = [[numbers[train.tobytes()][test] for train, test in own] for own in by_fold]
        return cls(pool, trains, tests, counted)

    @property
    def truth(self) -> np.ndarray:
        """The right answer to each prediction."""
        return self.pool.cohort.design.y[np.concatenate(self.tests)]


def _own_splits(cohort: Cohort, fold: Fold, splits: Sequence[Split]) -> list[Split]:
    """The pool's splits as one fold may use them. Those that cannot train on both classes are left out."""
    own = cohort.design.mask(fold.train)
    held = cohort.design.mask(fold.pool) & ~own
    unaware = next((train for train, _ in splits if held.any() and not (train & held).any()), own)

    def smaller_class(rows: np.ndarray) -> int:
        counts = cohort.design.count_classes(rows)
        return int(min(np.count_nonzero(counts[:, 0]), np.count_nonzero(counts[:, 1])))

    usable = []
    for train, test in splits:
        # Sharing gives way where it would leave too little to train on.
        train = train & (unaware if smaller_class(train & unaware) >= 2 else own)
        if smaller_class(train) and (test & own).any():
            usable.append((train, test & own))
    if not usable:
        raise InputError("cv leaves no fold that trains on both classes. Use more folds, or more units.")
    return usable
