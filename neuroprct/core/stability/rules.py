"""Rules that turn the scores |z| of many sets of rows into selections."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from scipy import special

from neuroprct.core.folds import Pool
from neuroprct.core.lazy import cached_property
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run
from neuroprct.core.spatial.places import NoNeighbours, Places
from neuroprct.core.stability import penalised_lda

SCORE_BYTES = 2**28
"""Memory for scores. More sets than fit in it take several passes over the cohort."""

TIE = 1 + 5e-7
"""Scores are float32: a score within this factor of a threshold derived from another score equals it."""


@dataclass
class Scores:
    """The scores of some sets of rows, with what a rule needs to know of each set.

    Attributes
    ----------
    z : float32 ndarray of shape (n_sets, n_features)
        See `RowSets.scores`.
    size, balance, dof : ndarray of shape (n_sets,)
        As in `RowSets`.
    places : Places
        Where the features lie.
    iterations : ndarray of shape (n_sets,), or 0
        Set by a rule that iterates.
    """

    z: np.ndarray
    size: np.ndarray
    balance: np.ndarray
    dof: np.ndarray
    n_contrasts: int = 1
    places: Places = field(default_factory=NoNeighbours)
    iterations: np.ndarray | int = 0

    @classmethod
    def of(cls, sets: RowSets, z: np.ndarray, part: slice = slice(None)) -> Scores:
        """The scores of a `part` of the `sets`, from the scores `z` of all."""
        balance = sets.balance[part] * sets.cohort.design.evidence_factor
        return cls(z[part], sets.size[part], balance, sets.dof[part], sets.n_contrasts, sets.cohort.layout)

    @cached_property
    def best(self) -> np.ndarray:
        """(n_sets,) each set's highest-scoring feature."""
        return self.z.argmax(axis=1)

    @cached_property
    def top(self) -> np.ndarray:
        """(n_sets,) its score."""
        return self.z[np.arange(len(self.z)), self.best]

    @cached_property
    def plda_lambda_max(self) -> np.ndarray:
        """(n_sets,) the least lam at which pLDA selects nothing."""
        return penalised_lda.lambda_max(self.z, self.top)

    def critical(self, alpha: float, sets: int | slice = slice(None)) -> np.ndarray:
        """The |z| that gives p = alpha in a two-sided t-test, or an F-test; NaN without any freedom."""
        # Without an effect, W over the total sum of squares has a beta distribution. It is 1 / (1 + h z^2).
        dof = np.where(self.dof[sets] > 0, self.dof[sets], np.nan)
        unexplained = special.betaincinv(dof / 2, self.n_contrasts / 2, alpha)
        with np.errstate(divide="ignore"):
            return np.sqrt((1 / unexplained - 1) / self.balance[sets])

    def above(self, cutoffs: np.ndarray) -> np.ndarray:
        """z > cutoff, decided as in float64 but at the speed of float32."""
        with np.errstate(over="ignore"):
            rounded = cutoffs.astype(np.float32)
        return self.z > np.where(rounded > cutoffs, np.nextafter(rounded, -1), rounded)[:, None]


class Rule(Protocol):
    """A way to select from scores. Rules that are equal must select alike, since they share their votes."""

    def __call__(self, scores: Scores) -> np.ndarray:
        """(n_sets, n_features) True where a set selects a feature."""


@dataclass(frozen=True)
class PenalisedLDA:
    """`strength` is lam itself or, if `relative`, its share of each set's lambda_max.

    In small sets a few scores stand far above the rest, and they alone fix lambda_max. A large share of it
    then keeps only those few, and other ones in every set, so that nothing is stable. `capped` lowers lam
    wherever it would cut deeper than a lenient t-test.
    """

    strength: float
    relative: bool
    thresh: float = 1e-7
    capped: bool = False

    def lambda_max(self, scores: Scores) -> np.ndarray:
        """(n_sets,) the least lam that selects nothing."""
        return scores.plda_lambda_max

    def __call__(self, scores: Scores) -> np.ndarray:
        lam = self.strength * (self.lambda_max(scores) if self.relative else np.ones(len(scores.z)))
        taus, iterations = penalised_lda.cutoffs(scores.z, lam, self.thresh)
        if self.capped:
            # The test would pass about 100 features of pure noise, or a quarter of them if that is fewer.
            alpha = min(0.25, 100 / scores.z.shape[1])
            caps = scores.critical(alpha)
            too_deep = taus > caps
            z = scores.z[too_deep]
            lower = np.minimum(lam[too_deep], penalised_lda.lambda_at(z, caps[too_deep]))
            taus[too_deep], iterations[too_deep] = penalised_lda.cutoffs(z, lower, self.thresh)
        scores.iterations = iterations
        return scores.above(taus)


