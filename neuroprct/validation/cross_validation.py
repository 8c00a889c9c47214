"""One method's pipelines, tuned and cross-validated on one labelling of a cohort."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.estimators.base import Classifier, Method
from neuroprct.estimators.step import Setting
from neuroprct.validation.leak import Leaky
from neuroprct.validation.outcome import Outcome, mean_decisions
from neuroprct.validation.pipelines import Pipelines
from neuroprct.validation.sites import cross_validate_harmonised, harmonised
from neuroprct.validation.tuning import choose_settings


@dataclass(frozen=True)
class CrossValidation:
    """What a method and its classifiers gave on some folds, and then on the whole cohort.

    Attributes
    ----------
    cohort : Cohort
    pipelines : Pipelines
    folds : list of Fold
        The folds that test rows.
    balance : bool
    outcomes : list of Outcome
        For each of `folds`, under the settings that it chose.
    final : Outcome
        The same for the fit of the whole cohort.
    by_setting : list of list of Outcome
        By the method's setting and then by fold, with every variant of every classifier.
    explored : list of dict
        The method's `alternatives` that were scored too. They follow its grid in `by_setting`.
    method_settings, classifier_variants : ndarray
        What each fold chose, with the whole cohort's choice last; see `choose_settings`.
    """

    cohort: Cohort
    pipelines: Pipelines
    folds: list[Fold]
    balance: bool
    outcomes: list[Outcome]
    final: Outcome
    by_setting: list[list[Outcome]]
    explored: list[Setting]
    method_settings: np.ndarray
    classifier_variants: np.ndarray

    @classmethod
    def run(
        cls,
        cohort: Cohort,
        pipelines: Pipelines,
        folds: Sequence[Fold],
        run: Run,
        *,
        balance: bool,
        models: bool,
    ) -> CrossValidation:
        """Tune and run each fold, and the whole cohort.

        Parameters
        ----------
        cohort : Cohort
        pipelines : Pipelines
        folds : sequence of Fold
        run : Run
        balance : bool
            Whether every fit has equal classes.
        models : bool
            Whether the final models and the exploratory settings are wanted. A permutation needs neither.
        """
        run.report(0)
        every_fold = [*folds, Fold(np.arange(cohort.n_rows), final=models)]
        tuning, fitting = run.split(4 * pipelines.tuned, 1)
        settings, variants = choose_settings(cohort, pipelines, every_fold, tuning, balance)

        method = pipelines.method.step
        explored = method.alternatives() if models and not pipelines.tuned else []
        grid = pipelines.method.grid + explored
        classifiers = pipelines.classifier_variants
        by_setting = cross_validate_harmonised(
            cohort, method, classifiers, every_fold, fitting, grid=grid, balance=balance
        )
        outcomes = [
            by_setting[settings[fold]][fold].of_classifiers(variants[fold]) for fold in range(len(every_fold))
        ]
        if not method.reduces and len(pipelines.classifiers) == 1:
            outcomes = [outcome.selected_by_classifier(cohort.n_features) for outcome in outcomes]
        run.report(1)
        return cls(
            cohort=cohort,
            pipelines=pipelines,
            folds=list(folds),
            balance=balance,
            outcomes=outcomes[:-1],
            final=outcomes[-1],
            by_setting=[own[:-1] for own in by_setting],
            explored=explored,
            method_settings=settings,
            classifier_variants=variants,
        )

    @cached_property
    def decisions(self) -> np.ndarray:
        """(n_classifiers, n_rows) the held-out decisions; NaN for a row that no fold tests."""
        return mean_decisions(self.cohort.n_rows, self.folds, self.outcomes)

    @cached_property
    def method(self) -> Method:
        """The method, with the setting that the final model chose."""
        return self.pipelines.method.variants[self.method_settings[-1]]

    @cached_property
    def classifiers(self) -> dict[str, Classifier]:
        """The classifiers by name, with the settings that the final model chose."""
        variants = self.pipelines.classifier_variants
        chosen = [variants[place] for place in self.classifier_variants[-1]]
        return dict(zip(self.pipelines.classifiers, chosen, strict=True))

    @cached_property
    def stable(self) -> np.ndarray | None:
        """(n_features,) True for the features of the final model. None where the method does not select."""
        kept = self.final.kept
        return None if kept is None else np.unpackbits(kept, count=self.cohort.n_features).view(bool)

    def biased_decisions(self, run: Run) -> np.ndarray:
        """`decisions`, when the reduction is allowed to see the test rows."""
        reducing, classifying = run.split(1, 1)
        leaky = Leaky.of(self.method, harmonised(self.cohort), reducing)
        classifiers = list(self.classifiers.values())
        (outcomes,) = cross_validate_harmonised(
            self.cohort, leaky, classifiers, self.folds, classifying, balance=self.balance
        )
        return mean_decisions(self.cohort.n_rows, self.folds, outcomes)


def announce_methods(methods: Iterable[tuple[Cohort, Pipelines]]) -> None:
    """Let methods that are about to run, in this order, arrange to share work; see `Method.announce`."""
    for cohort, pipelines in methods:
        pipelines.method.step.announce(pipelines.method.grid, cohort)
