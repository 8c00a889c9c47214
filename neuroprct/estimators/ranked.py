"""Selectors that rank the features once, whatever number of them is kept."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, Self

from neuroprct.core.cohort import Cohort
from neuroprct.core.fold_fit import FoldFit, Selection
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.estimators.parameters import between, whole
from neuroprct.estimators.sharing import SharingSelector


class RankedSelector(SharingSelector):
    """Keeps its best `n_features`: a count, or a share of all features."""

    n_features: float
    shared = ("n_features",)

    def select(
        self, counts: Sequence[int], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterable[Sequence[Selection]]:
        """For each fold, its selection of each count."""
        raise NotImplementedError

    def fit_alike(
        self, variants: Sequence[Self], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterable[Iterable[FoldFit]]:
        counts = [as_count(variant.n_features, cohort) for variant in variants]
        return zip(*self.select(counts, cohort, folds, run), strict=True)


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
