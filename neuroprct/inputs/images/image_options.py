"""The image options, checked and with their files read, before any image is."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.inputs.images.atlas import Atlas
from neuroprct.inputs.images.label_image import LabelImage, read_mask
from neuroprct.inputs.images.mni import mni_brain
from neuroprct.inputs.images.streams import sha256_of
from neuroprct.layouts.geometry import Geometry

MAX_MM = 100


@dataclass
class ImageOptions:
    """How images become features.

    Attributes
    ----------
    mask : LabelImage or None
    mni : bool
        Whether the default mask is kept inside the template's brain.
    smooth, resample : float or None
        In mm.
    space : "mni", "native" or None
    lesion_share : float or None
    atlas : Atlas or None
    problems : list of str
        What is wrong with the options, to be reported along with the faults of the images.
    """

    mask: LabelImage | None = None
    mni: bool = False
    smooth: float | None = None
    resample: float | None = None
    space: str | None = None
    lesion_share: float | None = None
    atlas: Atlas | None = None
    problems: list[str] = field(default_factory=list)

    @classmethod
    def read(
        cls,
        *,
        mask: Any = None,
        smooth: Any = None,
        resample: Any = None,
        space: Any = None,
        lesion_share: Any = None,
        atlas: Any = None,
        atlas_labels: Any = None,
        regions: Any = None,
    ) -> ImageOptions:
        """Check the image options of `evaluate`, and read their files. Faults go into `problems`."""
        options = cls(mni=isinstance(mask, str) and mask.lower() == "mni")
        options.smooth = options._number("--smooth", smooth, 0, MAX_MM, "a width in mm") or None
        options.resample = options._number("--resample", resample, 0.01, MAX_MM, "a size in mm")
        options.lesion_share = options._number("--lesion-share", lesion_share, 0, 1, "a share")
        options.space = None if space is None else str(space).lower()
        if options.space not in (None, "mni", "native"):
            options.problems.append(f"--space must be mni or native; got {space!r}.")
        if options.mni and options.space == "native":
            options.problems.append("--mask mni cannot fit images in --space native. Give a mask file.")
        if mask is not None and not options.mni:
            options.mask = options._attempt("--mask", lambda: read_mask(mask))
        if atlas is not None:
            options.atlas = options._attempt("--atlas", lambda: Atlas.read(atlas, atlas_labels, regions))
        elif regions is not None or atlas_labels is not None:
            options.problems.append(
                "--regions and --atlas-labels need an image of regions: add --atlas FILE."
            )
        return options

    def within(self, geometry: Geometry, notes: list[str]) -> np.ndarray | None:
        """The voxels that the mask and the chosen regions allow; None for all."""
        if not geometry.is_volume and (self.mni or self.space == "mni"):
            raise InputError("Pictures are not in MNI space. Leave out --mask mni and --space mni.")
        allowed = []
        if self.mask:
            allowed.append(self.mask.onto(geometry, notes))
        if self.mni:
            allowed.append(LabelImage("The MNI brain", *mni_brain()).onto(geometry, []))
        if self.atlas:
            regions = self.atlas.image.onto(geometry, [])
            if self.atlas.means or self.atlas.chosen:
                allowed.append(
                    regions != 0 if self.atlas.means else np.isin(regions, self.atlas.chosen or [])
                )
        return np.logical_and.reduce(allowed) if allowed else None

    @property
    def filters(self) -> bool:
        """Whether images are smoothed or resampled."""
        return bool(self.smooth or self.resample)

    @property
    def checksums(self) -> dict[str, str]:
        """The SHA-256 of the files of the mask and the atlas, by path."""
        files = dict(self.mask.files) if self.mask else {}
        if self.atlas:
            files |= self.atlas.image.files
            if self.atlas.label_file:
                files[self.atlas.label_file] = sha256_of(self.atlas.label_file)
        return files

    def _number(self, option: str, value: Any, low: float, high: float, meaning: str) -> float | None:
        if value is None:
            return None
        number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
        if low <= number <= high:
            return number
        self.problems.append(f"{option} must be {meaning} from {low:g} to {high:g}; got {value!r}.")
        return None

    def _attempt(self, option: str, read: Callable[[], Any]) -> Any:
        try:
            return read()
        except InputError as error:
            self.problems.append(str(error) if str(error).startswith("--") else f"{option}: {error}")
            return None
