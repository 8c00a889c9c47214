"""The one cross-validation loop. Tuning, permutations and the toolbox all call it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from neuroprct.core.adjust.adjustment import collapse
from neuroprct.core.cohort import Cohort
from neuroprct.core.fold_fit import Components, Decisions, FoldFit, Selection
from neuroprct.core.folds import Fold, in_groups
from neuroprct.core.linear_model import LinearModel
from neuroprct.core.run import Run
from neuroprct.estimators.base import Classifier, Method
from neuroprct.estimators.step import Setting
from neuroprct.validation.jobs import Jobs
from neuroprct.validation.outcome import Outcome
from neuroprct.validation.workload import classifying_times, pool_times

BATCH_BYTES = 2**26
"""Fits reach the classifiers in batches of about this size."""


def cross_validate(
    cohort: Cohort,
    method: Method,
    classifiers: Sequence[Classifier],
    folds: Sequence[Fold],
    run: Run,
    *,
    grid: Sequence[Setting] = ({},),
    balance: bool = False,
) -> Iterator[list[Outcome]]:
    """Fit a method and its classifiers on each fold's training rows, and decide its test rows.

    The folds of one pool go to the method together, so that they can share its work.

    Parameters
    ----------
    cohort : Cohort
    method : Method
    classifiers : sequence of Classifier
    folds : sequence of Fold
    run : Run
    grid : sequence of dict
        The settings of the method to run.
    balance : bool
        Whether every fit has equal classes; see `core.design.balance`.

    Yields
    ------
    list of Outcome
        For each setting in turn, the outcome of each fold.
    """
    jobs = Jobs(cohort.design, folds, balance, run)
    groups = [group for pool_jobs in jobs.by_pool for group in in_groups(cohort, pool_jobs)]
    # By a group's size, the expected times of the method and of the classifiers. They weigh the progress.
    times = {size: pool_times(cohort, method, classifiers, grid, size) for size in set(map(len, groups))}

    def run_pool(pool_jobs: Sequence[Fold], step: Run) -> list[list[Outcome]]:
        reducing, classifying = step.pipeline(*times[len(pool_jobs)])
        fits_by_setting = method.fit_grid(grid, cohort, pool_jobs, reducing)
        return [
            _classify(cohort, fits, len(pool_jobs), classifiers, share)
            for fits, (_, share) in zip(fits_by_setting, classifying.in_turn(grid), strict=True)
        ]

    method.prepare(cohort, run.silent())
    by_job: dict[Fold, Sequence[Outcome]] = {}
    weights = [sum(times[len(group)]) for group in groups]
    for group, by_setting in zip(groups, run.steps(run_pool, groups, weights=weights), strict=True):
        by_job.update(zip(group, zip(*by_setting, strict=True), strict=True))
    for setting in range(len(grid)):
        outcomes = []
        for fold, own_jobs in zip(folds, jobs.of_fold, strict=True):
            own_outcomes = [by_job[job][setting] for job in own_jobs]
            outcomes.append(Outcome.combined(fold, own_jobs, own_outcomes))
        yield outcomes


def _classify(
    cohort: Cohort, fits: Iterable[FoldFit], n_fits: int, classifiers: Sequence[Classifier], run: Run
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for batch in _batches(fits):
        n_done = len(outcomes)
        _, this_batch, _ = run.split(n_done, len(batch), n_fits - n_done - len(batch))
        are_components = isinstance(batch[0], Components)
        times = classifying_times(cohort, classifiers, batch[0].n_used, len(batch), are_components)
        by_classifier = [
            classifier.decide_folds(cohort, batch, step)
            for classifier, step in zip(classifiers, this_batch.split(*times), strict=True)
        ]
        for fit, *decided in zip(batch, *by_classifier, strict=True):
            outcomes.append(_outcome(cohort, fit, decided, run.silent()))
    return outcomes


def _batches(fits: Iterable[FoldFit]) -> Iterator[list[FoldFit]]:
    batch: list[FoldFit] = []
    size = 0
    for fit in fits:
        batch.append(fit)
        size += fit.nbytes
        if size > BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _outcome(cohort: Cohort, fit: FoldFit, by_classifier: Sequence[Decisions], run: Run) -> Outcome:
    def whole_pipeline(decided: Decisions) -> LinearModel | None:
        on_features = decided.on_features(cohort, fit)
        return collapse(cohort, fit.fold, *on_features) if on_features else None

    models: list[LinearModel | None] = [None] * len(by_classifier)
    if fit.fold.final:
        models = list(run.map(whole_pipeline, by_classifier))
    target = cohort.design.target
    decisions = np.array([target.decisions_from(own.decisions, fit.fold.train) for own in by_classifier])
    return Outcome(
        kept=fit.kept,
        nsel=fit.nsel,
        perc=fit.perc,
        weighted=fit.used if isinstance(fit, Selection) and fit.weighted else None,
        notes=[fit.notes],
        decisions=decisions if by_classifier else np.empty((0, len(fit.fold.test))),
        models=models,
        classifier_notes=[[decided.notes] for decided in by_classifier],
        used=[decided.used for decided in by_classifier],
    )
