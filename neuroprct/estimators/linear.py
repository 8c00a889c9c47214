"""Classifiers and regressors that are linear in the features: in the loop, and on their own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from neuroprct.core.adjust.adjustment import blind_to_confounds, collapse
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import MANY_CLASSES, NUMBER, TWO_CLASSES
from neuroprct.core.errors import InputError
from neuroprct.core.expected_times import overhead_time, reading_time, solving_time
from neuroprct.core.fold_fit import Components, Decisions, FoldFit, Selection
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run, single_threaded_blas
from neuroprct.core.scaling.binary_runs import features_to_multiply
from neuroprct.estimators.arguments import as_confounds, as_rows
from neuroprct.estimators.base import Classifier
from neuroprct.estimators.supervised import Supervised

SCALINGS = ("auto", "each", "common")


def with_scaling(fits: Sequence[Selection], scaling: str) -> Sequence[Selection]:
    """The selections, with each feature scaled alone or all alike. "auto" leaves that to their method."""
    if scaling == "auto":
        return fits
    return [replace(fit, common_scale=scaling == "common") for fit in fits]


class LinearStep(Classifier):
    """A classifier or regressor of the loop, whose decision is linear in the features."""

    def decide_selections(self, cohort: Cohort, fits: Sequence[Selection], run: Run) -> list[Decisions]:
        raise NotImplementedError

    def decide_components(self, cohort: Cohort, fits: Sequence[Components], run: Run) -> list[Decisions]:
        """Override this where a classifier can do without the training rows' scores."""
        return self._decide_rows(cohort, fits, run)

    def expected_time(self, cohort: Cohort, n_features: int, n_folds: int) -> float:
        output_factor = len(cohort.design.target.columns) ** 0.75  # the outputs share some of their work
        solving = solving_time(cohort.n_rows, features_to_multiply(cohort, n_features), n_folds)
        return reading_time(cohort.n_rows, n_features, n_folds) + output_factor * solving

    def expected_time_on_components(self, cohort: Cohort, n_components: int, n_folds: int) -> float:
        """The rows' inner products are known already, which leaves only the solving."""
        solving = cohort.n_rows * n_components * (4 + n_components / 300)
        return n_folds * (overhead_time(cohort.n_rows) + solving)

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


