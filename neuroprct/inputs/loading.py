"""Images or arrays to a Dataset: for training, and again for prediction.

The image code is imported only once there are images, which spares tables nibabel and Pillow.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from neuroprct.core.errors import InputError, refuse
from neuroprct.core.run import Run, single_threaded_blas
from neuroprct.inputs.arrays import read_array
from neuroprct.inputs.dataset import Dataset, file_records
from neuroprct.inputs.kinds import holds_images
from neuroprct.inputs.listing import listed
from neuroprct.inputs.row_count import count_rows
from neuroprct.inputs.standardizing import rows_needed, standardize
from neuroprct.layouts import Layout

if TYPE_CHECKING:
    from neuroprct.inputs.images.image_set import ImageSet

_SERIAL = Run()


@single_threaded_blas()
def load_dataset(
    data: Any,
    *,
    keep: Any = None,
    units: Any = None,
    standardize_within: Any = None,
    run: Run = _SERIAL,
    **options: Any,
) -> Dataset:
    """Read images or an array into a matrix, for training.

    Parameters
    ----------
    data : images or their paths, a 4-D image, or an array or DataFrame of (n, p)
    keep : (n,) bool, optional
        The rows to return; by default, all.
    units : (n,), optional
        The person or run of each row. Different units must not share an image.
    standardize_within : (n,), optional
        Features are z-scored among the rows that share a value.
    run : Run
    **options
        Those of `ImageOptions.read`.

    Returns
    -------
    Dataset
    """
    keep, keys, needed = _rows(data, keep, standardize_within)
    if holds_images(data):
        from neuroprct.inputs.images.image_options import ImageOptions
        from neuroprct.inputs.images.image_rows import read_images

        dataset = read_images(_open_images(data, keep, needed, units), ImageOptions.read(**options), run)
    else:
        dataset = read_array(data, needed, run)
        if any(value is not None for value in options.values()):
            _place_array(dataset, options)
    dataset.space.standardized = keys is not None
    if keys is not None:
        groups = len(np.unique(keys[keep]))
        dataset.space.description += f" Each feature was z-scored within each of {groups} sets of rows."
    return _finish(dataset, keep, keys, needed, run)


@single_threaded_blas()
def load_like(
    space: Layout, data: Any, *, keep: Any = None, standardize_within: Any = None, run: Run = _SERIAL
) -> Dataset:
    """Read new rows as the training rows were read.

    Parameters
    ----------
    space : Layout
        Of the training rows.
    data, keep, standardize_within, run
        As for `load_dataset`.

    Returns
    -------
    Dataset
        With columns in the layout's order. What is missing stays NaN.
    """
    if space.standardized != (standardize_within is not None):
        raise InputError(
            "The training rows were z-scored, so these must be too: add --standardize-within COLUMN."
            if space.standardized
            else "The training rows were not z-scored: leave out --standardize-within."
        )
    keep, keys, needed = _rows(data, keep, standardize_within)
    if holds_images(data) != bool(space.preprocessing):
        # Rows masked elsewhere would miss the preprocessing, and hide those that were in training.
        raise InputError(
            "The model was trained on images. Give images or their paths, so that they are read alike."
            if space.preprocessing
            else "The model was trained on a table of features, so it cannot take images."
        )
    if space.preprocessing:
        from neuroprct.inputs.images.image_rows import read_images_like
        from neuroprct.inputs.images.image_set import ImageSet

        dataset = read_images_like(space, ImageSet.open(data, needed, like=space.preprocessing.source), run)
    else:
        dataset = read_array(data, needed, run, like=space)
    return _finish(dataset, keep, keys, needed, run)


def check_files(data: Any, keep: Any = None, units: Any = None) -> list[str]:
    """Find what is wrong with the images, from their headers alone unless one of those is at fault.

    Parameters
    ----------
    data, keep, units
        As for `load_dataset`.

    Returns
    -------
    list of str
        A message for each fault.
    """
    if not holds_images(data):
        return []
    try:
        keep, _, _ = _rows(data, keep, None)
    except InputError as error:
        return [str(error)]
    from neuroprct.inputs.images.image_rows import all_problems

    images = _open_images(data, keep, keep, units)
    return all_problems(images, _SERIAL) if images.problems else []


def _rows(data: Any, keep: Any, within: Any) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """The rows to return, the keys to z-score within, and the rows to read."""
    n = count_rows(data)
    keep = np.ones(n, bool) if keep is None else _by_row(keep, n, "labels").astype(bool)
    if not keep.any():
        raise InputError("There are no rows to read.")
    keys = None if within is None else _by_row(within, n, "values of standardize_within").astype(str)
    return keep, keys, rows_needed(keep, keys)


def _open_images(data: Any, keep: np.ndarray, needed: np.ndarray, units: Any) -> ImageSet:
    """The needed images, of which those that are kept must not be copies across units."""
    from neuroprct.inputs.images.image_set import ImageSet

    images = ImageSet.open(data, needed)
    ids = [f"row {row}" for row in range(len(keep))] if units is None else _by_row(units, len(keep), "groups")
    images.units = {position: str(ids[row]) for position, row in enumerate(images.rows) if keep[row]}
    return images


def _place_array(dataset: Dataset, options: dict[str, Any]) -> None:
    """Rows that were masked elsewhere, as by NiftiMasker, get their maps back from that mask."""
    from neuroprct.inputs.images.image_options import ImageOptions
    from neuroprct.inputs.images.layout_fitting import layout_of_mask

    image_options = ImageOptions.read(**options)
    refuse(image_options.problems)
    # A mask places the columns, and an atlas then names them. The other options need the images.
    usable = {"mask", "space", "atlas", "atlas_labels"} if image_options.mask else set()
    unusable = [name for name, value in options.items() if value is not None and name not in usable]
    if unusable or not image_options.mask:
        flags = listed([f"--{name.replace('_', '-')}" for name in unusable], 8)
        raise InputError(f"These options need images, but the data are a table of features: {flags}.")
    space = layout_of_mask(image_options.mask, image_options, dataset.notes)
    if space.n_features != dataset.space.n_features:
        raise InputError(
            f"{image_options.mask.name} has {space.n_features:,} voxels, but the data have "
            f"{dataset.space.n_features:,} columns. Give the mask that made these columns."
        )
    space.mean = image_options.mask.values.astype(np.float32)  # the only background there is
    dataset.space = space
    dataset.files = file_records(image_options.checksums)


def _finish(
    dataset: Dataset, keep: np.ndarray, keys: np.ndarray | None, needed: np.ndarray, run: Run
) -> Dataset:
    """Z-score among the rows that were read, then drop those that were read only for that."""
    if keys is not None:
        kept = keep[needed]
        dataset.matrix = standardize(dataset.matrix, keys[needed], kept, run)
        dataset.row_digests = [dataset.row_digests[position] for position in np.flatnonzero(kept)]
        if dataset.row_names:
            dataset.row_names = [dataset.row_names[position] for position in np.flatnonzero(kept)]
    return dataset


def _by_row(values: Any, n: int, name: str) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != (n,):
        raise InputError(
            f"The data have {n} rows, but the {name} have the shape {array.shape}. Give one to a row."
        )
    return array
