"""The repeated, nested ensemble of linear SVMs with greedy feature selection."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import TWO_CLASSES
from neuroprct.core.errors import refuse
from neuroprct.core.fold_fit import Decisions, FoldFit, Selection
from neuroprct.core.greedy.ensemble import Ensemble, agreement, member_folds
from neuroprct.core.greedy.l1_svm import extend_l1
from neuroprct.core.greedy.l2_svm import extend_hinge
from neuroprct.core.greedy.search import select_forward
from neuroprct.core.run import Run
from neuroprct.estimators.base import Method
from neuroprct.estimators.linear import LinearClassifier
from neuroprct.estimators.parameters import MOST_DRAWS, between, one_of, whole
from neuroprct.estimators.step import Extras, Notes

DEFAULT_CS = tuple(2.0**power for power in range(-8, 9, 2))
MOST_FEATURES = 20_000
"""A wider matrix is taken for raw voxels, even where nothing says so."""


class NestedEnsemble(LinearClassifier):
    """The mean of many small linear SVMs, each built by greedy forward selection on one inner fold.

    On each inner training set, constant features are dropped and the rest scaled to 0..1. For each C,
    features are added one at a time while that raises balanced accuracy on the inner test fold. The
    models at the C with the best mean score are the ensemble. Classes have equal weight in every fit.
    Cross-validate it to learn how well it does: the inner scores are high even on noise.

    Parameters
    ----------
    penalty : "l1" or "l2"
        "l1" is `LinearSVC(penalty="l1", dual=False)`, with the squared hinge loss. "l2" is LIBSVM's
        linear SVM, with the hinge loss, and is much slower.
    Cs : sequence of float
        The values of C to choose among; a tie goes to the smaller.
    n_folds, n_repeats : int
        The inner folds, which are stratified and keep `groups` whole, and how often they are reshuffled.
    max_share : float in (0, 1]
        A model stops at this share of the features, rounded down, but may always have one.
    random_state : int, optional
        Seeds the inner folds; None follows `evaluate`'s seed, which is 0 in `fit`.
    n_jobs : int or None
        Threads for `fit`; None takes every core.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features)
        The mean of the models' weights, on the features' own scale.
    intercept_ : ndarray of shape (1,)
    C_ : float
        The chosen C.
    perc_ : ndarray of shape (n_features,)
        The share of models that give each feature a weight.
    weight_ratio_ : ndarray of shape (n_features,)
        A feature's mean weight over the models, divided by its standard deviation.
    sign_consistency_ : ndarray of shape (n_features,)
        1 where a feature's weights all have one sign; 0 for an even split, or no weight.
    """

    references = ("cortes1995",)
    takes = (TWO_CLASSES,)

    def __init__(
        self,
        penalty: str = "l1",
        *,
        Cs: Sequence[float] = DEFAULT_CS,
        n_folds: int = 3,
        n_repeats: int = 10,
        max_share: float = 0.5,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.Cs = Cs
        self.n_folds = n_folds
        self.n_repeats = n_repeats
        self.max_share = max_share
        self.random_state = random_state
        self.n_jobs = n_jobs

    def decide_selections(self, cohort: Cohort, fits: Sequence[Selection], run: Run) -> list[Decisions]:
        return list(self.seeded(run).steps(lambda fit, step: self._decide(cohort, fit, step), fits))

    def expected_time(self, cohort: Cohort, n_features: int, n_folds: int) -> float:
        """Each member of each fold's ensemble tries every feature many times."""
        return n_folds * self.n_folds * self.n_repeats * 25 * cohort.n_rows * n_features

    def expected_time_on_components(self, cohort: Cohort, n_components: int, n_folds: int) -> float:
        return self.expected_time(cohort, n_components, n_folds)

    def decide_folds(self, cohort: Cohort, fits: Sequence[FoldFit], run: Run) -> list[Decisions]:
        by_fold = super().decide_folds(cohort, fits, run)
        for fit, decisions in zip(fits, by_fold, strict=True):
            # Maps need the members' columns to be features, which principal components are not.
            decisions.notes["of_features"] = isinstance(fit, Selection)
        return by_fold

    def _decide(self, cohort: Cohort, fit: Selection, run: Run) -> Decisions:
        """Build the ensemble on one fold's training rows, and apply it to the fold's test rows."""
        fold = fit.fold
        values = fit.rows(cohort)
        by_feature = np.array(values.T, np.float64, order="C")
        y = cohort.design.y
        Cs = self._grid()
        extend = extend_l1 if self.penalty == "l1" else extend_hinge
        members = run.map(
            lambda inner: select_forward(
                by_feature, fit.weights, y, inner.train, inner.test, Cs, self.max_share, extend
            ),
            member_folds(cohort, fold.train, self.n_folds, self.n_repeats, run),
        )
        ensemble = Ensemble.best(list(members), Cs)

        # The members are linear, so the mean of their decisions is the decision of their mean weights.
        weights = ensemble.weights(len(by_feature))
        used = np.unique(ensemble.columns)
        test_values = values[np.ix_(fold.test, used)]
        decisions = np.einsum("ij,j->i", test_values, weights[used]) + ensemble.intercept
        notes: Notes = {"ensemble": replace(ensemble, columns=fit.columns[ensemble.columns])}
        model = (weights, ensemble.intercept) if fold.final else None
        return Decisions(decisions, model, notes, fit.columns[used])

    def _grid(self) -> np.ndarray:
        return np.unique(np.asarray(self.Cs, np.float64))

    def _remember(self, decisions: Decisions, cohort: Cohort) -> None:
        ensemble = decisions.notes["ensemble"]
        maps = agreement([ensemble], cohort.n_features)
        self.C_ = ensemble.C
        self.perc_ = maps["perc"]
        self.weight_ratio_ = maps["weight_ratio"]
        self.sign_consistency_ = maps["sign_consistency"]

    def summarise(self, cohort: Cohort, folds: Sequence[Notes], final: Notes) -> Extras:
        ensembles = [notes["ensemble"] for notes in folds]
        maps = agreement(ensembles, cohort.n_features) if final["of_features"] else {}

        chosen_Cs = np.array([ensemble.C for ensemble in ensembles])
        Cs = np.union1d(self._grid(), chosen_Cs)
        tables = {"chosen_C": {"C": Cs, "times_chosen": (chosen_Cs == Cs[:, None]).sum(axis=1)}}

        n_models = sum(ensemble.n_models for ensemble in ensembles)
        n_steps = sum(ensemble.n_steps for ensemble in ensembles)
        share_tied = sum(ensemble.n_ties for ensemble in ensembles) / max(1, n_steps)
        n_empty = sum(not len(ensemble.columns) for ensemble in ensembles)
        facts = {
            "n_models": n_models,
            "features_per_model": sum(len(ensemble.columns) for ensemble in ensembles) / n_models,
            "share_of_steps_tied": share_tied,
            "final_C": final["ensemble"].C,
        }

        caveats = []
        if share_tied > 0.5 and maps:
            caveats.append(
                f"In {share_tied:.0%} of the greedy steps, features tied in both accuracy and loss, and the "
                "earliest was taken. So the selection shares favour early features."
            )
        if n_empty:
            facts["empty_ensembles"] = n_empty
            caveats.append(
                f"In {n_empty} of {len(ensembles)} ensembles no model chose a feature. Their decisions are "
                "0, which counts as negative. Larger values in greedy.Cs may help."
            )
        if n_models < len(ensembles) * self.n_folds * self.n_repeats:
            caveats.append(
                f"Some training sets had too few units for {self.n_folds} inner folds, and had fewer."
            )
        if caveats:
            facts["note"] = " ".join(caveats)
        return Extras(maps, tables, facts)

    def _prepare(self, X: Any, y: Any, groups: Any, confounds: Any) -> tuple[Cohort, Run]:
        cohort, run = super()._prepare(X, y, groups, confounds)
        refuse(_raw_voxels(cohort))
        return cohort, run

    def limits_after(self, method: Method, cohort: Cohort) -> list[str]:
        return [] if method.reduces else _raw_voxels(cohort)

    def problems(self) -> list[str]:
        Cs = np.asarray(self.Cs, object).ravel()
        return [
            *one_of("penalty", self.penalty, "l1", "l2"),
            *(problem for C in Cs for problem in between("Each of Cs", C, 0, 2**20, closed="high")),
            *([] if len(Cs) else ["Cs needs at least one value."]),
            *whole("n_folds", self.n_folds, 2),
            *whole("n_repeats", self.n_repeats, most=MOST_DRAWS),
            *between("max_share", self.max_share, 0, 1, closed="high"),
        ]

    def describe(self) -> str:
        loss = "L1 penalty, squared hinge loss" if self.penalty == "l1" else "L2 penalty, hinge loss"
        return (
            f"the mean decision of an ensemble of linear support vector machines ({loss}, equal class "
            f"weights), one from each of {self.n_folds} x {self.n_repeats} stratified inner folds: each "
            "scaled the features that varied to 0..1 and added them by greedy forward selection, up to "
            f"{100 * self.max_share:g}% of them, while balanced accuracy on its inner test fold rose (ties "
            "went to the smaller squared hinge loss there, and then to the earlier feature), and C "
            f"({', '.join(f'{C:.3g}' for C in self._grid())}) was chosen by the mean of those scores"
        )


def _raw_voxels(cohort: Cohort) -> list[str]:
    if not cohort.layout.has_neighbours and cohort.n_features <= MOST_FEATURES:
        return []
    what = "raw voxels or pixels" if cohort.layout.has_neighbours else f"more than {MOST_FEATURES:,} features"
    return [
        f"The greedy search does not take {what} (here {cohort.n_features:,}): among so many, chance picks "
        "the winner on a small inner fold. Either average within regions (--atlas FILE --regions mean), or "
        "put a selector first, which is fitted inside each outer fold (--method ttest-top "
        "--set ttest-top.n_features=100 --classifier greedy)."
    ]
