"""The target: what is predicted, and how predictions of it are scored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from neuroprct.core.design import scores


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
    score_name: ClassVar[str] = "balanced_accuracy"
    """The main score: the one that tuning raises and that permutations test."""
    chance: ClassVar[float] = scores.CHANCE
    summary_scores: ClassVar[tuple[str, ...]] = (
        "balanced_accuracy",
        "sensitivity",
        "specificity",
        "accuracy",
    )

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
        """Counts and rates by name, over the rows whose decision is not NaN."""
        tested = ~np.isnan(decisions)
        return scores.confusion(self.values[tested], decisions[tested] > 0)

    def score(self, decisions: np.ndarray) -> float:
        """The main score, over the rows whose decision is not NaN."""
        return self.scores(decisions)[self.score_name]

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

    def performance(
        self, decisions: np.ndarray, units: np.ndarray, *, cross_validated: bool = False
    ) -> dict[str, float]:
        """Every score and interval of one pipeline, by the names of performance.tsv."""
        return scores.performance_row(self.values, decisions, units, cross_validated=cross_validated)
