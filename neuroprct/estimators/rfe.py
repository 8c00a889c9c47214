"""Recursive feature elimination."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import chain

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import EVERY_KIND, MANY_CLASSES, NUMBER
from neuroprct.core.expected_times import gram_time, solving_time
from neuroprct.core.fold_fit import Selection
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.core.svm.elimination import eliminate
from neuroprct.core.svm.standardised import PoolRows
from neuroprct.estimators.parameters import between
from neuroprct.estimators.ranked import RankedSelector, as_count, count_or_share, in_words

FOLDS_TOGETHER = 8
"""The most folds that read the features together. More would gain little."""
BATCH_BYTES = 2**27
"""About the most memory for such folds."""


class SVMRFE(RankedSelector):
    """Fit a linear SVM, drop the features with the smallest weights, and repeat.

    It selects as scikit-learn's `RFE(SVC(kernel="linear", class_weight="balanced"))` does on z-scored
    features, except that ties keep the lower index and a constant feature is never kept.

    Each of three or more classes has its own SVM, against the rest, and a feature's squared weights are
    summed. For a number, `ScaledRidgeRegressor` takes the SVM's place.

    Parameters
    ----------
    n_features : int, or float in (0, 1)
        How many features to keep, or what share. In `evaluate`, a list is tuned among for the price of one.
    step : int, or float in (0, 1)
        How many features each round drops, or what share of their original number.
    C : float
        As in `LinearSVM`. For a number, ridge's `alpha` is 1 / C.
    task : "classify", "regress" or None
        Whether the `y` of `fit` holds classes or a number. None tells from its values.
    n_jobs : int or None
        Threads for `fit`; None takes every core.

    Attributes
    ----------
    ranking_ : (n_features,) int
        1 if kept, 2 if dropped in the last round, 3 in the one before, and so on.
    n_selected_ : int
        The number of features kept.
    """

    references = ("guyon2002",)
    takes = EVERY_KIND

    def __init__(
        self,
        n_features: float = 0.05,
        *,
        step: float = 0.1,
        C: float = 1.0,
        task: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_features = n_features
        self.step = step
        self.C = C
        self.task = task
        self.n_jobs = n_jobs

    def expected_time(self, cohort: Cohort, n_folds: int) -> float:
        """Each fold makes a Gram matrix, takes the dropped features out of it, and solves in every round."""
        n_rounds = math.ceil(cohort.n_features / as_count(self.step, cohort))
        solving = solving_time(cohort.n_rows, min(cohort.n_rows, cohort.n_features), n_rounds)
        return n_folds * (1.5 * gram_time(cohort.n_rows, cohort.n_features) + solving)

    def select(
        self, counts: Sequence[int], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterable[Sequence[Selection]]:
        """For each fold, its selection of each count, all from one elimination."""
        step = as_count(self.step, cohort)

        reading, eliminating = run.split(1, 5 * len(folds))
        pool = folds[0].pool
        # The workers of a cluster make their own copy of the rows, since ours would travel with every task.
        shared = None if run.cluster else PoolRows(cohort, pool, reading)

        def select_in(batch: Sequence[Fold], batch_run: Run) -> list[list[Selection]]:
            rows = shared or PoolRows(cohort, pool, batch_run.silent())
            eliminations = eliminate(rows, [fold.train for fold in batch], counts, step, self.C, batch_run)
            by_fold = []
            for fold, found in zip(batch, eliminations, strict=True):
                notes = {"ranking": found.ranking} if fold.final and len(counts) == 1 else {}
                by_fold.append([Selection.of(fold, found.supports[count], notes=notes) for count in counts])
            return by_fold

        # A fold holds a few Gram matrices and a few numbers for each feature. Every worker gets two batches.
        bytes_per_fold = 32 * len(pool) ** 2 + 64 * cohort.n_features
        n_workers = run.cluster.size if run.cluster else run.n_jobs
        size = min(FOLDS_TOGETHER, math.ceil(BATCH_BYTES / bytes_per_fold), len(folds) // (2 * n_workers))
        size = max(size, 1)
        batches = [folds[start : start + size] for start in range(0, len(folds), size)]
        return chain.from_iterable(eliminating.steps(select_in, batches))

    def _remember(self, fit: Selection, cohort: Cohort, run: Run) -> None:
        self.ranking_ = fit.notes["ranking"]

    def problems(self) -> list[str]:
        """What is wrong with the parameters, as sentences."""
        amounts = count_or_share("n_features", self.n_features) + count_or_share("step", self.step)
        return amounts + between("C", self.C, 0)

    def describe_for(self, kind: str) -> str:
        """The method, in sentences for a paper."""
        model = f"a linear support vector machine (C = {self.C:g}, equal class weights)"
        weights = "weights"
        if kind == MANY_CLASSES:
            model += " for each class against the rest"
            weights = "sums of squared weights"
        elif kind == NUMBER:
            model = f"ridge regression (penalty: {1 / self.C:g} times the Gram matrix's mean diagonal)"
        return (
            f"Features were selected in each training fold by recursive feature elimination: {model} was "
            f"fitted to the z-scored features, those with the smallest {weights} were dropped "
            f"({in_words(self.step)} original features at a time), and this was repeated until "
            f"{in_words(self.n_features)} features remained."
        )
