"""SCoRS, Survival Count on Random Subspaces (Rondina, Shawe-Taylor and Mourao-Miranda 2012)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, Self

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.errors import refuse
from neuroprct.core.fold_fit import FoldFit, Selection
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.lasso.scors import survival_counts
from neuroprct.core.run import Run
from neuroprct.core.stability.half_samples import HalfSamples
from neuroprct.core.stability.votes import counted_selections
from neuroprct.estimators.base import Extras, Notes, Setting
from neuroprct.estimators.parameters import between, one_of, whole
from neuroprct.estimators.penalised import TOO_FEW
from neuroprct.estimators.sharing import SharingSelector

DEFAULT_DRAWS = 40
FEW_DRAWS = 10


@dataclass(frozen=True)
class _Plan:
    """The subspace size, how often each feature is drawn, and the rows of the largest fit."""

    subspace: int
    decks: int
    rows: int


class SCoRS(SharingSelector):
    """Count how often each feature survives a saturated lasso on random subspaces of the features.

    A feature's score is the times that it had a weight over the times that it was drawn. A saturated
    lasso keeps about one feature for each row whatever the labels, so scores average `chance_level_`.

    Parameters
    ----------
    subspace : int, optional
        Features in each subspace; it must exceed the rows of a fit. By default 10 times the rows, or
        the features over the rows if that is more. It is at most all the features.
    n_iterations : int, optional
        Subspaces to draw, rounded up so that every feature is drawn equally often. By default each
        feature is drawn 40 times.
    prob : float in [0, 1]
        Keep the features whose score reaches this. 0 keeps any that ever survived.
    resample_units : bool
        Fit each subspace on a pair of half-samples, instead of on all rows (B-SCoRS).
    random_state : int, RandomState or None
        None takes the seed of `evaluate`, or 0 outside it.
    n_jobs : int or None
        Threads for `fit`; None takes every core.

    Attributes
    ----------
    perc_ : (n_features,) the scores.
    chance_level_ : their mean.
    subspace_, n_iterations_ : the values that were used.
    n_selected_ : features that reached `prob`. If 0, the support is the best-ranked feature.
    """

    shared = ("prob", "n_iterations")

    def __init__(
        self,
        subspace: int | None = None,
        *,
        n_iterations: int | None = None,
        prob: float = 0.5,
        resample_units: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.subspace, self.n_iterations, self.prob = subspace, n_iterations, prob
        self.resample_units, self.random_state, self.n_jobs = resample_units, random_state, n_jobs

    @property
    def fits_half_samples(self) -> bool:  # type: ignore[override]
        return self.resample_units

    def _plan(self, pool: Pool) -> _Plan:
        n, p = len(pool.rows), pool.cohort.n_features
        subspace = int(min(p, self.subspace or max(10 * n, round(p / n))))
        decks = -(-self.n_iterations * subspace // p) if self.n_iterations else DEFAULT_DRAWS
        if not self.resample_units:
            return _Plan(subspace, int(decks) if subspace < p else 1, n)
        halves = HalfSamples.draw(pool, 10, Run()).members
        return _Plan(subspace, int(decks), int((halves @ pool.counts).sum(axis=1).max()))

    def alternatives(self) -> list[Setting]:
        return [{"prob": tenths / 10} for tenths in range(10)]

    def _work(self, cohort: Cohort, folds: Sequence[Fold]) -> float:
        """A pass over the features costs about the same in any subspaces, until they get very small."""
        plan = self._plan(Pool.of(cohort, folds))
        return plan.decks * (1 + 50 * plan.rows / plan.subspace)

    def fit_alike(
        self, variants: Sequence[Self], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterable[Iterable[FoldFit]]:
        """One series of subspaces serves every threshold, and its beginning serves fewer iterations."""
        pool = Pool.of(cohort, folds)
        plans = [variant._plan(pool) for variant in variants]
        refuse(self._too_small(plans[0].rows))
        stops = sorted({plan.decks for plan in plans})
        series = survival_counts(cohort, folds, plans[0].subspace, stops, self.resample_units, run)
        found: list[list[Selection]] = [[] for _ in variants]
        for decks, (counts, draws) in zip(stops, series, strict=True):
            chance = counts.mean(axis=1) / draws
            for variant, plan, own in zip(variants, plans, found, strict=True):
                if plan.decks == decks:
                    fits = counted_selections(
                        zip(counts, draws, repeat(variant.prob)), cohort, folds, run.alone()
                    )
                    for fit, level in zip(fits, chance, strict=True):
                        own.append(replace(fit, notes=variant._notes(plan, cohort, level)))
        return found

    def _notes(self, plan: _Plan, cohort: Cohort, chance: float) -> Notes:
        p = cohort.n_features
        facts = {
            "chance_level": float(chance),
            "subspace": plan.subspace,
            "n_iterations": plan.decks * -(-p // plan.subspace),
            "draws_per_feature": plan.decks,
        }
        if plan.rows <= 2:
            note = TOO_FEW
        elif p <= plan.rows:
            note = _too_few_features(p, plan.rows)
        elif plan.subspace == p and not self.resample_units:
            note = (
                f"One subspace holds all {p:,} features, so this is a single saturated lasso: every score is "
                f"0 or 1, and {chance * p:.0f} features would be kept in noise too. Use the stability lasso."
            )
        elif self.prob <= 2 * chance:
            note = (
                f"Scores average {chance:.2f} whatever the labels, so many features reach prob = "
                f"{self.prob:g} by chance. Raise prob{' or subspace' * (plan.subspace < p)}, or use the "
                "stability lasso."
            )
        elif plan.decks < FEW_DRAWS:
            note = (
                f"Each feature was drawn in only {plan.decks} of the subspaces, so its score is mostly "
                f"chance. The default n_iterations draws it {DEFAULT_DRAWS} times."
            )
        else:
            return {"facts": facts}
        return {"facts": facts, "note": note}

    def _remember(self, fit: Selection, cohort: Cohort, run: Run) -> None:
        super()._remember(fit, cohort, run)
        facts = fit.notes["facts"]
        self.chance_level_, self.subspace_ = facts["chance_level"], facts["subspace"]
        self.n_iterations_ = facts["n_iterations"]

    def problems(self) -> list[str]:
        return [
            *([] if self.subspace is None else whole("subspace", self.subspace)),
            *([] if self.n_iterations is None else whole("n_iterations", self.n_iterations)),
            *between("prob", self.prob, 0, 1, closed="low high"),
            *one_of("resample_units", self.resample_units, True, False),
        ]

    def limits(self, cohort: Cohort, fewest_rows: int) -> list[str]:
        rows = self._plan(Pool(cohort, np.arange(cohort.n_rows))).rows
        too_few = [_too_few_features(cohort.n_features, rows)] if cohort.n_features <= rows else []
        return self._too_small(rows) or too_few

    def _too_small(self, rows: int) -> list[str]:
        if self.subspace is None or self.subspace > rows:
            return []
        return [
            f"subspace = {self.subspace} is no larger than the {rows} rows of a fit, so the lasso would "
            f"keep every feature in it. Make subspace larger, such as {10 * rows}, or leave it out."
        ]

    def describe(self) -> str:
        size = f"of {self.subspace:,} features " if self.subspace else ""
        rows = "a random half of the training units" if self.resample_units else "the training rows"
        share = f"at least {100 * self.prob:g}%" if self.prob else "any"
        return (
            f"Features were chosen by {'B-' * self.resample_units}SCoRS (survival count on random "
            f"subspaces). Subspaces {size}were dealt so that every feature was drawn equally often, and in "
            f"each the lasso was run to saturation on the standardised features of {rows}. A fold kept the "
            f"features that had a weight in {share} of their draws."
        )

    def summarise(self, cohort: Cohort, folds: Sequence[Notes], final: Notes) -> Extras:
        return Extras(facts=dict(final["facts"]))


def _too_few_features(n_features: int, rows: int) -> str:
    return (
        f"SCoRS needs more features than rows: with {n_features} features and {rows} rows in a fit, a "
        "saturated lasso keeps them all. Use the stability lasso."
    )
