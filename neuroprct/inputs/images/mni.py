"""The MNI152 brain, and whether a cohort lies on it."""

from functools import cache
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from neuroprct.inputs.images.sources import open_source
from neuroprct.layouts.geometry import Geometry

_STEP = 4
_BOX_MARGIN_MM = 36


@cache
def mni_template() -> tuple[np.ndarray, Geometry]:
    """nilearn's 1 mm T1 template, in any unit. Reading the file directly saves a second of imports."""
    package = Path(getattr(find_spec("nilearn"), "origin", "")).parent
    if found := next(package.glob("datasets/data/mni_icbm152_t1_*.nii.gz"), None):
        source = open_source(found, "The template")
    else:
        from nilearn.datasets import load_mni152_template

        source = open_source(load_mni152_template(), "The template")
    return source.volume(), source.geometry


def mni_brain() -> tuple[np.ndarray, Geometry]:
    """nilearn's 1 mm brain mask."""
    template, geometry = mni_template()
    return template > (template.max() / 5).astype(template.dtype), geometry


def lies_in_mni(footprint: np.ndarray, geometry: Geometry, sparse: bool) -> bool:
    """Judge by the overlap of the template's brain with the voxels that the images fill.

    For `sparse` lesion maps, `footprint` counts the lesions in each voxel, so that a few strays weigh little.
    A slab or a small block that merely falls inside the brain is no evidence, and does not count.
    """
    brain, template = mni_brain()
    # The brain is sampled every few mm, and each point is looked up in the images.
    points = apply_affine(template.affine, _STEP * np.argwhere(brain[::_STEP, ::_STEP, ::_STEP]))
    cells = np.floor(apply_affine(np.linalg.inv(geometry.affine), points) + 0.501)
    in_view = ((cells >= 0) & (cells < geometry.shape)).all(axis=1)
    if in_view.mean() < 0.7 or not footprint.any():
        return False
    hits = footprint[tuple(cells[in_view].astype(int).T)]
    covered = np.count_nonzero(hits) / len(hits)  # the share of the brain that has data
    # The share of the data that lies in the brain: each point stands for a cube of _STEP mm.
    inside = float(hits.sum()) * _STEP**3 / (footprint.sum() * geometry.voxel_volume)
    if inside >= 0.88:
        return bool(sparse or covered >= 0.4)
    if covered < 0.9:
        return False
    # Values all round the brain give no outline, so the box that holds them must fit the template's.
    ends = [np.flatnonzero(footprint.any(axis=others))[[0, -1]] for others in ((1, 2), (0, 2), (0, 1))]
    corners = apply_affine(geometry.affine, list(product(*ends)))
    margins = [points.min(axis=0) - corners.min(axis=0), corners.max(axis=0) - points.max(axis=0)]
    return bool(np.max(margins) <= _BOX_MARGIN_MM)
