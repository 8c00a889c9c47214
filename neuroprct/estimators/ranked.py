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

    def expected_features(self, cohort: Cohort) -> int:
        return min(as_count(self.n_features, cohort), cohort.n_features)

    def select(
        self, counts: Sequence[int], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterable[Sequence[Selection]]:
        """Rank the features on each fold's training rows, and keep the best.

        Parameters
        ----------
        counts : sequence of int
            Numbers of features to keep.
        cohort : Cohort
        folds : sequence of Fold
        run : Run

        Returns
        -------
        iterable of sequences of Selection
            For each fold, its selection of each count.
        """
        raise NotImplementedError

    def fit_alike(
        self, variants: Sequence[Self], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterable[Iterable[FoldFit]]:
        """Each variant's fits, from one ranking for each fold."""
        counts = [as_count(variant.n_features, cohort) for variant in variants]
        by_fold = self.select(counts, cohort, folds, run)
        return zip(*by_fold, strict=True)  # from folds by counts to counts by folds


def as_count(amount: float, cohort: Cohort) -> int:
    """A number of features. As in scikit-learn, a share of them is rounded down, but to no less than 1."""
    return int(amount) if isinstance(amount, Integral) else max(1, int(amount * cohort.n_features))


def count_or_share(name: str, amount: Any) -> list[str]:
    """A sentence about the parameter `name` if `amount` is neither a count nor a share; else none."""
    problems_as_count = whole(name, amount)
    problems_as_share = between(name, amount, 0, 1)
    if problems_as_count and problems_as_share:
        return [f"{name} must be a whole number, 1 or more, or a share between 0 and 1; got {amount!r}."]
    return []


def in_words(amount: float) -> str:
    """A count or a share, to stand before "features": "1,000", or "5% of the"."""
    return f"{amount:,}" if isinstance(amount, Integral) else f"{100 * amount:g}% of the"
