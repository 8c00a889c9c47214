"""The target: what is predicted, and how predictions of it are scored.

The loop, the tests and the tables ask a target for all that depends on its kind. The kinds are in
`classes.py` and `number.py`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from neuroprct.core.design.main_score import MainScore

TWO_CLASSES = "two classes"
MANY_CLASSES = "three or more classes"
NUMBER = "a number"
EVERY_KIND = (TWO_CLASSES, MANY_CLASSES, NUMBER)
"""The kinds of target, in words that fit a sentence."""

MOST_AMBIGUOUS = 10
"""Up to this many distinct whole numbers may be codes for classes as well as a scale."""


class Target(ABC):
    """The value to predict for each row.

    A classifier's *decisions* have a first axis over rows. Each kind says what else they hold. A row that no
    fold tested has NaN.

    Attributes
    ----------
    kind : str
        One of `EVERY_KIND`.
    values : ndarray of shape (n_rows,)
    classes : ndarray of int, of shape (n_rows,)
        The number of each row's class, or of its part of a number's range. Folds and half-samples are
        stratified by it.
    n_classes : int
    main_score : MainScore
        The score that tuning raises and that permutations test.
    summary_scores, biased_scores : tuple of str
        The scores that a smaller table shows, and those that are reported when the leak is shown.
    """

    kind: ClassVar[str]
    summary_scores: ClassVar[tuple[str, ...]]
    biased_scores: ClassVar[tuple[str, ...]]
    values: np.ndarray

    @property
    @abstractmethod
    def classes(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def n_classes(self) -> int: ...

    @property
    @abstractmethod
    def main_score(self) -> MainScore: ...

    @property
    @abstractmethod
    def columns(self) -> np.ndarray:
        """(n_outputs, n_rows) the target as numbers: one row, or an indicator of each of many classes."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self:
        """The target of some rows, in that order."""

    def stratified_by(self, rows: np.ndarray, units: np.ndarray) -> Self:
        """The target, with `classes` for some `rows` that owe nothing to the other rows' values."""
        return self

    @abstractmethod
    def truth(self) -> np.ndarray:
        """(n_rows,) each row's label or number, as users wrote it."""

    @abstractmethod
    def predicted(self, decisions: np.ndarray) -> np.ndarray:
        """(n_rows,) the label or number that each of the `decisions` stands for."""

    def decisions_from(self, outputs: np.ndarray, train: np.ndarray) -> np.ndarray:
        """The decisions, from the `outputs` of a model that was fitted on the rows `train`."""
        return outputs

    @abstractmethod
    def decision_columns(self, decisions: np.ndarray) -> dict[str, np.ndarray]:
        """The decisions, by the names of their columns in predictions.tsv."""

    def scores(self, decisions: np.ndarray) -> dict[str, float]:
        """The scores by name, over the rows that were tested."""
        tested = ~np.isnan(decisions).any(axis=tuple(range(1, decisions.ndim)))
        return self.take(tested)._scores(decisions[tested])

    @abstractmethod
    def _scores(self, decisions: np.ndarray) -> dict[str, float]: ...

    def summary(self, decisions: np.ndarray) -> dict[str, float]:
        """The `summary_scores` by name."""
        found = self.scores(decisions)
        return {name: found[name] for name in self.summary_scores}

    def score(self, decisions: np.ndarray) -> float:
        """The main score, over the rows that were tested."""
        return self.scores(decisions)[self.main_score.name]

    @abstractmethod
    def partial_score(self, decisions: np.ndarray, rows: np.ndarray, among: np.ndarray) -> float:
        """What the `decisions` of some `rows` add to the main score of the larger set of rows `among`."""

    @abstractmethod
    def unit_scores(
        self, decisions: np.ndarray, units: np.ndarray, training_share: float | None = None
    ) -> dict[str, float]:
        """The intervals, and the scores that need to know which rows belong together.

        Parameters
        ----------
        decisions : ndarray
        units : ndarray of shape (n_rows,)
        training_share : float, optional
            For cross-validated decisions, the share of the rows that a fold trained on.

        Returns
        -------
        dict
            By the names of performance.tsv.
        """

    @abstractmethod
    def within_sites(self, decisions: np.ndarray, sites: np.ndarray) -> dict[str, float]:
        """Scores by name that compare rows only within a site."""

    @abstractmethod
    def errors(self, decisions: np.ndarray) -> np.ndarray:
        """(n_rows,) how wrong each row's prediction is: 0 or 1 for a class, and the distance for a number."""


def kind_of(labels: Sequence[Any]) -> str:
    """The kind of a target whose classes have these labels. A number has none."""
    return {0: NUMBER, 2: TWO_CLASSES}.get(len(labels), MANY_CLASSES)
