"""Ridge regression, for numbers and for classes."""

from collections.abc import Sequence

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import EVERY_KIND, MANY_CLASSES, NUMBER, TWO_CLASSES
from neuroprct.core.fold_fit import Components, Decisions, Selection
from neuroprct.core.ridge.folds import ridge_components, ridge_folds
from neuroprct.core.run import Run
from neuroprct.estimators.linear import SCALINGS, LinearClassifier, LinearRegressor, LinearStep, with_scaling
from neuroprct.estimators.parameters import between, one_of

CODING = {
    TWO_CLASSES: " of the classes, coded -1 and 1 and with equal priors,",
    MANY_CLASSES: " of each class against the rest, coded 1 and -1 and with equal priors,",
    NUMBER: "",
}


class Ridge(LinearStep):
    """The loop's `ridge`, which serves every kind of target. See `ScaledRidgeRegressor`."""

    references = ("hoerl1970",)
    takes: tuple[str, ...] = EVERY_KIND

    def __init__(self, alpha: float = 1.0, *, scaling: str = "auto", n_jobs: int | None = None) -> None:
        self.alpha = alpha
        self.scaling = scaling
        self.n_jobs = n_jobs

    def decide_selections(self, cohort: Cohort, fits: Sequence[Selection], run: Run) -> list[Decisions]:
        return ridge_folds(cohort, with_scaling(fits, self.scaling), self.alpha, run)

    def decide_components(self, cohort: Cohort, fits: Sequence[Components], run: Run) -> list[Decisions]:
        if self.scaling == "each":
            return super().decide_components(cohort, fits, run)
        return ridge_components(cohort, fits, self.alpha, run)

    def problems(self) -> list[str]:
        return between("alpha", self.alpha, 0) + one_of("scaling", self.scaling, *SCALINGS)

    def describe_for(self, kind: str) -> str:
        return self.describe_tuned(kind, [])

    def describe_tuned(self, kind: str, tuned: Sequence[str]) -> str:
        multiple = "a multiple, tuned in each fold, of" if tuned else f"{self.alpha:g} times"
        penalty = f"penalty: {multiple} the Gram matrix's mean diagonal"
        return f"ridge regression{CODING[kind]} on scaled features ({penalty})"


class ScaledRidgeRegressor(LinearRegressor, Ridge):
    """Least squares on z-scored features, with a penalty on the squared weights that scales with the data.

    For z-scores Z of n rows, it equals scikit-learn's `Ridge(alpha * (Z**2).sum() / n)` on Z.

    Parameters
    ----------
    alpha : float
        The penalty, as a multiple of the mean diagonal of the z-scores' Gram matrix. That is about the number
        of features, so one value suits few features and many.
    scaling : "auto", "each" or "common"
        As for `LinearSVM`. "common" keeps the columns' relative sizes, and so the weights that
        `SpatialStability` gave them in a scikit-learn pipeline.
    n_jobs : int or None
        Threads for `fit`; None takes every core.

    Attributes
    ----------
    coef_ : (n_features,) float
        The weights, on the features' own scale.
    intercept_ : float
    """


class ScaledRidgeClassifier(LinearClassifier, Ridge):
    """`ScaledRidgeRegressor` for classes, which are coded -1 and 1 and have equal priors.

    Each of three or more classes is fitted against all the others. The intercepts put the mean of the
    classes' mean decisions at 0, whatever the classes' sizes are.

    Parameters
    ----------
    alpha : float
        The penalty, as a multiple of the mean diagonal of the z-scores' Gram matrix.
    scaling : "auto", "each" or "common"
        As for `LinearSVM`. "common" keeps the columns' relative sizes, and so the weights that
        `SpatialStability` gave them in a scikit-learn pipeline.
    n_jobs : int or None
        Threads for `fit`; None takes every core.

    Attributes
    ----------
    coef_ : (1, n_features) float, or (n_classes, n_features) for three or more classes
        The weights, on the features' own scale.
    intercept_ : (1,) or (n_classes,) float
    classes_ : (n_classes,)
    """
