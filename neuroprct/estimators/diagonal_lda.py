"""Diagonal linear discriminant analysis."""

from collections.abc import Sequence

from neuroprct.core.cohort import Cohort
from neuroprct.core.diagonal_lda import lda_components, lda_folds
from neuroprct.core.expected_times import decomposing_time, reading_time
from neuroprct.core.fold_fit import Components, Decisions, Selection
from neuroprct.core.run import Run
from neuroprct.estimators.linear import LinearClassifier


class DiagonalLDA(LinearClassifier):
    """LDA with equal priors and a diagonal covariance, pooled over the classes: MATLAB's `diaglinear`.

    The decision is the log-likelihood ratio of the two classes. Each of three or more has its own, against
    the centre of all classes.

    Parameters
    ----------
    n_jobs : int or None
        Threads for `fit`; None takes every core.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features), or (n_classes, n_features) for three or more classes
        The weights, on the features' own scale.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    """

    references = ("dudoit2002",)

    def __init__(self, *, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    def decide_selections(self, cohort: Cohort, fits: Sequence[Selection], run: Run) -> list[Decisions]:
        return lda_folds(cohort, fits, run)

    def decide_components(self, cohort: Cohort, fits: Sequence[Components], run: Run) -> list[Decisions]:
        def decide(fit: Components) -> Decisions:
            if fit.fold.final:  # its model is one of the scores
                return self._decide_rows(cohort, [fit], run.alone())[0]
            return lda_components(cohort, fit)

        return list(run.for_items_of(10 * cohort.n_rows**3).map(decide, fits))

    def expected_time(self, cohort: Cohort, n_features: int, n_folds: int) -> float:
        return reading_time(cohort.n_rows, n_features, n_folds)

    def expected_time_on_components(self, cohort: Cohort, n_components: int, n_folds: int) -> float:
        """It needs the pool's eigenvectors, which each fold then updates."""
        return decomposing_time(cohort.n_rows, n_components) + 7 * n_folds * n_components**2

    def describe(self) -> str:
        return "diagonal linear discriminant analysis with equal priors"
