import nibabel as nib
import numpy as np
import pytest
from nilearn.datasets import load_mni152_brain_mask, load_mni152_gm_template
from nilearn.image import resample_to_img
from numpy.testing import assert_allclose, assert_array_equal

from neuroprct.inputs.images.mni import mni_brain
from neuroprct.inputs.loading import load_dataset
from tests.inputs.image_makers import (
    AFFINE,
    BRAIN,
    SHAPE,
    cohort_paths,
    contrasts,
    image,
    images,
    in_space_order,
    refusal,
    write,
)


def lesions(n=100):
    """The voxel (k, 0, 0) is damaged in k + 1 maps, and each map has a voxel of its own."""
    volumes = np.zeros((n, *SHAPE), np.uint8)
    for k in range(9):
        volumes[: k + 1, k, 0, 0] = 1
    volumes.reshape(n, -1)[np.arange(n), 7 * np.arange(n) + 1 + (np.arange(n) * 7 % 80 == 79)] = 1
    return volumes


@pytest.mark.parametrize("gap", [np.nan, np.inf, 0])
def test_a_voxel_without_data_in_one_image_leaves_and_is_counted(gap):
    volumes = np.where(BRAIN, contrasts(), np.float32(gap))
    volumes[1, 3, 3, 3] = volumes[4, 5, 5, 2:4] = gap
    expected = BRAIN.copy()
    expected[3, 3, 3] = expected[5, 5, 2:4] = False
    dataset = load_dataset(images(volumes))
    assert_array_equal(in_space_order(dataset), volumes[:, expected])
    assert dataset.facts["voxels_lost_by_image"] == {"Image 1": 1, "Image 4": 2}
    assert np.isfinite(dataset.space.mean_image.get_fdata()).all()


def test_a_given_mask_loses_nan_but_keeps_zeros():
    volumes = contrasts()
    volumes[1, 3, 3, 3], volumes[2, 4, 4, 4] = np.nan, 0
    dataset = load_dataset(images(volumes), mask=image(np.where(BRAIN, 1 - 1e-7, np.nan)))
    assert_array_equal(np.argwhere(dataset.space.mask != BRAIN), [[3, 3, 3]])
    assert any("exactly zero" in note for note in dataset.notes)


def test_one_unmasked_image_does_not_make_a_lesion_cohort():
    volumes = contrasts()
    volumes[0][~BRAIN], volumes[1, 3, 3, 3] = 0.5, 0
    assert_array_equal(np.argwhere(load_dataset(images(volumes)).space.mask != BRAIN), [[3, 3, 3]])


def test_tissue_maps_lose_their_faint_background():
    volumes = np.abs(contrasts()) + BRAIN + np.float32(0.01)
    volumes[0, 0, 0, 0] = -1e-4
    assert_array_equal(load_dataset(images(volumes)).space.mask, BRAIN)


@pytest.mark.parametrize("depth", [-0.5, -9999])
def test_stray_negative_voxels_do_not_make_maps_signed(depth):
    volumes = np.abs(contrasts()) + BRAIN + np.random.default_rng(1).uniform(0.01, 0.02, (6, *SHAPE))
    volumes[np.arange(6), 0, np.arange(6), 0] = depth
    assert_array_equal(load_dataset(images(volumes)).space.mask, BRAIN)


def test_signed_maps_keep_voxels_whose_mean_is_near_zero():
    volumes = contrasts()
    volumes[:, 4, 4, 4] = 1e4
    volumes[:, 3, 3, 3] = [1, -1] * 3
    assert_array_equal(load_dataset(images(volumes)).space.mask, BRAIN)


def test_a_small_region_that_is_negative_in_every_image_stays():
    volumes = np.abs(contrasts()) + BRAIN
    volumes[:, 4, 4, 3:5] *= -1
    assert_array_equal(load_dataset(images(volumes)).space.mask, BRAIN)


@pytest.mark.parametrize("within", [(1, 2), (2, 3)])
def test_each_slice_may_miss_zero_by_its_own_amount(within):
    volumes = contrasts()
    low = volumes.min(axis=within, keepdims=True)
    step = np.maximum(np.ptp(volumes, axis=within, keepdims=True) / 4095, 1e-9)
    stored = low + step * np.round((volumes - low) / step)
    assert_array_equal(load_dataset(images(stored)).space.mask, BRAIN)


@pytest.mark.parametrize("dtype", [np.int16, np.uint16, np.int32])
def test_a_zero_that_scaled_integers_miss_is_still_background(tmp_path, dtype):
    volumes = contrasts()
    volumes[0, 4, 4, 4] = 1e-12  # stored as the background is
    paths = write(tmp_path, [nib.Nifti1Image(volume, AFFINE, dtype=dtype) for volume in volumes])
    converted = np.float32([nib.load(path).get_fdata() for path in paths])
    assert converted[:, 0, 0, 0].any()
    for cohort in (paths, images(converted)):
        dataset = load_dataset(cohort)
        assert_array_equal(dataset.space.mask, BRAIN)
        assert_allclose(in_space_order(dataset), volumes[:, BRAIN], atol=1e-3)


