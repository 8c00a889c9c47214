"""Intersubject principal component analysis."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from neuroprct.core.adjust.adjustment import adjusted_rows
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.errors import refuse
from neuroprct.core.fold_fit import FoldFit
from neuroprct.core.folds import Fold
from neuroprct.core.pca.components import PrincipalAxes, cohort_gram, pca_folds, shares_gram
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run
from neuroprct.estimators.arguments import as_confounds, as_rows
from neuroprct.estimators.base import Method
from neuroprct.estimators.parameters import whole


class IsPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Method):
    """Principal components, computed from the subjects' covariance matrix rather than the features'.

    In a `Pipeline`, follow it with `LinearSVM(scaling="common")`: z-scoring each component whitens them.

    Parameters
    ----------
    m : int
        After those without variance, discard the `m` smallest components or, if `m` is negative, the
        -`m` largest.

    Attributes
    ----------
    components_ : (n_components, n_features) unit vectors, by falling variance.
    explained_variance_ : (n_components,)
    pvar_ : the share of the variance that is kept, 0..1.
    mean_ : (n_features,)
    """

    def __init__(self, m: int = 0) -> None:
        self.m = m

    def fit(self, X: Any, y: Any = None, groups: Any = None, confounds: Any = None) -> Self:
        """Find the components of `X` after regressing `confounds` out. `y` and `groups` play no part."""
        X = as_rows(self, X, fitting=True)
        cohort = Cohort(X, Design.of(np.arange(len(X)) == 0, confounds=as_confounds(confounds, len(X))))
        refuse(self.problems())
        found = PrincipalAxes.of(adjusted_rows(cohort, Fold.whole(cohort)), self.m)
        self.mean_, self.components_, self.pvar_ = found.mean, found.axes, found.share
        self.explained_variance_ = found.squares / (len(X) - 1)
        self.n_components_ = self._n_features_out = len(found.squares)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """(n_samples, n_components) scores."""
        check_is_fitted(self, "components_")
        return (as_rows(self, X, fitting=False) - self.mean_) @ self.components_.T

    def inverse_transform(self, X: Any) -> np.ndarray:
        """From scores back to features."""
        check_is_fitted(self, "components_")
        return np.asarray(X) @ self.components_ + self.mean_

    def prepare(self, cohort: Cohort, run: Run) -> None:
        if shares_gram(cohort):
            cohort_gram(cohort, run)

    def fit_folds(self, cohort: Cohort, folds: Sequence[Fold], run: Run) -> Iterator[FoldFit]:
        return pca_folds(cohort, folds, self.m, run)

    def problems(self) -> list[str]:
        return whole("m", self.m, None)

    def limits(self, cohort: Cohort, fewest_rows: int) -> list[str]:
        everyone = RowSets.training(cohort, [Fold.whole(cohort)])
        most = min(fewest_rows - int(cohort.n_rows - everyone.dof[0]), cohort.n_features - 1)
        if abs(self.m) <= most:
            return []
        return [
            f"m = {self.m} leaves no component of {cohort.n_features:,} features in a fold with "
            f"{fewest_rows} rows; the limit is {most}."
        ]

    def describe(self) -> str:
        dropped = f" but the {abs(self.m)} {'smallest' if self.m > 0 else 'largest'}" if self.m else ""
        return (
            "Features were reduced by intersubject principal component analysis (isPCA) of each training "
            f"fold, keeping all components{dropped}. They were not whitened."
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.classifier_tags = False, None
        return tags
