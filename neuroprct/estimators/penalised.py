"""pLDA and pLR stability selection. Both threshold one statistic, and differ only in where."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neuroprct.core.design import EVERY_KIND, MANY_CLASSES, TWO_CLASSES
from neuroprct.core.fold_fit import Selection
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.core.stability.half_samples import HalfSamples
from neuroprct.core.stability.lam_range import LamRange
from neuroprct.core.stability.rules import Best, PenalisedLDA, PenalisedRegression, Rule
from neuroprct.estimators.parameters import between, whole
from neuroprct.estimators.step import Notes, Setting
from neuroprct.estimators.voting import VotingSelector


class PenalisedSelector(VotingSelector):
    """What `StabilityPLDA` and `StabilityPLR` share."""

    title: str
    for_many_classes: str
    default_penalty: float
    default_proviso = ""
    penalty: float | None
    n_features: int | None
    lam: float | None

    def threshold(self, strength: float, relative: bool) -> PenalisedLDA | PenalisedRegression:
        raise NotImplementedError

    def rule(self) -> Rule:
        if self.n_features is not None:
            return Best(self.n_features)
        if self.lam is not None:
            return self.threshold(self.lam, relative=False)
        return self.threshold(self.penalty, relative=True) if self.penalty else self.default_rule()

    def default_rule(self) -> Rule:
        return self.threshold(self.default_penalty, relative=True)

    def effective_parameters(self, seed: int, chosen: Notes) -> Setting:
        effective = super().effective_parameters(seed, chosen)
        if self.penalty is None and self.n_features is None and self.lam is None:
            effective["penalty"] = self.default_penalty
            if self.default_proviso:  # which giving the same number would switch off
                effective["penalty_may_be_lowered"] = True
        return effective

    def selections(
        self, votes: np.ndarray, halves: HalfSamples, used: np.ndarray, folds: Sequence[Fold], run: Run
    ) -> list[Selection]:
        """The stable sets, with advice where a `lam` selects nothing or everything."""
        fits = list(super().selections(votes, halves, used, folds, run))
        nsel = np.array([fit.nsel for fit in fits])
        if self.lam is not None and LamRange.in_doubt(nsel, votes):
            # The range is the same for every lam of a grid.
            known = halves.pool.cohort.shared.setdefault("lam ranges", {})
            key = type(self), halves.key
            if key not in known:
                known[key] = LamRange.of(self.threshold(1, True), halves.pool, halves.members, run)
            if advice := known[key].advice(self.lam, nsel, self.prob):
                return [replace(fit, notes={"note": advice}) for fit in fits]
        return fits

    def problems(self) -> list[str]:
        given = [name for name in ("penalty", "n_features", "lam") if getattr(self, name) is not None]
        found = (
            [f"Give only one of penalty, n_features and lam; got {' and '.join(given)}."] if given[1:] else []
        )
        if self.penalty is not None:
            found += between("penalty", self.penalty, 0, 1)
        if self.n_features is not None:
            found += whole("n_features", self.n_features)
        if self.lam is not None:
            found += between("lam", self.lam, 0, closed="low")
        return found + super().problems()

    def describe_for(self, kind: str) -> str:
        if self.n_features is not None:
            strength = f"keeping {self.n_features:,} features"
        elif self.lam is not None:
            strength = f"with lambda = {self.lam:g}"
        else:
            share = self.penalty or self.default_penalty
            strength = f"with its penalty (lambda) at {share:g} times the smallest that selects no feature"
            strength += "" if self.penalty else self.default_proviso
        extension = f" {self.for_many_classes}" if kind == MANY_CLASSES else ""
        return (
            f"Features were chosen by stability selection on {self.n_pairs} complementary pairs of "
            f"half-samples. {self.title} was fitted to each half, {strength}, and a fold kept the features "
            f"selected in at least {100 * self.prob:g}% of its halves, none of which held a test row."
            f"{extension}"
        )


class StabilityPLDA(PenalisedSelector):
    """Stability selection by penalised linear discriminant analysis.

    It takes classes, and no number. Three or more classes are an extension of the published method.

    Parameters
    ----------
    penalty : float in (0, 1), optional
        Lambda, as a share of the least one that selects nothing on each half-sample. Give at most one
        of `penalty`, `n_features` and `lam`. Without any, the share is 0.9, and is lowered on half-samples
        where that would leave only the few strongest features.
    n_features : int, optional
        Keep this many on each half-sample. pLDA and pLR then coincide.
    lam : float, optional
        Lambda itself. What it selects depends on the numbers of rows and features.
    prob : float in (0, 1]
        Keep the features that this share of the half-samples selects.
    n_pairs : int
        Pairs of complementary half-samples.
    thresh : float
        pLDA stops when the cosine between successive directions is within this of 1.
    random_state : int, RandomState or None
        None takes the seed of `evaluate`, or 0 outside it.
    task : "classify", "regress" or None
        Whether the `y` of `fit` holds classes or a number. None tells from its values.
    n_jobs : int or None
        Threads for `fit`; None takes every core.

    Attributes
    ----------
    perc_ : ndarray of shape (n_features,)
        The share of half-samples that selected each feature.
    n_selected_ : int
        The number of features that reached `prob`. If it is 0, the support is the best-ranked feature.
    """

    references = ("witten2011", "janousova2016", "meinshausen2010", "shah2013")
    takes = (TWO_CLASSES, MANY_CLASSES)
    title = "Penalised linear discriminant analysis (pLDA)"
    for_many_classes = (
        "pLDA is defined for two classes; neuroprct extends it to more by scoring each feature by the square "
        "root of its between-class over its within-class sum of squares."
    )
    default_penalty = 0.9
    default_proviso = " (or lower, where that left only the few strongest features)"

    def __init__(
        self,
        penalty: float | None = None,
        *,
        n_features: int | None = None,
        lam: float | None = None,
        prob: float = 0.9,
        n_pairs: int = 100,
        thresh: float = 1e-7,
        random_state: Any = None,
        task: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.n_features = n_features
        self.lam = lam
        self.prob = prob
        self.n_pairs = n_pairs
        self.thresh = thresh
        self.random_state = random_state
        self.task = task
        self.n_jobs = n_jobs

    def threshold(self, strength: float, relative: bool) -> PenalisedLDA:
        return PenalisedLDA(strength, relative, self.thresh)

    def default_rule(self) -> Rule:
        return PenalisedLDA(self.default_penalty, True, self.thresh, capped=True)

    def problems(self) -> list[str]:
        return super().problems() + between("thresh", self.thresh, 0, 1)


class StabilityPLR(PenalisedSelector):
    """Stability selection by penalised linear regression, which thresholds each correlation with y.

    It takes classes or a number. With three or more classes, the correlation is the multiple one.

    Parameters
    ----------
    penalty : float in (0, 1), optional
        Lambda, as a share of the least one that selects nothing on each half-sample. Give at most one
        of `penalty`, `n_features` and `lam`. Without any, the share is 0.5.
    n_features, lam, prob, n_pairs, random_state, task, n_jobs
        As for `StabilityPLDA`.

    Attributes
    ----------
    perc_ : ndarray of shape (n_features,)
        The share of half-samples that selected each feature.
    n_selected_ : int
        The number of features that reached `prob`. If it is 0, the support is the best-ranked feature.
    """

    references = ("tibshirani1996", "janousova2012", "meinshausen2010", "shah2013")
    takes = EVERY_KIND
    title = "Penalised linear regression (pLR)"
    for_many_classes = "Each feature was judged by its multiple correlation with the classes."
    default_penalty = 0.5
    stable_share = 0.08

    def __init__(
        self,
        penalty: float | None = None,
        *,
        n_features: int | None = None,
        lam: float | None = None,
        prob: float = 0.8,
        n_pairs: int = 100,
        random_state: Any = None,
        task: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.n_features = n_features
        self.lam = lam
        self.prob = prob
        self.n_pairs = n_pairs
        self.random_state = random_state
        self.task = task
        self.n_jobs = n_jobs

    def threshold(self, strength: float, relative: bool) -> PenalisedRegression:
        return PenalisedRegression(strength, relative)
