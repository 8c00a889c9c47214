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
from neuroprct.estimators.by_source import ALONE, BySource
from neuroprct.estimators.step import Setting
from neuroprct.validation.leak import Leaky
from neuroprct.validation.outcome import Outcome, mean_decisions
from neuroprct.validation.pipelines import Pipelines
from neuroprct.validation.sites import cross_validate_harmonised, harmonised
from neuroprct.validation.tuning import choose_settings
from neuroprct.validation.workload import TUNING_TIMES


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
    alone : dict of list of Outcome
        With several sources, the `outcomes` of each alone. Empty for a permutation.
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
    alone: dict[str, list[Outcome]]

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
            Whether the final models, the exploratory settings and each source alone are wanted. A
            permutation needs none of them.
        """
        run.report(0)
        every_fold = [*folds, Fold(np.arange(cohort.n_rows), final=models)]
        method = pipelines.method.step
        sources = list(method.within) if models and isinstance(method, BySource) else []
        tuning_times = TUNING_TIMES * pipelines.tuned
        tuning, tuning_alone, fitting = run.split(tuning_times, tuning_times * bool(sources), 1)
        settings, variants = choose_settings(cohort, pipelines, every_fold, tuning, balance)
        # A source alone chooses its own settings, since those of the union could handicap it.
        choices_alone = {
            name: choose_settings(cohort, pipelines.with_method(method.alone(name)), folds, step, balance)
            for name, step in tuning_alone.in_turn(sources)
        }

        explored = method.alternatives() if models and not pipelines.tuned else []
        # Each setting is followed by its sources alone, which reuse its fits.
        parts = [{ALONE: name} for name in sources]
        grid = [entry for setting in pipelines.method.grid for entry in (setting, *parts)] + explored
        classifiers = pipelines.classifier_variants
        by_entry = cross_validate_harmonised(
            cohort, method, classifiers, every_fold, fitting, grid=grid, balance=balance
        )

        def of_source(name: str | None) -> list[list[Outcome]]:
            """By setting and fold, the outcomes of one source alone, or for None those of all features."""
            return [own for entry, own in zip(grid, by_entry, strict=True) if entry.get(ALONE) == name]

        by_setting = of_source(None)
        outcomes = _chosen(by_setting, settings, variants)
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
            alone={name: _chosen(of_source(name), *choices_alone[name]) for name in sources},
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


def _chosen(by_setting: list[list[Outcome]], settings: np.ndarray, variants: np.ndarray) -> list[Outcome]:
    """Each fold's outcome, under what `choose_settings` chose for it."""
    return [by_setting[setting][fold].of_classifiers(variants[fold]) for fold, setting in enumerate(settings)]


def announce_methods(methods: Iterable[tuple[Cohort, Pipelines]]) -> None:
    """Let methods that are about to run, in this order, arrange to share work; see `Method.announce`."""
    for cohort, pipelines in methods:
        pipelines.method.step.announce(pipelines.method.grid, cohort)
