"""SCoRS, Survival Count on Random Subspaces (Rondina, Shawe-Taylor and Mourao-Miranda 2012)."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, Self

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import EVERY_KIND, MANY_CLASSES
from neuroprct.core.errors import refuse
from neuroprct.core.fold_fit import FoldFit, Selection
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.lasso.scors import survival_counts
from neuroprct.core.run import Run
from neuroprct.core.stability.half_samples import HalfSamples
from neuroprct.core.stability.votes import counted_selections
from neuroprct.estimators.parameters import between, one_of, whole
from neuroprct.estimators.sharing import SharingSelector
from neuroprct.estimators.stability_lasso import FOR_MANY_CLASSES
from neuroprct.estimators.step import Extras, Notes, Setting
from neuroprct.estimators.voting import too_few_rows

DEFAULT_DRAWS = 40
FEW_DRAWS = 10


@dataclass(frozen=True)
class _Sampling:
    """The sizes that SCoRS works with on one pool of rows.

    Attributes
    ----------
    subspace : features in each subspace.
    n_partitions : partitions of the features into subspaces. Each draws every feature once.
    rows : rows in the largest fit.
    """

    subspace: int
    n_partitions: int
    rows: int


class SCoRS(SharingSelector):
    """Count how often each feature survives a saturated lasso on random subspaces of the features.

    A feature's score is the times that it had a weight over the times that it was drawn. A saturated
    lasso keeps about one feature for each row whatever the labels, so scores average `chance_level_`.
    Each of three or more classes has its own lasso, against the rest, and a weight in any of them counts.

    Parameters
    ----------
    subspace : int, optional
        Features in each subspace; it must exceed the rows of a fit. By default 10 times the rows, or
        the features over the rows if that is more; three or more classes multiply that by their number. It is
        at most all the features.
    n_iterations : int, optional
        Subspaces to draw, rounded up so that every feature is drawn equally often. By default each
        feature is drawn 40 times.
    prob : float in [0, 1]
        Keep the features whose score reaches this. 0 keeps any that ever survived.
    resample_units : bool
        Fit each subspace on a pair of half-samples, instead of on all rows (B-SCoRS).
    random_state : int, RandomState or None
        None takes the seed of `evaluate`, or 0 outside it.
    task : "classify", "regress" or None
        Whether the `y` of `fit` holds classes or a number. None tells from its values.
    n_jobs : int or None
        Threads for `fit`; None takes every core.

    Attributes
    ----------
    perc_ : ndarray of shape (n_features,)
        The times that each feature had a weight, over the times that it was drawn.
    chance_level_ : float
        The mean of `perc_`.
    subspace_, n_iterations_ : int
        The values that were used.
    n_selected_ : int
        The number of features that reached `prob`. If it is 0, the support is the best-ranked feature.
    """

    references = ("rondina2014", "tibshirani1996")
    takes = EVERY_KIND
    shared = ("prob", "n_iterations")

    def __init__(
        self,
        subspace: int | None = None,
        *,
        n_iterations: int | None = None,
        prob: float = 0.5,
        resample_units: bool = False,
        random_state: Any = None,
        task: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.subspace = subspace
        self.n_iterations = n_iterations
        self.prob = prob
        self.resample_units = resample_units
        self.random_state = random_state
        self.task = task
        self.n_jobs = n_jobs

    @property
    def fits_half_samples(self) -> bool:  # type: ignore[override]
        return self.resample_units

    def _sampling(self, pool: Pool) -> _Sampling:
        n_rows = len(pool.rows)
        n_features = pool.cohort.n_features
        # Every class's lasso keeps its own features, so more classes need more room for one chance level.
        n_lassos = len(pool.cohort.design.target.columns)
        default_subspace = n_lassos * max(10 * n_rows, round(n_features / n_rows))
        subspace = int(min(n_features, self.subspace or default_subspace))
        n_partitions = DEFAULT_DRAWS
        if self.n_iterations:
            n_partitions = math.ceil(self.n_iterations * subspace / n_features)

        if self.resample_units:
            # Units may differ in their numbers of rows, so some trial halves show how large one gets.
            members = HalfSamples.draw(pool, 10, Run()).members
            rows_by_half = (members @ pool.counts).sum(axis=1)
            return _Sampling(subspace, n_partitions, int(rows_by_half.max()))
        if subspace == n_features:  # every partition would give the very same lasso
            n_partitions = 1
        return _Sampling(subspace, n_partitions, n_rows)

    def expected_time(self, cohort: Cohort, n_folds: int) -> float:
        """Each further fold's lassos start from the first's, unless all share those of the half-samples."""
        further_folds = 0 if self.resample_units else n_folds - 1
        n_series = len(cohort.design.target.columns) * (1 + further_folds / 3)
        return n_series * cohort.n_rows * cohort.n_features * (350 + cohort.n_rows / 2)

    def alternatives(self) -> list[Setting]:
        return [{"prob": tenths / 10} for tenths in range(10)]

    def _work(self, cohort: Cohort, folds: Sequence[Fold]) -> float:
        """A pass over the features costs about the same in any subspaces, until they get very small."""
        sampling = self._sampling(Pool.of(cohort, folds))
        return sampling.n_partitions * (1 + 50 * sampling.rows / sampling.subspace)

    def fit_alike(
        self, variants: Sequence[Self], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterable[Iterable[FoldFit]]:
        """One series of subspaces serves every threshold, and its beginning serves fewer iterations."""
        pool = Pool.of(cohort, folds)
        samplings = [variant._sampling(pool) for variant in variants]
        refuse(self._too_small(samplings[0].rows))
        stops = sorted({sampling.n_partitions for sampling in samplings})
        series = survival_counts(cohort, folds, samplings[0].subspace, stops, self.resample_units, run)
        by_variant: list[list[Selection]] = [[] for _ in variants]
        for stop, (survivals, draws) in zip(stops, series, strict=True):
            chance_levels = survivals.mean(axis=1) / draws
            for variant, sampling, selections in zip(variants, samplings, by_variant, strict=True):
                if sampling.n_partitions != stop:
                    continue
                votes = zip(survivals, draws, repeat(variant.prob))
                fits = counted_selections(votes, cohort, folds, run.alone())
                for fit, chance in zip(fits, chance_levels, strict=True):
                    selections.append(replace(fit, notes=variant._notes(sampling, cohort, chance)))
        return by_variant

    def _notes(self, sampling: _Sampling, cohort: Cohort, chance: float) -> Notes:
        facts = {
            "chance_level": float(chance),
            "subspace": sampling.subspace,
            "n_iterations": sampling.n_partitions * math.ceil(cohort.n_features / sampling.subspace),
            "draws_per_feature": sampling.n_partitions,
        }
        note = self._caveat(sampling, cohort, chance)
        return {"facts": facts, "note": note} if note else {"facts": facts}

    def _caveat(self, sampling: _Sampling, cohort: Cohort, chance: float) -> str | None:
        """Why these scores say little, if they do."""
        n_features = cohort.n_features
        if warning := too_few_rows(cohort, sampling.rows):
            return warning
        if n_features <= sampling.rows:
            return _too_few_features(n_features, sampling.rows)
        if sampling.subspace == n_features and not self.resample_units:
            return (
                f"One subspace holds all {n_features:,} features, so this is a single saturated lasso: every "
                f"score is 0 or 1, and {chance * n_features:.0f} features would be kept in noise too. Use "
                "the stability lasso."
            )
        if self.prob <= 2 * chance:
            remedy = "prob or subspace" if sampling.subspace < n_features else "prob"
            return (
                f"Scores average {chance:.2f} whatever the labels, so many features reach prob = "
                f"{self.prob:g} by chance. Raise {remedy}, or use the stability lasso."
            )
        if sampling.n_partitions < FEW_DRAWS:
            return (
                f"Each feature was drawn in only {sampling.n_partitions} of the subspaces, so its score is "
                f"mostly chance. The default n_iterations draws it {DEFAULT_DRAWS} times."
            )
        return None

    def _remember(self, fit: Selection, cohort: Cohort, run: Run) -> None:
        super()._remember(fit, cohort, run)
        facts = fit.notes["facts"]
        self.chance_level_ = facts["chance_level"]
        self.subspace_ = facts["subspace"]
        self.n_iterations_ = facts["n_iterations"]

    def problems(self) -> list[str]:
        return [
            *([] if self.subspace is None else whole("subspace", self.subspace)),
            *([] if self.n_iterations is None else whole("n_iterations", self.n_iterations)),
            *between("prob", self.prob, 0, 1, closed="low high"),
            *one_of("resample_units", self.resample_units, True, False),
        ]

    def limits(self, cohort: Cohort, fewest_rows: int) -> list[str]:
        rows = self._sampling(Pool(cohort, np.arange(cohort.n_rows))).rows
        too_few = [_too_few_features(cohort.n_features, rows)] if cohort.n_features <= rows else []
        return self._too_small(rows) or too_few

    def _too_small(self, rows: int) -> list[str]:
        if self.subspace is None or self.subspace > rows:
            return []
        return [
            f"subspace = {self.subspace} is no larger than the {rows} rows of a fit, so the lasso would "
            f"keep every feature in it. Make subspace larger, such as {10 * rows}, or leave it out."
        ]

    def describe_for(self, kind: str) -> str:
        size = f"of {self.subspace:,} features " if self.subspace else ""
        rows = "a random half of the training units" if self.resample_units else "the training rows"
        share = f"at least {100 * self.prob:g}%" if self.prob else "any"
        name = "B-SCoRS" if self.resample_units else "SCoRS"
        by_class = FOR_MANY_CLASSES if kind == MANY_CLASSES else ""
        return (
            f"Features were chosen by {name} (survival count on random "
            f"subspaces). Subspaces {size}were formed so that every feature was drawn equally often, and in "
            f"each the lasso was run to saturation on the standardised features of {rows}. {by_class}"
            f"A fold kept the features that had a weight in {share} of their draws."
        )

    def summarise(self, cohort: Cohort, folds: Sequence[Notes], final: Notes) -> Extras:
        return Extras(facts=dict(final["facts"]))


def _too_few_features(n_features: int, rows: int) -> str:
    return (
        f"SCoRS needs more features than rows: with {n_features} features and {rows} rows in a fit, a "
        "saturated lasso keeps them all. Use the stability lasso."
    )
