"""The tasks of an analysis and their expected times, from which the command forecasts its end."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from neuroprct.core.cohort import Cohort
from neuroprct.core.expected_times import Schedule
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.core.source_views import source_view
from neuroprct.core.stability.significant_share import measure_significant_share
from neuroprct.estimators.step import Setting
from neuroprct.inference.voxelwise import PERMUTATIONS
from neuroprct.plan import Plan
from neuroprct.validation.baseline import BASELINE
from neuroprct.validation.pipelines import Pipelines
from neuroprct.validation.workload import TUNING_TIMES, loop_times, pool_sizes


def schedule_of(
    cohort: Cohort,
    methods: Mapping[str, tuple[Cohort, Pipelines]],
    folds: Sequence[Fold],
    plan: Plan,
    run: Run,
) -> Schedule:
    """Roughly how long each task of an analysis will take.

    Parameters
    ----------
    cohort : Cohort
    methods : dict
        By name, each method's cohort and pipelines. They have been announced to each other.
    folds : sequence of Fold
    plan : Plan
    run : Run

    Returns
    -------
    Schedule
    """
    sizes = {own: pool_sizes(own, folds, plan.balance, run) for own in {own for own, _ in methods.values()}}

    def validating_time(own: Cohort, pipelines: Pipelines, explored: list[Setting]) -> float:
        fitting_time = sum(loop_times(own, pipelines, pipelines.method.grid + explored, sizes[own]))
        return fitting_time * (1 + TUNING_TIMES * pipelines.tuned)

    # Until the significant share is measured it is that of noise, as it will be in a permutation.
    permutation_time = sum(validating_time(own, pipelines, []) for own, pipelines in methods.values())
    measure_significant_share(cohort)
    if len(cohort.layout.sources) > 1:
        for source in cohort.layout.sources:
            measure_significant_share(source_view(cohort, source))

    times = {}
    for name, (own, pipelines) in methods.items():
        method = pipelines.method.step
        if own.design.harmonization != "combat":
            times[f"Preparing {name}"] = method.expected_time_to_prepare(own)
        times[name] = validating_time(own, pipelines, [] if pipelines.tuned else method.alternatives())

        # Both checks fit the whole cohort once more, with one setting.
        one_fit = Counter({1: 1})
        refitting_time = sum(loop_times(own, pipelines, [{}], one_fit))
        if plan.show_leak:
            _, classifying_time = loop_times(own, pipelines, [{}], sizes[own])
            times[f"{name}, biased"] = refitting_time + classifying_time
        if plan.false_positives and name != BASELINE:
            times[f"{name}, false positives"] = refitting_time
    # Scores, effect sizes and patterns come last, and report no progress.
    times["Results"] = cohort.n_rows * (1e5 + 8 * cohort.n_features)
    n_threads = run.cluster.size if run.cluster else run.n_jobs
    return Schedule(times, permutation_time, _voxelwise_time(cohort), n_threads)


def _voxelwise_time(cohort: Cohort) -> float:
    """Each permutation shuffles the rows, multiplies the matrix by them, and may enhance the map."""
    tfce_time = 35 if cohort.layout.has_neighbours else 0
    shuffling_time = 4e5 + 2000 * cohort.n_rows
    return PERMUTATIONS * (shuffling_time + cohort.n_features * (cohort.n_rows / 20 + tfce_time))
