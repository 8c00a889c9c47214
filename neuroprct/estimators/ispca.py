"""Intersubject principal component analysis."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from neuroprct.core.adjust.adjustment import adjusted_rows
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import EVERY_KIND, Design
from neuroprct.core.errors import refuse
from neuroprct.core.expected_times import decomposing_time, gram_time
from neuroprct.core.fold_fit import FoldFit, Linear, Projection
from neuroprct.core.folds import Fold
from neuroprct.core.joined_fits import unit_scale
from neuroprct.core.pca.components import (
    PrincipalAxes,
    cohort_gram,
    needs_no_decomposition,
    pca_folds,
    shares_gram,
)
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run
from neuroprct.estimators.arguments import as_confounds, as_rows
from neuroprct.estimators.base import Method
from neuroprct.estimators.parameters import whole
from neuroprct.estimators.step import Extras, Notes

MOST_MIXED_COLUMNS = 1000
_NEARLY_ALL = 0.95
"""Users are told if this share of a table's variance lies in a tenth of its columns or fewer."""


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
    components_ : (n_components, n_features) float
        Unit vectors, by falling variance.
    explained_variance_ : (n_components,) float
        The variance of each component's scores, with n_samples - 1 degrees of freedom.
    pvar_ : float
        The share of the variance that is kept, 0..1.
    mean_ : (n_features,) float
    n_components_ : int
    """

    references = ("janousova2015", "janousova2016")
    takes = EVERY_KIND
    makes_components = True

    def __init__(self, m: int = 0) -> None:
        self.m = m

    def fit(self, X: Any, y: Any = None, groups: Any = None, confounds: Any = None) -> Self:
        """Find the principal components.

        Parameters
        ----------
        X : (n_samples, n_features) array-like
        y, groups : ignored
        confounds : (n_samples, k) array-like of numbers, optional
            Regressed out of `X` before the components are found. `transform` does not remove them.

        Returns
        -------
        self
        """
        X = as_rows(self, X, fitting=True)
        n_samples = len(X)
        placeholder_labels = np.arange(n_samples) == 0  # a design needs labels, but PCA does not use them
        design = Design.of(placeholder_labels, confounds=as_confounds(confounds, n_samples))
        cohort = Cohort(X, design)
        refuse(self.problems())
        pca = PrincipalAxes.of(adjusted_rows(cohort, Fold.whole(cohort)), self.m)
        self.mean_ = pca.mean
        self.components_ = pca.axes
        self.pvar_ = pca.variance_share
        self.explained_variance_ = pca.squares / (n_samples - 1)
        self.n_components_ = len(pca.squares)
        self._n_features_out = self.n_components_  # for scikit-learn's `get_feature_names_out`
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Project rows on the components.

        Parameters
        ----------
        X : (n_samples, n_features) array-like

        Returns
        -------
        (n_samples, n_components) float
            The scores, not whitened.
        """
        check_is_fitted(self, "components_")
        return (as_rows(self, X, fitting=False) - self.mean_) @ self.components_.T

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Rebuild rows from their scores. What lay outside the kept components is lost.

        Parameters
        ----------
        X : (n_samples, n_components) array-like

        Returns
        -------
        (n_samples, n_features) float
        """
        check_is_fitted(self, "components_")
        return np.asarray(X) @ self.components_ + self.mean_

    def prepare(self, cohort: Cohort, run: Run) -> None:
        """Compute the Gram matrix that all folds share, and check its rank, before the folds start."""
        if shares_gram(cohort):
            cohort_gram(cohort, run)
            needs_no_decomposition(cohort, self.m)

    def expected_time_to_prepare(self, cohort: Cohort) -> float:
        return gram_time(cohort.n_rows, cohort.n_features) if shares_gram(cohort) else 0

    def expected_time(self, cohort: Cohort, n_folds: int) -> float:
        """Usually no fold decomposes anything, and only the final one reads the features again."""
        if shares_gram(cohort) and self.m == 0 and not cohort.has_missing:
            return n_folds * (1e5 + 3 * cohort.n_rows**2)
        filling_time = cohort.n_rows * cohort.n_features if cohort.has_missing else 0
        return n_folds * (filling_time + decomposing_time(cohort.n_rows, cohort.n_features))

    def expected_features(self, cohort: Cohort) -> int:
        return min(cohort.n_rows, cohort.n_features)

    def fit_folds(self, cohort: Cohort, folds: Sequence[Fold], run: Run) -> Iterator[FoldFit]:
        """The components of each fold's training rows; see `pca_folds`."""
        return pca_folds(cohort, folds, self.m, run)

    def for_table(self, table: Cohort) -> Method:
        """Columns in unlike units are z-scored first. A very wide table holds one kind of measurement."""
        return StandardisedPCA(self.m) if table.n_features <= MOST_MIXED_COLUMNS else self

    def summarise(self, cohort: Cohort, folds: Sequence[Notes], final: Notes) -> Extras:
        """A note if a few of a table's columns have such large numbers that they decide the components."""
        n_columns = cohort.n_features
        if cohort.layout.has_neighbours or not 1 < n_columns <= MOST_MIXED_COLUMNS:
            return Extras()
        variances = adjusted_rows(cohort, Fold.whole(cohort)).var(axis=0)
        cumulative = np.cumsum(np.sort(variances)[::-1])
        n_widest = 1 + int(np.searchsorted(cumulative, _NEARLY_ALL * cumulative[-1]))
        if not cumulative[-1] or n_widest > max(1, n_columns // 10):
            return Extras()
        note = (
            f"isPCA does not scale the columns, and {_NEARLY_ALL:.0%} or more of the variance lies in "
            f"{n_widest} of the {n_columns:,}, so its scores say little of the rest: if their units differ, "
            "use --method none, whose classifiers scale every column."
        )
        return Extras(facts={"note": note})

    def problems(self) -> list[str]:
        """What is wrong with the parameters, as sentences."""
        return whole("m", self.m, None)

    def limits(self, cohort: Cohort, fewest_rows: int) -> list[str]:
        """A sentence if `m` would discard every component of a training set of `fewest_rows`."""
        everyone = RowSets.training(cohort, [Fold.whole(cohort)])
        # The mean and each confound cost one dimension. `dof` counts two class means, hence the - 1.
        n_removed = int(cohort.n_rows - everyone.dof[0]) - 1
        rank = min(fewest_rows - n_removed, cohort.n_features)
        most = rank - 1
        if abs(self.m) <= most:
            return []
        return [
            f"m = {self.m} leaves no component of {cohort.n_features:,} features in a fold with "
            f"{fewest_rows} rows; the limit is {most}."
        ]

    def describe(self) -> str:
        """The method, in sentences for a paper."""
        dropped = f" but the {abs(self.m)} {'smallest' if self.m > 0 else 'largest'}" if self.m else ""
        return (
            "Features were reduced by intersubject principal component analysis (isPCA) of each training "
            f"fold, keeping all components{dropped}. They were not whitened."
        )


class StandardisedPCA(Method):
    """`IsPCA` of z-scored columns, so that the column with the largest numbers does not decide everything."""

    takes = EVERY_KIND

    def __init__(self, m: int = 0) -> None:
        self.m = m

    def fit_folds(self, cohort: Cohort, folds: Sequence[Fold], run: Run) -> Iterator[FoldFit]:
        """The components of each fold's training rows, z-scored on those rows."""

        def fit(fold: Fold) -> Projection:
            rows = adjusted_rows(cohort, fold)
            scale = unit_scale(rows[fold.train], is_common=False)
            scaled = rows * scale
            pca = PrincipalAxes.of(scaled[fold.train], self.m)

            def back(model: Linear) -> Linear:
                weights, intercept = pca.to_features(model)
                return weights * scale, intercept

            return Projection(
                fold=fold,
                nsel=len(pca.squares),
                reduced=(scaled - pca.mean) @ pca.axes.T,
                back=back if fold.final else None,
                common_scale=True,
            )

        return run.for_items_of(decomposing_time(cohort.n_rows, cohort.n_features)).map(fit, folds)

    def limits(self, cohort: Cohort, fewest_rows: int) -> list[str]:
        """Those of `IsPCA`."""
        return IsPCA(self.m).limits(cohort, fewest_rows)

    def describe(self) -> str:
        """The method, in sentences for a paper."""
        return IsPCA(self.m).describe().replace("Features were", "Features were z-scored and")
