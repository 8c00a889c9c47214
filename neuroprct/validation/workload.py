"""Roughly how long the loop will take, in the units of `core.expected_times`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from neuroprct.core.cohort import Cohort
from neuroprct.core.folds import Fold, in_groups
from neuroprct.core.run import Run
from neuroprct.core.stability.shared_votes import WAITING_BYTES
from neuroprct.estimators.base import Classifier, Method
from neuroprct.estimators.step import Setting
from neuroprct.validation.jobs import Jobs
from neuroprct.validation.pipelines import Pipelines

TUNING_TIMES = 4
"""Tuning takes this many times as long as the fits themselves: five parts, on four fifths of the rows."""


def classifying_times(
    cohort: Cohort, classifiers: Sequence[Classifier], n_features: int, n_folds: int, are_components: bool
) -> list[float]:
    """How long each classifier takes for the folds of one pool, if each fold hands it `n_features`."""
    sizes = cohort, max(n_features, 1), n_folds
    if are_components:
        return [classifier.expected_time_on_components(*sizes) for classifier in classifiers]
    return [classifier.expected_time(*sizes) for classifier in classifiers]


def pool_times(
    cohort: Cohort, method: Method, classifiers: Sequence[Classifier], grid: Sequence[Setting], n_folds: int
) -> tuple[float, float]:
    """How long the method takes for the folds of one pool, and how long all of its classifiers do."""
    typical = method.with_setting(grid[0]) if grid[0] else method
    n_features = typical.expected_features(cohort)
    by_classifier = classifying_times(cohort, classifiers, n_features, n_folds, method.makes_components)
    return typical.expected_time(cohort, n_folds), len(grid) * sum(by_classifier) or 1


def pool_sizes(cohort: Cohort, folds: Sequence[Fold], balance: bool, run: Run) -> Counter[int]:
    """How many times the loop will hand the method each number of folds, the final model's among them."""
    jobs = Jobs(cohort.design, [*folds, Fold.whole(cohort)], balance, run)
    if cohort.design.harmonization == "combat":  # which gives each fold a matrix of its own
        return Counter({1: sum(map(len, jobs.of_fold))})
    return Counter(len(group) for pool_jobs in jobs.by_pool for group in in_groups(cohort, pool_jobs))


def loop_times(
    cohort: Cohort, pipelines: Pipelines, grid: Sequence[Setting], sizes: Counter[int]
) -> tuple[float, float]:
    """`pool_times`, added up over pools of the `sizes` that `pool_sizes` gives."""
    method = pipelines.method.step
    reducing_time = classifying_time = 0.0
    if cohort.design.harmonization == "combat":
        # A method leaves about 25 bytes of votes for the later ones, for each feature and fold.
        if 25 * cohort.n_features * sizes.total() > WAITING_BYTES:
            cohort = replace(cohort)  # a copy, in which no method has been announced to another
        harmonising_time = 4 * cohort.n_rows * cohort.n_features
        reducing_time += sizes.total() * (harmonising_time + method.expected_time_to_prepare(cohort))
    for n_folds, n_pools in sizes.items():
        reducing, classifying = pool_times(cohort, method, pipelines.classifier_variants, grid, n_folds)
        reducing_time += n_pools * reducing
        classifying_time += n_pools * classifying
    return reducing_time, classifying_time
