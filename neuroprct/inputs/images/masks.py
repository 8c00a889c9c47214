"""Which voxels are analysed: the default rule, or a mask that the user gives."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from neuroprct.core.errors import InputError, refuse
from neuroprct.inputs.images.survey import Survey
from neuroprct.inputs.listing import listed

LESION_SHARE = 0.05
MUCH_OF_THE_MASK = 0.25


@dataclass(frozen=True)
class MaskChoice:
    """The mask on the files' grid, and what was learnt in making it."""

    mask: np.ndarray
    rule: str
    footprint: np.ndarray  # where the cohort has data, whatever the mask; for lesions, how many
    lesions: bool
    telling: np.ndarray  # where a zero would mean "no data"
    notes: list[str]
    facts: dict[str, Any]


def choose_mask(
    survey: Survey, within: np.ndarray | None, *, as_given: bool, lesion_share: float | None
) -> MaskChoice:
    """Apply the default rule `within` some voxels, or, `as_given`, drop only those that are not finite."""
    n, names = survey.n, survey.images.names
    noun = "voxels" if survey.geometry.is_volume else "pixels"
    volumes = survey.geometry.is_volume
    lesions = lesion_share is not None or (volumes and survey.sparse)
    finite = survey.n_missing == 0
    rule = "finite in every image"
    footprint: np.ndarray = survey.n_filled if lesions else survey.n_filled >= n / 2
    tissue = volumes and not lesions and not survey.signed
    telling = survey.n_filled > 0
    if tissue:
        faint = np.percentile(survey.mean[survey.n_missing < n], 98) / 10
        footprint &= survey.mean > faint
        telling &= survey.mean * n > faint * survey.n_filled  # zeros beside faint values are true zeros

    wanted = np.ones_like(finite) if within is None else within
    by_rule = lesion_share is not None or (volumes and not as_given)
    zeros_leave = by_rule and not lesions
    if by_rule and lesions:
        share = LESION_SHARE if lesion_share is None else lesion_share
        least = max(3, math.ceil(round(share * n, 9)))
        wanted = wanted & (survey.n_filled >= least)
        rule += f" and non-zero in at least {least} of the {n}"
    elif by_rule:
        wanted = wanted & footprint
        rule = "finite and non-zero in every image"
        rule += ", with a mean above a tenth of the mean image's 98th percentile" if tissue else ""
    mask = wanted & (survey.n_filled == n if zeros_leave else finite)

    # An image is blamed only for gaps where most others have data.
    usual = wanted & (survey.n_missing <= n / 2)
    lost = gaps = survey.missing_in(usual)
    notes = []
    if volumes and not lesions:
        usual &= footprint
        unfilled = np.count_nonzero(usual) - survey.filled_in(usual)
        lost = unfilled if zeros_leave else lost
        gaps = unfilled if zeros_leave or survey.signed else lost
        if zeros := np.count_nonzero(mask & (survey.n_filled < n)):
            notes.append(
                f"{zeros:,} voxels of the mask are exactly zero in some images, and were analysed as zeros. "
                "If zero means 'no data' there, leave them out of the mask, as the default mask does."
            )
    size = np.count_nonzero(usual)
    refuse(
        [
            f"{names[position]} has no data in {gaps[position] / size:.0%} of the mask, where most images "
            "do. Check its coverage and registration, or leave its row out with --where."
            for position in np.flatnonzero(gaps - np.quantile(gaps, 0.25) > MUCH_OF_THE_MASK * size)
        ]
    )
    if not mask.any():
        advice = "Lower --lesion-share, or give" if by_rule and lesions else "Check the images, or give"
        raise InputError(f"The mask is empty: no {noun} are {rule}. {advice} another --mask.")

    facts: dict[str, Any] = {"voxels_dropped": int(np.count_nonzero(wanted & ~mask))}
    facts["voxels_lost_by_image"] = {names[i]: int(lost[i]) for i in np.flatnonzero(lost)}
    if facts["voxels_dropped"]:
        cause = "zero or not finite" if zeros_leave else "not finite"
        worst = f" {names[lost.argmax()]} lacks the most ({lost.max():,})." if lost.any() else ""
        notes.append(
            f"{facts['voxels_dropped']:,} {noun} were left out because they are {cause} in some images."
            + worst
        )
    if lesions:
        outside = [names[position] for position in np.flatnonzero(survey.filled_in(mask) == 0)]
        facts["lesions_outside_mask"] = outside
        if outside:
            notes.append(
                f"In {len(outside):,} of the {n:,} images the lesion lies wholly outside the mask, so their "
                f"rows are all zero: {listed(outside, 2)}."
            )
    return MaskChoice(mask, rule, footprint, lesions, telling & zeros_leave, notes, facts)
