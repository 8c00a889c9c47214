"""Ridge regression, for numbers and for classes."""

from collections.abc import Sequence

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import EVERY_KIND
from neuroprct.core.fold_fit import Components, Decisions, Selection
from neuroprct.core.ridge.folds import ridge_components, ridge_folds
from neuroprct.core.run import Run
from neuroprct.estimators.base import LinearClassifier
from neuroprct.estimators.parameters import between


class Ridge(LinearClassifier):
    """Least squares on z-scored features, with a penalty on the squared weights.

    Classes are coded -1 and 1, each of many against the rest, and have equal priors.

    Parameters
    ----------
    alpha : float
        The penalty, as a multiple of the mean diagonal of the z-scores' Gram matrix. That is about the number
        of features, so one value suits few features and many.
    n_jobs : int or None
        Threads for `fit`; None takes every core.
    """

    takes = EVERY_KIND

    def __init__(self, alpha: float = 1.0, *, n_jobs: int | None = None) -> None:
        self.alpha = alpha
        self.n_jobs = n_jobs

    def decide_selections(self, cohort: Cohort, fits: Sequence[Selection], run: Run) -> list[Decisions]:
        return ridge_folds(cohort, fits, self.alpha, run)

    def decide_components(self, cohort: Cohort, fits: Sequence[Components], run: Run) -> list[Decisions]:
        return ridge_components(cohort, fits, self.alpha, run)

    def problems(self) -> list[str]:
        return between("alpha", self.alpha, 0)

    def describe(self) -> str:
        return self.describe_tuned([])

    def describe_tuned(self, tuned: Sequence[str]) -> str:
        multiple = "a multiple, tuned in each fold, of" if tuned else f"{self.alpha:g} times"
        return f"ridge regression on scaled features (penalty: {multiple} the Gram matrix's mean diagonal)"
