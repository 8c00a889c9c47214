import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.maskers import NiftiLabelsMasker, NiftiMasker
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import zscore

from neuroprct import InputError
from neuroprct.core.run import Run
from neuroprct.inputs.loading import load_dataset, load_like
from neuroprct.layouts import load_layout
from tests.inputs.image_makers import (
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

pytestmark = pytest.mark.filterwarnings("ignore:.*standardize.*:FutureWarning")

REGIONS = np.zeros(SHAPE, np.int16)
REGIONS[:4, :5], REGIONS[4:, :5], REGIONS[4:, 7:] = 7, 2, 30
NAMES = {2: "Left insula", 7: "Area 17", 30: "Précuneus"}


def test_smoothing_is_nilearns_and_leaves_the_mask_alone():
    cohort = images(contrasts())
    expected = NiftiMasker(image(BRAIN), smoothing_fwhm=6).fit_transform(cohort)
    assert_allclose(in_space_order(load_dataset(cohort, smooth=6)), expected, atol=1e-6)


@pytest.mark.parametrize("options", [{"smooth": 6}, {"resample": 4}])
@pytest.mark.parametrize("gap", [np.nan, 0])
@pytest.mark.parametrize("sign", [1, -1])
def test_dropout_in_one_group_does_not_bleed_into_its_neighbours(options, gap, sign):
    levels = sign * np.arange(1, 7, dtype=np.float32)
    volumes = levels[:, None, None, None] * np.linspace(1, 2, 720, dtype=np.float32).reshape(SHAPE)
    volumes[:3, 3:6, 3:6, 3:5] = gap
    patterns = load_dataset(images(volumes), **options).matrix / levels[:, None]
    assert_allclose(patterns[0], patterns[5], rtol=1e-5)


def test_true_zeros_in_a_faint_background_are_smoothed_as_data():
    noise = np.random.default_rng(0).normal(0, 0.02, (6, *SHAPE))
    cohort = images(np.float32(np.maximum(0, BRAIN + noise)))
    expected = NiftiMasker(image(BRAIN), smoothing_fwhm=6).fit_transform(cohort)
    assert_allclose(in_space_order(load_dataset(cohort, smooth=6)), expected, atol=1e-6)


def test_resampling_keeps_each_value_in_its_place():
    places = nib.affines.apply_affine(image(BRAIN).affine, np.moveaxis(np.indices(SHAPE), 0, -1))
    dataset = load_dataset(images([places[..., axis] + 100 for axis in range(3)]), resample=3.5)
    assert_allclose(dataset.space.mask_img.header.get_zooms(), 3.5)
    whole = dataset.space.coords[:, 1] < 16  # the last slab overhangs the field of view
    assert_allclose(in_space_order(dataset).T[whole] - 100, dataset.space.coords[whole], atol=0.9)


def test_resampling_reproduces_a_real_cohort_averaged_elsewhere(real_data):
    fine, coarse = (cohort_paths(real_data / name)[:2] for name in ("pain", "pain_4mm"))
    mask = nib.load(real_data / "pain_4mm/mask.nii.gz")
    dataset = load_dataset(fine, resample=4, mask=mask)
    assert_allclose(dataset.space.mask_img.affine, mask.affine)
    assert_allclose(dataset.matrix, load_dataset(coarse, mask=mask).matrix, atol=1e-5)


def test_impossible_settings_are_reported_together():
    message = refusal(images(contrasts()), smooth=-1, resample=0, space="tal", lesion_share=5, regions="mean")
    flags = [line.split()[0] for line in message.splitlines()]
    assert flags == ["--smooth", "--resample", "--lesion-share", "--space", "--regions"]
    assert "limit" in refusal(images(contrasts()), resample=0.01)


def test_z_scores_use_rows_that_are_then_dropped():
    volumes = (np.abs(contrasts(12)) + 10) * BRAIN
    volumes[:, 4, 4, 4] = 10.1
    runs, keep = np.arange(12) // 6, np.arange(12) % 3 == 0
    rows = volumes[:, BRAIN].astype(float)
    varies = np.ptp(rows, axis=0) > 0
    expected = np.zeros_like(rows)
    expected[:, varies] = np.vstack([zscore(rows[runs == run][:, varies]) for run in (0, 1)])
    for data in (images(volumes), rows):
        dataset = load_dataset(data, keep=keep, standardize_within=runs)
        assert_allclose(in_space_order(dataset), expected[keep], atol=1e-6)
        assert dataset.row_digests == load_dataset(data, keep=keep).row_digests
    assert "several rows" in refusal(rows, standardize_within=np.arange(12))


def test_region_means_are_nilearns():
    cohort = images(contrasts())
    dataset = load_dataset(cohort, atlas=image(REGIONS), atlas_labels=NAMES, regions="mean")
    expected = NiftiLabelsMasker(image(REGIONS), mask_img=image(BRAIN)).fit_transform(cohort)
    assert_allclose(dataset.matrix, expected, atol=1e-6)
    space = dataset.space
    assert space.feature_names == list(space.region_of_feature()) == list(NAMES.values())
    assert not space.has_neighbours
    assert_array_equal(space.to_image(list(NAMES)).dataobj, REGIONS * BRAIN)


@pytest.mark.parametrize("regions", ["7,30", [30, 7], "area 17, 30", "Area\u00a017,30"])
def test_regions_restrict_the_voxels(regions):
    volumes = contrasts()
    atlas = nib.as_closest_canonical(image(REGIONS))
    dataset = load_dataset(images(volumes), atlas=atlas, atlas_labels=NAMES, regions=regions)
    chosen = BRAIN & (REGIONS > 2)
    assert_array_equal(in_space_order(dataset), volumes[:, chosen])
    assert list(dataset.space.region_of_feature()) == [NAMES[region] for region in REGIONS[chosen]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("sub-0.tsv", "index\tname\tcolor\n30\tPrécuneus\t#fff\n2\tLeft insula\t#fff\n7\tArea 17\t#fff\n"),
        ("sub-0.csv", "ROI Name;ROI Label\nLeft insula;2\nArea 17;7\nPrécuneus;30\n"),
        ("sub-0.csv", "2,Left insula\n7,Area 17\n30,Précuneus\n"),
        (
            "sub-0.txt",
            "# colours\n0 Unknown 0 0 0 0\n2  Left insula  1 2 3 0\n7 Area 17 4 5 6 0\n30 Précuneus\n",
        ),
        ("sub-0.nii.txt", "2 Left insula 2001\r\n7 Area 17 2002\r\n30 Précuneus 2101\r\n"),
        ("sub-0_labels.txt", "Background\nLeft insula\nArea 17\nPrécuneus\n"),
    ],
)
def test_label_tables_beside_the_atlas(tmp_path, name, text):
    (atlas,) = write(tmp_path, [REGIONS])
    (tmp_path / name).write_text(text, encoding="utf-8")
    dataset = load_dataset(images(contrasts()), atlas=atlas)
    assert list(dataset.space.region_of_feature()) == [NAMES.get(region, "") for region in REGIONS[BRAIN]]
    assert str(tmp_path / name) in [file["path"] for file in dataset.files]