class LinearEstimator(Supervised, LinearStep):
    """A linear step with scikit-learn's `fit`, which is the loop's final fold.

    It has one output, or one for each of three or more classes.
    """

    __metadata_request__score: ClassVar = {"confounds": True}

    @single_threaded_blas()
    def fit(self, X: Any, y: Any, groups: Any = None, confounds: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : (n_samples, n_features) array-like
        y : (n_samples,) array-like
        groups : (n_samples,) array-like, optional
            Each row's unit, such as its participant.
        confounds : (n_samples, k) array-like of numbers, optional
            Regressed out of `X`. Give them to `predict` too.

        Returns
        -------
        self
        """
        cohort, run = self._prepare(X, y, groups, confounds)
        everything = Selection.of(Fold.whole(cohort), np.ones(cohort.n_features, bool))
        (decided,) = self.decide_selections(cohort, [everything], run)
        models = decided.models
        weights = np.array([own for own, _ in models])
        intercepts = np.array([intercept for _, intercept in models])
        confound_weights = np.empty((len(models), 0))
        without_confounds: list[Any] = models
        if cohort.design.confounds is not None:
            on_raw_rows = collapse(cohort, everything.fold, weights, intercepts)
            confound_weights = on_raw_rows.confound_weights
            intercepts = on_raw_rows.intercept
            without_confounds = [blind_to_confounds(cohort, *model) for model in models]

        # The shapes are scikit-learn's: a regressor has no axis over outputs, and a classifier always has.
        is_number = cohort.design.target.kind == NUMBER
        self.coef_ = weights[0] if is_number else weights
        self.intercept_ = intercepts[0] if is_number else intercepts
        self.confound_coef_ = confound_weights[0] if len(models) == 1 else confound_weights
        self._without_confounds = without_confounds if all(without_confounds) else None
        self._remember(decided, cohort)
        return self

    def _remember(self, decided: Decisions, cohort: Cohort) -> None:
        """Set the fitted attributes that are particular to this estimator."""

    def _outputs(self, X: Any, confounds: Any) -> np.ndarray:
        """(n_samples,) the only output, or (n_samples, n_classes)."""
        check_is_fitted(self, "coef_")
        X = as_rows(self, X, fitting=False)
        if confounds is None and self._without_confounds is not None:
            models = self._without_confounds
        else:
            offsets = self._confound_terms(confounds, len(X)) + np.reshape(self.intercept_, (-1, 1))
            models = list(zip(np.atleast_2d(self.coef_), offsets, strict=True))
        outputs = [np.einsum("ij,j->i", X, weights) + offset for weights, offset in models]
        return outputs[0] if len(outputs) == 1 else np.column_stack(outputs)

    def _confound_terms(self, confounds: Any, n_rows: int) -> np.ndarray:
        """(n_outputs, n_rows) what the confounds add to each output."""
        given = as_confounds(confounds, n_rows)
        values = np.empty((n_rows, 0)) if given is None else given.values
        n_fitted = self.confound_coef_.shape[-1]
        if values.shape[1] != n_fitted:
            raise InputError(f"fit had {n_fitted} confounds, but {values.shape[1]} are given now.")
        return np.atleast_2d(self.confound_coef_) @ values.T

    def _own_confounds(self, confounds: Any) -> Any:
        """None if `fit` had none: a pipeline's confounds may have been meant for its selector alone."""
        check_is_fitted(self, "coef_")
        return confounds if self.confound_coef_.size else None


class LinearClassifier(ClassifierMixin, LinearEstimator):
    """A linear estimator of classes."""

    task = "classify"
    takes: tuple[str, ...] = (TWO_CLASSES, MANY_CLASSES)

    def decision_function(self, X: Any, confounds: Any = None) -> np.ndarray:
        """Score the rows.

        Parameters
        ----------
        X : (n_samples, n_features) array-like
        confounds : (n_samples, k) array-like of numbers, optional
            If `fit` had confounds and these rows have none, as under `cross_val_score`, the decision ignores
            the directions in which the confounds move the features.

        Returns
        -------
        (n_samples,) or (n_samples, n_classes) float
            For two classes, above 0 stands for `classes_[1]`. Of more, the highest is predicted.
        """
        return self._outputs(X, confounds)

    def predict(self, X: Any, confounds: Any = None) -> np.ndarray:
        """Predict each row's class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        confounds : array-like of shape (n_samples, n_confounds), optional
            As for `decision_function`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels, from `classes_`.
        """
        decisions = self.decision_function(X, confounds)
        chosen = (decisions > 0).astype(int) if decisions.ndim == 1 else decisions.argmax(axis=1)
        return self.classes_[chosen]

    def score(self, X: Any, y: Any, sample_weight: Any = None, confounds: Any = None) -> float:
        """Compute the accuracy.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            The true labels.
        sample_weight : array-like of shape (n_samples,), optional
        confounds : array-like of shape (n_samples, n_confounds), optional
            As for `decision_function`.

        Returns
        -------
        float
            The share of the labels that `predict` gets right.
        """
        predicted = self.predict(X, self._own_confounds(confounds))
        return float(np.average(predicted == np.ravel(y), weights=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = MANY_CLASSES in self.takes
        return tags


class LinearRegressor(RegressorMixin, LinearEstimator):
    """A linear estimator of a number."""

    task = "regress"
    takes: tuple[str, ...] = (NUMBER,)

    def predict(self, X: Any, confounds: Any = None) -> np.ndarray:
        """Predict the number.

        Parameters
        ----------
        X : (n_samples, n_features) array-like
        confounds : (n_samples, k) array-like of numbers, optional
            If `fit` had confounds and these rows have none, as under `cross_val_score`, the prediction
            ignores the directions in which the confounds move the features.

        Returns
        -------
        (n_samples,) float
        """
        return self._outputs(X, confounds)

    def score(self, X: Any, y: Any, sample_weight: Any = None, confounds: Any = None) -> float:
        """Compute R2, as scikit-learn defines it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            The true values.
        sample_weight : array-like of shape (n_samples,), optional
        confounds : array-like of shape (n_samples, n_confounds), optional
            As for `predict`.

        Returns
        -------
        float
            It compares the errors of `predict` with those of the mean of this `y`.
        """
        predicted = self.predict(X, self._own_confounds(confounds))
        return float(r2_score(y, predicted, sample_weight=sample_weight))
