"""Any scikit-learn selector, transformer or classifier, cloned and fitted fold by fold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from neuroprct.core.adjustment import adjusted_rows
from neuroprct.core.cohort import Cohort
from neuroprct.core.fold_fit import FoldFit, Linear, Projection, Selection, Verdict
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.core.stability import with_fallbacks
from neuroprct.estimators.base import Classifier, Method, Setting, Step


class _Adapter(Step):
    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def with_setting(self, setting: Setting) -> Self:
        return type(self)(clone(self.estimator).set_params(**setting))

    def parameters(self) -> Setting:
        return dict(self.estimator.get_params())

    def _fitted(self, rows: np.ndarray, cohort: Cohort, fold: Fold, run: Run) -> Any:
        """A clone fitted on the training rows, in an order that sorting the table does not change."""
        estimator = clone(self.estimator)
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, run.seed))
        train = cohort.row_order[cohort.mask(fold.train)[cohort.row_order]]
        repeated = len(cohort.class_counts) < cohort.n_rows
        extra = {"groups": cohort.units[train]} if repeated and has_fit_parameter(estimator, "groups") else {}
        estimator.fit(rows[train], cohort.y[train].astype(int), **extra)
        return estimator

    def _title(self) -> str:
        return " ".join(repr(self.estimator).split())


class ForeignMethod(_Adapter, Method):
    """A selector (anything with `get_support`) or a transformer."""

    def fit_folds(self, cohort: Cohort, folds: Sequence[Fold], run: Run) -> Iterator[FoldFit]:
        def fit(fold: Fold) -> FoldFit:
            rows = adjusted_rows(cohort, fold)
            fitted = self._fitted(rows, cohort, fold, run)
            if hasattr(fitted, "get_support"):
                scores = np.asarray(getattr(fitted, "scores_", 0), np.float64)
                fallback = int(np.nan_to_num(scores, nan=-np.inf).argmax())
                notes = {"ranked": scores.shape == (cohort.n_features,)}
                return Selection.of(fold, fitted.get_support(), fallback=fallback, notes=notes)
            # Test rows go through one at a time, so that none can affect another.
            parts = [_dense(fitted.transform(rows[part])) for part in (fold.train, *fold.test[:, None])]
            reduced = np.zeros((cohort.n_rows, parts[0].shape[1]))
            reduced[np.concatenate([fold.train, fold.test])] = np.vstack(parts)
            return Projection(fold=fold, nsel=reduced.shape[1], reduced=reduced)

        for result in run.spread(fit, folds):
            if isinstance(result, Selection) and not result.nsel and not result.notes["ranked"]:
                (result,) = with_fallbacks([result], [0], cohort, run.alone())
            yield result

    def describe(self) -> str:
        return f"Features were reduced by {self._title()}, fitted on each training fold."


class ForeignClassifier(_Adapter, Classifier):
    """Its decision is `decision_function`, else the positive probability or label less a half."""

    def decide_folds(self, cohort: Cohort, fits: Sequence[FoldFit], run: Run) -> list[Verdict]:
        def decide(fit: FoldFit) -> Verdict:
            rows, fold = fit.rows(cohort), fit.fold
            fitted = self._fitted(rows, cohort, fold, run)
            decisions = _decisions(fitted, rows[fold.test]) if len(fold.test) else np.empty(0)
            return Verdict(decisions, _linear_model(fitted, rows[fold.train]) if fold.final else None)

        return list(run.spread(decide, fits))

    def describe(self) -> str:
        return self._title()


def _dense(rows: Any) -> np.ndarray:
    return rows.toarray() if sparse.issparse(rows) else np.asarray(rows)


def _decisions(fitted: Any, rows: np.ndarray) -> np.ndarray:
    if hasattr(fitted, "decision_function"):
        return np.asarray(fitted.decision_function(rows), np.float64).ravel()
    if hasattr(fitted, "predict_proba"):
        return fitted.predict_proba(rows)[:, 1] - 0.5
    return np.asarray(fitted.predict(rows), np.float64) - 0.5


def _linear_model(fitted: Any, rows: np.ndarray) -> Linear | None:
    """The classifier's `coef_` and `intercept_`, if they really reproduce its decisions."""
    if np.size(getattr(fitted, "coef_", ())) != rows.shape[1] or not hasattr(fitted, "intercept_"):
        return None
    weights, intercept = (
        _dense(fitted.coef_).ravel().astype(np.float64),
        float(np.ravel(fitted.intercept_)[0]),
    )
    decisions = _decisions(fitted, rows)
    agrees = np.allclose(rows @ weights + intercept, decisions, atol=1e-4 * np.abs(decisions).max())
    return (weights, intercept) if agrees else None