@pytest.mark.parametrize(("n", "share", "least"), [(100, None, 5), (20, None, 3), (100, 0.07, 7)])
def test_lesion_maps_keep_voxels_that_enough_patients_share(n, share, least):
    volumes = lesions(n)
    dataset = load_dataset(images(volumes), lesion_share=share)
    assert dataset.matrix.dtype == np.uint8
    assert dataset.space.n_features == 10 - least
    assert_array_equal(in_space_order(dataset), volumes[:, volumes.sum(axis=0) >= least])
    assert len(dataset.facts["lesions_outside_mask"]) == n - 9


def test_graded_lesions_stay_graded_and_an_empty_mask_says_what_to_do():
    volumes = lesions() * np.float32(0.5)
    assert load_dataset(images(volumes)).matrix.max() == 0.5
    assert "Lower --lesion-share" in refusal(images(volumes), lesion_share=0.5)


@pytest.mark.parametrize("mask", [None, image(BRAIN)])
@pytest.mark.parametrize("gap", [np.nan, 0])
def test_an_image_that_would_remove_much_is_named(gap, mask):
    volumes = contrasts()
    volumes[2, :5] = gap
    assert refusal(images(volumes), mask=mask).startswith("Image 2 has no data in 55% of the mask")
    volumes[2] = gap
    assert refusal(images(volumes), mask=mask).startswith("Image 2 is empty")


def test_a_gap_outside_a_small_mask_does_no_harm():
    volumes, region = contrasts(), BRAIN.copy()
    volumes[2, :5], region[:6] = np.nan, False
    assert_array_equal(in_space_order(load_dataset(images(volumes), mask=image(region))), volumes[:, region])


def test_masks_that_cannot_be_meant_are_refused():
    cohort, far = images(contrasts()), AFFINE.copy()
    far[0, 3] = 500
    assert "binarize_img" in refusal(cohort, mask=image(BRAIN * np.linspace(0, 1, 8)))
    assert "is empty" in refusal(cohort, mask=image(BRAIN & False))
    assert "outside the images" in refusal(cohort, mask=image(BRAIN, far))
    assert "absent.nii does not exist" in refusal(cohort, mask="absent.nii")


def test_a_mask_on_another_grid_is_resampled_as_nilearn_does():
    affine = np.diag([1.1, 1.1, 1.1, 1])
    affine[:3, 3] = -15.03
    mask = image(np.random.default_rng(0).random((32, 32, 32)) < 0.5, affine)
    cohort = images(contrasts())
    dataset = load_dataset(cohort, mask=mask)
    assert_array_equal(dataset.space.mask, resample_to_img(mask, cohort[0], "nearest").get_fdata())
    assert any("resampled" in note for note in dataset.notes)


def test_our_mni_brain_is_nilearns():
    assert_array_equal(mni_brain()[0], load_mni152_brain_mask().dataobj)


def test_mni_space_is_judged_by_overlap_not_by_codes():
    template = load_mni152_gm_template().slicer[::6, ::6, ::6]
    grey = template.get_fdata(dtype="f4")
    volumes = grey * np.random.default_rng(0).uniform(0.9, 1.1, (3, *grey.shape)).astype(np.float32)
    assert load_dataset([image(volume, template.affine) for volume in volumes]).space.in_mni
    moved = template.affine.copy()
    moved[1:3, 3] += 18, -15
    native = [image(volume, moved) for volume in volumes]
    for one in native:
        one.set_sform(moved, "mni")
    assert not load_dataset(native).space.in_mni
    assert load_dataset(native, space="mni").space.in_mni
    assert "--space mni" in refusal(native, mask="mni")
    assert not load_dataset(images(contrasts())).space.in_mni


@pytest.mark.parametrize("name", ["pain_4mm", "stroke"])
def test_the_default_mask_of_real_cohorts(real_data, name):
    space = load_dataset(cohort_paths(real_data / name)).space
    assert_array_equal(space.mask, nib.load(real_data / name / "mask.nii.gz").dataobj)
    assert space.in_mni


def test_a_real_cohort_with_values_all_round_the_brain(real_data):
    paths = cohort_paths(real_data / "reappraisal")
    assert any("4.0 litres" in note and "--mask mni" in note for note in load_dataset(paths).notes)
    dataset = load_dataset(paths, mask="mni")
    assert 1.6 < dataset.facts["mask_litres"] < 1.9
    assert np.isfinite(dataset.matrix).all()


def test_real_lesions_that_spill_over_the_brains_edge_are_in_mni_space(real_data):
    assert load_dataset(cohort_paths(real_data / "stroke")[:80]).space.in_mni


def test_a_real_slice_in_native_space(real_data):
    assert not load_dataset(real_data / "haxby/bold.nii.gz").space.in_mni
