"""The searchlight: a map of local accuracy or R2, and a selector of its best centres."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import EVERY_KIND, MANY_CLASSES, NUMBER, TWO_CLASSES
from neuroprct.core.errors import InputError, refuse
from neuroprct.core.fold_fit import Selection
from neuroprct.core.folds import Fold
from neuroprct.core.ranking import highest
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run
from neuroprct.core.spatial.inner_splits import InnerSplits
from neuroprct.core.spatial.places import NoNeighbours, Places
from neuroprct.core.spatial.searchlight import SphereAccuracies, sphere_r_squared
from neuroprct.core.spatial.sphere_models import SphereLDA, SphereRidge, SphereSVM
from neuroprct.estimators.diagonal_lda import DiagonalLDA
from neuroprct.estimators.linear_svm import LinearSVM
from neuroprct.estimators.parameters import between, one_of, whole
from neuroprct.estimators.ranked import RankedSelector, count_or_share, in_words
from neuroprct.estimators.ridge import Ridge
from neuroprct.estimators.seeding import seeded_splitter
from neuroprct.estimators.step import Extras, Notes, Setting

FOLDS_AT_A_TIME = 128


class Searchlight(RankedSelector):
    """Cross-validate a model in a sphere about every voxel, and keep the centres that score best.

    Parameters
    ----------
    coords : (n_features, axes) array, optional
        Each feature's place in mm. Images in `evaluate` bring their own, which are used instead. Without
        any, `evaluate` refuses; `fit` warns, and takes the columns as points on a line, 1 apart.
    radius : float
        In mm (pixels for pictures), inclusive. Spheres are clipped to the features that exist. On a
        surface they are discs, and the radius is measured along the mesh.
    classifier : "lda", "svm", "ridge", `DiagonalLDA()`, `LinearSVM(C)` or `ScaledRidgeRegressor(alpha)`
        By default diagonal LDA for classes, and ridge regression for a number, which has no other choice.
        LDA is far quicker than the SVM, which also sees how the voxels of a sphere covary.
    cv : int, splitter or list of (train, test) row numbers
        The folds in which spheres are scored. A number gives scikit-learn's unshuffled stratified folds,
        over whole units in the order of their ids. Folds that split a unit are refused.
    scoring : "accuracy" or "balanced_accuracy"
        The mean over those folds. Where classes are unequal, only the second has 1 / n_classes as chance.
        A number is always scored by R2, against the errors of the training rows' mean.
    n_features : int, or float in (0, 1)
        How many centres to keep, or what share. In `evaluate`, a list is tuned among for the price of one.
    task : "classify", "regress" or None
        Whether the `y` of `fit` holds classes or a number. None tells from its values.
    n_jobs : int or None
        Threads for `fit`; None takes every core.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        Each sphere's score. The highest are optimistic, being the best of many.
    n_selected_ : int
        The number of centres kept. A constant feature is never one.
    """

    references = ("kriegeskorte2006",)

    def __init__(
        self,
        coords: Any = None,
        *,
        radius: float = 6.0,
        classifier: Any = None,
        cv: Any = 5,
        scoring: str = "accuracy",
        n_features: float = 0.05,
        task: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.coords = coords
        self.radius = radius
        self.classifier = classifier
        self.cv = cv
        self.scoring = scoring
        self.n_features = n_features
        self.task = task
        self.n_jobs = n_jobs

    @property
    def takes(self) -> tuple[str, ...]:  # type: ignore[override]
        classifier = self._classifier(TWO_CLASSES)
        if isinstance(classifier, Ridge):
            return (NUMBER,)
        return EVERY_KIND if self.classifier is None else (TWO_CLASSES, MANY_CLASSES)

    def expected_time(self, cohort: Cohort, n_folds: int) -> float:
        """The folds share the spheres' diagonal LDAs, but each has ridges or SVMs of its own."""
        classifier = self._classifier(cohort.design.target.kind)
        per_fold = {Ridge: 30, LinearSVM: 200}.get(type(classifier), 0)
        return (100 + per_fold * n_folds) * cohort.n_rows * cohort.n_features

    def select(
        self, counts: Sequence[int], cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> Iterable[Sequence[Selection]]:
        maps, sizes = self._maps(cohort, folds, run)
        kind = cohort.design.target.kind
        for fold, scores, varies in zip(folds, maps, _varying(cohort, folds, run), strict=True):
            notes = {"scores": scores, "kind": kind, **self._sphere_facts(sizes)} if fold.final else {}
            # A constant feature is never selected, however well its neighbours do.
            ranked = np.where(varies, scores, -np.inf)
            yield [Selection.of(fold, highest(ranked, count) & varies, notes=notes) for count in counts]

    def _maps(
        self, cohort: Cohort, folds: Sequence[Fold], run: Run
    ) -> tuple[Iterable[np.ndarray], np.ndarray]:
        """For each fold, every sphere's score; and the spheres' sizes."""
        splits = InnerSplits.of(cohort, folds, seeded_splitter(self.cv, run.seed))
        places = self._places(cohort)
        classifier = self._classifier(cohort.design.target.kind)
        if isinstance(classifier, Ridge):
            r_squared, sizes = sphere_r_squared(
                splits, places, self.radius, SphereRidge(splits, classifier.alpha), run
            )
            return (scores.astype(np.float64) for scores in r_squared), sizes
        model = SphereSVM(splits, classifier.C) if isinstance(classifier, LinearSVM) else SphereLDA(splits)
        spheres = SphereAccuracies(splits, places, self.radius, model, run)
        balanced = self.scoring == "balanced_accuracy"
        return (spheres.accuracy(by_split, balanced) for by_split in splits.by_fold), spheres.sizes

    def effective_parameters(self, seed: int, chosen: Notes) -> Setting:
        effective = super().effective_parameters(seed, chosen | {"classifier": _default_name(chosen["kind"])})
        if chosen["kind"] == NUMBER:
            del effective["scoring"]
        return effective

    def _sphere_facts(self, sizes: np.ndarray) -> Notes:
        notes: Notes = {"sphere_size": {"mean": float(sizes.mean()), "largest": int(sizes.max())}}
        if sizes.max() == 1 and len(sizes) > 1:
            notes["note"] = (
                f"No sphere of radius {self.radius:g} holds more than its centre, so each voxel was judged "
                "alone. The radius is in mm, not voxels."
            )
        return notes

    def merge_notes(self, subsets: Sequence[Notes]) -> Notes:
        return subsets[0] | {"scores": np.mean([notes["scores"] for notes in subsets], axis=0)}

    def summarise(self, cohort: Cohort, folds: Sequence[Notes], final: Notes) -> Extras:
        name = "r2" if cohort.design.target.kind == NUMBER else "accuracy"
        return Extras(maps={name: final["scores"]}, facts={"sphere_size": final["sphere_size"]})

    def _prepare(self, X: Any, y: Any, groups: Any, confounds: Any) -> tuple[Cohort, Run]:
        cohort, run = super()._prepare(X, y, groups, confounds)
        if self.coords is None:
            warnings.warn(
                "Searchlight has no coords, so it takes the columns as points on a line, 1 apart. "
                "For voxels, give their coordinates in mm.",
                stacklevel=3,
            )
            on_a_line = np.arange(cohort.n_features, dtype=float)[:, None]
            cohort = replace(cohort, layout=NoNeighbours(on_a_line))
        refuse(self.limits(cohort, cohort.n_rows))
        return cohort, run

    def _remember(self, fit: Selection, cohort: Cohort, run: Run) -> None:
        self.scores_ = fit.notes["scores"]

    def _classifier(self, kind: str) -> Any:
        given = _default_name(kind) if self.classifier is None else self.classifier
        named = {"lda": DiagonalLDA(), "svm": LinearSVM(), "ridge": Ridge()}
        return named.get(given) if isinstance(given, str) else given

    def _places(self, cohort: Cohort) -> Places:
        layout = cohort.layout
        if layout.why_no_neighbours:
            raise InputError(f"A searchlight needs neighbours, and {layout.why_no_neighbours}")
        if any(part.coords is not None for _, part in layout.parts):
            return layout
        if self.coords is None:
            raise InputError(
                "A searchlight needs to know where each feature lies, and the columns of a table (or "
                "region means) have no place. Give images, or an array with its mask or with "
                "Searchlight(coords=...); or choose another method, such as rfe."
            )
        try:
            coords = np.asarray(self.coords, np.float64)
        except (TypeError, ValueError):
            raise InputError("coords must be numbers: a row of coordinates for each feature.") from None
        if coords.ndim not in (1, 2) or len(coords) != cohort.n_features or not coords.size:
            raise InputError(
                f"coords has shape {coords.shape}, but needs a row for each of {cohort.n_features} features."
            )
        if not np.isfinite(coords).all():
            raise InputError("coords has missing or infinite values.")
        return NoNeighbours(coords.reshape(cohort.n_features, -1))

    def problems(self) -> list[str]:
        found = between("radius", self.radius, 0) + count_or_share("n_features", self.n_features)
        found += one_of("scoring", self.scoring, "accuracy", "balanced_accuracy")
        classifier = self._classifier(TWO_CLASSES)
        is_known = isinstance(classifier, DiagonalLDA | LinearSVM) or (
            isinstance(classifier, Ridge) and NUMBER in classifier.takes
        )
        if is_known and getattr(classifier, "scaling", "") != "common":
            found += classifier.problems()
        else:
            found.append(
                "classifier must be 'lda', 'svm', DiagonalLDA() or a LinearSVM that scales each feature, or "
                f"for a number 'ridge' or a ScaledRidgeRegressor; got {self.classifier!r}."
            )
        return found

    def limits(self, cohort: Cohort, fewest_rows: int) -> list[str]:
        found = []
        for check in self._places, self._check_cv:
            try:
                check(cohort)
            except InputError as error:
                found.append(str(error))
        return found

    def _check_cv(self, cohort: Cohort) -> None:
        n_units = len(cohort.design.class_counts)
        is_splitter = hasattr(self.cv, "split") and not isinstance(self.cv, str)
        custom = is_splitter or isinstance(self.cv, list | tuple)
        if not custom and (whole("cv", self.cv, 2) or self.cv > n_units):
            raise InputError(
                f"cv must be a number of folds from 2 to {n_units} (the number of units), a splitter, or "
                f"a list of (train, test) row numbers; got {self.cv!r}."
            )
        InnerSplits.of(cohort, [Fold.whole(cohort)], self.cv)  # raises if the splits do not fit

    def describe_for(self, kind: str) -> str:
        folds = f"stratified {self.cv}-fold" if isinstance(self.cv, int | np.integer) else "a custom"
        score = "R²" if kind == NUMBER else self.scoring.replace("_", " ")
        return (
            f"A searchlight scored a sphere of radius {self.radius:g} mm (pixels, in pictures; along the "
            f"mesh, on surfaces) about each feature by the {score} of "
            f"{self._classifier(kind).describe_for(kind)}, in "
            f"{folds} cross-validation within each training fold, and kept the best "
            f"{in_words(self.n_features)} centres. Where a single unit was held out, its whole inner fold "
            "was left out of the spheres' training rows."
        )


def _default_name(kind: str) -> str:
    """The model that the spheres get unless another is asked for."""
    return "ridge" if kind == NUMBER else "lda"


def _varying(cohort: Cohort, folds: Sequence[Fold], run: Run) -> Iterator[np.ndarray]:
    """For each fold, which features vary on its training rows."""
    for start in range(0, len(folds), FOLDS_AT_A_TIME):
        sets = RowSets.training(cohort, folds[start : start + FOLDS_AT_A_TIME])
        yield from sets.scores(run.silent()) >= 0  # only a constant feature has a negative score
