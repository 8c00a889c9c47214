"""Any scikit-learn selector, transformer or classifier, cloned and fitted fold by fold."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_regressor
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from neuroprct.core.adjust.adjustment import adjusted_rows
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Classes
from neuroprct.core.fold_fit import Decisions, FoldFit, Linear, Projection, Selection
from neuroprct.core.folds import Fold, takes_groups
from neuroprct.core.run import Run
from neuroprct.core.stability.votes import with_fallbacks
from neuroprct.estimators.base import Classifier, Method, Setting, Step
from neuroprct.estimators.seeding import nested_parameters, seeded_clone


class _Adapter(Step):
    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def with_setting(self, setting: Setting) -> Self:
        return type(self)(clone(self.estimator).set_params(**setting))

    def parameters(self) -> Setting:
        return dict(self.estimator.get_params())

    def _fitted(self, rows: np.ndarray, cohort: Cohort, fold: Fold, run: Run) -> Any:
        """A clone fitted on the training rows, in an order that sorting the table does not change."""
        estimator = seeded_clone(self.estimator, run.seed)
        train = cohort.design.row_order[cohort.design.mask(fold.train)[cohort.design.row_order]]
        y = self._labels(cohort)[cohort.design.y[train].astype(int)]
        if _holds_a_user_of_groups(estimator):
            with config_context(enable_metadata_routing=True):  # the only way to reach a nested splitter
                estimator.fit(rows[train], y, groups=cohort.design.units[train])
        elif len(cohort.design.class_counts) < cohort.n_rows and has_fit_parameter(estimator, "groups"):
            estimator.fit(rows[train], y, groups=cohort.design.units[train])
        else:
            estimator.fit(rows[train], y)
        return estimator

    def _labels(self, cohort: Cohort) -> np.ndarray:
        """What the estimator is told that the (negative, positive) classes are called.

        0 and 1 suit everything, even a regressor that selects features, or a scorer's default `pos_label`.
        But settings that single out a class, such as `class_weight`, do so by the user's own labels.
        """
        settings = nested_parameters(self.estimator)
        target = cohort.design.target
        assert isinstance(target, Classes)
        if any(_singles_out_a_class(name, value, target.labels) for name, value in settings):
            return np.array(target.labels)
        return np.array([0, 1])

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
    """Its decision is above 0 exactly where its own `predict` gives the positive class."""

    def decide_folds(self, cohort: Cohort, fits: Sequence[FoldFit], run: Run) -> list[Decisions]:
        labels = self._labels(cohort)

        def decide(fit: FoldFit) -> Decisions:
            rows, fold = fit.rows(cohort), fit.fold
            fitted = self._fitted(rows, cohort, fold, run)
            scores, positive = _scores(fitted, rows[fold.train], labels)
            threshold = _threshold(scores, positive)
            model = _linear_model(fitted, rows[fold.train], scores - threshold) if fold.final else None
            if not len(fold.test):
                return Decisions(np.empty(0), model)
            scores, positive = _scores(fitted, rows[fold.test], labels)
            decisions = scores - threshold
            # A test row can fall between the true threshold and ours.
            return Decisions(
                np.where(positive, np.maximum(decisions, 1e-12), np.minimum(decisions, 0)), model
            )

        return list(run.spread(decide, fits))

    def describe(self) -> str:
        return self._title()

    def describe_tuned(self, tuned: Sequence[str]) -> str:
        # The estimator prints its own parameters, so it is given words in place of the tuned values.
        # The parts of a tuned step, such as "svc__C" beside "svc", go with that step.
        outermost = [name for name in tuned if not any(name.startswith(f"{step}__") for step in tuned)]
        return self.with_setting(dict.fromkeys(outermost, "tuned in each fold")).describe()


def _singles_out_a_class(name: str, value: Any, labels: tuple[Any, ...]) -> bool:
    if isinstance(value, Mapping):
        return bool(value) and all(key in labels for key in value)
    if name in ("pos_label", "constant"):
        return np.isscalar(value) and value in labels
    if name in ("priors", "class_prior"):  # these follow the sorted labels
        return value is not None
    return callable(value) and "pos_label=" in repr(value)  # a scorer


def _holds_a_user_of_groups(estimator: Any) -> bool:
    """Whether it has a splitter that needs groups at any depth, or is a pipeline with a step of ours."""
    parts = (part for _, part in nested_parameters(estimator))
    has_splitter = any(hasattr(part, "get_n_splits") and takes_groups(part) for part in parts)
    has_our_step = any(isinstance(step, Step) for _, step in getattr(estimator, "steps", ()))
    if not (has_splitter or has_our_step):
        return False
    return bool(get_routing_for_object(estimator).consumes("fit", ["groups"]))


def _dense(rows: Any) -> np.ndarray:
    return rows.toarray() if sparse.issparse(rows) else np.asarray(rows)


def _scores(fitted: Any, rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores that rise towards the positive class, and the rows that `predict` calls positive."""
    predicted = np.ravel(fitted.predict(rows))
    if is_regressor(fitted):
        scores = predicted.astype(np.float64) - 0.5
        return scores, scores > 0
    positive = predicted == labels[1]
    if hasattr(fitted, "decision_function"):
        scores = np.asarray(fitted.decision_function(rows), np.float64).ravel()
    elif hasattr(fitted, "predict_proba"):
        scores = fitted.predict_proba(rows)[:, 1] - 0.5
    else:
        return positive - 0.5, positive
    # scikit-learn scores the label that sorts last.
    return scores if labels[1] > labels[0] else -scores, positive


def _threshold(scores: np.ndarray, positive: np.ndarray) -> float:
    """The score at which the predictions turn: 0, unless the classifier has moved it."""
    if np.array_equal(scores > 0, positive):
        return 0.0
    edges = [
        extreme(side) for extreme, side in ((max, scores[~positive]), (min, scores[positive])) if len(side)
    ]
    return float(np.mean(edges))


def _linear_model(fitted: Any, rows: np.ndarray, decisions: np.ndarray) -> Linear | None:
    """The classifier's `coef_` and `intercept_`, if they really reproduce its `decisions` on `rows`."""
    if np.size(getattr(fitted, "coef_", ())) != rows.shape[1] or not hasattr(fitted, "intercept_"):
        return None
    weights = _dense(fitted.coef_).ravel().astype(np.float64)
    intercept = float(np.ravel(fitted.intercept_)[0])
    for sign in (1, -1):  # they point away from the positive class if its label sorts first
        if np.allclose(sign * (rows @ weights + intercept), decisions, atol=1e-4 * np.abs(decisions).max()):
            return sign * weights, sign * intercept
    return None
