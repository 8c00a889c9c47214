"""The six functions that reduce, classify and score, leaving out one subject at a time."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.run import Run, single_threaded_blas
from neuroprct.core.stability.half_samples import HalfSamples
from neuroprct.core.stability.votes import count_votes
from neuroprct.estimators.base import Method, Setting
from neuroprct.estimators.ispca import IsPCA
from neuroprct.estimators.penalised import PenalisedSelector, StabilityPLDA, StabilityPLR
from neuroprct.estimators.ttest import TTestSelector
from neuroprct.report.terminal import ProgressDisplay
from neuroprct.toolbox.arguments import Sample, patients, setting, settings
from neuroprct.toolbox.selection import independent_halves, warn
from neuroprct.toolbox.votes import chosen_classifiers, cperformance
from neuroprct.validation.leak import Leaky
from neuroprct.validation.loop import cross_validate
from neuroprct.validation.outcome import Outcome, mean_decisions
from neuroprct.validation.schemes import LEAST_UNITS, LeaveOneOut

BIASED = (
    "loo=1 reduces the data with every subject, the held-out one included, so these figures are biased: "
    "pure noise can score 100%. Report those of loo=0."
)


class IsPCAResult(NamedTuple):
    effic: np.ndarray
    class_: np.ndarray
    gis: np.ndarray


class TTestResult(NamedTuple):
    effic: np.ndarray
    class_: np.ndarray
    gis: np.ndarray
    fsel: np.ndarray


class PLRResult(NamedTuple):
    effic: np.ndarray
    class_: np.ndarray
    gis: np.ndarray
    fsel: np.ndarray
    nsel: np.ndarray


class PLDAResult(NamedTuple):
    effic: np.ndarray
    class_: np.ndarray
    gis: np.ndarray
    nit: np.ndarray
    fsel: np.ndarray
    nsel: np.ndarray


def classif_isPCA_loo(
    X: Any, y: Any, pat: Any, classif: Any, loo: Any, m: Any, *, n_jobs: int | None = None
) -> IsPCAResult:
    """Classify on the principal components that `m` leaves. `neuroprct.toolbox` describes the arguments."""
    job = _Job.of(X, y, pat, classif, loo, Run.start(n_jobs=n_jobs))
    return IsPCAResult(*job.validate(IsPCA(setting("m", m))).scored)


def classif_pLDA_loo(
    X: Any, y: Any, pat: Any, classif: Any, loo: Any, thresh: Any, lam: Any, prob: Any, B: Any,
    *, random_state: Any = 0, n_jobs: int | None = None,
) -> PLDAResult:  # fmt: skip
    """Classify on the features that pLDA selects in a share `prob` of `B` half-samples.

    Vectors of `lam` and `prob` add leading axes to all but `gis`, and share one set of half-samples.
    """
    job = _Job.of(X, y, pat, classif, loo, Run.start(random_state, n_jobs), LEAST_UNITS)
    kind = _PLDAOnce if job.biased else StabilityPLDA
    done = job.validate(
        kind(n_pairs=setting("B", B), thresh=float(setting("thresh", thresh))), *_grid(lam, prob)
    )
    return PLDAResult(
        *done.scored, done.by_fold(lambda fold: fold.notes[0]["iterations"]), done.fsel, done.nsel
    )


def classif_pLR_loo(
    X: Any, y: Any, pat: Any, classif: Any, loo: Any, lam: Any, prob: Any, B: Any,
    *, random_state: Any = 0, n_jobs: int | None = None,
) -> PLRResult:  # fmt: skip
    """Classify on the features that pLR selects in a share `prob` of `B` half-samples.

    Vectors of `lam` and `prob` add leading axes to all but `gis`, and share one set of half-samples.
    """
    job = _Job.of(X, y, pat, classif, loo, Run.start(random_state, n_jobs), LEAST_UNITS)
    kind = _PLROnce if job.biased else StabilityPLR
    done = job.validate(kind(n_pairs=setting("B", B)), *_grid(lam, prob))
    return PLRResult(*done.scored, done.fsel, done.nsel)


def classif_Ttest_loo(
    X: Any, y: Any, pat: Any, classif: Any, alpha: Any, loo: Any, *, n_jobs: int | None = None
) -> TTestResult:
    """Classify on the features whose two-sample t-test gives p below `alpha`."""
    job = _Job.of(X, y, pat, classif, loo, Run.start(n_jobs=n_jobs))
    done = job.validate(TTestSelector(setting("alpha", alpha)))
    return TTestResult(*done.scored, done.fsel)


def classif_Ttest_nsel_loo(
    X: Any, y: Any, pat: Any, classif: Any, nsel: Any, loo: Any, *, n_jobs: int | None = None
) -> TTestResult:
    """Classify on the `nsel` features whose two-sample t-test gives the smallest p."""
    job, count = _Job.of(X, y, pat, classif, loo, Run.start(n_jobs=n_jobs)), setting("nsel", nsel)
    if count > job.sample.cohort.n_features:
        raise InputError(f"nsel is {count}, but X has only {job.sample.cohort.n_features} features.")
    done = job.validate(TTestSelector(n_features=count))
    return TTestResult(*done.scored, done.fsel)


def classif_TtestFDR_loo(
    X: Any, y: Any, pat: Any, classif: Any, alpha: Any, loo: Any, *, n_jobs: int | None = None
) -> TTestResult:
    """Classify on the features whose t-test passes a false discovery rate of `alpha` (Benjamini-Hochberg)."""
    job = _Job.of(X, y, pat, classif, loo, Run.start(n_jobs=n_jobs))
    done = job.validate(TTestSelector(setting("alpha", alpha), fdr=True))
    return TTestResult(*done.scored, done.fsel)


class _Once(PenalisedSelector):
    """For `loo=1`, whose one selection must be that of `stability_pLDA` or `stability_pLR`."""

    def draw(self, pool: Pool, folds: Sequence[Fold], run: Run) -> tuple[HalfSamples, np.ndarray]:
        members = independent_halves(pool, self.n_pairs, run)
        return HalfSamples(pool, members), np.ones((len(folds), len(members)), bool)


class _PLDAOnce(_Once, StabilityPLDA):
    pass


class _PLROnce(_Once, StabilityPLR):
    pass


def _grid(lam: Any, prob: Any) -> tuple[list[Setting], tuple[int, ...]]:
    (lams, lam_axis), (probs, prob_axis) = settings("lam", lam), settings("prob", prob)
    return [{"lam": each, "prob": share} for each in lams for share in probs], lam_axis + prob_axis


@dataclass(frozen=True)
class _Job:
    """The checked arguments that all six functions share."""

    sample: Sample
    pat: Any
    classifiers: Sequence[Any]
    biased: bool
    run: Run

    @classmethod
    def of(cls, X: Any, y: Any, pat: Any, classif: Any, loo: Any, run: Run, least: int = 2) -> _Job:
        sample = Sample.of(X, y, least)
        pat = patients(pat, sample.labels.tolist())
        return cls(sample, pat, chosen_classifiers(classif), setting("loo", loo) == 1, run)

    def validate(self, method: Method, grid: Sequence[Setting] = ({},), axes: tuple[int, ...] = ()) -> _Done:
        cohort = self.sample.cohort
        with (
            ProgressDisplay(quiet=not (sys.stderr and sys.stderr.isatty())) as waitbar,
            single_threaded_blas(),
        ):
            run = replace(self.run, progress=waitbar).named(f"Classifying {cohort.n_rows} subjects")
            run.report(0)
            if self.biased:
                method, run = Leaky.of(method, cohort, run.part(0, 0.4), grid), run.part(0.4, 1)
            folds = LeaveOneOut().folds(cohort.design, run)
            outcomes = list(cross_validate(cohort, method, self.classifiers, folds, run, grid=grid))
        warn([BIASED * self.biased, *map(_note, grid, outcomes)], depth=2)
        decisions = np.array([mean_decisions(cohort.n_rows, folds, own) for own in outcomes])
        return _Done(self, outcomes, self.sample.votes(decisions).reshape(*axes, *decisions.shape[1:]))


def _note(chosen: Setting, outcomes: Sequence[Outcome]) -> str | None:
    """The method's advice, and what became of folds that selected nothing."""
    parts = [outcomes[0].notes[0].get("note")]
    if empty := sum(not outcome.nsel for outcome in outcomes):
        where = f" at lam = {chosen['lam']:g}, prob = {chosen['prob']:g}" if chosen else ""
        parts.append(
            f"{empty} of {len(outcomes)} folds selected no feature{where}, and classified with their "
            "best-ranked one."
        )
    return " ".join(filter(None, parts))


@dataclass(frozen=True)
class _Done:
    """`outcomes` by setting and then by fold, turned into the manual's outputs."""

    job: _Job
    outcomes: list[list[Outcome]]
    votes: np.ndarray

    @property
    def scored(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return cperformance(self.votes, self.job.sample.gis, self.job.pat), self.votes, self.job.sample.gis

    @property
    def nsel(self) -> np.ndarray:
        return self.by_fold(lambda fold: fold.nsel)

    @property
    def fsel(self) -> np.ndarray:
        def count(folds: list[Outcome]) -> np.ndarray:
            if folds[0].perc is not None:
                return folds[0].perc
            selections = folds[:1] if self.job.biased else folds
            return count_votes(
                np.array([fold.kept for fold in selections]), self.job.sample.cohort.n_features
            )

        return self._by_setting(count)

    def by_fold(self, read: Callable[[Outcome], Any]) -> np.ndarray:
        return self._by_setting(lambda folds: [read(fold) for fold in folds])

    def _by_setting(self, read: Callable[[list[Outcome]], Any]) -> np.ndarray:
        values = np.array([read(folds) for folds in self.outcomes])
        return values.reshape(self.votes.shape[:-2] + values.shape[1:])
