"""One file or in-memory image: what its header says, and its volumes."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import FileBasedImage, ImageFileError
from nibabel.spatialimages import SpatialImage
from PIL import Image, ImageOps, UnidentifiedImageError

from neuroprct.core.errors import InputError
from neuroprct.inputs.images.geometry import Geometry
from neuroprct.inputs.images.streams import can_stream, check_length, sha256_of, stream_volumes
from neuroprct.inputs.kinds import is_path
from neuroprct.inputs.listing import listed

MAX_VOXELS = 2**28
"""The most voxels in one volume: 645 to a side, or a head at 0.4 mm."""

_PICTURE_FORMATS = ("PPM", "PNG", "JPEG", "GIF", "TIFF", "BMP", "WEBP")
_PICTURE_ENDINGS = (".pgm", ".ppm", ".png", ".jpg", ".jpeg", ".gif", ".tif", ".tiff", ".bmp", ".webp")


@dataclass(eq=False)
class Source:
    """A picture, a volume or a series of volumes. `checksums` is whole once `volumes` has run."""

    name: str
    geometry: Geometry
    data: Any  # an array, or nibabel's proxy for one
    count: int = 1
    paths: list[str] = field(default_factory=list)
    checksums: dict[str, str] = field(default_factory=dict)
    sides_known: bool = True
    depth: int | None = None  # bits to a pixel, for pictures whose values show it

    def volumes(self) -> Iterator[np.ndarray]:
        with _blaming(self.name):
            if can_stream(self.data):
                checksum = hashlib.sha256()
                yield from stream_volumes(self.data, self.geometry.shape, checksum)
                self.checksums[self.data.file_like] = checksum.hexdigest()
            else:
                series = np.asarray(self.data).reshape((*self.geometry.shape, self.count), order="F")
                yield from np.moveaxis(series, -1, 0)
            for path in self.paths:
                if path not in self.checksums:
                    self.checksums[path] = sha256_of(path)

    def volume(self) -> np.ndarray:
        """The only volume, read to the end of its file so that damage shows."""
        (only,) = self.volumes()
        return only


def uncertain_sides(sources: Iterable[Source]) -> list[str]:
    """A note on the files whose headers may have left and right swapped."""
    unsure = [source.name for source in sources if not source.sides_known]
    if not unsure:
        return []
    return [
        f"Left and right are not certain in {listed(unsure, 2)}: Analyze headers do not record them, nor "
        "do NIfTI headers whose sform and qform are missing or disagree. The sform was followed where "
        "there is one; otherwise the first axis was taken to run from right to left, as in SPM. "
        "Check a known landmark before reporting a side."
    ]


def open_source(item: Any, name: str) -> Source:
    """Check the header of a path or an image. `name` stands for it in messages unless it is a path."""
    name = os.fspath(item) if is_path(item) else name
    with _blaming(name):
        if is_path(item):
            return _open_file(name)
        if isinstance(item, FileBasedImage):
            return _open_volume(item, name)
        if isinstance(item, Image.Image):
            return _open_picture(item, name)
        if isinstance(item, np.ndarray) and item.ndim == 2 and item.dtype.kind in "biuf":
            return Source(name, Geometry.of_picture(item.shape), item)
    found = f"an array of shape {item.shape}" if isinstance(item, np.ndarray) else f"{item!r:.60}"
    raise InputError(f"{name} is {found}. Give a path, a nibabel image, or a picture as a 2-D array.")


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Damaged bytes make the libraries raise errors of nearly every type; each is the file's fault."""
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{name} may not be read. Check its permissions.") from error
    except ImportError as error:
        raise InputError(f"{name} can be read once {error.name} is installed, as with pip.") from error
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise InputError(f"{name} is damaged ({cause:.150}). Copy or download it again.") from error


def _require(path: str, name: str) -> None:
    if os.path.isfile(path) and os.path.getsize(path):
        return
    subject = name if Path(path) == Path(name) else f"{name} needs {path}, which"
    if os.path.isdir(path):
        raise InputError(f"{subject} is a folder. Name the image file inside it.")
    if os.path.islink(path) and not os.path.exists(path):
        raise InputError(
            f"{subject} is a link to a file that is not here. "
            "In a DataLad or git-annex data set, fetch it with `datalad get`."
        )
    if not os.path.isfile(path):
        raise InputError(f"{subject} does not exist. Mend the path.")
    raise InputError(f"{subject} is an empty file. Copy or download it again.")


