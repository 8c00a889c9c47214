"""Images or arrays to one matrix of rows x features: for training, and again for prediction."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neuroprct.core.errors import InputError, refuse
from neuroprct.core.run import Run, single_threaded_blas
from neuroprct.inputs.arrays import as_matrix, inspect_rows, take_rows
from neuroprct.inputs.images.image_rows import ImageRows, all_problems, read_images, read_images_like
from neuroprct.inputs.images.image_set import ImageSet, count_rows, holds_images
from neuroprct.inputs.images.recipe import Recipe
from neuroprct.inputs.images.space_fitting import space_of_mask
from neuroprct.inputs.listing import listed
from neuroprct.inputs.space import Space
from neuroprct.inputs.standardizing import by_row, rows_needed, standardize

__all__ = ["Dataset", "check_files", "count_rows", "load_dataset", "load_like"]

_SERIAL = Run()


@dataclass(eq=False)
class Dataset:
    """A matrix and its space: `values_in_space_order = values_by_matrix_column[column_order]`."""

    matrix: np.ndarray
    space: Space
    column_order: np.ndarray | None = None
    row_names: list[str] | None = None
    row_digests: list[str] = field(default_factory=list)
    files: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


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
    """Read the rows of `data` marked in `keep`. `options` are those of `Recipe.read`.

    `keep`, `units` and `standardize_within` have an entry for each row of `data`.
    """
    keep, keys, needed = _rows(data, keep, standardize_within)
    recipe = Recipe.read(**options)
    if holds_images(data):
        images = ImageSet.open(data, needed)
        dataset = _from_images(read_images(images, recipe, run, _units(images, keep, units)), images)
        dataset.files += _file_records(recipe.checksums)
    else:
        dataset = _read_array(data, needed, run)
        if given := [name for name, value in options.items() if value is not None]:
            _place_array(dataset, recipe, given)
    dataset.space.standardized = keys is not None
    if keys is not None:
        groups = len(np.unique(keys[keep]))
        dataset.space.description += f" Each feature was z-scored within each of {groups} sets of rows."
    return _finish(dataset, keep, keys, needed, run)


@single_threaded_blas()
def load_like(
    space: Space, data: Any, *, keep: Any = None, standardize_within: Any = None, run: Run = _SERIAL
) -> Dataset:
    """Read new rows as the training rows were read, in the space's order. What is missing stays NaN."""
    if space.standardized != (standardize_within is not None):
        raise InputError(
            "The training rows were z-scored, so these must be too: add --standardize-within COLUMN."
            if space.standardized
            else "The training rows were not z-scored: leave out --standardize-within."
        )
    keep, keys, needed = _rows(data, keep, standardize_within)
    if holds_images(data) != bool(space.source):
        # Rows masked elsewhere would miss the preprocessing, and hide those that were in training.
        raise InputError(
            "The model was trained on images. Give images or their paths, so that they are read alike."
            if space.source
            else "The model was trained on a table of features, so it cannot take images."
        )
    if space.source:
        images = ImageSet.open(data, needed, like=space.source)
        dataset = _from_images(read_images_like(space, images, run), images)
    else:
        dataset = _read_array(data, needed, run, like=space)
    return _finish(dataset, keep, keys, needed, run)


def check_files(data: Any, keep: Any = None, units: Any = None) -> list[str]:
    """What is wrong with the images, from their headers alone unless one of those is at fault."""
    if not holds_images(data):
        return []
    try:
        keep, _, _ = _rows(data, keep, None)
    except InputError as error:
        return [str(error)]
    images = ImageSet.open(data, keep)
    return all_problems(images, _units(images, keep, units), _SERIAL) if images.problems else []


def _from_images(rows: ImageRows, images: ImageSet) -> Dataset:
    names, files = images.names if images.named_by_file else None, _file_records(images.checksums)
    return Dataset(
        rows.matrix, rows.space, rows.column_order, names, rows.digests, files, rows.notes, rows.facts
    )


def _read_array(data: Any, needed: np.ndarray, run: Run, like: Space | None = None) -> Dataset:
    matrix, names = as_matrix(data, like.feature_names if like else None)
    if like and matrix.shape[1] != like.n_features:
        raise InputError(f"The model takes {like.n_features} features, but the data have {matrix.shape[1]}.")
    matrix = take_rows(matrix, needed)
    digests, missing = inspect_rows(matrix, np.flatnonzero(needed), names, run.named("Checking the data"))
    p = matrix.shape[1]
    space = like or Space("table", p, names, f"The data had {p:,} features.")
    dataset = Dataset(matrix, space, row_digests=digests, facts={"missing_cells": int(missing.sum())})
    if missing.any():
        dataset.notes.append(
            f"{missing.sum():,} cells ({missing.sum() / matrix.size:.1%}) are missing among the features; "
            "they are filled from training rows only."
        )
    return dataset


def _place_array(dataset: Dataset, recipe: Recipe, given: list[str]) -> None:
    """Rows that were masked elsewhere, as by NiftiMasker, get their maps back from that mask."""
    refuse(recipe.problems)
    unusable = set(given) - {"mask", "space", "atlas", "atlas_labels"} if recipe.mask else set(given)
    if unusable or not recipe.mask:
        flags = listed([f"--{name.replace('_', '-')}" for name in given if name in unusable], 8)
        raise InputError(f"These options need images, but the data are a table of features: {flags}.")
    space = space_of_mask(recipe.mask, recipe, dataset.notes)
    if space.n_features != dataset.space.n_features:
        raise InputError(
            f"{recipe.mask.name} has {space.n_features:,} voxels, but the data have "
            f"{dataset.space.n_features:,} columns. Give the mask that made these columns."
        )
    space.mean = recipe.mask.values.astype(np.float32)  # the only background there is
    dataset.space, dataset.files = space, _file_records(recipe.checksums)


def _rows(data: Any, keep: Any, within: Any) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """The rows to return, the keys to z-score within, and the rows to read."""
    n = count_rows(data)
    keep = np.ones(n, bool) if keep is None else by_row(keep, n, "labels").astype(bool)
    if not keep.any():
        raise InputError("There are no rows to read.")
    keys = None if within is None else by_row(within, n, "values of standardize_within").astype(str)
    return keep, keys, rows_needed(keep, keys)


def _units(images: ImageSet, keep: np.ndarray, units: Any) -> dict[int, str]:
    """The unit of each kept image, by its position."""
    ids = [f"row {row}" for row in range(len(keep))] if units is None else by_row(units, len(keep), "groups")
    return {position: str(ids[row]) for position, row in enumerate(images.rows) if keep[row]}


def _file_records(checksums: dict[str, str]) -> list[dict[str, str]]:
    return [{"path": path, "sha256": checksum} for path, checksum in checksums.items()]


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
