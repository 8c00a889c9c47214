"""Reading each source with the reader of its kind, for training and again for prediction."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from neuroprct.core.errors import InputError, refuse
from neuroprct.core.run import Run
from neuroprct.inputs.arrays import read_array
from neuroprct.inputs.dataset import Dataset, file_records
from neuroprct.inputs.images.image_options import ImageOptions
from neuroprct.inputs.images.image_rows import TASK, all_problems, read_images, read_images_like
from neuroprct.inputs.images.image_set import ImageSet
from neuroprct.inputs.images.layout_fitting import layout_of_mask
from neuroprct.inputs.joining import join_datasets
from neuroprct.inputs.kinds import holds_images
from neuroprct.inputs.listing import listed
from neuroprct.inputs.named_sources import (
    SURFACE,
    TABLE,
    NamedSource,
    is_by_source,
    share_options,
    sort_into_sources,
)
from neuroprct.inputs.surfaces.files import is_surface
from neuroprct.inputs.surfaces.stack import SurfaceStack
from neuroprct.inputs.surfaces.surface_rows import read_surfaces, read_surfaces_like
from neuroprct.layouts import Layout
from neuroprct.layouts.cortex import CortexLayout

_QUICK_VALUES = 2**26
"""Surface files with this many values in all are read in a second or two."""


def read_sources(
    inputs: dict[str, Any], needed: np.ndarray, units: dict[int, str], options: dict[str, Any], run: Run
) -> Dataset:
    """Read every source on its own grid and mask, and put them side by side.

    Parameters
    ----------
    inputs : dict
        The data, by name.
    needed : (n_rows,) bool
    units : dict of int to str
        By position among the needed rows, the unit of each image that must not be a copy of another unit's.
    options : dict
        The image options of `evaluate`.
    run : Run

    Returns
    -------
    Dataset
    """
    sources = sort_into_sources(inputs, needed)
    if [source.kind for source in sources] == [TABLE]:
        dataset = read_array(sources[0].data, needed, run)
        if any(value is not None for value in options.values()):
            _place_array(dataset, dict(options))
        return dataset
    problems = share_options(sources, list(inputs), options)

    def read(source: NamedSource, step: Run) -> Dataset:
        if source.kind == TABLE:
            return read_array(source.data, needed, step, alone=not holds_images(inputs))
        if source.kind == SURFACE:
            return read_surfaces(source.stacks, units, source.options, len(sources) > 1, step)
        return read_images(
            _open_images(source.data, needed, units), ImageOptions.read(**source.options), step
        )

    if problems:
        refuse(problems + problems_of_files(inputs, needed, units))
    readers = {source.name: partial(read, source) for source in sources}
    return _read_each(readers, [source.kind != TABLE for source in sources], None, run)


def read_sources_like(layout: Layout, inputs: dict[str, Any], needed: np.ndarray, run: Run) -> Dataset:
    """Read new rows as the training rows were. The arguments are as for `read_sources`."""
    if len(layout.sources) == 1:
        return _read_like(layout, inputs, needed, run)
    readers = {}
    expected: list[str] = []
    for name in layout.sources:
        own = layout.of_source(name)
        names = [name] if name in inputs else own.input_names or [name]
        expected += names
        given = {one: inputs[one] for one in names if one in inputs}
        readers[name] = partial(_read_like, own, given, needed, alone=not layout.reads_images)
    if set(expected) != set(inputs):
        raise InputError(
            f"The model was trained on the sources {listed(expected, 20)}, but was given "
            f"{listed(filter(None, inputs), 20) or 'one without a name'}. Give each under its name: in "
            "Python as a dict, and in the command as --images NAME=COLUMN."
        )
    return _read_each(readers, [layout.of_source(name).reads_images for name in readers], layout, run)


def _read_like(
    layout: Layout, inputs: dict[str, Any], needed: np.ndarray, run: Run, alone: bool = True
) -> Dataset:
    """The new rows of one source. `alone` is as for `read_array`."""
    if any(holds_images(data) != layout.reads_images for data in inputs.values()):
        # Rows masked elsewhere would miss the preprocessing, and hide those that were in training.
        raise InputError(
            "The model was trained on images. Give images or their paths, so that they are read alike."
            if layout.reads_images
            else "The model was trained on a table of features, so it cannot take images."
        )
    if isinstance(layout, CortexLayout):
        stacks = [SurfaceStack(name, data, needed) for name, data in inputs.items()]
        return read_surfaces_like(layout, sorted(stacks, key=lambda stack: stack.side), run)
    if len(inputs) > 1:
        raise InputError(f"The model was trained on one source, but was given {listed(inputs)}. Choose one.")
    (data,) = inputs.values()
    if layout.preprocessing is None:
        return read_array(data, needed, run, like=layout, alone=alone)
    return read_images_like(layout, ImageSet.open(data, needed, like=layout.preprocessing.source), run)


def _read_each(
    readers: Mapping[str, Callable[[Run], Dataset]], are_images: list[bool], like: Layout | None, run: Run
) -> Dataset:
    """Call each source's reader, and raise the problems of all at once."""
    datasets = {}
    problems = []
    steps = run.named(TASK).split(*are_images)  # a table takes no time beside them
    for (name, read), step in zip(readers.items(), steps, strict=True):
        try:
            datasets[name] = read(step)
        except InputError as error:
            problems += str(error).splitlines() if len(readers) == 1 else _said_of(name, error)
    refuse(problems)
    return next(iter(datasets.values())) if len(datasets) == 1 else join_datasets(datasets, like)


def _said_of(source: str, error: InputError) -> list[str]:
    return [f"{source}: {line}" for line in str(error).splitlines()]


def problems_of_files(inputs: dict[str, Any], keep: np.ndarray, units: dict[int, str]) -> list[str]:
    """For a run that is lost anyway: what can quickly be found wrong with its images."""
    problems = []
    for source in sort_into_sources(inputs, keep):
        for stack in source.stacks:
            if stack.example is None or len(stack.names) * stack.anatomy.n_columns <= _QUICK_VALUES:
                stack.read(units, Run())
                problems += stack.problems
        if source.kind not in (TABLE, SURFACE):
            images = _open_images(source.data, keep, units)
            problems += all_problems(images, Run()) if images.problems else []
    return problems


def problems_of_options(options: dict[str, Any]) -> list[str]:
    """What is wrong with the image options, as far as that shows without the data."""
    options = {name: value for name, value in options.items() if name != "mesh"}
    for name, others in (("mask", []), ("atlas", ["atlas_labels", "regions"])):
        value = options.get(name)
        if (
            isinstance(value, list | tuple)
            or is_by_source(value)
            or (value is not None and is_surface(value))
        ):
            options |= dict.fromkeys([name, *others])
    return ImageOptions.read(**options).problems


def _open_images(data: Any, needed: np.ndarray, units: dict[int, str]) -> ImageSet:
    images = ImageSet.open(data, needed)
    images.units = units
    return images


def _place_array(dataset: Dataset, options: dict[str, Any]) -> None:
    """Rows that were masked elsewhere, as by NiftiMasker, get their maps back from that mask."""
    if options.pop("mesh", None) is not None:
        raise InputError("--mesh needs surface files, but the data are a table of features. Leave it out.")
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