def _open_file(name: str) -> Source:
    path = os.path.expanduser(name)
    _require(path, name)
    if path.lower().endswith(_PICTURE_ENDINGS):  # nibabel takes longer to decline one than Pillow to read it
        return _open_picture_file(path, name)
    if path.endswith(".img"):
        _require(path.removesuffix(".img") + ".hdr", name)
    try:
        image = nib.load(path)
    except ImageFileError:
        return _open_picture_file(path, name)
    source = _open_volume(image, name)
    if (mat := image.file_map.get("mat")) and os.path.isfile(str(mat.filename)):
        source.sides_known = True  # SPM's .mat file holds the whole affine
    parts = [str(part.filename) for part in image.file_map.values()]
    source.paths = [part for part in parts if os.path.isfile(part)]
    return source


def _open_volume(image: Any, name: str) -> Source:
    if not isinstance(image, SpatialImage):
        kind = "a CIFTI" if isinstance(image, nib.Cifti2Image) else "a GIFTI"
        raise InputError(
            f"{name} is {kind} file, which holds surface data. Give volumes, or the values as a table."
        )
    data: Any = image.dataobj
    shape = tuple(int(length) for length in image.shape)
    sized = " x ".join(map(str, shape))
    _check_size(shape[:3], name)
    if min(shape) < 1 or sum(length > 1 for length in shape[3:]) > 1:
        raise InputError(f"{name} has the shape {sized}. Give 3-D volumes, or one 4-D series.")
    if getattr(data, "dtype", image.get_data_dtype()).kind not in "biuf":
        raise InputError(f"{name} holds colours or complex numbers. Save one real number to a voxel.")
    geometry = Geometry.of_volume(image)
    affines = [geometry.affine] if geometry.qform is None else [geometry.affine, geometry.qform]
    if not all(np.isfinite(affine).all() and np.linalg.cond(affine[:3, :3]) < 1e5 for affine in affines):
        raise InputError(f"{name} has an affine that gives its voxels no place or size. Mend its header.")
    if can_stream(data):
        _require(data.file_like, name)
        check_length(data, name)
    if isinstance(image.header, nib.Nifti1Header):
        handedness = {np.linalg.det(affine) > 0 for affine in affines}
        sides_known = bool(geometry.sform_code or geometry.qform_code) and len(handedness) == 1
    else:
        sides_known = not isinstance(image, nib.AnalyzeImage)
    return Source(name, geometry, data, math.prod(shape[3:]), sides_known=sides_known)


def _check_size(shape: tuple[int, ...], name: str) -> None:
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"{name} claims a size of {' x '.join(map(str, shape))}, above the limit of {MAX_VOXELS:,} "
            "voxels to an image. Its header is probably damaged; if not, resample it."
        )


def _open_picture_file(path: str, name: str) -> Source:
    with open(path, "rb") as file:
        if file.peek().startswith((b"version https://git-lfs", b"/annex/objects")):
            raise InputError(f"{name} only points to an image. Fetch it: `git lfs pull` or `datalad get`.")
        try:
            source = _open_picture(Image.open(file, formats=_PICTURE_FORMATS), name)
        except UnidentifiedImageError:
            raise InputError(
                f"{name} is damaged, or is not an image. Volumes may be NIfTI, Analyze, MGZ or MINC, under "
                "their usual extensions; pictures may be PGM, PNG, JPEG, GIF, TIFF, BMP or WebP."
            ) from None
        file.seek(0)
        source.paths, source.checksums = [path], {path: hashlib.sha256(file.read()).hexdigest()}
    return source


def _open_picture(picture: Image.Image, name: str) -> Source:
    """Pictures are decoded at once, since their upright size is not known before."""
    _check_size(picture.size, name)
    if picture.format != "MPO" and getattr(picture, "is_animated", False):  # MPO: a JPEG with a preview
        raise InputError(f"{name} holds several frames. Save one picture to a file.")
    upright = ImageOps.exif_transpose(picture)
    deep = upright.mode.startswith(("I", "F"))
    if not deep and upright.mode != "L":
        upright = upright.convert("RGBA").convert("L")
    pixels = np.asarray(upright)
    depth = (16 if pixels.max() > 255 else None) if deep else 8
    return Source(name, Geometry.of_picture(pixels.shape), pixels, depth=depth)