@dataclass(frozen=True)
class PenalisedRegression:
    """Keep |x.y| > lam / 2, where |x.y| = |r| sqrt((n - 1) h) and r^2 = h z^2 / (1 + h z^2)."""

    strength: float
    relative: bool

    def lambda_max(self, scores: Scores) -> np.ndarray:
        """(n_sets,) the least lam that selects nothing: twice the largest |x.y|."""
        top = np.maximum(scores.top, 0).astype(np.float64)
        with np.errstate(divide="ignore"):
            return 2 * np.sqrt((scores.size - 1) * scores.balance / (1 + 1 / (scores.balance * top**2)))

    def __call__(self, scores: Scores) -> np.ndarray:
        lam = self.strength * (TIE * self.lambda_max(scores) if self.relative else 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            r_squared = lam**2 / (4 * (scores.size - 1) * scores.balance)
            # Solved for z, the formula above is z^2 = r^2 / (1 - r^2) / h.
            cutoffs = np.sqrt(r_squared / np.maximum(1 - r_squared, 0) / scores.balance)
        return scores.above(cutoffs)


@dataclass(frozen=True)
class Best:
    """The `count` highest scores; ties go to the lower index."""

    count: int

    def __call__(self, scores: Scores) -> np.ndarray:
        place = max(scores.z.shape[1] - self.count, 0)
        last = np.maximum(np.partition(scores.z, place, axis=1)[:, place], 0)
        keep = scores.z >= last[:, None]
        for row, z, lowest in zip(keep, scores.z, last, strict=True):
            if (surplus := np.count_nonzero(row) - self.count) > 0:
                row[np.flatnonzero(z == lowest)[-surplus:]] = False
        return keep


@dataclass(frozen=True)
class Significant:
    """p < alpha."""

    alpha: float

    def __call__(self, scores: Scores) -> np.ndarray:
        return scores.above(scores.critical(self.alpha))


@dataclass(frozen=True)
class FalseDiscoveryRate:
    """Benjamini-Hochberg, without sorting: lower the count until that many pass count * alpha / p."""

    alpha: float

    def __call__(self, scores: Scores) -> np.ndarray:
        cutoffs = np.full(len(scores.z), np.inf)
        for row, passing in enumerate(scores.z):
            count = 0
            while count != len(passing) > 0:
                count = len(passing)
                alpha = self.alpha * count / scores.z.shape[1]
                cutoffs[row] = scores.critical(alpha, row)
                passing = passing[passing > cutoffs[row]]
        return scores.above(cutoffs)


@dataclass(frozen=True)
class Votes:
    """What each rule selected on each set.

    Attributes
    ----------
    bits : ndarray of shape (n_rules, n_sets, ceil(n_features / 8))
        The selections, as packed bits.
    iterations : ndarray of shape (n_rules, n_sets)
    best : ndarray of shape (n_sets,)
        Each set's highest-scoring feature.
    """

    bits: np.ndarray
    iterations: np.ndarray
    best: np.ndarray

    def of_rules(self, numbers: Iterable[int], n_sets: int) -> Votes:
        """A copy of some rules' votes on the first `n_sets` sets."""
        chosen = list(numbers)
        return Votes(self.bits[chosen, :n_sets], self.iterations[chosen, :n_sets], self.best[:n_sets])

    @classmethod
    def joined(cls, parts: Iterable[Votes]) -> Votes:
        """The votes of several lists of sets, one list after another."""
        parts = list(parts)
        if len(parts) == 1:
            return parts[0]
        return cls(
            bits=np.concatenate([part.bits for part in parts], axis=1),
            iterations=np.concatenate([part.iterations for part in parts], axis=1),
            best=np.concatenate([part.best for part in parts]),
        )


def apply_rules(
    rules: Sequence[Rule], pool: Pool, members: np.ndarray, run: Run, n_sets: Sequence[int] | None = None
) -> Votes:
    """Score each set of units once, and apply every rule to it.

    Parameters
    ----------
    rules : sequence of Rule
    pool : Pool
    members : ndarray of bool, of shape (n_sets, n_pool_units)
    run : Run
    n_sets : sequence of int, optional
        For each rule, how many of the first sets it is wanted for. Its votes on the others mean nothing.

    Returns
    -------
    Votes
    """
    matrix = pool.cohort.matrix
    memory = SCORE_BYTES
    if run.n_jobs > 1 and isinstance(matrix, np.ndarray) and matrix.flags.owndata:
        memory = max(memory, matrix.nbytes)  # it is not mapped from disk, and no other step is running
    n_passes = math.ceil(4 * len(members) * matrix.shape[1] / memory)
    n_passes = max(n_passes, run.cluster.size if run.cluster else 1)

    wanted = np.full(len(rules), len(members)) if n_sets is None else np.array(n_sets)

    def apply(batch: np.ndarray, step: Run) -> Votes:
        scoring, selecting = step.split(4, 1)
        sets = RowSets(pool, members[batch])
        z = sets.scores(scoring)
        # A rule reads its rows several times, so they must fit the cache.
        height = max(1, 2**20 // z.shape[1])

        def vote(start: int) -> Votes:
            return _vote(rules, wanted > batch[start], Scores.of(sets, z, slice(start, start + height)))

        return Votes.joined(selecting.map(vote, range(0, len(z), height)))

    numbers = np.arange(len(members))
    batches = np.array_split(numbers, min(n_passes, len(members))) if n_passes > 1 else [numbers]
    return Votes.joined(run.steps(apply, batches, side_by_side=False))


def _vote(rules: Sequence[Rule], is_wanted: np.ndarray, scores: Scores) -> Votes:
    n_sets, n_features = scores.z.shape
    bits = np.zeros((len(rules), n_sets, math.ceil(n_features / 8)), np.uint8)
    iterations = np.zeros((len(rules), n_sets), int)
    for index in np.flatnonzero(is_wanted).tolist():
        scores.iterations = 0
        bits[index] = np.packbits(rules[index](scores), axis=1)
        iterations[index] = scores.iterations
    return Votes(bits, iterations, scores.best)
