"""Targets that are classes: two, or more."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np

from neuroprct.core.design import scores
from neuroprct.core.design.intervals import score_interval
from neuroprct.core.design.main_score import MainScore, main_score_of
from neuroprct.core.design.targets import MANY_CLASSES, TWO_CLASSES, Target


@dataclass(frozen=True, eq=False)
class Classes(Target):
    """What targets of two and of more classes share.

    Attributes
    ----------
    values : ndarray of shape (n_rows,)
        Each row's place in `labels`.
    labels : tuple
        What users call the classes.
    """

    values: np.ndarray
    labels: tuple[Any, ...] = (0, 1)

    biased_scores: ClassVar = ("accuracy", "balanced_accuracy")

    @property
    def classes(self) -> np.ndarray:
        return self.values

    @property
    def n_classes(self) -> int:
        return len(self.labels)

    @property
    def main_score(self) -> MainScore:
        return main_score_of(self.labels)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows])

    @abstractmethod
    def chosen(self, decisions: np.ndarray) -> np.ndarray:
        """(n_rows,) the number of the class that each of the `decisions` stands for."""

    def truth(self) -> np.ndarray:
        return self._labelled(self.classes)

    def predicted(self, decisions: np.ndarray) -> np.ndarray:
        return self._labelled(self.chosen(decisions))

    def _labelled(self, classes: np.ndarray) -> np.ndarray:
        types = {type(label) for label in self.labels}
        return np.array(self.labels, None if len(types) == 1 and str not in types else object)[classes]

    def errors(self, decisions: np.ndarray) -> np.ndarray:
        return (self.chosen(decisions) != self.classes).astype(float)

    def confusion(self, decisions: np.ndarray) -> np.ndarray:
        """(n_classes, n_classes) the rows of each true class, by the class that was predicted."""
        cells = self.n_classes * self.classes.astype(int) + self.chosen(decisions)
        return np.bincount(cells, minlength=self.n_classes**2).reshape(self.n_classes, -1)

    def confusion_rows(self, decisions: np.ndarray) -> list[dict[str, Any]]:
        """`confusion` as rows of confusion.tsv: each true label with each predicted one, and its count."""
        cells = zip(product(self.labels, repeat=2), self.confusion(decisions).ravel(), strict=True)
        return [{"truth": truth, "predicted": predicted, "count": n} for (truth, predicted), n in cells]

    def partial_score(self, decisions: np.ndarray, rows: np.ndarray, among: np.ndarray) -> float:
        class_sizes = np.bincount(self.classes[among], minlength=self.n_classes)
        weights = 1 / (self.n_classes * class_sizes[self.classes[rows]])
        return float((self.chosen(decisions) == self.classes[rows]) @ weights)

    def unit_scores(
        self, decisions: np.ndarray, units: np.ndarray, training_share: float | None = None
    ) -> dict[str, float]:
        units = np.unique(units, return_inverse=True)[1]
        class_counts = np.zeros((units.max() + 1, self.n_classes), int)
        np.add.at(class_counts, (units, self.classes), 1)
        found = self.scores(decisions)
        row = {}
        # An AUC of 100% over few units is less sure than an accuracy of 100%, which it does not imply.
        for name, least_inflation in ("balanced_accuracy", 1), ("auc", 2):
            interval = score_interval(found[name], class_counts, training_share, least_inflation)
            row[f"{name}_low"], row[f"{name}_high"] = interval
        return row

    def within_sites(self, decisions: np.ndarray, sites: np.ndarray) -> dict[str, float]:
        """Scores that no difference between the sites can raise or hide.

        Only sites with every class count. "auc_within_sites" weights each by its pairs of rows of different
        classes, and "balanced_accuracy_within_sites" by its precision, which for two classes is n1 n2 / n.
        """
        aucs, n_pairs, accuracies, precisions = [], [], [], []
        for site in np.unique(sites):
            own = sites == site
            sizes = np.bincount(self.classes[own], minlength=self.n_classes)
            if sizes.all():
                found = self.take(own).scores(decisions[own])
                aucs.append(found["auc"])
                n_pairs.append((sizes.sum() ** 2 - sizes @ sizes) / 2)
                accuracies.append(found["balanced_accuracy"])
                precisions.append(1 / np.sum(1 / sizes))
        return {
            "balanced_accuracy_within_sites": np.average(accuracies, weights=precisions) if aucs else np.nan,
            "auc_within_sites": np.average(aucs, weights=n_pairs) if aucs else np.nan,
        }


@dataclass(frozen=True, eq=False)
class TwoClasses(Classes):
    """Two classes. `values` is True for the positive one, and `labels` is (negative, positive).

    A decision is one number for each row, and predicts the positive class if it is above 0.
    """

    kind: ClassVar = TWO_CLASSES
    summary_scores: ClassVar = ("balanced_accuracy", "sensitivity", "specificity", "accuracy", "auc")

    @property
    def classes(self) -> np.ndarray:
        return self.values.view(np.uint8)

    @property
    def columns(self) -> np.ndarray:
        return self.values[None].astype(float)

    def chosen(self, decisions: np.ndarray) -> np.ndarray:
        return (decisions > 0).astype(int)

    def decision_columns(self, decisions: np.ndarray) -> dict[str, np.ndarray]:
        return {"decision": decisions}

    def _scores(self, decisions: np.ndarray) -> dict[str, float]:
        return scores.confusion(self.values, decisions > 0) | {"auc": scores.auc(self.values, decisions)}

    def unit_scores(
        self, decisions: np.ndarray, units: np.ndarray, training_share: float | None = None
    ) -> dict[str, float]:
        row = super().unit_scores(decisions, units, training_share)
        unit_numbers = np.unique(units, return_inverse=True)[1]
        forced_choice = scores.forced_choice(self.values, decisions, unit_numbers)
        return row if forced_choice is None else row | {"forced_choice": forced_choice}


@dataclass(frozen=True, eq=False)
class ManyClasses(Classes):
    """Three or more classes.

    Decisions have the shape (n_rows, n_classes), and predict the class with the highest one.
    """

    kind: ClassVar = MANY_CLASSES
    summary_scores: ClassVar = ("balanced_accuracy", "accuracy", "auc")

    @property
    def columns(self) -> np.ndarray:
        return (self.values == np.arange(self.n_classes)[:, None]).astype(float)

    def chosen(self, decisions: np.ndarray) -> np.ndarray:
        return decisions.argmax(axis=1)

    def decision_columns(self, decisions: np.ndarray) -> dict[str, np.ndarray]:
        return {f"decision_{label}": own for label, own in zip(self.labels, decisions.T, strict=True)}

    def _scores(self, decisions: np.ndarray) -> dict[str, float]:
        confusion = self.confusion(decisions)
        with np.errstate(invalid="ignore"):  # a class without rows has no recall
            recalls = confusion.diagonal() / confusion.sum(axis=1)
            accuracy = confusion.trace() / confusion.sum()
        return {
            "accuracy": float(accuracy),
            "balanced_accuracy": float(recalls.mean()),
            "auc": scores.mean_pairwise_auc(self.values, decisions),
        } | {f"recall_{label}": float(recall) for label, recall in zip(self.labels, recalls, strict=True)}
