"""The protocol between the cross-validation loop and whatever it runs, and the scikit-learn side of it."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_is_fitted

from neuroprct.core.adjust.adjustment import blind_to_confounds, collapse
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import TWO_CLASSES, Design
from neuroprct.core.errors import InputError, refuse
from neuroprct.core.fold_fit import Components, Decisions, FoldFit, Linear, Selection
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run, single_threaded_blas
from neuroprct.estimators.arguments import as_classes, as_confounds, as_groups, as_rows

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

    takes: ClassVar[tuple[str, ...]] = (TWO_CLASSES,)
    """The kinds of target that it can work with."""

    def problems(self) -> list[str]:
        """Why these parameters cannot work on any data. Asked before any is read."""
        return []

    def describe(self) -> str:
        """What the step does, in sentences for a paper."""
        raise NotImplementedError

    def summarise(self, cohort: Cohort, folds: Sequence[Notes], final: Notes) -> Extras:
        """Turn the notes of the tested folds, and of the whole cohort's, into extra results."""
        return Extras()

    def parameters(self) -> Setting:
        """What `with_setting` can change."""
        return {name: value for name, value in self.get_params().items() if name != "n_jobs"}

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

    def _prepare(self, X: Any, y: Any, groups: Any, confounds: Any) -> tuple[Cohort, Run]:
        """Check the arguments of `fit`, and set `classes_`. The second class is the positive one."""
        rows = as_rows(self, X, fitting=True, y=y)
        self.classes_, positive = as_classes(y, n := len(rows))
        cohort = Cohort(rows, Design.of(positive, as_groups(groups, n), confounds=as_confounds(confounds, n)))
        refuse(self.problems())
        return cohort, Run.start(0, getattr(self, "n_jobs", None))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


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


class Selector(SelectorMixin, Method):
    """A method that picks features. Its `fit` is the loop's final fold, so the two cannot disagree."""

    def fit_folds(self, cohort: Cohort, folds: Sequence[Fold], run: Run) -> Iterator[FoldFit]:
        """A grid of one setting. A selector overrides either this or `fit_grid`."""
        return iter(next(self.fit_grid([{}], cohort, folds, run)))

    def fit(self, X: Any, y: Any, groups: Any = None, confounds: Any = None) -> Self:
        """Select features of `X`, (n_samples, n_features), that separate the two classes of `y`.

        `groups` gives each row's unit, such as its participant. `confounds`, (n_samples, k) numbers, are
        regressed out before selecting; `transform` returns the chosen columns as they are.
        """
        cohort, run = self._prepare(X, y, groups, confounds)
        with single_threaded_blas():
            (fit,) = self.fit_folds(cohort, [Fold.whole(cohort)], run)
        assert isinstance(fit, Selection)
        self.n_selected_ = fit.nsel
        self.support_ = np.unpackbits(fit.used, count=cohort.n_features).view(bool)
        self._remember(fit, cohort, run)
        if note := fit.notes.get("note"):
            warnings.warn(note, stacklevel=2)
        return self

    def _remember(self, fit: Selection, cohort: Cohort, run: Run) -> None:
        """Set the fitted attributes that are particular to this selector."""
        if fit.perc is not None:
            self.perc_ = fit.perc

    def transform(self, X: Any) -> Any:
        """The selected columns of `X`."""
        if not hasattr(X, "iloc"):
            return super().transform(X)
        support = self.get_support()
        return as_rows(self, X, fitting=False)[:, support]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        if not self.n_selected_:
            warnings.warn(
                f"{type(self).__name__} selected no feature, and passes on its best-ranked one.", stacklevel=2
            )
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Classifier(Step):
    """Decides each fold's test rows from that fold's reduced features."""

    def decide_folds(self, cohort: Cohort, fits: Sequence[FoldFit], run: Run) -> list[Decisions]:
        """The decisions of each fit. The fits of one call come from one method and share their pool."""
        raise NotImplementedError

    def describe_tuned(self, tuned: Sequence[str]) -> str:
        """`describe`, when each fold chose the parameters named in `tuned` for itself."""
        return f"{self.describe()} (as in one final model, with {' and '.join(tuned)} tuned in each fold)"

    def limits_after(self, method: Method, cohort: Cohort) -> list[str]:
        """`Method.limits`, for a classifier that cares what the method before it hands over."""
        return []


