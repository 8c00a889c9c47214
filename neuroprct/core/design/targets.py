"""The target: what is predicted, and how predictions of it are scored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from neuroprct.core.design import scores
from neuroprct.core.design.intervals import score_interval
from neuroprct.core.design.main_score import BALANCED_ACCURACY, MainScore


@dataclass(frozen=True, eq=False)
class TwoClasses:
    """A target of two classes. A decision above 0 predicts the positive one.

    The loop, the tests and the tables ask a target for all that depends on its kind.

    Attributes
    ----------
    values : ndarray of bool, of shape (n_rows,)
        True for the positive class.
    labels : tuple
        What users call the (negative, positive) classes.
    """

    values: np.ndarray
    labels: tuple[Any, Any] = (0, 1)

    n_classes: ClassVar[int] = 2
    main_score: ClassVar[MainScore] = BALANCED_ACCURACY
    """The score that tuning raises and that permutations test."""
    biased_scores: ClassVar[tuple[str, ...]] = ("accuracy", "balanced_accuracy")
    """Those that are reported when the leak is shown."""

    @property
    def classes(self) -> np.ndarray:
        """(n_rows,) the number of each row's class, by which folds and half-samples are stratified."""
        return self.values.view(np.uint8)

    def take(self, rows: np.ndarray) -> TwoClasses:
        """The target of some rows, in that order."""
        return replace(self, values=self.values[rows])

    def truth(self) -> np.ndarray:
        """(n_rows,) each row's label, as users wrote it."""
        return self._labelled(self.values)

    def predicted(self, decisions: np.ndarray) -> np.ndarray:
        """The label that each of the `decisions` stands for."""
        return self._labelled(decisions > 0)

    def _labelled(self, positive: np.ndarray) -> np.ndarray:
        same_type = type(self.labels[0]) is type(self.labels[1]) is not str
        return np.array(self.labels, None if same_type else object)[positive.astype(int)]

    def is_right(self, decisions: np.ndarray) -> np.ndarray:
        """(n_rows,) whether each row's decision gives its true label."""
        return (decisions > 0) == self.values

    def scores(self, decisions: np.ndarray) -> dict[str, float]:
        """Counts, rates and the AUC by name, over the rows whose decision is not NaN."""
        tested = ~np.isnan(decisions)
        truth = self.values[tested]
        return scores.confusion(truth, decisions[tested] > 0) | {"auc": scores.auc(truth, decisions[tested])}

    def summary(self, decisions: np.ndarray) -> dict[str, float]:
        """The few of `scores` that a smaller table shows."""
        found = self.scores(decisions)
        return {
            name: found[name]
            for name in ("balanced_accuracy", "sensitivity", "specificity", "accuracy", "auc")
        }

    def score(self, decisions: np.ndarray) -> float:
        """The main score, over the rows whose decision is not NaN."""
        return self.scores(decisions)[self.main_score.name]

    def partial_score(self, decisions: np.ndarray, rows: np.ndarray, among: np.ndarray) -> np.ndarray:
        """What some rows add to the main score of a larger set of rows.

        Parameters
        ----------
        decisions : ndarray of shape (n_classifiers, len(rows))
        rows, among : ndarray of int
            The rows that were decided, and all the rows of the score.

        Returns
        -------
        ndarray of shape (n_classifiers,)
        """
        class_sizes = np.bincount(self.classes[among], minlength=self.n_classes)
        weights = 1 / (self.n_classes * class_sizes[self.classes[rows]])
        return self.take(rows).is_right(decisions) @ weights

    def unit_scores(
        self, decisions: np.ndarray, units: np.ndarray, training_share: float | None = None
    ) -> dict[str, float]:
        """The intervals, and the scores that need to know which rows belong together.

        Parameters
        ----------
        decisions, units : ndarray of shape (n_rows,)
        training_share : float, optional
            For cross-validated decisions, the share of the rows that a fold trained on.

        Returns
        -------
        dict
            By the names of performance.tsv.
        """
        units = np.unique(units, return_inverse=True)[1]
        class_counts = np.zeros((units.max() + 1, self.n_classes), int)
        np.add.at(class_counts, (units, self.classes), 1)
        found = self.scores(decisions)
        row = {}
        # An AUC of 100% over few units is less sure than an accuracy of 100%, which it does not imply.
        for name, least_inflation in ("balanced_accuracy", 1), ("auc", 2):
            interval = score_interval(found[name], class_counts, training_share, least_inflation)
            row[f"{name}_low"], row[f"{name}_high"] = interval
        forced_choice = scores.forced_choice(self.values, decisions, units)
        return row if forced_choice is None else row | {"forced_choice": forced_choice}

    def within_sites(self, decisions: np.ndarray, sites: np.ndarray) -> dict[str, float]:
        """Scores by name that compare rows only within a site."""
        return scores.within_sites(self.values, decisions, sites)
