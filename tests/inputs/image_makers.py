"""Small cohorts for the tests of image reading."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neuroprct.core.errors import InputError
from neuroprct.inputs.loading import load_dataset

SHAPE = (9, 10, 8)
AFFINE = np.array([[-2.0, 0, 0, 9], [0, 3, 0, -12], [0, 0, 2.5, -7], [0, 0, 0, 1]])
BRAIN = np.zeros(SHAPE, bool)
BRAIN[1:8, 1:9, 2:7] = True
BRAIN[1, 1:4] = False  # no symmetry, so that a flip shows


def contrasts(n=6, seed=0):
    """Signed maps that are zero outside BRAIN."""
    return (np.random.default_rng(seed).normal(size=(n, *SHAPE)) * BRAIN).astype(np.float32)


def image(volume, affine=AFFINE):
    return nib.Nifti1Image(volume.astype(np.uint8) if volume.dtype == bool else volume, affine)


def images(volumes):
    return [image(volume) for volume in volumes]


def series(volumes):
    return image(np.moveaxis(volumes, 0, -1))


def write(folder, items, suffix=".nii.gz"):
    paths = [folder / f"sub-{number}{suffix}" for number in range(len(items))]
    for item, path in zip(items, paths, strict=True):
        nib.save(image(item) if isinstance(item, np.ndarray) else item, path)
    return paths


def in_space_order(dataset):
    return dataset.matrix if dataset.column_order is None else dataset.matrix[:, dataset.column_order]


def refusal(data, **options):
    with pytest.raises(InputError) as caught:
        load_dataset(data, **options)
    return str(caught.value)


def cohort_paths(folder):
    return [folder / name for name in pd.read_csv(next(folder.glob("*.tsv")), sep="\t")["image"]]
