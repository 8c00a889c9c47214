"""Stability selection with the lasso, or with the randomised lasso (Meinshausen and Buhlmann 2010)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy import sparse

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import EVERY_KIND, MANY_CLASSES, NUMBER
from neuroprct.core.fold_fit import FoldFit, Selection
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.lasso.paths import SelectionPath, lasso_paths
from neuroprct.core.run import Run
from neuroprct.core.stability.error_bounds import least_prob, reported_bounds
from neuroprct.core.stability.half_samples import HalfSamples
from neuroprct.core.stability.votes import counted_selections
from neuroprct.estimators.parameters import MOST_DRAWS, between, whole
from neuroprct.estimators.sharing import SharingSelector
from neuroprct.estimators.step import Extras, Notes
from neuroprct.estimators.voting import too_few_rows

HIGHEST_PROB = 0.9
"""The threshold where no lower one bounds the false selections, as with a handful of features."""

PATHS_SHOWN = 300
"""The stability path is reported for the selected features, and for the best others up to this many."""

FOR_MANY_CLASSES = (
    "Each class had its own lasso, against the rest, and a feature counted if any of them chose it. "
)


class StabilityLasso(SharingSelector):
    """Stability selection by the lasso, which judges the features together.

    Each half-sample gets a lasso of the target on its standardised columns, at several penalties. A
    feature's score is its largest selection probability over the penalties. Each of three or more classes has
    its own lasso, against the rest, and a half-sample selects what any of them does.

    Parameters
    ----------
    penalty : float in (0, 1)
        The weakest penalty, as a share of the least one that selects nothing on each half-sample.
    n_penalties : int
        Penalties, in equal ratios from just under 1 down to `penalty`.
    weakness : float in (0, 1]
        Below 1 this is the randomised lasso: on each half-sample, each column is multiplied by
        `weakness` or by 1, with equal odds.
    prob : float in (0, 1], optional
        Keep the features whose score reaches this. Similar features share their votes, so no one value
        suits all data. By default it is the lowest, up to 0.9, that meets `false_selections`.
    false_selections : float, optional
        Without `prob`, the most that the r-concave bound on the expected number of false selections may
        be. By default 1, or 1 in 10,000 features if that is more.
    n_pairs : int
        Pairs of complementary half-samples.
    random_state : int, RandomState or None
        None takes the seed of `evaluate`, or 0 outside it.
    task : "classify", "regress" or None
        Whether the `y` of `fit` holds classes or a number. None tells from its values.
    n_jobs : int or None
        Threads for `fit`; None takes every core.

    Attributes
    ----------
    perc_ : ndarray of shape (n_features,)
        Each feature's largest selection probability over the penalties.
    prob_ : float
        The threshold that was used.
    penalties_ : ndarray of shape (n_penalties,)
        From the strongest to the weakest.
    path_ : sparse array of shape (n_penalties, n_features)
        The selection probabilities at each penalty.
    n_selected_ : int
        The number of features that reached `prob_`. If it is 0, the support is the best-ranked feature.
    """

    references = ("tibshirani1996", "meinshausen2010", "shah2013")
    takes = EVERY_KIND
    fits_half_samples = True
    shared = ("prob", "false_selections")

    def __init__(
        self,
        penalty: float = 0.1,
        *,
        n_penalties: int = 10,
        weakness: float = 1.0,
        prob: float | None = None,
        false_selections: float | None = None,
        n_pairs: int = 100,
        random_state: Any = None,
        task: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.n_penalties = n_penalties
        self.weakness = weakness
        self.prob = prob
        self.false_selections = false_selections
        self.n_pairs = n_pairs
        self.random_state = random_state
        self.task = task
        self.n_jobs = n_jobs

    def expected_time(self, cohort: Cohort, n_folds: int) -> float:
        """All folds share the half-samples' lassos, each of which reads the features and then solves."""
        n_lassos = 2 * self.n_pairs * len(cohort.design.target.columns)
        return n_lassos * cohort.n_rows * (cohort.n_features + 30 * min(cohort.n_rows, cohort.n_features))

    def expected_features(self, cohort: Cohort) -> int:
        return min(cohort.n_rows // 5, cohort.n_features)

    def _penalties(self) -> np.ndarray:
        return self.penalty ** (np.arange(1, self.n_penalties + 1) / self.n_penalties)

    def _allowed(self, cohort: Cohort) -> float:
        """The most false selections that may be expected."""
        return self.false_selections or max(1, cohort.n_features / 10_000)

    def fit_alike(
        self, variants: Sequence[Self], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterable[Iterable[FoldFit]]:
        """One set of lassos serves every threshold."""
        halves = HalfSamples.draw(Pool.of(cohort, folds), self.n_pairs, run)
        paths = lasso_paths(halves, self._penalties(), self.weakness, run)
        votes = _PathVotes(paths, halves, folds)
        return [variant._select(votes, cohort, folds, run.silent()) for variant in variants]

    def _threshold(self, cohort: Cohort, q: float) -> float:
        """`prob`, or else the lowest that bounds the false selections where a half selects `q` features."""
        return self.prob or least_prob(
            cohort.n_features, q, self.n_pairs, self._allowed(cohort), HIGHEST_PROB
        )

    def _select(self, votes: _PathVotes, cohort: Cohort, folds: Sequence[Fold], run: Run) -> list[Selection]:
        thresholds = [self._threshold(cohort, q) for q in votes.q]
        counts = map(votes.largest_counts, range(len(folds)))
        fits = counted_selections(zip(counts, votes.n_halves, thresholds, strict=True), cohort, folds, run)
        selections = []
        for index, fit in enumerate(fits):
            notes: Notes = {"q": votes.q[index], "prob": thresholds[index]}
            if warning := too_few_rows(cohort, votes.rows_per_half):
                notes["note"] = warning
            if fit.fold.final:
                notes["path"] = votes.probabilities(index)
            selections.append(replace(fit, notes=notes))
        return selections

    def _remember(self, fit: Selection, cohort: Cohort, run: Run) -> None:
        super()._remember(fit, cohort, run)
        self.prob_ = fit.notes["prob"]
        self.penalties_ = self._penalties()
        self.path_ = fit.notes["path"]

    def problems(self) -> list[str]:
        return [
            *between("penalty", self.penalty, 0, 1),
            *whole("n_penalties", self.n_penalties, most=MOST_DRAWS),
            *between("weakness", self.weakness, 0, 1, closed="high"),
            *([] if self.prob is None else between("prob", self.prob, 0, 1, closed="high")),
            *([] if self.false_selections is None else between("false_selections", self.false_selections, 0)),
            *whole("n_pairs", self.n_pairs, most=MOST_DRAWS),
        ]

    def describe_for(self, kind: str) -> str:
        penalties = f"at {self.n_penalties} penalties down to" if self.n_penalties > 1 else "at a penalty of"
        randomised = ""
        if self.weakness < 1:
            randomised = (
                f"Each feature was first multiplied by {self.weakness:g} or 1 at random "
                "(the randomised lasso). "
            )
        by_class = FOR_MANY_CLASSES if kind == MANY_CLASSES else ""
        allowed = self.false_selections or "1 (or 1 in 10,000 features, if more)"
        threshold = (
            f"at least {100 * self.prob:g}%"
            if self.prob
            else f"at least the lowest threshold, up to {HIGHEST_PROB:.0%}, at which the r-concave bound on "
            f"expected false selections was at most {allowed}"
        )
        return (
            f"Features were chosen by stability selection on {self.n_pairs} complementary pairs of "
            f"half-samples. The lasso was fitted to the standardised features of each half, {penalties} "
            f"{self.penalty:g} times the smallest that selects no feature. {by_class}{randomised}"
            "A fold kept the features whose largest selection probability, over halves that held no test "
            f"row, was {threshold}."
        )

    def merge_notes(self, subsets: Sequence[Notes]) -> Notes:
        """The path holds each feature's highest probability, as `perc` does."""
        path = reduce(lambda first, second: first.maximum(second), (notes["path"] for notes in subsets))
        # The largest q and the lowest threshold give the safest bounds.
        q = max(notes["q"] for notes in subsets)
        return subsets[0] | {"path": path, "q": q, "prob": min(notes["prob"] for notes in subsets)}

    def summarise(self, cohort: Cohort, folds: Sequence[Notes], final: Notes) -> Extras:
        path = final["path"]
        penalties = self._penalties()
        scores = path.max(axis=0).toarray()
        n_shown = min(max(PATHS_SHOWN, final["nsel"]), np.count_nonzero(scores))
        shown = np.argsort(-scores, kind="stable")[:n_shown]
        table = {
            "feature": np.repeat(shown, len(penalties)),
            "penalty": np.tile(penalties, len(shown)),
            "perc": path[:, shown].toarray().T.ravel(),
        }
        # q counts the features selected at any penalty, so the bounds cover the largest probability.
        bounds = reported_bounds(
            cohort.n_features, final["q"], final["prob"], self.n_pairs, final["nsel"], final["n_subsets"]
        )
        facts = {"error_bounds": bounds, "threshold": final["prob"]}
        allowed = final["n_subsets"] * self._allowed(cohort)
        if not final["nsel"]:
            informs = (
                "predicts the target" if cohort.design.target.kind == NUMBER else "tells the classes apart"
            )
            facts["note"] = (
                f"The best score, {scores.max():.2f}, is under the threshold of {final['prob']:g}. Either "
                f"little {informs}, or many similar features share the votes: then try b-scors."
            )
        elif self.prob is None and (bounds["r_concave"] or np.inf) > allowed:
            facts["note"] = (
                f"Each half-sample selects {final['q']:.0f} of the {cohort.n_features:,} features, too many "
                "for any threshold to limit the false selections as asked. A larger penalty selects fewer."
            )
        return Extras(tables={"stability_path": table}, facts=facts)


class _PathVotes:
    """How often the half-samples that each fold may use selected each feature, at each penalty.

    Attributes
    ----------
    n_halves : (folds,) the halves that each fold uses.
    q : (folds,) the mean number of features that those halves select at any penalty.
    rows_per_half : the size of a half-sample.
    """

    def __init__(self, paths: Sequence[SelectionPath], halves: HalfSamples, folds: Sequence[Fold]) -> None:
        self._n_penalties = len(paths[0])
        self._n_features = halves.pool.cohort.n_features
        self._used = halves.used_by(folds)
        self.n_halves = self._used.sum(axis=1)
        n_ever_selected = [len(np.unique(np.concatenate(path))) for path in paths]
        self.q = self._used @ n_ever_selected / self.n_halves
        self.rows_per_half = halves.members[0] @ halves.pool.counts.sum(axis=1)

        # A vote is one feature, selected by one half at one penalty. Few features ever get one, so votes are
        # counted in a (penalties, those features) table, and each vote keeps its half and its flat cell.
        selections = [selected for path in paths for selected in path]
        selection_of_vote = np.repeat(np.arange(len(selections)), [len(selected) for selected in selections])
        self._half_of_vote, penalty_of_vote = np.divmod(selection_of_vote, self._n_penalties)
        self._features, column_of_vote = np.unique(np.concatenate(selections), return_inverse=True)
        self._cell_of_vote = penalty_of_vote * len(self._features) + column_of_vote

    def _counts(self, fold: int) -> np.ndarray:
        """(penalties, features that ever got a vote) one fold's votes."""
        shape = (self._n_penalties, len(self._features))
        cells = self._cell_of_vote[self._used[fold, self._half_of_vote]]
        return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)

    def largest_counts(self, fold: int) -> np.ndarray:
        """(features,) each one's most votes at any one penalty."""
        counts = np.zeros(self._n_features, np.int32)
        counts[self._features] = self._counts(fold).max(axis=0)
        return counts

    def probabilities(self, fold: int) -> sparse.csr_array:
        """(penalties, features) the share of the fold's halves that selected each feature."""
        shares = sparse.coo_array(self._counts(fold) / self.n_halves[fold])
        cells = (shares.row, self._features[shares.col])
        return sparse.csr_array((shares.data, cells), (self._n_penalties, self._n_features))