class LinearClassifier(ClassifierMixin, Classifier):
    """A classifier whose decision is linear in the features."""

    __metadata_request__score: ClassVar = {"confounds": True}

    def decide_selections(self, cohort: Cohort, fits: Sequence[Selection], run: Run) -> list[Decisions]:
        raise NotImplementedError

    def decide_components(self, cohort: Cohort, fits: Sequence[Components], run: Run) -> list[Decisions]:
        """Override this where a classifier can do without the training rows' scores."""
        return self._decide_rows(cohort, fits, run)

    def _decide_rows(self, cohort: Cohort, fits: Sequence[FoldFit], run: Run) -> list[Decisions]:
        def decide(fit: FoldFit) -> Decisions:
            reduced, everything = fit.as_selection(cohort)
            return self.decide_selections(reduced, [everything], run.alone())[0]

        return list(run.for_items_of(2 * cohort.n_rows**2 * fits[0].nsel).map(decide, fits))

    def decide_folds(self, cohort: Cohort, fits: Sequence[FoldFit], run: Run) -> list[Decisions]:
        ways: dict[type, Any] = {Selection: self.decide_selections, Components: self.decide_components}
        runs_of_fits = [list(alike) for _, alike in groupby(fits, type)]
        decided: list[Decisions] = []
        for alike, step in zip(runs_of_fits, run.split(*map(len, runs_of_fits)), strict=True):
            decided += ways.get(type(alike[0]), self._decide_rows)(cohort, alike, step)
        return decided

    @single_threaded_blas()
    def fit(self, X: Any, y: Any, groups: Any = None, confounds: Any = None) -> Self:
        """Fit on `X`, (n_samples, n_features), and the two classes of `y`.

        `confounds`, (n_samples, k) numbers, are regressed out of `X`. Give them to `predict` too.
        """
        cohort, run = self._prepare(X, y, groups, confounds)
        everything = Selection.of(Fold.whole(cohort), np.ones(cohort.n_features, bool))
        (decided,) = self.decide_selections(cohort, [everything], run)
        assert decided.model is not None
        self.coef_, intercept = decided.model[0][None], decided.model[1]
        self.confound_coef_ = np.empty(0)
        self._without_confounds: Linear | None = decided.model
        if cohort.design.confounds is not None:
            model = collapse(cohort, everything.fold, *decided.model)
            self.confound_coef_, intercept = model.confound_weights, model.intercept
            self._without_confounds = blind_to_confounds(cohort, decided.model[0])
        self.intercept_ = np.array([intercept])
        self._remember(decided, cohort)
        return self

    def _remember(self, decided: Decisions, cohort: Cohort) -> None:
        """Set the fitted attributes that are particular to this classifier."""

    def decision_function(self, X: Any, confounds: Any = None) -> np.ndarray:
        """(n_samples,) above 0 for `classes_[1]`.

        If `fit` had confounds and these rows have none, as under `cross_val_score`, the decision ignores
        the directions in which the confounds move the features.
        """
        check_is_fitted(self, "coef_")
        X = as_rows(self, X, fitting=False)
        if confounds is None and self._without_confounds is not None:
            weights, intercept = self._without_confounds
            return np.einsum("ij,j->i", X, weights) + intercept
        given = as_confounds(confounds, len(X))
        values = np.empty((len(X), 0)) if given is None else given.values
        if values.shape[1] != len(self.confound_coef_):
            raise InputError(
                f"fit had {len(self.confound_coef_)} confounds, but {values.shape[1]} are given now."
            )
        return np.einsum("ij,j->i", X, self.coef_[0]) + values @ self.confound_coef_ + self.intercept_[0]

    def predict(self, X: Any, confounds: Any = None) -> np.ndarray:
        """(n_samples,) labels."""
        positive = self.decision_function(X, confounds) > 0
        return self.classes_[positive.astype(int)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, confounds: Any = None) -> float:
        """The share of the labels `y` that `predict` gets right."""
        check_is_fitted(self, "coef_")
        if not len(self.confound_coef_):  # a pipeline's confounds may have been meant for its selector alone
            confounds = None
        return float(np.average(self.predict(X, confounds) == np.ravel(y), weights=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