def test_labels_given_in_python():
    frame = pd.DataFrame({"index": list(NAMES), "name": list(NAMES.values())})
    for labels in (frame, ["Background", *NAMES.values()], frame["name"], pd.Series(NAMES)[::-1]):
        space = load_dataset(images(contrasts()), atlas=image(REGIONS), atlas_labels=labels).space
        assert space.region_names == NAMES


def test_labels_counted_from_zero_do_not_name_their_neighbours():
    cohort, atlas = images(contrasts()), image(np.unique(REGIONS, return_inverse=True)[1].astype(np.uint8))
    assert "Add 1" in refusal(cohort, atlas=atlas, atlas_labels=dict(enumerate(NAMES.values())))
    short = {0: "Background", 1: "a", 2: "b"}
    assert load_dataset(cohort, atlas=atlas, atlas_labels=short).space.region_names[2] == "b"


def test_atlases_that_cannot_be_meant_are_refused():
    cohort = images(contrasts())
    assert "no region '5'" in refusal(cohort, atlas=image(REGIONS), regions="2,5")
    assert "not region numbers" in refusal(cohort, atlas=image(REGIONS / 4))
    assert "2 names" in refusal(cohort, atlas=image(REGIONS), atlas_labels=["a", "b"])
    assert "names none" in refusal(cohort, atlas=image(REGIONS), atlas_labels={1: "a"})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"smooth": 5, "resample": 4},
        {"atlas": image(REGIONS), "regions": "mean", "smooth": 4},
        {"standardize_within": [0, 0, 0, 1, 1, 1]},
    ],
)
def test_a_saved_space_reads_new_images_as_it_read_the_old(tmp_path, options):
    volumes = contrasts()
    volumes[0, 3, 3, 3], volumes[1, 5, 5, 5] = np.nan, 0
    trained = load_dataset(images(volumes), **options)
    trained.space.save(tmp_path / "first")
    space = load_layout(shutil.move(tmp_path / "first", tmp_path / "moved"))
    flipped = [nib.as_closest_canonical(one) for one in images(volumes)]
    again = load_like(space, flipped, standardize_within=options.get("standardize_within"))
    assert_array_equal(again.matrix, in_space_order(trained))
    assert again.row_digests == trained.row_digests
    assert space.description == trained.space.description
    assert_array_equal(nib.load(tmp_path / "moved/mask.nii.gz").dataobj, trained.space.mask)


@pytest.mark.parametrize("smooth", [None, 5])
def test_gaps_in_new_images_stay_nan(smooth):
    space = load_dataset(images(contrasts()), smooth=smooth).space
    new = contrasts(2, seed=1)
    new[1, 3, 3, 3], new[1, 4, 4, 4] = np.inf, 0
    dataset = load_like(space, images(new))
    assert_array_equal(space.grid[np.isnan(dataset.matrix[1])], [[3, 3, 3], [4, 4, 4]])
    assert dataset.facts["voxels_lost_by_image"] == {"Image 1": 2}
    new[0, :6] = np.nan
    with pytest.raises(InputError, match="Image 0 has no data"):
        load_like(space, images(new))
    with pytest.raises(InputError, match="training images have"):
        load_like(space, [image(new[1], np.eye(4))])
    with pytest.raises(InputError, match="not z-scored"):
        load_like(space, images(new), standardize_within=[0, 0])


def test_a_cohort_beyond_the_memory_limit_goes_to_disk(monkeypatch):
    cohort = images(contrasts(20))
    expected = load_dataset(cohort).matrix
    monkeypatch.setenv("NEUROPRCT_MEMORY_GB", "1e-5")
    spilled = load_dataset(cohort, run=Run(n_jobs=2)).matrix
    assert isinstance(spilled, np.memmap)
    assert_array_equal(spilled, expected)


def test_a_cohort_beyond_the_disk_stops_at_its_first_image(monkeypatch):
    monkeypatch.setenv("NEUROPRCT_MEMORY_GB", "1e-5")
    usage = shutil.disk_usage(".")._replace(free=5000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    progress = []
    assert "TMPDIR" in refusal(images(contrasts(20)), run=Run(progress=lambda *step: progress.append(step)))
    assert not progress
