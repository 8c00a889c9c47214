import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from nilearn.maskers import NiftiMasker
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from neuroprct import InputError, VoxelMasker
from tests.inputs.image_makers import BRAIN, cohort_paths, contrasts, image, images, series, write

pytestmark = pytest.mark.filterwarnings("ignore:.*standardize.*:FutureWarning")


def test_columns_and_images_are_nifti_maskers(tmp_path):
    volumes = contrasts()
    paths = write(tmp_path, volumes)
    theirs = NiftiMasker(image(BRAIN)).fit()
    expected = theirs.transform(paths)
    for data in (paths, np.array(paths, str), pd.Series(paths), pd.DataFrame(paths), series(volumes)):
        assert_array_equal(VoxelMasker().fit_transform(data), expected)
        assert_array_equal(VoxelMasker().fit(data).transform(data), expected)
    ours = pickle.loads(pickle.dumps(VoxelMasker(image(BRAIN)).fit()))
    assert_array_equal(ours.transform(paths[0]), expected[:1])
    assert_array_equal(ours.mask_img_.dataobj, BRAIN)
    for rows in (expected, expected[0]):
        assert_array_equal(ours.inverse_transform(rows).dataobj, theirs.inverse_transform(rows).dataobj)


def test_real_columns_are_nifti_maskers(real_data):
    paths, mask = cohort_paths(real_data / "pain_4mm")[:4], real_data / "pain_4mm/mask.nii.gz"
    assert_array_equal(VoxelMasker(mask).fit_transform(paths), NiftiMasker(mask).fit_transform(paths))


def test_first_in_a_pipeline(tmp_path):
    y = np.arange(12) % 2
    volumes = contrasts(12) + np.float32(2) * y[:, None, None, None].astype(np.float32) * BRAIN
    pipeline = make_pipeline(VoxelMasker(smooth=3), SVC(kernel="linear"))
    assert cross_val_score(pipeline, write(tmp_path, volumes), y, cv=3).mean() == 1


def test_pandas_output_names_each_voxel():
    volumes = contrasts()
    masker = VoxelMasker().set_output(transform="pandas")
    rows = masker.fit_transform(images(volumes))
    assert_array_equal(rows["voxel_3_4_5"], volumes[:, 3, 4, 5])
    assert_array_equal(masker.inverse_transform(rows).dataobj, series(volumes).dataobj)
    for data in (images(volumes), series(volumes)):
        pd.testing.assert_frame_equal(masker.transform(data), rows)
    assert masker.fit_transform(volumes[:, 4]).columns[9] == "pixel_1_1"


def test_a_new_gap_takes_the_training_mean_never_zero():
    volumes = contrasts()
    masker = VoxelMasker().fit(images(volumes[:5]))
    volumes[5, 3, 3, 3] = np.nan
    with pytest.warns(UserWarning, match="training mean"):
        row = masker.transform(images(volumes[5:]))[0]
    assert_allclose(masker.inverse_transform(row).dataobj[3, 3, 3], volumes[:5, 3, 3, 3].mean(), rtol=1e-5)


def test_a_stack_of_pictures_goes_there_and_back():
    pictures = np.random.default_rng(0).random((5, 6, 4), np.float32)
    masker = VoxelMasker()
    assert_array_equal(masker.inverse_transform(masker.fit_transform(pictures)), pictures)
    assert masker.mask_img_.shape == (6, 4)


def test_misuse_names_the_cause():
    with pytest.raises(NotFittedError):
        VoxelMasker().transform(images(contrasts()))
    with pytest.raises(InputError, match="needs images"):
        VoxelMasker().fit()
    with pytest.raises(InputError, match=r"shape \(4, 5\)"):
        VoxelMasker().fit(np.ones((4, 5)))
    with pytest.raises(InputError, match=f"Expected {BRAIN.sum()} values"):
        VoxelMasker(image(BRAIN)).fit().inverse_transform(np.ones(3))


def test_reading_images_does_not_import_nilearn(tmp_path):
    script = (
        "import sys; from neuroprct.inputs.loading import load_dataset; load_dataset(sys.argv[1:]); "
        "assert not {'nilearn', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, *write(tmp_path, contrasts())], check=True)


@pytest.mark.parametrize("fit", ["fit", "fit_transform"])
def test_transform_refuses_lesions_on_another_scale_than_fits(fit):
    ones = (contrasts() > 0.5).astype(np.uint8)
    for trained, new in ((ones, 255 * ones), (255 * ones, ones)):
        getattr(masker := VoxelMasker(), fit)(images(trained))
        assert masker.transform(images(trained)).max() == trained.max()
        with pytest.raises(InputError, match="two scales"):
            masker.transform(images(new))


def test_a_binary_region_can_be_transformed_after_a_fit_on_other_maps():
    masker = VoxelMasker().fit(images(BRAIN * (100 + contrasts())))
    assert (masker.transform(masker.mask_img_) == 1).all()
