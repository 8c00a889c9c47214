"""The leave-one-out loop behind the six `classif_*_loo` functions, and the manual's outputs from it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neuroprct.core.run import Run, single_threaded_blas
from neuroprct.core.stability.votes import count_votes
from neuroprct.estimators.base import Method
from neuroprct.estimators.linear import LinearClassifier
from neuroprct.estimators.step import Setting
from neuroprct.report.terminal import ProgressDisplay
from neuroprct.toolbox.arguments import Subjects, patients, setting
from neuroprct.toolbox.selection import warn
from neuroprct.toolbox.votes import chosen_classifiers, cperformance
from neuroprct.validation.leak import Leaky
from neuroprct.validation.loop import cross_validate
from neuroprct.validation.outcome import Outcome, mean_decisions
from neuroprct.validation.schemes import LeaveOneOut

BIASED = (
    "loo=1 reduces the data with every subject, the held-out one included, so these figures are biased: "
    "pure noise can score 100%. Report those of loo=0."
)


@dataclass(frozen=True)
class LooArguments:
    """The checked arguments that all six functions share. `biased` stands for `loo=1`."""

    subjects: Subjects
    pat: Any
    classifiers: Sequence[LinearClassifier]
    biased: bool
    run: Run

    @classmethod
    def of(cls, X: Any, y: Any, pat: Any, classif: Any, loo: Any, run: Run, least: int = 2) -> LooArguments:
        """Check the manual's arguments. Each group needs `least` subjects."""
        subjects = Subjects.of(X, y, least)
        return cls(
            subjects=subjects,
            pat=patients(pat, subjects.labels.tolist()),
            classifiers=chosen_classifiers(classif),
            biased=setting("loo", loo) == 1,
            run=run,
        )


def leave_one_out(
    arguments: LooArguments, method: Method, grid: Sequence[Setting] = ({},), axes: tuple[int, ...] = ()
) -> LooOutputs:
    """Classify each subject with a model of all the others.

    Parameters
    ----------
    arguments : the data and the classifiers.
    method : selects or reduces the features.
    grid : the method's settings, each of which is cross-validated.
    axes : the shape of `grid`, which leads the shape of each output.

    Returns
    -------
    LooOutputs
    """
    cohort = arguments.subjects.cohort
    on_terminal = sys.stderr and sys.stderr.isatty()
    with ProgressDisplay(quiet=not on_terminal) as display, single_threaded_blas():
        run = replace(arguments.run, progress=display).named(f"Classifying {cohort.n_rows} subjects")
        run.report(0)
        if arguments.biased:
            reducing, run = run.split(2, 3)
            method = Leaky.of(method, cohort, reducing, grid)
        folds = LeaveOneOut().folds(cohort.design, run)
        outcomes = list(cross_validate(cohort, method, arguments.classifiers, folds, run, grid=grid))
    warn([BIASED if arguments.biased else None, *map(_note, grid, outcomes)], depth=2)

    decisions = np.array([mean_decisions(cohort.n_rows, folds, by_fold) for by_fold in outcomes])
    votes = arguments.subjects.votes(decisions)
    return LooOutputs(arguments, outcomes, votes.reshape(*axes, *votes.shape[1:]))


def _note(chosen: Setting, outcomes: Sequence[Outcome]) -> str | None:
    """The method's advice, and what became of folds that selected nothing."""
    parts = [outcomes[0].notes[0].get("note")]
    n_empty = sum(not outcome.nsel for outcome in outcomes)
    if n_empty:
        where = f" at lam = {chosen['lam']:g}, prob = {chosen['prob']:g}" if chosen else ""
        parts.append(
            f"{n_empty} of {len(outcomes)} folds selected no feature{where}, and classified with their "
            "best-ranked one."
        )
    return " ".join(filter(None, parts))


@dataclass(frozen=True)
class LooOutputs:
    """The manual's outputs, under its names. All but `gis` have the grid's leading axes.

    Attributes
    ----------
    outcomes : by setting, and then by fold.
    class_ : (..., classifiers, n) the votes.
    """

    arguments: LooArguments
    outcomes: list[list[Outcome]]
    class_: np.ndarray

    @property
    def gis(self) -> np.ndarray:
        """(n,) the true identifiers."""
        return self.arguments.subjects.gis

    @property
    def effic(self) -> np.ndarray:
        """(..., classifiers, 8) as `cperformance` gives it."""
        return cperformance(self.class_, self.gis, self.arguments.pat)

    @property
    def nsel(self) -> np.ndarray:
        """(..., n) the features that each fold kept."""
        return self._by_setting(lambda folds: [fold.nsel for fold in folds])

    @property
    def nit(self) -> np.ndarray:
        """(..., n, B) pLDA's iterations on each of each fold's half-samples."""
        return self._by_setting(lambda folds: [fold.notes[0]["iterations"] for fold in folds])

    @property
    def fsel(self) -> np.ndarray:
        """(..., p) the folds that kept each feature; with `loo=1`, the one selection's `perc`, or 0 and 1."""
        return self._by_setting(self._times_kept)

    def _times_kept(self, folds: list[Outcome]) -> np.ndarray:
        if folds[0].perc is not None:
            return folds[0].perc
        if self.arguments.biased:  # every fold has the same selection
            folds = folds[:1]
        kept = np.array([fold.kept for fold in folds])
        return count_votes(kept, self.arguments.subjects.cohort.n_features)

    def _by_setting(self, read: Callable[[list[Outcome]], Any]) -> np.ndarray:
        values = np.array([read(folds) for folds in self.outcomes])
        grid_shape = self.class_.shape[:-2]
        return values.reshape(grid_shape + values.shape[1:])
