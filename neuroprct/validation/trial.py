"""One method's pipelines on one labelling of a cohort: the real one, or a permutation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.core.spatial.clusters import label_clusters
from neuroprct.core.sums.effects import cohens_d
from neuroprct.estimators.base import Classifier, Method
from neuroprct.validation.leak import Leaky
from neuroprct.validation.loop import Outcome, cross_validate, mean_decisions
from neuroprct.validation.pipelines import Pipelines
from neuroprct.validation.tuning import Tuned, tune


@dataclass(frozen=True)
class Trial:
    """`tuned` has the outcomes of `folds`, and then of a fold that trains on every row."""

    cohort: Cohort
    pipelines: Pipelines
    folds: list[Fold]
    balance: bool
    tuned: Tuned

    @classmethod
    def run(
        cls, cohort: Cohort, pipelines: Pipelines, folds: list[Fold], run: Run, *, balance: bool, models: bool
    ) -> Trial:
        run.report(0)
        everyone = Fold(np.arange(cohort.n_rows), final=models)
        tuned = tune(cohort, pipelines, [*folds, everyone], run, balance, explore=models)
        run.report(1)
        return cls(cohort, pipelines, folds, balance, tuned)

    @property
    def outcomes(self) -> list[Outcome]:
        """Of the folds that test rows."""
        return self.tuned.outcomes[:-1]

    @property
    def final(self) -> Outcome:
        return self.tuned.outcomes[-1]

    @cached_property
    def decisions(self) -> np.ndarray:
        """(classifiers, rows)."""
        return mean_decisions(self.cohort, self.folds, self.outcomes)

    @cached_property
    def method(self) -> Method:
        """With the setting that the final model chose."""
        return self.pipelines.method.variants[self.tuned.settings[-1]]

    @cached_property
    def classifiers(self) -> dict[str, Classifier]:
        """With the settings that the final model chose."""
        variants = [
            variant for classifier in self.pipelines.classifiers.values() for variant in classifier.variants
        ]
        chosen = [variants[index] for index in self.tuned.variants[-1]]
        return dict(zip(self.pipelines.classifiers, chosen, strict=True))

    @cached_property
    def stable(self) -> np.ndarray | None:
        """The features of the final model, where the method selects."""
        kept = self.final.kept
        return None if kept is None else np.unpackbits(kept, count=self.cohort.n_features).view(bool)

    def largest_finding(self, run: Run) -> float | None:
        """The size of the largest cluster of `stable`; without neighbours, the largest effect of all."""
        if self.stable is None:
            return None
        if not self.cohort.layout.has_neighbours:
            return float(np.abs(cohens_d(self.cohort, run)).max())
        columns = np.flatnonzero(self.stable)
        effect = cohens_d(self.cohort, run, columns)
        labels = label_clusters(columns, effect, self.cohort.layout)
        return float(np.bincount(labels, minlength=1).max())

    def biased_decisions(self, run: Run) -> np.ndarray:
        """The decisions when the reduction is allowed to see the test rows."""
        classifiers = list(self.classifiers.values())
        leaky, step = Leaky.of(self.method, self.cohort, run.part(0, 0.5)), run.part(0.5, 1)
        (outcomes,) = cross_validate(self.cohort, leaky, classifiers, self.folds, step, balance=self.balance)
        return mean_decisions(self.cohort, self.folds, outcomes)
