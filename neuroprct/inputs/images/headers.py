"""Headers of volume files, read by nibabel, with the allowances that other programs make for NIfTI."""

from __future__ import annotations

import io
import math
import os
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import voxel_sizes
from nibabel.arrayproxy import ArrayProxy
from nibabel.filename_parser import splitext_addext
from nibabel.imageclasses import all_image_classes
from nibabel.minc1 import MincImageArrayProxy

from neuroprct.inputs.images.compression import open_unpacked, unpacked_length
from neuroprct.inputs.images.streams import can_stream
from neuroprct.layouts.geometry import ALIGNED, Geometry

_HEADER_BYTES = 1024
_QUATERNION = ("quatern_b", "quatern_c", "quatern_d")
_MM_BY_UNIT_CODE = {1: 1000.0, 2: 1.0, 3: 0.001}  # metres, millimetres and microns

_VOXEL_MM = (0.009, 100)
"""The sizes that a scanner's voxels can have, from MR microscopy upwards."""


def header_path(path: str) -> str:
    """The file that holds the header of `path`: the other file of a pair, or else `path` itself."""
    kinds = _formats_by_name(path)
    return _header_file(_files(kinds[0], path)).filename if kinds else path


def volume_format(path: str) -> Any:
    """The class of nibabel's that reads a file, or None. Unlike `nibabel.load`, it unpacks by content."""
    kinds = _formats_by_name(path)
    if not kinds:
        return None
    with open_unpacked(header_path(path)) as stream:
        start = stream.read(_HEADER_BYTES)
    for kind in kinds:
        recognises = getattr(kind.header_class, "may_contain_header", None)
        if recognises is None or recognises(start):
            return kind
    return None


def load_volume(path: str, kind: Any) -> Any:
    """A nibabel image of the class `kind`, as `volume_format` found it."""
    files = _files(kind, path)
    if kind is not nib.Minc1Image and not issubclass(kind, nib.AnalyzeImage | nib.MGHImage):
        return kind.from_file_map(files)
    with open_unpacked(_header_file(files).filename) as stream:
        content = stream.read(-1 if kind is nib.Minc1Image else _HEADER_BYTES)
    if issubclass(kind, nib.Nifti1Pair):
        return _load_nifti(kind, content, files)
    _header_file(files).fileobj = io.BytesIO(content)
    image = kind.from_file_map(files)
    if kind is nib.MGHImage:  # its voxels follow the header, of which nibabel was given a copy
        image.dataobj.file_like = path
    return image


def voxels_of(image: Any) -> Any:
    """An image's array, or nibabel's proxy for it, with the three axes of space first."""
    data = image.dataobj
    if isinstance(data, MincImageArrayProxy) and data.ndim > 3:
        # MINC names its axes and may store them in any order; nibabel's affine covers those of space.
        in_space = [name.endswith("space") for name in data.minc_file._dim_names]
        return np.asarray(data).transpose(np.argsort(np.logical_not(in_space), kind="stable"))
    if can_stream(data) and data.offset == 0 and splitext_addext(data.file_like)[1].lower() == ".nii":
        # The caller's nibabel.load believed a vox_offset of 0, and would read the header as voxels.
        return load_volume(data.file_like, volume_format(data.file_like)).dataobj
    return data


def volume_geometry(image: Any, shape: tuple[int, ...] | None = None) -> Geometry:
    """The grid of a nibabel image, in mm. `shape` replaces the image's, whose first axis may be time."""
    shape = tuple(int(length) for length in (*(shape or image.shape), 1, 1)[:3])
    header = image.header
    sform_code = ALIGNED
    qform_code = 0
    qform = None
    if isinstance(header, nib.Nifti1Header):
        header = header.copy()
        mend_transforms(header)
        sform_code = int(header["sform_code"])
        qform, qform_code = header.get_qform(coded=True)
    affine = np.array(header.get_best_affine() if image.affine is None else image.affine, float)
    unit = unit_of_length(header, affine)
    to_mm = np.diag([unit, unit, unit, 1])
    qform = None if qform is None else to_mm @ qform
    return Geometry(shape, to_mm @ affine, sform_code, int(qform_code), qform, unit == stated_unit(header))


