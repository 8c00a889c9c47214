"""Methods that pick features, as scikit-learn selectors."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from neuroprct.core.cohort import Cohort
from neuroprct.core.fold_fit import FoldFit, Selection
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run, single_threaded_blas
from neuroprct.estimators.arguments import as_rows
from neuroprct.estimators.base import Method
from neuroprct.estimators.supervised import Supervised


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
