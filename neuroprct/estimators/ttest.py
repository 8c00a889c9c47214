"""Selection by the t-test, or by the F-test for three or more classes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy import special

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import EVERY_KIND, MANY_CLASSES, NUMBER, TWO_CLASSES
from neuroprct.core.diagonal_lda import VARIANCE_FLOOR
from neuroprct.core.expected_times import reading_time
from neuroprct.core.fold_fit import FoldFit, Selection
from neuroprct.core.folds import Fold
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run
from neuroprct.core.stability.rules import Best, FalseDiscoveryRate, Rule, Significant, apply_rules
from neuroprct.core.stability.significant_share import significant_share
from neuroprct.core.sums.effects import effect_sizes
from neuroprct.core.sums.unit_means import t_test_sets
from neuroprct.estimators.base import Selector
from neuroprct.estimators.parameters import between, one_of, whole
from neuroprct.estimators.step import Setting

TESTS = {
    TWO_CLASSES: (
        "a t-test (paired where at least half of the units had both labels, and otherwise with pooled "
        "variances)"
    ),
    MANY_CLASSES: "the F-test of a one-way analysis of variance (a unit's rows of one class being averaged)",
    NUMBER: (
        "the t-test of their slope on the target (within units where the target varied there, and otherwise "
        "between the units' means)"
    ),
}
TESTS_OF_SINGLE_ROWS = {
    TWO_CLASSES: "a two-sample t-test with pooled variances",
    MANY_CLASSES: "the F-test of a one-way analysis of variance",
    NUMBER: "the t-test of their slope on the target",
}
"""What `TESTS` come to where every unit has one row."""


class TTestSelector(Selector):
    """Keep the features that a two-sided t-test favours.

    Where units have several rows of one label, their means are tested. The test is paired if at least half of
    the units have both labels, and otherwise pools the two classes' variances. For three or more classes
    it is the F-test, which is never paired. For a number it is the test of the slope. That is fitted within
    units if the number varies in half of them and has a tenth of its variance there, and else to their means.

    Parameters
    ----------
    alpha : float in (0, 1]
        Keep features with p below this.
    n_features : int, optional
        Keep this many, with the smallest p, whatever `alpha` is.
    fdr : bool
        Take `alpha` as a false discovery rate (Benjamini-Hochberg).
    task : "classify", "regress" or None
        Whether the `y` of `fit` holds classes or a number. None tells from its values.
    n_jobs : int or None
        Threads for `fit`; None takes every core.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        t, positive where `classes_[1]` is higher, and 0 for a constant feature. For a number or more
        classes it is F, as from scikit-learn's `f_regression` and `f_classif`.
    pvalues_ : ndarray of shape (n_features,)
        The uncorrected p-values.
    n_selected_ : int
        The number of features that passed. If it is 0, the support is the feature with the smallest p.
    """

    takes = EVERY_KIND

    def __init__(
        self,
        alpha: float = 0.05,
        *,
        n_features: int | None = None,
        fdr: bool = False,
        task: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.n_features = n_features
        self.fdr = fdr
        self.task = task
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

    def expected_time(self, cohort: Cohort, n_folds: int) -> float:
        return reading_time(cohort.n_rows, cohort.n_features, n_folds)

    def expected_features(self, cohort: Cohort) -> int:
        return min(
            self.n_features or 1 + int(significant_share(cohort) * cohort.n_features), cohort.n_features
        )

    def _remember(self, fit: Selection, cohort: Cohort, run: Run) -> None:
        sets = RowSets(*t_test_sets(cohort, [fit.fold]))
        dof = max(sets.dof[0], 1)
        effects = effect_sizes(sets.cohort, run)
        kind = cohort.design.target.kind
        if kind == TWO_CLASSES:  # t = z sqrt(h dof), and Cohen's d is z sqrt(n - 2)
            self.scores_ = effects * np.sqrt(sets.balance[0] * dof / max(sets.size[0] - 2, 1))
        elif kind == NUMBER:  # the effect is Pearson's r
            self.scores_ = dof * effects**2 / np.maximum(1 - effects**2, VARIANCE_FLOOR)
        else:  # the square of Cohen's f is the explained sum of squares over the residual one
            self.scores_ = dof * effects**2 / sets.n_contrasts
        self._kind = kind
        self._n_contrasts = sets.n_contrasts
        self._dof = dof

    @property
    def pvalues_(self) -> np.ndarray:
        if self._kind == TWO_CLASSES:
            return 2 * special.stdtr(self._dof, -np.abs(self.scores_))
        return special.fdtrc(self._n_contrasts, self._dof, self.scores_)

    def problems(self) -> list[str]:
        found = between("alpha", self.alpha, 0, 1, closed="high") + one_of("fdr", self.fdr, True, False)
        if self.n_features is not None:
            found += whole("n_features", self.n_features)
            found += ["Give n_features or fdr, not both."] if self.fdr else []
        return found

    @property
    def references(self) -> tuple[str, ...]:
        return ("benjamini1995",) if self.fdr and self.n_features is None else ()

    def describe_for(self, kind: str) -> str:
        return self._in_words(TESTS[kind])

    def describe_on(self, cohort: Cohort) -> str:
        design = cohort.design
        tests = TESTS_OF_SINGLE_ROWS if design.n_units == design.n_rows else TESTS
        return self._in_words(tests[design.target.kind])

    def _in_words(self, test: str) -> str:
        if self.n_features is not None:
            kept = f"the {self.n_features:,} with the smallest p"
        elif self.fdr:
            kept = f"those passing a false discovery rate of {self.alpha:g} (Benjamini-Hochberg)"
        else:
            kept = f"those with p < {self.alpha:g}, uncorrected"
        return f"Features were tested in each training fold by {test}, which kept {kept}."
