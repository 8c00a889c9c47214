"""p-values from the saved permutations."""

import numpy as np
import pandas as pd

from neuroprct.validation.findings import Findings

ALPHA = 0.05
BASELINE = "confounds"
"""The `method` of the rows that score the confounds alone."""


def permutation_p(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """(1 + null values at least as large) / (1 + N). A tie that rounding has split still counts."""
    smaller = np.searchsorted(np.sort(null), np.nan_to_num(observed) * (1 - 1e-6))
    return (1 + len(null) - smaller) / (1 + len(null))


def with_corrected_p(findings: Findings) -> pd.DataFrame:
    """The performance table, with `p_corrected` where there were permutations.

    Each score is held against the best pipeline of each permutation, which allows for having tried them all.
    """
    performance, null = findings.performance, findings.tables.get("permutations")
    if null is None or null.empty:
        return performance
    best = null[null["method"] != BASELINE].groupby("permutation")["balanced_accuracy"].max()
    corrected = permutation_p(performance["balanced_accuracy"].to_numpy(), best.to_numpy())
    return performance.assign(p_corrected=np.where(performance["method"] == BASELINE, np.nan, corrected))
