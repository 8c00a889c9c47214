"""p-values from the saved permutations."""

import numpy as np
import pandas as pd

from neuroprct.inference.permutations import p_values
from neuroprct.validation.findings import BASELINE, Findings

ALPHA = 0.05


def with_corrected_p(findings: Findings) -> pd.DataFrame:
    """The performance table, with `p_corrected` where there were permutations.

    Each score is held against the best pipeline of each permutation, which allows for having tried them all.
    """
    performance, null = findings.performance, findings.tables.get("permutations")
    if null is None or null.empty:
        return performance
    best = null[null["method"] != BASELINE].groupby("permutation")["balanced_accuracy"].max()
    corrected = p_values(performance["balanced_accuracy"].to_numpy(), best.to_numpy())
    return performance.assign(p_corrected=np.where(performance["method"] == BASELINE, np.nan, corrected))
