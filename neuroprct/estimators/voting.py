"""Stability selection in which each half-sample votes by a rule on its scores: pLDA, pLR and `spatial`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import NUMBER
from neuroprct.core.fold_fit import FoldFit, Selection, count_bits
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.run import Run
from neuroprct.core.stability import shared_votes
from neuroprct.core.stability.error_bounds import reported_bounds
from neuroprct.core.stability.half_samples import HalfSamples
from neuroprct.core.stability.rules import Rule
from neuroprct.core.stability.significant_share import significant_share
from neuroprct.core.stability.votes import stable_selections
from neuroprct.estimators.base import Selector
from neuroprct.estimators.parameters import MOST_DRAWS, between, whole
from neuroprct.estimators.step import Extras, Notes, Setting


def too_few_rows(cohort: Cohort, n_rows: int) -> str | None:
    """A warning if half-samples of `n_rows` rows fit any target perfectly."""
    target = cohort.design.target
    if n_rows > max(2, len(target.columns)):
        return None
    if target.kind == NUMBER:
        return (
            "The half-samples hold at most two rows, so the selection means nothing. "
            "Stability selection needs at least 6 units."
        )
    return (
        "The half-samples hold at most one row of each class, so the selection means nothing. "
        "Stability selection needs at least 4 units of each class."
    )


def _changes_the_draw(grid: Sequence[Setting]) -> bool:
    return any({"n_pairs", "random_state"} & setting.keys() for setting in grid)


def _with_notes(
    fits: Iterable[Selection], notes: Notes, iterations: np.ndarray, used: np.ndarray
) -> Iterator[Selection]:
    """The fits one at a time, since weights take room. Each notes the `iterations` of its own halves too."""
    for fit, halves in zip(fits, used, strict=True):
        yield replace(fit, notes=fit.notes | notes | {"iterations": iterations[halves]})


class VotingSelector(Selector):
    """Keeps the features that a share `prob` of the half-samples select by its `rule`."""

    fits_half_samples = True
    stable_share = 0.35
    """Roughly how many features it keeps for each that a t-test would, to weigh progress."""
    prob: float
    n_pairs: int
    random_state: Any

    def rule(self) -> Rule:
        """How a half-sample selects."""
        raise NotImplementedError

    def selections(
        self, votes: np.ndarray, halves: HalfSamples, used: np.ndarray, folds: Sequence[Fold], run: Run
    ) -> Iterable[Selection]:
        """Each fold's selection, from the votes of its own halves.

        Parameters
        ----------
        votes : ndarray of shape (n_halves, ceil(n_features / 8))
            What each half selected, as packed bits.
        halves : HalfSamples
        used : ndarray of shape (n_folds, n_halves)
            `halves.used_by(folds)`.
        folds : sequence of Fold
        run : Run

        Returns
        -------
        iterable of Selection
        """
        return stable_selections(votes, used, self.prob, halves.pool.cohort, folds, run)

    def draw(self, pool: Pool, folds: Sequence[Fold], run: Run) -> tuple[HalfSamples, np.ndarray]:
        """The half-samples, and (folds, halves) which of them each fold counts."""
        halves = HalfSamples.draw(pool, self.n_pairs, self.seeded(run))
        return halves, halves.used_by(folds)

    def announce(self, grid: Sequence[Setting], cohort: Cohort) -> None:
        """Let an earlier method with the same half-samples apply this one's rules to its scores."""
        if not _changes_the_draw(grid):
            shared_votes.announce(cohort, self._draw_name, self._rules(grid), 2 * self.n_pairs)

    @property
    def _draw_name(self) -> str:
        return repr(self.random_state)

    def _rules(self, grid: Sequence[Setting]) -> list[Rule]:
        """The distinct rules of a grid."""
        return list(dict.fromkeys(self.with_setting(setting).rule() for setting in grid))

    def fit_grid(
        self, grid: Sequence[Setting], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterator[Iterable[FoldFit]]:
        """The half-samples are scored once, however many rules and probabilities the grid has."""
        if _changes_the_draw(grid):
            yield from super().fit_grid(grid, cohort, folds, run)
            return
        halves, used = self.draw(Pool.of(cohort, folds), folds, run)
        variants = [self.with_setting(setting) for setting in grid]
        rules = self._rules(grid)
        voting, counting = run.split(9, 1)
        votes = shared_votes.votes_of_halves(rules, halves, self._draw_name, voting)
        for variant, step in counting.in_turn(variants):
            which = rules.index(variant.rule())
            fits = variant.selections(votes.bits[which], halves, used, folds, step)
            notes: Notes = {"q": count_bits(votes.bits[which]) / len(halves.members)}
            if warning := too_few_rows(cohort, halves.members[0] @ halves.pool.counts.sum(axis=1)):
                notes["note"] = warning
            yield _with_notes(fits, notes, votes.iterations[which], used)

    def expected_time(self, cohort: Cohort, n_folds: int) -> float:
        """The half-samples are scored once, perhaps by an earlier method. Each fold counts their votes."""
        design = cohort.design
        n_halves = 2 * self.n_pairs
        n_rules = shared_votes.n_rules_applied(cohort, self._draw_name, self.rule())
        n_confounds = 0 if design.confounds is None else design.confounds.values.shape[1]
        scoring_time = cohort.n_rows / 35 * (1 + n_confounds / 5) if n_rules else 0
        return 3e6 + cohort.n_features * (n_halves * (scoring_time + 4 * n_rules) + n_folds)

    def expected_features(self, cohort: Cohort) -> int:
        """Fewer features are stable than pass a t-test."""
        return 1 + int(self.stable_share * significant_share(cohort) * cohort.n_features)

    def problems(self) -> list[str]:
        return between("prob", self.prob, 0, 1, closed="high") + whole(
            "n_pairs", self.n_pairs, most=MOST_DRAWS
        )

    def merge_notes(self, subsets: Sequence[Notes]) -> Notes:
        return max(subsets, key=lambda notes: notes["q"])  # the largest q gives the safest bounds

    def summarise(self, cohort: Cohort, folds: Sequence[Notes], final: Notes) -> Extras:
        bounds = reported_bounds(
            cohort.n_features, final["q"], self.prob, self.n_pairs, final["nsel"], final["n_subsets"]
        )
        return Extras(facts={"error_bounds": bounds})
