"""Cross-validation inside each fold of a pool, on models that the folds share.

The pool is cut into parts once. A fold that holds out a unit tests each part in turn, less that unit, on
a model trained without that part *and without the held-out unit's part*. With five parts, fifteen models
then serve every leave-one-out fold, and none that a fold uses has seen its held-out unit.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import NUMBER, TWO_CLASSES, Design
from neuroprct.core.errors import InputError
from neuroprct.core.folds import Fold, Pool, splitter_splits


class SplitMasks(NamedTuple):
    """Training and test rows, each as (rows of the cohort,) booleans."""

    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class InnerSplits:
    """The distinct models that some folds need.

    A *prediction* is one model's decision on one of its test rows. Predictions are numbered as the rows
    of `np.concatenate(tests)`.

    Attributes
    ----------
    trains, tests : by model, its rows, in the design's `row_order`.
    by_fold : for each fold and each of its splits, the numbers of the predictions that it counts.
    """

    pool: Pool
    trains: list[np.ndarray]
    tests: list[np.ndarray]
    by_fold: list[list[np.ndarray]]

    @classmethod
    def of(cls, cohort: Cohort, folds: Sequence[Fold], cv: Any) -> InnerSplits:
        """Split the training rows of each fold.

        Parameters
        ----------
        cohort, folds : the data, and folds that share a pool.
        cv : a number of parts, a scikit-learn splitter, or a list of (train, test) rows of the cohort.

        Returns
        -------
        InnerSplits
        """
        design = cohort.design
        if isinstance(cv, int | np.integer):
            pool = Pool.of(cohort, folds)
            pool_splits = _stratified_splits(pool, int(cv))
        else:
            # Users' own splits know nothing of matched sets, and may part them.
            pool = Pool(cohort, folds[0].pool)
            pool_splits = _custom_splits(pool, cv)
        splits_by_fold = [_splits_of_fold(design, fold, pool_splits) for fold in folds]

        # Splits with the same training rows are one model, which predicts the test rows of them all.
        models: dict[bytes, SplitMasks] = {}
        for splits in splits_by_fold:
            for split in splits:
                key = split.train.tobytes()
                so_far = models.get(key, split)
                models[key] = SplitMasks(split.train, split.test | so_far.test)
        trains = [design.in_order(model.train) for model in models.values()]
        tests = [design.in_order(model.test) for model in models.values()]

        prediction_of_row = {}
        n_predictions = 0
        for key, rows in zip(models, tests, strict=True):
            prediction_of_row[key] = np.full(cohort.n_rows, -1)
            prediction_of_row[key][rows] = n_predictions + np.arange(len(rows))
            n_predictions += len(rows)
        by_fold = [
            [prediction_of_row[split.train.tobytes()][split.test] for split in splits]
            for splits in splits_by_fold
        ]
        return cls(pool, trains, tests, by_fold)

    @property
    def truth(self) -> np.ndarray:
        """(predictions,) the right answer to each."""
        return self.pool.cohort.design.y[np.concatenate(self.tests)]


def _stratified_splits(pool: Pool, n_parts: int) -> list[SplitMasks]:
    """What scikit-learn's unshuffled `StratifiedKFold` gives for the units, in the order of their ids.

    That class itself refuses strata with fewer units than parts, which paired designs often have. It differs
    from `Pool.deal` in that strata take their turns in the order in which they first appear.
    """
    strata = [np.flatnonzero(pool.strata == stratum) for stratum in np.unique(pool.strata)]
    part_of_unit = np.empty(len(pool.units), int)
    n_placed = 0
    for units in sorted(strata, key=lambda units: pool.units[units[0]]):
        # Going round the parts sets how many units each gets. Sorting makes those units consecutive.
        turns = n_placed + np.arange(len(units))
        part_of_unit[units] = np.sort(turns % n_parts)
        n_placed += len(units)

    in_pool = pool.place >= 0
    part_of_row = part_of_unit[pool.place]
    return [
        SplitMasks(in_pool & (part_of_row != part), in_pool & (part_of_row == part))
        for part in range(n_parts)
    ]


def _custom_splits(pool: Pool, cv: Any) -> list[SplitMasks]:
    """A user's splits, within the pool. A unit that trains at all trains with all its rows."""
    design = pool.cohort.design
    in_pool = pool.place >= 0
    try:
        given = [
            SplitMasks(in_pool & design.mask(train), in_pool & design.mask(test))
            for train, test in splitter_splits(cv, design, design.in_order(pool.rows))
        ]
    except (ValueError, IndexError, TypeError) as error:
        raise InputError(f"cv does not fit these {len(pool.rows)} rows: {error}") from None

    splits = []
    for train, test in given:
        of_training_units = in_pool & np.isin(design.units, design.units[train])
        if (of_training_units & test).any():
            raise InputError(
                "cv splits a unit between training and test, which would inflate the accuracies. "
                "Give a number of folds, or a splitter that keeps each group together."
            )
        splits.append(SplitMasks(of_training_units, test))
    return splits


def _splits_of_fold(design: Design, fold: Fold, pool_splits: Sequence[SplitMasks]) -> list[SplitMasks]:
    """The pool's splits as one fold may use them. Those that cannot train on every class are left out."""
    fold_rows = design.mask(fold.train)
    held_out = design.mask(fold.pool) & ~fold_rows
    # The rows outside the held-out unit's part. Every fold whose unit is in that part finds the same ones.
    shared_rows = fold_rows
    if held_out.any():
        without_unit = (split.train for split in pool_splits if not (split.train & held_out).any())
        shared_rows = next(without_unit, fold_rows)

    usable = []
    for split in pool_splits:
        train = split.train & shared_rows
        if _units_of_rarest_class(design, train) < 2:  # sharing would leave too little to train on
            train = split.train & fold_rows
        test = split.test & fold_rows
        if _units_of_rarest_class(design, train) and test.any():
            usable.append(SplitMasks(train, test))
    if not usable:
        needed = {TWO_CLASSES: "both classes", NUMBER: "two units"}.get(design.target.kind, "every class")
        raise InputError(f"cv leaves no fold that trains on {needed}. Use more folds, or more units.")
    return usable


def _units_of_rarest_class(design: Design, rows: np.ndarray) -> int:
    """A number has no classes, and counts half of its units: like two classes, a slope needs two."""
    if design.target.kind == NUMBER:
        return len(np.unique(design.units[rows])) // 2
    return int(np.count_nonzero(design.count_classes(rows), axis=0).min())