def spm_mat_gives_sides(image: Any) -> bool:
    """Whether SPM's .mat file holds the whole affine, `mat`. SPM99 wrote only `M`, which omits the flip."""
    file = image.file_map.get("mat")
    if not (file and file.filename and os.path.isfile(file.filename) and os.path.getsize(file.filename)):
        return False
    from scipy.io import whosmat

    return any(name == "mat" for name, _, _ in whosmat(file.filename))


def places_voxels(affine: np.ndarray) -> bool:
    """Whether an affine gives each voxel a place and a size."""
    return bool(np.isfinite(affine).all() and np.linalg.cond(affine[:3, :3]) < 1e5)


def mend_transforms(header: Any) -> None:
    """Undo rounding in a NIfTI header's qform, and set aside a broken transform if the other is sound."""
    length = math.hypot(*(header[name] for name in _QUATERNION))
    if 1 < length < 1.01:  # a half turn, whose length is 1
        for name in _QUATERNION:
            header[name] = header[name] / length
    if not (header["sform_code"] and header["qform_code"]):
        return
    sound_sform = places_voxels(header.get_sform())
    sound_qform = length < 1.01 and places_voxels(header.get_qform())
    if sound_sform != sound_qform:
        header["qform_code" if sound_sform else "sform_code"] = 0


def stated_unit(header: Any) -> float:
    """The mm in the unit of length that a header states; 1 if it states none."""
    if not isinstance(header, nib.Nifti1Header):
        return 1.0
    return _MM_BY_UNIT_CODE.get(int(header["xyzt_units"]) % 8, 1.0)


def unit_of_length(header: Any, affine: np.ndarray) -> float:
    """The mm in a unit of `affine`: the stated unit, unless only another gives voxels a possible size.

    A mask made from an image's affine alone has lost the unit, and some converters write a wrong one.
    """
    stated = stated_unit(header)
    size = sorted(voxel_sizes(affine))[1]
    smallest, largest = _VOXEL_MM
    possible = (unit for unit in (stated, 1.0, 1000.0, 0.001) if smallest <= unit * size <= largest)
    return next(possible, stated)


def _formats_by_name(path: str) -> list[Any]:
    ending = splitext_addext(path)[1].lower()
    return [kind for kind in all_image_classes if ending in kind.valid_exts]


def _files(kind: Any, path: str) -> dict[str, Any]:
    """nibabel's map of an image's files, of which one may be zipped and another not."""
    files = kind.filespec_to_file_map(path)
    for file in files.values():
        plain = file.filename.removesuffix(".gz")
        file.filename = next(filter(os.path.exists, (file.filename, plain, f"{plain}.gz")), file.filename)
    return files


def _header_file(files: dict[str, Any]) -> Any:
    return files.get("header", files["image"])


def _load_nifti(kind: Any, content: bytes, files: dict[str, Any]) -> Any:
    """The header's extensions are skipped: they say nothing of the voxels, and are often malformed."""
    header = kind.header_class(content[: kind.header_class.sizeof_hdr], check=False)
    later_axes = header["dim"][4:]
    later_axes[later_axes == 0] = 1
    if not np.isfinite(header["scl_inter"]):
        header["scl_inter"] = 0
    misplaced = header.is_single and header["vox_offset"] < header.single_vox_offset
    if misplaced:
        header["vox_offset"] = header.single_vox_offset
    header.check_fix()
    path = files["image"].filename
    if misplaced:
        extended = any(content[header.sizeof_hdr : header.sizeof_hdr + 1])
        header["vox_offset"] = _first_voxel(header, path, extended)
    voxels = ArrayProxy(path, header)
    header["vox_offset"] = 0  # as in every image of nibabel's, whose proxy alone keeps it
    return kind(voxels, None, header, file_map=files)


def _first_voxel(header: Any, path: str, extended: bool) -> int:
    """Where voxels start if vox_offset points into the header: after it and its extensions, if any."""
    voxel_bytes = math.prod(map(int, header.get_data_shape())) * header.get_data_dtype().itemsize
    other_bytes = unpacked_length(path, math.inf) - voxel_bytes
    # Some writers leave out the four bytes that say whether extensions follow.
    if other_bytes == header.sizeof_hdr or (extended and other_bytes > header.single_vox_offset):
        return other_bytes
    return header.single_vox_offset
