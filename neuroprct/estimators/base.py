"""The methods, selectors and classifiers that the cross-validation loop runs, and their hooks."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from neuroprct.core.cohort import Cohort
from neuroprct.core.expected_times import decomposing_time
from neuroprct.core.fold_fit import Decisions, FoldFit, Selection
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run, single_threaded_blas
from neuroprct.estimators.arguments import as_rows
from neuroprct.estimators.step import Notes, Setting, Step
from neuroprct.estimators.supervised import Supervised


class Method(Step):
    """A way to reduce the features, fitted on each fold's training rows alone."""

    reduces = True
    """False where every feature is handed on. A sole classifier's own selection is then the method's."""

    fits_half_samples = False
    """True where each fit sees half of the rows, and so has room for fewer confounds."""

    needs_neighbours = False
    """True where the method has little to offer a table, which is then handed on whole beside images."""

    makes_components = False
    """True where the fits are principal components, which the classifiers take by a way of their own."""

    def expected_time_to_prepare(self, cohort: Cohort) -> float:
        """Roughly how long `prepare` takes, to weigh progress; see `core.expected_times`."""
        return 0

    def expected_time(self, cohort: Cohort, n_folds: int) -> float:
        """Roughly how long the folds of one pool take, for the same purpose."""
        return 5 * n_folds * cohort.n_rows * cohort.n_features  # a fit for each

    def expected_features(self, cohort: Cohort) -> int:
        """Roughly how many features the classifiers will get, for the same purpose."""
        return 1 + cohort.n_features // 10

    def limits(self, cohort: Cohort, fewest_rows: int) -> list[str]:
        """Why an analysis of this cohort would fail or mean nothing. Asked before any long work.

        `fewest_rows` is the size of the smallest training set that the analysis will fit.
        """
        return []

    def describe_on(self, cohort: Cohort) -> str:
        """`describe`, for this cohort. Override it instead where the words depend on the layout."""
        return self.describe_for(cohort.design.target.kind)

    def merge_notes(self, subsets: Sequence[Notes]) -> Notes:
        """The final model's notes, from those of its balanced subsets. By default, the first's."""
        return subsets[0]

    def for_table(self, table: Cohort) -> Method:
        """The method as it runs on a table that is one of several sources. It takes the same settings."""
        return self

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


class Selector(SelectorMixin, Supervised, Method):
    """A method that picks features. Its `fit` is the loop's final fold, so the two cannot disagree."""

    def fit_folds(self, cohort: Cohort, folds: Sequence[Fold], run: Run) -> Iterator[FoldFit]:
        """A grid of one setting. A selector overrides either this or `fit_grid`."""
        return iter(next(self.fit_grid([{}], cohort, folds, run)))

    def fit(self, X: Any, y: Any, groups: Any = None, confounds: Any = None) -> Self:
        """Select the features that go with the target.

        Parameters
        ----------
        X : (n_samples, n_features) array-like
        y : (n_samples,) array-like
            Classes, or a number. Unless `task` says otherwise, numbers are classes if there are two of them,
            or up to ten whole ones.
        groups : (n_samples,) array-like, optional
            Each row's unit, such as its participant.
        confounds : (n_samples, k) array-like of numbers, optional
            Regressed out before selecting. `transform` returns the chosen columns as they are.

        Returns
        -------
        self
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
        """Keep the selected columns.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_selected)
        """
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

    def expected_time(self, cohort: Cohort, n_features: int, n_folds: int) -> float:
        """`Method.expected_time`, for the features that a method hands over."""
        return n_folds * (1e6 + 50 * cohort.n_rows * n_features)  # a fit by scikit-learn for each

    def expected_time_on_components(self, cohort: Cohort, n_components: int, n_folds: int) -> float:
        """The same, for principal components. By default their scores are worked out first."""
        scoring_time = n_folds * decomposing_time(cohort.n_rows, n_components)
        return scoring_time + self.expected_time(cohort, n_components, n_folds)

    def describe_tuned(self, kind: str, tuned: Sequence[str]) -> str:
        """`describe`, when each fold chose the parameters named in `tuned` for itself."""
        names = " and ".join(tuned)
        return f"{self.describe_for(kind)} (as in one final model, with {names} tuned in each fold)"

    def limits_after(self, method: Method, cohort: Cohort) -> list[str]:
        """`Method.limits`, for a classifier that cares what the method before it hands over."""
        return []
