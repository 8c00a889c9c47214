"""Recognising surface data, whose vertices have no place on a grid of voxels."""

import math

from neuroprct.core.errors import InputError

_FREESURFER_MAGIC = (b"\xff\xff\xff", b"\xff\xff\xfe", b"\xff\xff\xfd")  # curv files and meshes
_FREESURFER_ENDINGS = (".annot", ".label", ".w")

_HEMISPHERE_VERTICES = (10_242, 32_492, 40_962, 163_842)
"""The standard meshes: fsaverage5, fs_LR 32k, fsaverage6 or CIVET, and fsaverage or fs_LR 164k."""


def surface_error(name: str, kind: str) -> InputError:
    """The refusal of a file of surface data; `kind` says what it is, as in "a GIFTI file"."""
    return InputError(
        f"{name} is {kind}, which holds surface data. Surfaces are not supported: "
        "give volumes, or the values as a table with a column for each vertex or region."
    )


def is_freesurfer_surface(path: str, start: bytes) -> bool:
    """Whether a file that starts with these bytes is in one of FreeSurfer's own formats for surfaces."""
    return start.startswith(_FREESURFER_MAGIC) or path.lower().endswith(_FREESURFER_ENDINGS)


def lists_vertices(shape: tuple[int, ...]) -> bool:
    """Whether a 3-D shape is a list of vertices: N x 1 x 1, or folded to fit NIfTI, as in 27307 x 1 x 6."""
    _, second, longest = sorted(shape)
    size = math.prod(shape)
    return longest > 100 * second or size in _HEMISPHERE_VERTICES or size / 2 in _HEMISPHERE_VERTICES
