"""Roughly what share of the features a t-test passes, which tells how many the classifiers will get.

It is 5% in noise and nearly all in lesion maps, and the classifiers' time follows it. Only forecasts use it.
"""

from __future__ import annotations

from neuroprct.core.cohort import Cohort
from neuroprct.core.fold_fit import count_bits
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.core.screening.column_sample import sample_columns
from neuroprct.core.stability.rules import Significant, apply_rules
from neuroprct.core.sums.unit_means import t_test_sets

ALPHA = 0.05
SAMPLED_FEATURES = 400


def measure_significant_share(cohort: Cohort) -> None:
    """Test a sample of the features, and leave the share that passes with the cohort."""
    columns = sample_columns(cohort.n_features, SAMPLED_FEATURES)
    sample = Cohort(cohort.stored(columns), cohort.design, cohort.has_missing)
    votes = apply_rules([Significant(ALPHA)], *t_test_sets(sample, [Fold.whole(sample)]), Run())
    cohort.shared["significant share"] = max(count_bits(votes.bits) / len(columns), ALPHA)


def significant_share(cohort: Cohort) -> float:
    """The share that was measured, or else that of noise, which is right for a permutation."""
    return cohort.shared.get("significant share", ALPHA)
