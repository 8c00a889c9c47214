"""The biased way to cross-validate: reduce with every row, and only then hold rows out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Self

from neuroprct.core.cohort import Cohort
from neuroprct.core.fold_fit import Components, FoldFit
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.estimators.base import Method
from neuroprct.estimators.step import Setting


class Leaky(Method):
    """Gives every fold the same `fits`, one for each setting, which were made with the test rows too."""

    def __init__(self, fits: Sequence[FoldFit]) -> None:
        self.fits = fits

    @classmethod
    def of(cls, method: Method, cohort: Cohort, run: Run, grid: Sequence[Setting] = ({},)) -> Leaky:
        fits = [fit for (fit,) in method.fit_grid(grid, cohort, [Fold.whole(cohort)], run)]
        # Components are tied to the rows that they were centred on, but their scores suit any fold.
        return cls([fit.project() if isinstance(fit, Components) else fit for fit in fits])

    def with_setting(self, setting: Setting) -> Self:
        """The settings have done their work, in making the `fits`."""
        return self

    def expected_time(self, cohort: Cohort, n_folds: int) -> float:
        return 0

    def fit_grid(
        self, grid: Sequence[Setting], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterator[Iterable[FoldFit]]:
        for fit in self.fits:
            yield [replace(fit, fold=fold) for fold in folds]
