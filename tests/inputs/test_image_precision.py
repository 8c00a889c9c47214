"""Small differences around a large offset survive reading, preprocessing and prediction."""

import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neuroprct import VoxelMasker, evaluate, predict
from neuroprct.inputs.digests import digest
from neuroprct.inputs.loading import load_dataset, load_like
from tests.inputs.image_makers import AFFINE, BRAIN, SHAPE, contrasts, image, images, in_space_order, write

OFFSET = 1e9 * BRAIN * np.random.default_rng(5).uniform(1, 2, SHAPE)
REGIONS = image(BRAIN * np.arange(8, dtype=np.uint8))
QUICK = {"methods": ["ttest"], "classifiers": ["lda"], "cv": 3, "permutations": 0, "n_jobs": 1}


def centred(rows):
    return rows - rows.mean(axis=0)


@pytest.mark.parametrize("options", [{}, {"smooth": 5, "resample": 4}, {"atlas": REGIONS, "regions": "mean"}])
def test_an_offset_changes_no_difference_between_rows(options):
    clean = load_dataset(images(contrasts()), **options)
    shifted = load_dataset(images(contrasts() + OFFSET), **options)
    assert_allclose(centred(shifted.matrix), centred(clean.matrix), atol=1e-5)
    again = load_like(shifted.space, images(contrasts() + OFFSET))
    assert_allclose(again.matrix, in_space_order(shifted), rtol=0, atol=1e-5)


def test_large_integers_and_large_intercepts_keep_their_digits(tmp_path):
    steps = np.round(100 * contrasts()).astype(np.int16)
    scaled = [nib.Nifti1Image(volume, AFFINE) for volume in steps]
    for one in scaled:
        one.header.set_slope_inter(1, 2**30)
    for cohort in (write(tmp_path, scaled), images(steps.astype(np.int32) + 2**30)):
        assert_array_equal(in_space_order(load_dataset(cohort)) - 2**30, steps.reshape(6, -1))


def test_ordinary_float64_images_take_half_the_memory():
    assert load_dataset(images(contrasts() * np.float64(1.1))).matrix.dtype == np.float32


def test_the_masker_keeps_the_digits_there_and_back():
    volumes = contrasts() + OFFSET
    for masker in (VoxelMasker().fit(images(volumes)), VoxelMasker(image(BRAIN)).fit()):
        assert_array_equal(masker.transform(images(volumes)), volumes[:, BRAIN])
    masker = VoxelMasker()
    rows = masker.fit_transform(images(volumes))
    assert_array_equal(masker.inverse_transform(rows[0]).dataobj, volumes[0])


@pytest.mark.parametrize("offset", [OFFSET, 0.0])
def test_a_saved_model_predicts_alike_and_knows_its_training_images(tmp_path, offset):
    y = np.arange(24) % 2
    volumes = contrasts(24) + 1.1 * y[:, None, None, None] * BRAIN
    clean = predict(evaluate(images(volumes[:18]), y[:18], **QUICK), images(volumes[16:]))
    evaluate(images(volumes[:18] + offset), y[:18], **QUICK).save(tmp_path / "model")
    found = predict(tmp_path / "model", images(volumes[16:] + offset))
    assert_allclose(found.predictions.decision, clean.predictions.decision, rtol=1e-3)
    assert found.rows.in_training.tolist() == ["same data"] * 2 + [""] * 6


def test_digests_start_with_that_of_the_stored_values_as_float32(tmp_path):
    """Saved folders hold these digests, so they must not change."""
    scaled = write(tmp_path, [nib.Nifti1Image(volume, AFFINE, dtype=np.int16) for volume in contrasts()])
    for cohort in (list(map(nib.load, scaled)), images(contrasts() + OFFSET)):
        stored = cohort[0].get_fdata().astype(np.float32).ravel(order="F")
        expected = digest(np.packbits(stored != 0), stored[stored != 0])
        assert load_dataset(cohort).row_digests[0].startswith(expected)
