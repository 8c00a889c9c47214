"""Counting the rows of some data, before any are read."""

from collections.abc import Sequence
from typing import Any

from neuroprct.core.errors import InputError
from neuroprct.inputs.kinds import holds_images, is_image


def count_rows(data: Any) -> int:
    """The number of rows: the volumes of a 4-D image, or the length of a list, array or table."""
    if not holds_images(data):
        if shape := getattr(data, "shape", (len(data),) if isinstance(data, Sequence) else ()):
            return int(shape[0])
        raise InputError(
            f"The data are a {type(data).__name__}. Give an array or DataFrame of rows x features, "
            "a list of paths or images, or a 4-D image."
        )
    # Imported late, so that a table does not wait for the libraries that read images.
    from neuroprct.inputs.images.sources import open_source

    items = [data] if is_image(data) else list(data)
    return open_source(items[0], "The image").count if len(items) == 1 else len(items)
