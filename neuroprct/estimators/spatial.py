"""Spatial stability selection, in which neighbouring voxels pool their evidence.

The evidence that is smoothed is t squared, since smoothing the signed t or the images would lose patterns of
mixed sign. Adding the unsmoothed map does the work of trying several widths. The share that a half-sample
selects does not follow the height of its map, since a strong region would then hide a weaker one.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import EVERY_KIND
from neuroprct.core.errors import InputError
from neuroprct.core.fold_fit import Selection
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.core.spatial.places import Places
from neuroprct.core.stability.half_samples import HalfSamples
from neuroprct.core.stability.rules import Rule
from neuroprct.core.stability.spatial_rule import (
    CEILING,
    FAINT,
    FWHM_IN_MM,
    LEAST_F,
    OWN_WEIGHT,
    PooledEvidence,
    is_picture,
    smoothing_width,
)
from neuroprct.core.stability.weights import BACKGROUND_VARIANCE, Weighting, even_sample
from neuroprct.estimators.arguments import as_rows
from neuroprct.estimators.parameters import between, one_of
from neuroprct.estimators.step import Setting
from neuroprct.estimators.voting import VotingSelector
from neuroprct.layouts import Layout

MOST_FILLED = 4000
"""A stable set is filled up to at most this many features. On a fine grid, more would repeat each other."""
BACKGROUND_SHARE = 0.03
MOST_BACKGROUND = 1000
"""The default background is that share of the features, but for the same reason at most this many."""

UNSMOOTHED = (
    "These features have no neighbours, so spatial stability selection ran without smoothing and judged each "
    "alone. It pools evidence only in images, or in an array that comes with its mask."
)


class SpatialStability(VotingSelector):
    """Stability selection in which neighbours pool their evidence, and the classifier gets weighted features.

    Each half-sample smooths its map of t squared, adds a little of the unsmoothed map, and selects the top
    of that. The stable set is what most halves select. The classifier gets more than the stable set: the
    most often selected features, each weighted by its `perc`, and a thin `background` of the rest.
    It takes classes or a number.

    Parameters
    ----------
    mask : path, image, SurfaceImage, 2-D array or Layout, optional
        The mask that made the columns of `X`, as `VoxelMasker` or nilearn's maskers order them.
        Images in `evaluate` bring their own, which is used instead. Without any, nothing is smoothed.
    fwhm : float, optional
        The smoothing's full width at half maximum. By default 12 mm, which suits a human brain. For
        pictures it is in pixels: by default a tenth of the root of their number, and at least 3.
    share : float in (0, 1)
        What a half-sample selects, as a share of the features. It selects less where a few regions stand out.
    prob : float in (0, 1]
        The stable set is what this share of the half-samples selects.
    min_perc : float in (0, 1]
        Besides the stable set, the classifier gets what this share of the half-samples selects, until it
        has `share` of the features, or 4,000.
    background : float in [0, 1], optional
        It also gets this share of all features, spread evenly over the image. By default 3%, or 1,000
        features if that is fewer. A table has no background.
    n_pairs : int
        Pairs of complementary half-samples.
    weighted_output : bool
        Whether `transform` gives z-scores times their weights, rather than the columns as they are. That is
        how the weights reach the next step of a pipeline, which must not z-score again: give our ridge or
        SVM `scaling="common"`. `evaluate` always passes the weights on.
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
    stable_ : ndarray of bool, of shape (n_features,)
        True where `perc_` reaches `prob`. This is the map to report.
    n_selected_ : int
        The size of the stable set.
    weights_ : ndarray of shape (n_features,)
        Each feature's weight. `get_support` marks those above 0.
    """

    references = ("meinshausen2010", "shah2013")
    takes = EVERY_KIND
    needs_neighbours = True

    def __init__(
        self,
        mask: Any = None,
        *,
        fwhm: float | None = None,
        share: float = 0.06,
        prob: float = 0.6,
        min_perc: float = 0.2,
        background: float | None = None,
        n_pairs: int = 50,
        weighted_output: bool = False,
        random_state: Any = None,
        task: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mask = mask
        self.fwhm = fwhm
        self.share = share
        self.prob = prob
        self.min_perc = min_perc
        self.background = background
        self.n_pairs = n_pairs
        self.weighted_output = weighted_output
        self.random_state = random_state
        self.task = task
        self.n_jobs = n_jobs

    def rule(self) -> Rule:
        """How a half-sample selects."""
        return PooledEvidence(self.fwhm, self.share)

    def prepare(self, cohort: Cohort, run: Run) -> None:
        """Make each part's smoother, side by side. On a fine mesh that takes seconds."""
        width = smoothing_width(self.fwhm, cohort.layout)

        def smooth_once(part: tuple[slice, Places]) -> None:
            columns, places = part
            places.smooth(np.zeros(cohort.n_features, np.float32)[columns], width)

        run.each(smooth_once, cohort.layout.parts)

    def expected_time_to_prepare(self, cohort: Cohort) -> float:
        """A mesh needs the distances between its vertices. A grid needs next to nothing."""
        areas = [places.areas for _, places in cohort.layout.parts]
        return 1e4 * sum(len(own) for own in areas if own is not None)

    def selections(
        self, votes: np.ndarray, halves: HalfSamples, used: np.ndarray, folds: Sequence[Fold], run: Run
    ) -> Iterable[Selection]:
        """The stable sets, each with the weighted features that its classifiers get."""
        cohort = halves.pool.cohort
        places = cohort.layout
        notes: dict[str, Any] = {
            "fwhm": smoothing_width(self.fwhm, places),
            "background": self._background(cohort),
        }
        if not places.has_neighbours and self.fwhm != 0:
            notes["note"] = UNSMOOTHED
        background = even_sample(cohort.n_features, notes["background"])
        stable = super().selections(votes, halves, used, folds, run)
        # The mean model of balanced subsets uses what any of them does, so they divide the room.
        rooms = [min(int(self.share * cohort.n_features / fold.n_subsets), MOST_FILLED) for fold in folds]
        weights = Weighting(self.prob, self.min_perc, background).of_folds(votes, used, rooms)
        return (replace(fit, weighted=own, notes=notes) for fit, own in zip(stable, weights, strict=True))

    def expected_features(self, cohort: Cohort) -> int:
        """The stable set, filled up if it is small, and the part of the background that lies outside it."""
        n_kept = min(max(super().expected_features(cohort), MOST_FILLED), self.share * cohort.n_features)
        return 1 + int(n_kept + self._background(cohort) * (cohort.n_features - n_kept))

    def _background(self, cohort: Cohort) -> float:
        """The background's share of the features. A column of a table stands for no others."""
        if not cohort.layout.has_neighbours:
            return 0
        if self.background is not None:
            return self.background
        return min(BACKGROUND_SHARE, MOST_BACKGROUND / cohort.n_features)

    def parameters(self) -> Setting:
        """What `evaluate` can set. It has its own mask, and always passes the weights on."""
        every = super().parameters()
        return {name: value for name, value in every.items() if name not in ("mask", "weighted_output")}

    def problems(self) -> list[str]:
        """What is wrong with the parameters, as sentences."""
        return (
            ([] if self.fwhm is None else between("fwhm", self.fwhm, 0, closed="low"))
            + between("share", self.share, 0, 1)
            + between("min_perc", self.min_perc, 0, 1, closed="high")
            + between("background", self.background or 0, 0, 1, closed="low high")
            + one_of("weighted_output", self.weighted_output, True, False)
            + super().problems()
        )

    def limits(self, cohort: Cohort, fewest_rows: int) -> list[str]:
        """Why the smoothing cannot be what was meant."""
        places = cohort.layout
        if places.why_no_neighbours and self.fwhm != 0:
            return [f"Smoothing needs neighbours, and {places.why_no_neighbours}"]
        # In `evaluate` the mask belongs to the data, since the maps and clusters need it too.
        if self.mask is not None and not places.has_neighbours:
            return ["Give the mask to evaluate, as in evaluate(X, y, mask=...), and not to SpatialStability."]
        return []

    def describe(self) -> str:
        """The method as it runs on volumes, in sentences for a paper."""
        width = FWHM_IN_MM if self.fwhm is None else self.fwhm
        return self._in_words(width, "mm", BACKGROUND_SHARE if self.background is None else self.background)

    def describe_on(self, cohort: Cohort) -> str:
        """The method as it ran on this cohort, in sentences for a paper."""
        places = cohort.layout
        unit = "pixels" if is_picture(places) else "mm"
        return self._in_words(smoothing_width(self.fwhm, places), unit, self._background(cohort))

    def _in_words(self, width: float, unit: str, background: float) -> str:
        pooling = "was not smoothed"
        if width:
            pooling = (
                f"was smoothed within the mask ({width:g} {unit} FWHM), and {OWN_WEIGHT:g} times the "
                "unsmoothed map was added"
            )
        others = ""
        if background:
            others = (
                f", with an evenly spread {100 * background:.3g}% of the others, weighted to have "
                f"{BACKGROUND_VARIANCE:g} times as much variance in all"
            )
        min_perc = min(self.min_perc, self.prob)
        return (
            f"Features were chosen by spatial stability selection on {self.n_pairs} complementary pairs of "
            "half-samples. In each half, the map of the target's F statistic, levelled off as "
            f"F / (1 + F / {CEILING:g}), {pooling}. The half selected the top {100 * self.share:g}% of the "
            f"features, apart from those with both an F below {LEAST_F:g} and under {FAINT:g} of the map's "
            "highest value. A fold's stable set was the features selected in at least "
            f"{100 * self.prob:g}% of its halves, none of which held a test row. The model was given "
            f"more than the stable set: features selected in at least {100 * min_perc:g}% of those halves "
            f"filled it up to at most {100 * self.share:g}% of all features or {MOST_FILLED:,}. It got them "
            f"unsmoothed, z-scored and weighted by how often they were selected{others}."
        )

    # On its own, as a step of scikit-learn

    def _prepare(self, X: Any, y: Any, groups: Any, confounds: Any) -> tuple[Cohort, Run]:
        cohort, run = super()._prepare(X, y, groups, confounds)
        if self.mask is None:
            return cohort, run
        layout = _layout_of(self.mask)
        if layout.n_features != cohort.n_features:
            noun = "vertices" if layout.feature_noun == "vertex" else f"{layout.feature_noun}s"
            raise InputError(
                f"The mask has {layout.n_features:,} {noun}, but X has {cohort.n_features:,} "
                "columns. Give the mask that made these columns, such as a fitted masker's mask_img_."
            )
        return replace(cohort, layout=layout.places()), run

    def _remember(self, fit: Selection, cohort: Cohort, run: Run) -> None:
        super()._remember(fit, cohort, run)
        self.stable_ = np.unpackbits(fit.kept, count=cohort.n_features).view(bool)
        self.weights_ = np.zeros(cohort.n_features)
        self.weights_[fit.columns] = fit.weights
        values = cohort.block(fit.columns)
        varies = np.ptp(values, axis=0) > 0
        self._means = values.mean(axis=0)
        self._factors = fit.weights / np.where(varies, values.std(axis=0, ddof=1), np.inf)

    def transform(self, X: Any) -> Any:
        """The columns of `get_support`; with `weighted_output`, z-scored as in `fit` and weighted.

        Parameters
        ----------
        X : (n_samples, n_features) array-like

        Returns
        -------
        ndarray of shape (n_samples, n_weighted)
        """
        if not self.weighted_output:
            return super().transform(X)
        support = self.get_support()
        columns = as_rows(self, X, fitting=False)[:, support]
        weighted = (columns - self._means) * self._factors
        return weighted.astype(np.float32) if columns.dtype == np.float32 else weighted

    def _get_support_mask(self) -> np.ndarray:
        """An empty stable set needs no warning, since the next step gets more than that set anyway."""
        check_is_fitted(self, "support_")
        return self.support_


def _layout_of(mask: Any) -> Layout:
    """The layout of a mask's voxels, pixels or vertices, or a layout as it is."""
    if isinstance(mask, Layout):
        return mask
    # Imported here, since tables need not load nibabel.
    from neuroprct.inputs.images.masker import VoxelMasker
    from neuroprct.inputs.surfaces.files import is_surface
    from neuroprct.inputs.surfaces.surface_fitting import layout_of_surface_mask

    if is_surface(mask):
        return layout_of_surface_mask(mask)
    return VoxelMasker(mask).fit().space_
