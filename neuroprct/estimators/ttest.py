"""Selection by the two-sample t-test."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy import special

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import EVERY_KIND
from neuroprct.core.fold_fit import FoldFit, Selection
from neuroprct.core.folds import Fold
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run
from neuroprct.core.stability.rules import Best, FalseDiscoveryRate, Rule, Significant, apply_rules
from neuroprct.core.sums.effects import cohens_d
from neuroprct.core.sums.unit_means import t_test_sets
from neuroprct.estimators.base import Selector, Setting
from neuroprct.estimators.parameters import between, one_of, whole


class TTestSelector(Selector):
    """Keep the features that a two-sided t-test favours.

    Where units have several rows of one label, their means are tested. The test is paired if at least half of
    the units have both labels, and otherwise pools the two classes' variances.

    Parameters
    ----------
    alpha : float in (0, 1]
        Keep features with p below this.
    n_features : int, optional
        Keep this many, with the smallest p, whatever `alpha` is.
    fdr : bool
        Take `alpha` as a false discovery rate (Benjamini-Hochberg).
    n_jobs : int or None
        Threads for `fit`; None takes every core.

    Attributes
    ----------
    scores_ : (n_features,) t, positive where `classes_[1]` is higher; 0 for a constant feature.
    pvalues_ : (n_features,) uncorrected.
    n_selected_ : features that passed. If 0, the support is the feature with the smallest p.
    """

    takes = EVERY_KIND

    def __init__(
        self,
        alpha: float = 0.05,
        *,
        n_features: int | None = None,
        fdr: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.n_features = n_features
        self.fdr = fdr
        self.n_jobs = n_jobs

    def rule(self) -> Rule:
        if self.n_features is not None:
            return Best(self.n_features)
        return FalseDiscoveryRate(self.alpha) if self.fdr else Significant(self.alpha)

    def fit_grid(
        self, grid: Sequence[Setting], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterator[Iterable[FoldFit]]:
        rules = [self.with_setting(setting).rule() for setting in grid]
        votes = apply_rules(rules, *t_test_sets(cohort, folds), run)
        for kept in votes.bits:
            yield [
                Selection.of_bits(fold, bits, fallback=best)
                for fold, bits, best in zip(folds, kept, votes.best, strict=True)
            ]

    def _remember(self, fit: Selection, cohort: Cohort, run: Run) -> None:
        sets = RowSets(*t_test_sets(cohort, [fit.fold]))
        dof = max(sets.dof[0], 1)
        # t = z sqrt(h dof), and Cohen's d is z sqrt(n - 2).
        self.scores_ = cohens_d(sets.cohort, run) * np.sqrt(sets.balance[0] * dof / max(sets.size[0] - 2, 1))
        self._dof = dof

    @property
    def pvalues_(self) -> np.ndarray:
        return 2 * special.stdtr(self._dof, -np.abs(self.scores_))

    def problems(self) -> list[str]:
        found = between("alpha", self.alpha, 0, 1, closed="high") + one_of("fdr", self.fdr, True, False)
        if self.n_features is not None:
            found += whole("n_features", self.n_features)
            found += ["Give n_features or fdr, not both."] if self.fdr else []
        return found

    def describe(self) -> str:
        if self.n_features is not None:
            kept = f"the {self.n_features:,} with the smallest p"
        elif self.fdr:
            kept = f"those passing a false discovery rate of {self.alpha:g} (Benjamini-Hochberg)"
        else:
            kept = f"those with p < {self.alpha:g}, uncorrected"
        return (
            "Features were tested in each training fold by a t-test (paired where at least half of the "
            "units had "
            f"both labels, and otherwise with pooled variances), which kept {kept}."
        )
