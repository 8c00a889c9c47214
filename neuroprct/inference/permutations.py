"""Permutation tests: the whole analysis again, on labels that cannot carry information."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Target
from neuroprct.core.design.exchangeability import Exchangeability
from neuroprct.core.errors import InputError
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.core.spatial.clusters import label_clusters
from neuroprct.core.sums.effects import effect_sizes
from neuroprct.validation.baseline import BASELINE
from neuroprct.validation.cross_validation import CrossValidation, announce_methods
from neuroprct.validation.pipelines import Pipelines
from neuroprct.validation.schemes import Scheme
from neuroprct.validation.sites import harmonised

MOST_ATTEMPTS = 1000


class Statistics(TypedDict):
    """What one labelling gave: each pipeline's main score, and by method the size of its largest cluster."""

    scores: list[float]
    maxima: dict[str, int]


@dataclass(frozen=True)
class Permutations:
    """Repeats an analysis on shuffled labels, with its folds, subsets, matches and tuning drawn afresh.

    Folds kept from the true labels would remember those labels, and give false alarms.

    Attributes
    ----------
    methods : dict
        By name, each method's cohort and pipelines.
    scheme : Scheme
    balance : bool
    exchangeability : Exchangeability
    ordinary : Exchangeability
        The shuffles for the confounds' baseline. They ignore the confounds, whose link with the target is the
        very thing that the baseline measures.
    """

    methods: Mapping[str, tuple[Cohort, Pipelines]]
    scheme: Scheme
    balance: bool
    exchangeability: Exchangeability
    ordinary: Exchangeability

    def measure(self, number: int, run: Run) -> Statistics:
        """Run one permutation. Every pipeline gets the same labels, so that they can be compared.

        Parameters
        ----------
        number : int
            With the run's seed, it alone fixes the shuffle.
        run : Run

        Returns
        -------
        Statistics
        """
        target, folds = self._shuffle(self.exchangeability, run.stream("permutation", number), run)
        # Methods that had one cohort get one shuffled copy of it, through which they can share work.
        cohorts = {cohort for name, (cohort, _) in self.methods.items() if name != BASELINE}
        shuffled = {cohort: (cohort.relabelled(target), folds) for cohort in cohorts}
        if BASELINE in self.methods:
            target, folds = self._shuffle(self.ordinary, run.stream("baseline permutation", number), run)
            confounds, _ = self.methods[BASELINE]
            shuffled[confounds] = confounds.relabelled(target), folds
        announce_methods((shuffled[cohort][0], pipelines) for cohort, pipelines in self.methods.values())

        validations = {}
        for (name, (cohort, pipelines)), step in run.in_turn(list(self.methods.items())):
            relabelled, folds = shuffled[cohort]
            validations[name] = CrossValidation.run(
                relabelled, pipelines, folds, step, balance=self.balance, models=False
            )
        return statistics(validations, run.silent())

    def _shuffle(
        self, exchangeability: Exchangeability, random: np.random.Generator, run: Run
    ) -> tuple[Target, list[Fold]]:
        """One shuffle, as `Exchangeability.draw` gives it, and its folds.

        Folds that ignore the labels can be left without a class to train on, and then the labels are
        shuffled again. The true labels pass the same check, so the test stays exact.
        """
        least_units = 2 + any(pipelines.tuned for _, pipelines in self.methods.values())
        for _ in range(MOST_ATTEMPTS):
            target = exchangeability.draw(random)
            design = exchangeability.design.relabelled(target)
            folds = self.scheme.folds(design, run)
            if not self.scheme.fold_problems(design, folds, least_units):
                return target, folds
        raise InputError(
            f"With cv {self.scheme.name}, hardly any shuffle of the labels leaves every class in every "
            "fold, so there can be no permutation test. Give a number of folds, or a stratified splitter."
        )


def statistics(validations: Mapping[str, CrossValidation], run: Run) -> Statistics:
    """The statistics that are tested, in the same way for the true labels and for a shuffle."""
    found = Statistics(scores=[], maxima={})
    for name, validation in validations.items():
        cohort = validation.cohort
        found["scores"] += [cohort.design.target.score(decisions) for decisions in validation.decisions]
        if validation.stable is not None and cohort.layout.has_neighbours:
            features = np.flatnonzero(validation.stable)
            clusters = label_clusters(
                features, effect_sizes(harmonised(cohort), run, features), cohort.layout
            )
            found["maxima"][name] = int(np.bincount(clusters, minlength=1).max())
    return found
