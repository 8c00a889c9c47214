"""Selectors that rank the features once, whatever number of them is kept."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any

from neuroprct.core.cohort import Cohort
from neuroprct.core.fold_fit import FoldFit, Selection
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.estimators.base import Selector, Setting
from neuroprct.estimators.parameters import between, whole


class RankedSelector(Selector):
    """Keeps its best `n_features`: a count, or a share of all features."""

    n_features: float
    time_share = 0.95

    def select(
        self, counts: Sequence[int], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterable[Sequence[Selection]]:
        """For each fold, its selection of each count."""
        raise NotImplementedError

    def fit_grid(
        self, grid: Sequence[Setting], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterator[Iterable[FoldFit]]:
        """Settings that differ only in `n_features` share one ranking."""
        alike: dict[tuple[int, ...], list[int]] = {}
        for index, setting in enumerate(grid):
            others = tuple(id(value) for name, value in setting.items() if name != "n_features")
            alike.setdefault(others, []).append(index)
        variants = [self.with_setting(setting) for setting in grid]
        fits: dict[int, Sequence[Selection]] = {}
        for number, indices in enumerate(alike.values()):
            counts = [as_count(variants[index].n_features, cohort) for index in indices]
            by_fold = variants[indices[0]].select(counts, cohort, folds, run.share(number, len(alike)))
            fits.update(zip(indices, zip(*by_fold, strict=True), strict=True))
        return (fits[index] for index in range(len(grid)))


def as_count(amount: float, cohort: Cohort) -> int:
    """A share of the features is rounded down, as in scikit-learn, but to no less than 1."""
    return int(amount) if isinstance(amount, Integral) else max(1, int(amount * cohort.n_features))


def count_or_share(name: str, amount: Any) -> list[str]:
    if whole(name, amount) and between(name, amount, 0, 1):
        return [f"{name} must be a whole number, 1 or more, or a share between 0 and 1; got {amount!r}."]
    return []


def in_words(amount: float) -> str:
    """To stand before "features"."""
    return f"{amount:,}" if isinstance(amount, Integral) else f"{100 * amount:g}% of the"
