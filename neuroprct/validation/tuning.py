"""Choosing among settings by cross-validation inside each fold's training rows.

Each pool is dealt once into five parts. An outer fold's inner folds test each part in turn, less the
outer fold's held-out unit. So leave-one-out needs five more pools of half-samples, not five for each fold.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.run import Run
from neuroprct.estimators.base import Setting
from neuroprct.validation.loop import Outcome, cross_validate
from neuroprct.validation.pipelines import Pipelines

INNER_FOLDS = 5


@dataclass(frozen=True)
class Tuned:
    """The outcome of each fold under the settings that it chose, and how it came to them.

    Attributes
    ----------
    every : by the method's setting and then by fold, the outcome with every variant of every classifier.
    settings : (folds,) the method's setting that each fold chose.
    variants : (folds, classifiers) the variant that each fold chose, counted over all classifiers.
    explored : the method's `alternatives` that were scored too. They follow its grid in `every`.
    """

    outcomes: list[Outcome]
    every: list[list[Outcome]]
    settings: np.ndarray
    variants: np.ndarray
    explored: list[Setting]


def tune(
    cohort: Cohort,
    pipelines: Pipelines,
    folds: Sequence[Fold],
    run: Run,
    balance: bool,
    *,
    explore: bool = False,
) -> Tuned:
    """Run the folds, each with the settings that did best within its own training rows."""
    variants = [variant for classifier in pipelines.classifiers.values() for variant in classifier.variants]
    sizes = [len(classifier.grid) for classifier in pipelines.classifiers.values()]
    spans = np.split(np.arange(len(variants)), np.cumsum(sizes)[:-1])
    settings, chosen = np.zeros(len(folds), int), np.tile([span[0] for span in spans], (len(folds), 1))

    if pipelines.tuned:
        # The first classifier picks the method's setting. Others take part only to tune themselves.
        contested = [span for index, span in enumerate(spans) if index == 0 or len(span) > 1]
        judges = np.concatenate(contested)
        scores = np.zeros((len(folds), len(pipelines.method.grid), len(variants)))
        scores[:, :, judges], nsel = _inner_scores(
            cohort, pipelines, [variants[index] for index in judges], folds, run.part(0, 0.8), balance
        )
        for index, by_setting in enumerate(scores):
            settings[index] = np.lexsort((nsel[index], -by_setting[:, spans[0]].max(axis=1)))[0]
            chosen[index] = [span[by_setting[settings[index], span].argmax()] for span in spans]
        run = run.part(0.8, 1)

    method, grid = pipelines.method.step, pipelines.method.grid
    explored = method.alternatives() if explore and not pipelines.tuned else []
    every = list(cross_validate(cohort, method, variants, folds, run, grid=grid + explored, balance=balance))
    outcomes = [every[settings[index]][index].of_classifiers(chosen[index]) for index in range(len(folds))]
    if not method.reduces and len(spans) == 1:
        outcomes = [outcome.selected_by_classifier(cohort) for outcome in outcomes]
    return Tuned(outcomes, every, settings, chosen, explored)


def _inner_scores(
    cohort: Cohort, pipelines: Pipelines, classifiers: list, folds: Sequence[Fold], run: Run, balance: bool
) -> tuple[np.ndarray, np.ndarray]:
    """(folds, settings, classifiers) balanced accuracy, and (folds, settings) features kept."""
    method, grid = pipelines.method.step, pipelines.method.grid
    inner = inner_folds(cohort, folds, run)
    right = np.zeros((len(folds), len(grid), len(classifiers), 2))
    nsel = np.zeros((len(folds), len(grid)))
    classes = np.column_stack([~cohort.design.y, cohort.design.y]).astype(float)

    # One part at a time, since the selections of all inner folds at once would be large.
    for part, by_outer in enumerate(inner):
        step = run.share(part, len(inner))
        by_setting = cross_validate(cohort, method, classifiers, by_outer, step, grid=grid, balance=balance)
        for setting, outcomes in enumerate(by_setting):
            for index, (fold, outcome) in enumerate(zip(by_outer, outcomes, strict=True)):
                right[index, setting] += ((outcome.decisions > 0) == cohort.design.y[fold.test]) @ classes[
                    fold.test
                ]
                nsel[index, setting] += outcome.nsel
    totals = np.array([classes[fold.train].sum(axis=0) for fold in folds])
    return (right / totals[:, None, None]).mean(axis=-1).round(12), nsel


def inner_folds(cohort: Cohort, folds: Sequence[Fold], run: Run) -> list[list[Fold]]:
    """By part and then by outer fold."""
    dealt: dict[bytes, np.ndarray] = {}
    inner: list[list[Fold]] = [[] for _ in range(INNER_FOLDS)]
    for fold in folds:
        if (key := fold.pool.tobytes()) not in dealt:
            pool = Pool(cohort, fold.pool)
            lots = run.stream("inner folds").random(len(cohort.design.class_counts))[pool.units]
            dealt[key] = pool.deal(lots, INNER_FOLDS)
        part_of = dealt[key]
        for part, by_outer in enumerate(inner):
            held = part_of[fold.train] == part
            by_outer.append(Fold(fold.train[~held], fold.train[held], fold.pool[part_of[fold.pool] != part]))
    return inner
