"""The one cross-validation loop. Tuning, permutations and the toolbox all call it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neuroprct.core.adjust.adjustment import collapse
from neuroprct.core.cohort import Cohort
from neuroprct.core.design.balance import balanced_subsets, match_units, subsets_needed
from neuroprct.core.fold_fit import Decisions, FoldFit
from neuroprct.core.folds import Fold
from neuroprct.core.linear_model import LinearModel
from neuroprct.core.run import Run
from neuroprct.estimators.base import Classifier, Method, Notes, Setting

BATCH_BYTES = 2**26
"""Fits reach the classifiers in batches of about this size."""


@dataclass(frozen=True)
class Outcome:
    """What one fold gave under one setting. `kept`, `nsel` and `perc` are its `FoldFit`'s.

    Attributes
    ----------
    notes : the method's notes of each fit that it made for this fold.
    decisions : (classifiers, test rows).
    models : for a final fold, each classifier's whole pipeline; None where that is not linear.
    classifier_notes : for each classifier, the notes of every model that it fitted for this fold.
    used : for each classifier that selects for itself, what any of those models used.
    """

    kept: np.ndarray | None
    nsel: int
    perc: np.ndarray | None
    notes: list[Notes]
    decisions: np.ndarray
    models: list[LinearModel | None]
    classifier_notes: list[list[Notes]]
    used: list[np.ndarray | None]

    def n_used(self, classifier: int) -> int:
        """`nsel`, less what this classifier left aside."""
        used = self.used[classifier]
        return self.nsel if used is None else min(self.nsel, len(used))

    def selected_by_classifier(self, cohort: Cohort) -> Outcome:
        """With the only classifier's selection, if it made one, in place of the method's."""
        (used,) = self.used
        if used is None:
            return self
        return replace(self, kept=np.packbits(np.bincount(used, minlength=cohort.n_features)), nsel=len(used))

    def of_classifiers(self, chosen: Sequence[int]) -> Outcome:
        return replace(
            self,
            decisions=self.decisions[list(chosen)],
            models=[self.models[index] for index in chosen],
            classifier_notes=[self.classifier_notes[index] for index in chosen],
            used=[self.used[index] for index in chosen],
        )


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
    """For each setting in `grid`, the outcome of each fold.

    With `balance`, every fit has equal classes: see `validation.balance`.
    """
    jobs = Jobs(cohort, folds, balance, run)

    def run_pool(pool_folds: list[Fold], step: Run) -> list[list[Outcome]]:
        by_setting = method.fit_grid(grid, cohort, pool_folds, step.part(0, method.time_share))
        rest = step.part(method.time_share, 1)
        return [
            _classify(cohort, fits, len(pool_folds), classifiers, rest.share(index, len(grid)))
            for index, fits in enumerate(by_setting)
        ]

    # A share for `prepare` would be a jump where it does nothing, and make a long run look short.
    method.prepare(cohort, run.part(0, 0))
    by_pool = list(run.steps(run_pool, jobs.by_pool))
    for setting in range(len(grid)):
        yield [
            _merged([(by_pool[pool][setting][job], jobs.by_pool[pool][job]) for pool, job in parts], fold)
            for fold, parts in zip(folds, jobs.of_fold, strict=True)
        ]


@dataclass(frozen=True)
class _BalancedPool:
    """Rows of equal classes, as numbers and as a mask, and their matched sets."""

    rows: np.ndarray
    inside: np.ndarray
    matching: np.ndarray | None

    @classmethod
    def draw(cls, cohort: Cohort, pool: np.ndarray, matched: bool, run: Run) -> list[_BalancedPool]:
        count = subsets_needed(cohort.design, pool)
        pools = []
        for inside in (
            balanced_subsets(cohort.design, pool, count, run) if count else [cohort.design.mask(pool)]
        ):
            rows = np.flatnonzero(inside)
            pools.append(cls(rows, inside, match_units(cohort.design, rows, run) if matched else None))
        return pools

    def restrict(self, fold: Fold) -> Fold:
        """The fold, training only on these rows, and without the matched set of its held-out unit."""
        train = fold.train[self.inside[fold.train]]
        if self.matching is not None and len(train) < len(self.rows):
            held_out = self.inside.copy()
            held_out[train] = False
            train = train[self.matching[train] != self.matching[held_out.argmax()]]
        return replace(fold, train=train, pool=self.rows, matching=self.matching)


class Jobs:
    """The distinct fits that some folds need, grouped by pool; `of_fold` lists each fold's (pool, job)."""

    def __init__(self, cohort: Cohort, folds: Sequence[Fold], balance: bool, run: Run) -> None:
        self.by_pool: list[list[Fold]] = []
        self.of_fold: list[list[tuple[int, int]]] = []
        self._pools: dict[bytes, int] = {}
        self._places: dict[tuple[int, bytes], int] = {}
        subsets: dict[bytes, list[_BalancedPool]] = {}
        leaves_one_out = any(len(fold.train) < len(fold.pool) for fold in folds)
        for fold in folds:
            key = fold.pool.tobytes()
            if balance and key not in subsets:
                subsets[key] = _BalancedPool.draw(cohort, fold.pool, leaves_one_out, run)
            parts = [subset.restrict(fold) for subset in subsets[key]] if balance else [fold]
            self.of_fold.append([self._add(part) for part in parts])

    def _add(self, fold: Fold) -> tuple[int, int]:
        pool = self._pools.setdefault(fold.pool.tobytes(), len(self._pools))
        if pool == len(self.by_pool):
            self.by_pool.append([])
        jobs = self.by_pool[pool]
        job = self._places.setdefault((pool, fold.train.tobytes()), len(jobs))
        if job == len(jobs):
            jobs.append(fold)
        else:
            jobs[job] = replace(
                fold, test=np.union1d(fold.test, jobs[job].test), final=fold.final or jobs[job].final
            )
        return pool, job


