"""What the conclusions and the methods paragraph both need to know of the pipelines."""

import pandas as pd

from neuroprct.report.protocols import ReportedResults
from neuroprct.validation.baseline import BASELINE


def feature_pipelines(results: ReportedResults) -> pd.DataFrame:
    """The rows of `performance` whose pipelines use the features."""
    return results.performance[results.performance["method"] != BASELINE]


def baseline_pipelines(results: ReportedResults) -> pd.DataFrame:
    """The rows of `performance` whose pipelines see the confounds alone. Without confounds there are none."""
    return results.performance[results.performance["method"] == BASELINE]


def n_permutations(results: ReportedResults) -> int:
    """The number of permutations that were run, which may be 0."""
    permutations = results.tables.get("permutations")
    return 0 if permutations is None else permutations["permutation"].nunique()


def fallback_folds(results: ReportedResults) -> dict[str, int]:
    """By method, how many folds selected nothing and used their best feature, where any did."""
    empty_folds = feature_pipelines(results).groupby("method", sort=False)["empty_folds"].max()
    counts = {}
    for name, method in results.methods.items():
        # An empty ensemble decides 0 instead, and has a note of its own.
        if empty_folds[name] and "empty_ensembles" not in method.facts:
            counts[name] = int(empty_folds[name])
    return counts
