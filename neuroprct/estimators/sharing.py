"""Selectors whose long work serves every value of some of their parameters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from numbers import Number
from typing import ClassVar, Self

from neuroprct.core.cohort import Cohort
from neuroprct.core.fold_fit import FoldFit
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.estimators.base import Selector
from neuroprct.estimators.step import Setting


class SharingSelector(Selector):
    """Settings that differ only in the `shared` parameters are fitted together."""

    shared: ClassVar[tuple[str, ...]]

    def fit_alike(
        self, variants: Sequence[Self], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterable[Iterable[FoldFit]]:
        """Fit several settings for the price of one.

        Parameters
        ----------
        variants : sequence of selectors
            Apart from the `shared` ones, all have this selector's parameters.
        cohort : Cohort
        folds : sequence of Fold
        run : Run

        Returns
        -------
        iterable of iterables of FoldFit
            For each variant, its fit of each fold.
        """
        raise NotImplementedError

    def _work(self, cohort: Cohort, folds: Sequence[Fold]) -> float:
        """How long this setting takes beside others, so that progress foretells the end."""
        return 1.0

    def fit_grid(
        self, grid: Sequence[Setting], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterator[Iterable[FoldFit]]:
        """`fit_folds` under each setting of `grid`, in order, with one `fit_alike` for each group."""
        groups = self._group(grid)
        work = [max(variant._work(cohort, folds) for variant in group.values()) for group in groups]
        fits: dict[int, Iterable[FoldFit]] = {}
        for group, step in zip(groups, run.split(*work), strict=True):
            variants = list(group.values())
            first = variants[0]
            group_fits = first.fit_alike(variants, cohort, folds, first.seeded(step))
            fits.update(zip(group, group_fits, strict=True))
        # Popping lets each setting's fits be freed once they have been used.
        return (fits.pop(index) for index in range(len(grid)))

    def _group(self, grid: Sequence[Setting]) -> list[dict[int, Self]]:
        """This selector under each setting, by place in `grid`, grouped by the parameters not `shared`."""
        groups: dict[frozenset, dict[int, Self]] = {}
        for index, setting in enumerate(grid):
            # Other values may not be hashable, so they go by identity, in a tuple that equals no number.
            unshared = frozenset(
                (name, value if isinstance(value, Number | str) else (id(value),))
                for name, value in setting.items()
                if name not in self.shared
            )
            groups.setdefault(unshared, {})[index] = self.with_setting(setting)
        return list(groups.values())
