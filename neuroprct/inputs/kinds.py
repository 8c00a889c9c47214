"""Telling images from rows of numbers, without importing the libraries that read images."""

import os
import re
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np


def is_path(item: Any) -> bool:
    """Whether `item` is a string or a path object."""
    return isinstance(item, str | os.PathLike)


def split_frame(path: str) -> tuple[str, int | None]:
    """SPM's "scans.nii,7" as the file and the volume's number, counted from 1; None if there is no number."""
    found = re.fullmatch(r"(.+?\.\w+), *(\d{1,9})(?:,1)* *", path)
    return (found[1], int(found[2])) if found else (path, None)


def is_image(item: Any) -> bool:
    """A path, or an image of nibabel's or Pillow's."""
    return is_path(item) or hasattr(type(item), "to_file_map") or hasattr(type(item), "getexif")


def holds_images(data: Any) -> bool:
    """Whether `data` is images or their paths, rather than rows of numbers."""
    if is_image(data):
        return True
    if isinstance(data, Sequence) or getattr(data, "ndim", None) == 1:
        return any(is_image(item) or getattr(item, "ndim", None) == 2 for item in data)
    return False


def file_names(data: Any, keep: np.ndarray) -> list[str]:
    """The files of the kept rows, where each row is a path or an image that was loaded from one."""
    if is_image(data) or not holds_images(data) or len(data) != len(keep):
        return []
    return [
        str(item.get_filename() if hasattr(item, "get_filename") else getattr(item, "filename", item))
        for item in compress(data, keep)
        if is_image(item)
    ]
