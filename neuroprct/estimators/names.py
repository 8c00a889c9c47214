"""The table of names. It imports no estimator, so that `--help` stays quick."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Recipe:
    """A class of `neuroprct.estimators` as "module.Class", and the parameters that the name stands for.

    A list of values is tuned among. A method may bring its only `classifier`, whose parameters then go
    by the method's name, and the `cv` to use when none is asked for.
    """

    estimator: str
    parameters: dict[str, Any] = field(default_factory=dict)
    classifier: str | None = None
    cv: str | None = None


METHODS = {
    "plda": Recipe("penalised.StabilityPLDA"),
    "plr": Recipe("penalised.StabilityPLR"),
    "ttest": Recipe("ttest.TTestSelector"),
    "ispca": Recipe("ispca.IsPCA"),
    "ttest-top": Recipe("ttest.TTestSelector", {"n_features": 400}),
    "ttest-fdr": Recipe("ttest.TTestSelector", {"fdr": True}),
    "none": Recipe("all_features.AllFeatures"),
    "greedy": Recipe("all_features.AllFeatures", classifier="greedy", cv="3x10"),
    "lasso": Recipe("stability_lasso.StabilityLasso"),
    "randomized-lasso": Recipe("stability_lasso.StabilityLasso", {"weakness": 0.8}),
    "scors": Recipe("scors.SCoRS"),
    "b-scors": Recipe("scors.SCoRS", {"resample_units": True}),
    "rfe": Recipe("rfe.SVMRFE"),
    "searchlight": Recipe("searchlight.Searchlight", {"scoring": "balanced_accuracy"}),
}
CLASSIFIERS = {
    "lda": Recipe("diagonal_lda.DiagonalLDA"),
    "svm": Recipe("linear_svm.LinearSVM"),
    "greedy": Recipe("ensemble.NestedEnsemble", cv="3x10"),
}
DEFAULT_METHODS = ("plda", "plr", "ttest", "ispca")
DEFAULT_CLASSIFIERS = ("lda", "svm")