def _classify(
    cohort: Cohort, fits: Iterable[FoldFit], count: int, classifiers: Sequence[Classifier], run: Run
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for batch in _batches(fits):
        step = run.part(len(outcomes) / count, (len(outcomes) + len(batch)) / count)
        verdicts = [
            classifier.decide_folds(cohort, batch, step.share(index, len(classifiers)))
            for index, classifier in enumerate(classifiers)
        ]
        outcomes += [
            _outcome(cohort, fit, own, run.silent()) for fit, *own in zip(batch, *verdicts, strict=True)
        ]
    return outcomes


def _batches(fits: Iterable[FoldFit]) -> Iterator[list[FoldFit]]:
    batch: list[FoldFit] = []
    size = 0
    for fit in fits:
        batch.append(fit)
        size += fit.nbytes
        if size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _outcome(cohort: Cohort, fit: FoldFit, verdicts: Sequence[Decisions], run: Run) -> Outcome:
    def pipeline(verdict: Decisions) -> LinearModel | None:
        on_features = None if verdict.model is None else fit.to_features(cohort, verdict.model)
        return None if on_features is None else collapse(cohort, fit.fold, *on_features)

    decisions = np.array([verdict.decisions for verdict in verdicts]).reshape(
        len(verdicts), len(fit.fold.test)
    )
    models = list((run.map if fit.fold.final else map)(pipeline, verdicts))
    notes, used = [[verdict.notes] for verdict in verdicts], [verdict.used for verdict in verdicts]
    return Outcome(fit.kept, fit.nsel, fit.perc, [fit.notes], decisions, models, notes, used)


def _merged(parts: Sequence[tuple[Outcome, Fold]], fold: Fold) -> Outcome:
    """One fold's outcome from those of its jobs. It keeps what any of them kept, as its mean model does."""
    first = parts[0][0]
    if len(parts) == 1 and parts[0][1] is fold:
        return first
    outcomes = [outcome for outcome, _ in parts]
    decisions = sum(outcome.decisions[:, np.searchsorted(job.test, fold.test)] for outcome, job in parts)
    bits = [outcome.kept for outcome in outcomes if outcome.kept is not None]
    kept = np.bitwise_or.reduce(bits) if bits else None
    percs = [outcome.perc for outcome in outcomes if outcome.perc is not None]
    return replace(
        first,
        kept=kept,
        # The highest probability reaches the threshold exactly where some subset kept the feature.
        perc=np.max(percs, axis=0) if len(percs) == len(parts) else None,
        notes=[notes for outcome in outcomes for notes in outcome.notes],
        nsel=first.nsel if kept is None else int(np.bitwise_count(kept).sum()),
        decisions=np.divide(decisions, len(parts)),
        models=[
            LinearModel.mean(models) if fold.final and all(models) else None
            for models in zip(*(outcome.models for outcome in outcomes), strict=True)
        ],
        classifier_notes=[
            [note for notes in by_part for note in notes]
            for by_part in zip(*(outcome.classifier_notes for outcome in outcomes), strict=True)
        ],
        used=[
            None if by_part[0] is None else np.unique(np.concatenate(by_part))
            for by_part in zip(*(outcome.used for outcome in outcomes), strict=True)
        ],
    )


def mean_decisions(cohort: Cohort, folds: Sequence[Fold], outcomes: Sequence[Outcome]) -> np.ndarray:
    """(classifiers, rows) each row's mean decision over the folds that tested it; NaN if none did."""
    sums, times = np.zeros((len(outcomes[0].decisions), cohort.n_rows)), np.zeros(cohort.n_rows)
    for fold, outcome in zip(folds, outcomes, strict=True):
        sums[:, fold.test] += outcome.decisions
        times[fold.test] += 1
    with np.errstate(invalid="ignore"):
        return sums / times
