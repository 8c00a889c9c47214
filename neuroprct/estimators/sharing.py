"""Selectors whose long work serves every value of some of their parameters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from numbers import Number
from typing import ClassVar, Self

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.fold_fit import FoldFit
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.estimators.base import Selector, Setting


class SharingSelector(Selector):
    """Settings that differ only in the `shared` parameters are fitted together."""

    shared: ClassVar[tuple[str, ...]]
    time_share = 0.95

    def fit_alike(
        self, variants: Sequence[Self], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterable[Iterable[FoldFit]]:
        """Each variant's fits. Apart from the `shared` ones, all have this selector's parameters."""
        raise NotImplementedError

    def _work(self, cohort: Cohort, folds: Sequence[Fold]) -> float:
        """How long this setting takes beside others, so that progress foretells the end."""
        return 1.0

    def fit_grid(
        self, grid: Sequence[Setting], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterator[Iterable[FoldFit]]:
        groups: dict[frozenset, dict[int, Self]] = {}
        for index, setting in enumerate(grid):
            others = frozenset(
                (name, value if isinstance(value, Number | str) else (id(value),))
                for name, value in setting.items()
                if name not in self.shared
            )
            groups.setdefault(others, {})[index] = self.with_setting(setting)
        work = [max(variant._work(cohort, folds) for variant in group.values()) for group in groups.values()]
        marks = np.cumsum([0, *work]) / sum(work)

        fits: dict[int, Iterable[FoldFit]] = {}
        for number, group in enumerate(groups.values()):
            variants = list(group.values())
            step = variants[0].seeded(run.part(marks[number], marks[number + 1]))
            fits.update(zip(group, variants[0].fit_alike(variants, cohort, folds, step), strict=True))
        return (fits.pop(index) for index in range(len(grid)))
