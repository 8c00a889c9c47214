"""From a survey of the images, and the options, to the space of their features."""

from __future__ import annotations

from typing import Any

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.inputs.images.atlas import Atlas
from neuroprct.inputs.images.filtering import Filter, resample_mask, resampled_geometry
from neuroprct.inputs.images.geometry import Geometry
from neuroprct.inputs.images.masks import MaskChoice, choose_mask
from neuroprct.inputs.images.mni import lies_in_mni
from neuroprct.inputs.images.overlay import Overlay
from neuroprct.inputs.images.recipe import Recipe
from neuroprct.inputs.images.survey import Survey
from neuroprct.inputs.listing import listed
from neuroprct.inputs.space import Space

LARGER_THAN_A_BRAIN_LITRES = 2.8


def fit_space(
    survey: Survey, recipe: Recipe, within: np.ndarray | None, notes: list[str]
) -> tuple[Space, dict[str, Any]]:
    """The space and its facts. The mask is judged on the images as stored, before any smoothing."""
    source = survey.geometry
    choice = choose_mask(survey, within, as_given=recipe.mask is not None, lesion_share=recipe.lesion_share)
    notes += choice.notes
    space = _masked_space(choice.mask, source, recipe)
    assert space.geometry and space.mask is not None
    space.double = survey.double
    geometry, space.mean = space.geometry, survey.mean
    if recipe.resample:
        average = Filter(source, geometry, None, space.dtype)
        space.mean = geometry.from_canonical(average(source.to_canonical(survey.mean)))
    space.depth = next((one.depth for one in survey.images.sources.values() if one.depth), None)
    always = survey.n_filled == survey.n
    if choice.telling.any():
        space.never_zero = choice.telling & always
    if recipe.filters:
        space.usable = (survey.n_missing == 0) & (always | ~choice.telling)

    if recipe.atlas:
        _add_atlas(space, recipe.atlas, notes)

    size = int(np.count_nonzero(space.mask))
    facts = choice.facts | {"mask_voxels": size}
    if source.is_volume:
        space.in_mni = _in_mni(choice, survey, recipe, notes)
        facts["mask_litres"] = litres = size * geometry.voxel_volume / 1e6
        if litres > LARGER_THAN_A_BRAIN_LITRES and within is None:
            way_out = "--mask mni" if space.in_mni else "--mask FILE, or --mask mni in MNI space,"
            notes.append(
                f"The mask holds {litres:.1f} litres, far more than a brain. Add {way_out} to leave out "
                "what lies around it."
            )
    space.description = _describe(space, recipe, choice.rule, size)
    return space, facts


def space_of_mask(given: Overlay, recipe: Recipe, notes: list[str]) -> Space:
    """The space of a mask as it is, with no images to judge by."""
    space = _masked_space(given.values, given.geometry, recipe)
    space.description = f"The features were the {space.n_features:,} voxels of the given mask."
    notes += given.notes
    if space.kind == "volume":
        space.in_mni = (
            recipe.space == "mni" if recipe.space else lies_in_mni(given.values, given.geometry, False)
        )
    if recipe.atlas:
        _add_atlas(space, recipe.atlas, notes)
    return space


def _masked_space(mask: np.ndarray, source: Geometry, recipe: Recipe) -> Space:
    geometry = resampled_geometry(source, recipe.resample)
    mask = resample_mask(mask, source, geometry)
    if not mask.any():
        raise InputError(f"No voxel of {recipe.resample:g} mm lies half in the mask. Lower --resample.")
    return Space(
        "volume" if source.is_volume else "picture",
        int(np.count_nonzero(mask)),
        geometry=geometry,
        mask=mask,
        source=source,
        smooth=recipe.smooth,
        resample=recipe.resample,
    )


def _in_mni(choice: MaskChoice, survey: Survey, recipe: Recipe, notes: list[str]) -> bool:
    if recipe.space:
        return recipe.space == "mni"
    if lies_in_mni(choice.footprint, survey.geometry, choice.lesions):
        return True
    if recipe.mask and lies_in_mni(choice.mask, survey.geometry, False):
        return True
    if recipe.mni:
        raise InputError(
            "--mask mni needs images in MNI space, and these do not fit the template's brain. "
            "Give a mask file; or, if they are in MNI space, add --space mni."
        )
    notes.append(
        "The images do not fit the MNI template's brain, so maps are drawn on their own mean. "
        "If they are in MNI space, add --space mni."
    )
    return False


def _describe(space: Space, recipe: Recipe, rule: str, size: int) -> str:
    assert space.geometry
    volume = space.kind == "volume"
    noun, unit = ("voxels", "mm") if volume else ("pixels", "pixels")
    inside = " of the given mask" if recipe.mask else " inside the MNI152 brain" if recipe.mni else ""
    text = f"The analysis kept the {noun}{inside} that were {rule}."
    if recipe.atlas and recipe.atlas.chosen:
        names = [recipe.atlas.names[region] for region in recipe.atlas.chosen]
        text += f" It was restricted to the atlas regions {listed(names, 10)}."
    if recipe.smooth:
        text += f" Images were smoothed with a Gaussian of {recipe.smooth:g} {unit} FWHM."
    if recipe.resample:
        text += f" Images were resampled to {recipe.resample:g} {unit} by averaging."
    text += f" The mask has {size:,} {noun}"
    if volume:
        spacing = " x ".join(f"{length:.3g}" for length in space.geometry.spacing)
        text += f" of {spacing} mm ({size * space.geometry.voxel_volume / 1000:,.1f} ml)"
    if space.region_means:
        text += f". The features were the means of {space.n_features:,} atlas regions within it"
    return text + "."


def _add_atlas(space: Space, atlas: Atlas, notes: list[str]) -> None:
    assert space.geometry and space.mask is not None
    notes += atlas.notes
    space.atlas, space.region_names = atlas.image.onto(space.geometry, notes), atlas.names
    if atlas.means or atlas.chosen:
        # Resampling can move a border, so the regions are applied again on the final grid.
        wanted = atlas.chosen or list(atlas.names)
        space.mask = space.mask & np.isin(space.atlas, wanted)
        space.n_features = int(np.count_nonzero(space.mask))
        present = np.unique(space.atlas[space.mask]).tolist()
        if not present:
            raise InputError("No voxel of these regions is in the mask. Choose other --regions or --mask.")
        if absent := [atlas.names[region] for region in wanted if region not in present]:
            notes.append(f"These regions have no voxel in the mask, and were left out: {listed(absent)}.")
        if atlas.means:
            space.region_means, space.n_features = True, len(present)
            space.feature_names = [atlas.names[region] for region in present]
