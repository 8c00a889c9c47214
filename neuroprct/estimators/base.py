"""The protocol between the cross-validation loop and whatever it runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import TWO_CLASSES
from neuroprct.core.fold_fit import Decisions, FoldFit
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run

Setting = dict[str, Any]
Notes = dict[str, Any]


@dataclass
class Extras:
    """What a step reports beyond its selections: arrays by feature, tables by column, and JSON values.

    A map called "perc" becomes the method's `perc`. A table's "feature" column holds feature indices.
    The fact "note" is a sentence that users must see.
    """

    maps: dict[str, np.ndarray] = field(default_factory=dict)
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)


class Step(BaseEstimator):
    """What methods and classifiers have in common."""

    # With scikit-learn's metadata routing on, groups reach us without being asked for.
    __metadata_request__fit: ClassVar = {"groups": True}

    takes: tuple[str, ...] = (TWO_CLASSES,)
    """The kinds of target that it can work with."""

    def problems(self) -> list[str]:
        """Why these parameters cannot work on any data. Asked before any is read."""
        return []

    def describe(self, kind: str) -> str:
        """What the step does with this kind of target, in sentences for a paper."""
        raise NotImplementedError

    def summarise(self, cohort: Cohort, folds: Sequence[Notes], final: Notes) -> Extras:
        """Turn the notes of the tested folds, and of the whole cohort's, into extra results."""
        return Extras()

    def parameters(self) -> Setting:
        """What `with_setting` can change. The run's own threads and target replace `n_jobs` and `task`."""
        return {name: value for name, value in self.get_params().items() if name not in ("n_jobs", "task")}

    def effective_parameters(self, seed: int, chosen: Notes) -> Setting:
        """`parameters`, where each None becomes the run's `seed` or the value that the fit has `chosen`."""
        effective = self.parameters()
        for name, value in effective.items():
            if value is None:
                effective[name] = seed if name == "random_state" else chosen.get(name)
        return effective

    def with_setting(self, setting: Setting) -> Self:
        return clone(self).set_params(**setting) if setting else self

    def seeded(self, run: Run) -> Run:
        """The run, with this step's own `random_state` if it has one."""
        random_state = getattr(self, "random_state", None)
        return run if random_state is None else run.reseeded(random_state)


class Method(Step):
    """A way to reduce the features, fitted on each fold's training rows alone."""

    reduces = True
    """False where every feature is handed on. A sole classifier's own selection is then the method's."""

    fits_half_samples = False
    """True where each fit sees half of the rows, and so has room for fewer confounds."""

    time_share = 0.6
    """Roughly how much of a pipeline's time is the method's, so that progress foretells the whole."""

    def limits(self, cohort: Cohort, fewest_rows: int) -> list[str]:
        """Why an analysis of this cohort would fail or mean nothing. Asked before any long work.

        `fewest_rows` is the size of the smallest training set that the analysis will fit.
        """
        return []

    def merge_notes(self, subsets: Sequence[Notes]) -> Notes:
        """The final model's notes, from those of its balanced subsets. By default, the first's."""
        return subsets[0]

    def alternatives(self) -> list[Setting]:
        """Settings that cost little to score beside this one, for an exploratory table. None is chosen."""
        return []

    def announce(self, grid: Sequence[Setting], cohort: Cohort) -> None:
        """Say in `cohort.shared` what an earlier method could do for this one. Asked before any is fitted."""

    def prepare(self, cohort: Cohort, run: Run) -> None:
        """Put what all pools will want into `cohort.cache`, while every thread is still free for it."""

    def fit_folds(self, cohort: Cohort, folds: Sequence[Fold], run: Run) -> Iterator[FoldFit]:
        """One fit for each fold, in order. The folds of one call share their pool."""
        raise NotImplementedError

    def fit_grid(
        self, grid: Sequence[Setting], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterator[Iterable[FoldFit]]:
        """`fit_folds` under each setting of the parameters. Override it where settings can share work."""
        for setting, step in run.in_turn(grid):
            yield self.with_setting(setting).fit_folds(cohort, folds, step)


class Classifier(Step):
    """Decides each fold's test rows from that fold's reduced features."""

    def decide_folds(self, cohort: Cohort, fits: Sequence[FoldFit], run: Run) -> list[Decisions]:
        """The decisions of each fit. The fits of one call come from one method and share their pool."""
        raise NotImplementedError

    def describe_tuned(self, kind: str, tuned: Sequence[str]) -> str:
        """`describe`, when each fold chose the parameters named in `tuned` for itself."""
        return f"{self.describe(kind)} (as in one final model, with {' and '.join(tuned)} tuned in each fold)"

    def limits_after(self, method: Method, cohort: Cohort) -> list[str]:
        """`Method.limits`, for a classifier that cares what the method before it hands over."""
        return []
