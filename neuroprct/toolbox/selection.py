"""pLDA and pLR, fitted once or on half-samples."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.core.folds import Pool
from neuroprct.core.run import Run
from neuroprct.core.stability import penalised_lda
from neuroprct.core.stability.half_samples import HalfSamples
from neuroprct.core.stability.lam_range import LamRange
from neuroprct.core.stability.rules import PenalisedLDA, PenalisedRegression, Scores, apply_rules
from neuroprct.core.stability.votes import count_votes
from neuroprct.core.sums.kernels import CONSTANT
from neuroprct.toolbox.arguments import Sample, numbers, setting, settings
from neuroprct.validation.schemes import LEAST_UNITS


class Direction(NamedTuple):
    v: np.ndarray
    niters: Any


class Stability(NamedTuple):
    perc: np.ndarray
    nit: np.ndarray


def pLDA(m1: Any, m2: Any, s: Any, lam: Any, thresh: Any) -> Direction:
    """The sparse discriminant direction, (p,), from the groups' means and the within-group variances `s`.

    `v` has the signs of `m1 - m2`, and `sum(s * v**2)` is 1 unless it is all zero. Where `s` is 0, so is `v`.
    """
    m1, m2, s = numbers("m1", m1), numbers("m2", m2), numbers("s", s)
    if not len(m1) == len(m2) == len(s):
        raise InputError(
            f"m1, m2 and s need an entry for each feature; they have {len(m1)}, {len(m2)} and {len(s)}."
        )
    if s.min() < 0:
        raise InputError(f"s holds variances, but is {s.min():g} at position {s.argmin()} (counted from 0).")
    (lams, axis), thresh = settings("lam", lam), float(setting("thresh", thresh))

    spread = np.where(s > 0, np.sqrt(s), np.inf)
    z = np.abs(m1 - m2) / spread
    taus, niters = penalised_lda.cutoffs(np.tile(z, (len(lams), 1)), np.array(lams, float), thresh)
    excess = np.maximum(z - taus[:, None], 0)
    norms = np.linalg.norm(excess, axis=1, keepdims=True)
    v = np.sign(m1 - m2) * excess / np.where(norms > 0, norms, 1) / spread

    # pLDA's rule reads only the scores, so the numbers of rows, which are unknown here, do not matter.
    scores = Scores(np.where(s > 0, z, CONSTANT).astype(np.float32)[None], *np.ones((3, 1)))
    lam_range = LamRange(PenalisedLDA(1, False, thresh), scores)
    warn(map(lam_range.advice, lams, np.count_nonzero(v, axis=1)), depth=1)
    return Direction(v.reshape(*axis, -1), niters if axis else int(niters[0]))


def pLR(X: Any, y: Any, lam: Any, *, n_jobs: int | None = None) -> np.ndarray:
    """(p,) 1 where the regression coefficient is not zero, else 0."""
    sample, run = Sample.of(X, y), Run.start(n_jobs=n_jobs)
    pool = Pool(sample.cohort, np.arange(len(sample.gis)))
    everyone = np.ones((1, len(pool.units)), bool)
    return _select(_regression, lam, pool, everyone, run).perc.astype(int)


def stability_pLDA(
    X: Any, y: Any, B: Any, lam: Any, thresh: Any, *, random_state: Any = 0, n_jobs: int | None = None
) -> Stability:
    """(p,) the share of `B` half-samples on which pLDA selects each feature, and (B,) its iterations."""
    run, thresh = Run.start(random_state, n_jobs), float(setting("thresh", thresh))
    return _select(lambda each: PenalisedLDA(each, False, thresh), lam, *_halves(X, y, B, run), run)


def stability_pLR(
    X: Any, y: Any, B: Any, lam: Any, *, random_state: Any = 0, n_jobs: int | None = None
) -> np.ndarray:
    """(p,) the share of `B` half-samples on which pLR selects each feature."""
    run = Run.start(random_state, n_jobs)
    return _select(_regression, lam, *_halves(X, y, B, run), run).perc


def independent_halves(pool: Pool, count: int, run: Run) -> np.ndarray:
    """(count, units) one half of each pair: the manual draws no complements."""
    return HalfSamples.draw(pool, count, run).members[::2]


def warn(notes: Iterable[str | None], depth: int) -> None:
    """Each note once, at the line of the user's call, which is `depth` functions above this one."""
    for note in dict.fromkeys(filter(None, notes)):
        warnings.warn(note, stacklevel=depth + 2)


def _regression(lam: float) -> PenalisedRegression:
    return PenalisedRegression(lam, relative=False)


def _halves(X: Any, y: Any, B: Any, run: Run) -> tuple[Pool, np.ndarray]:
    cohort = Sample.of(X, y, LEAST_UNITS).cohort
    pool = Pool(cohort, np.arange(cohort.n_rows))
    return pool, independent_halves(pool, setting("B", B), run)


def _select(
    rule: Callable[[float], PenalisedLDA | PenalisedRegression],
    lam: Any,
    pool: Pool,
    members: np.ndarray,
    run: Run,
) -> Stability:
    lams, axis = settings("lam", lam)
    votes = apply_rules([rule(each) for each in lams], pool, members, run)
    counts = np.array([count_votes(bits, pool.cohort.n_features) for bits in votes.bits])
    nsel = counts.sum(axis=1) / len(members)
    if any(map(LamRange.in_doubt, nsel, votes.bits)):
        warn(map(LamRange.of(rule(1), pool, members, run).advice, lams, nsel), depth=2)
    return Stability(counts.reshape(*axis, -1) / len(members), votes.iterations.reshape(*axis, -1))
