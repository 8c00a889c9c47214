"""The voxelwise test as users call, save and read it."""

import json

import joblib
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from neuroprct import InputError, TTestSelector, evaluate, load_results, voxelwise_test
from neuroprct.report.methods_text import methods_paragraph
from neuroprct.report.voxelwise_text import agreement
from tests.cohorts import planted, smooth_noise

Y = np.arange(24) % 2
FLIPPED = np.diag([-4.0, 4, 4, 1])  # stored from right to left, so that the engine reorders the voxels


def volumes():
    values = 5 + smooth_noise(np.random.default_rng(0), 24, (8, 7, 6)).reshape(24, 8, 7, 6)
    values[Y == 1, 1:4, 2:5, 2:5] += 3
    return values


def as_images(values):
    return [nib.Nifti1Image(volume, FLIPPED) for volume in values]


def table():
    sample = planted(effect=3)
    return pd.DataFrame(sample.X).add_prefix("m"), sample.y


def with_test(data, y, **options):
    return evaluate(data, y, classifiers="lda", cv=5, permutations=2, **options)


def test_pain_matches_the_oracles(real_data):
    rows = pd.read_csv(real_data / "pain_4mm" / "labels.tsv", sep="\t")
    test = voxelwise_test(
        [real_data / "pain_4mm" / path for path in rows.image],
        rows.condition,
        positive="heat",
        groups=rows.participant_id,
        mask=real_data / "pain_4mm" / "mask.nii.gz",
        permutations=99,
    )
    for name in ("t", "tfce"):
        expected = nib.load(real_data / "oracles" / f"pain_4mm_paired_{name}.nii.gz").get_fdata()
        np.testing.assert_allclose(test.image(name).get_fdata(), expected, rtol=1e-4, atol=1e-5)
    assert test.p_max_t.min() == test.p_max_tfce.min() == 0.01


def test_volumes_are_tested_where_they_lie(tmp_path):
    values = volumes()
    test = voxelwise_test(as_images(values), Y, permutations=199)
    expected = stats.ttest_ind(values[Y == 1], values[Y == 0], equal_var=False).statistic
    np.testing.assert_allclose(test.image("t").get_fdata(), expected, atol=1e-4)

    folder = test.save(tmp_path / "test")
    for name in ("logp_max_t", "logp_max_tfce"):
        logp = nib.load(folder / f"{name}.nii.gz").get_fdata()
        assert logp.max() == pytest.approx(np.log10(200))
        assert (logp[1:4, 2:5, 2:5] > 1.3).mean() > 0.9 and not (logp[6:] > 1.3).any()
    assert {"t.nii.gz", "tfce.nii.gz", "passed_tfce.png"} <= {path.name for path in folder.iterdir()}
    with pytest.raises(InputError, match="already holds"):
        test.save(folder)

    plain = voxelwise_test(as_images(values), Y, permutations=199, tfce=False)
    assert plain.tfce is None and plain.p_max_tfce is None
    np.testing.assert_array_equal(plain.p_max_t, test.p_max_t)
    with pytest.raises(InputError, match="It has: t, logp_max_t"):
        plain.image("tfce")


def test_pictures_get_overlays(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(24)]
    for path, volume in zip(paths, volumes(), strict=True):
        Image.fromarray((20 * volume[:, :, 3]).astype(np.uint8)).save(path)
    test = voxelwise_test(paths, Y, permutations=99)
    assert test.image("logp_max_tfce")[2, 3] == 2
    folder = test.save(tmp_path / "test")
    assert {Image.open(folder / f"{name}.png").size for name in test.maps} == {(7, 8)}


def test_a_site_that_explains_the_difference_leaves_nothing():
    random = np.random.default_rng(0)
    site = np.repeat(["a", "b"], 30)
    y = np.r_[np.arange(30) < 6, np.arange(30) >= 6]
    cohorts = random.normal(size=(20, 60, 40)) + 10 * (site == "b")[:, None]
    assert voxelwise_test(cohorts[0], y).passed["max-t"].all()
    alarms = [voxelwise_test(X, y, site=site, permutations=199).passed["max-t"].any() for X in cohorts]
    assert sum(alarms) <= 3  # one is expected


def test_bad_arguments_and_untestable_designs():
    X, y = table()
    with pytest.raises(InputError, match="permutations must be a whole number"):
        voxelwise_test(X, y, permutations=-1)
    with pytest.raises(InputError, match="It belongs to evaluate"):
        voxelwise_test(X, y, methods="plda")
    few = planted(3, 3)
    with pytest.warns(UserWarning, match="too few distinct shuffles"):
        test = voxelwise_test(few.X, few.y)
    assert np.isnan(test.p_max_t).all() and "too few distinct shuffles" in test.summary()


def test_a_cluster_gives_the_local_result():
    distributed = pytest.importorskip("distributed")

    X, y = table()
    local = voxelwise_test(X, y, permutations=2500)
    with (
        distributed.Client(n_workers=1, processes=False, dashboard_address=None),
        joblib.parallel_config(backend="dask"),
    ):
        spread = voxelwise_test(X, y, permutations=2500)
    np.testing.assert_array_equal(spread.null_max_t, local.null_max_t)


@pytest.mark.parametrize("harmonize", [None, "combat"])
def test_an_analysis_holds_the_same_test(harmonize):
    images = as_images(volumes())
    design = {"site": np.arange(24) // 12, "harmonize": harmonize, "random_state": 3}
    alone = voxelwise_test(images, Y, **design)
    within = with_test(images, Y, methods="ttest", **design).voxelwise
    assert within.permutations == 1000
    for name, values in alone.maps.items():
        np.testing.assert_array_equal(within.maps[name], values)


def test_an_analysis_without_permutations_has_none():
    assert evaluate(*table(), methods="ttest", classifiers="lda", cv=3).voxelwise is None


@pytest.mark.filterwarnings("ignore:.*no p-values")
@pytest.mark.parametrize("kind", ["table", "volumes"])
def test_an_untestable_analysis_keeps_its_t_and_says_why(kind, tmp_path):
    data = volumes()[:10].reshape(10, -1) if kind == "table" else as_images(volumes()[:10])
    results = with_test(data, Y[:10], groups=np.arange(10) // 2, methods="ttest")
    folder = results.save(tmp_path / "out")
    test = load_results(folder).voxelwise
    assert test.t.any() and np.isnan(test.p_max_t).all()
    page = (folder / "report.html").read_text("utf-8")
    assert test.obstacle in page and "This selection was not tested" in page


def test_a_tables_results_are_saved_and_read_back(tmp_path):
    X, y = table()
    results = with_test(X, y, methods={"voxelwise": TTestSelector()})
    folder = results.save(tmp_path / "out")
    saved = pd.read_csv(folder / "voxelwise" / "features.tsv", sep="\t")
    assert list(saved) == ["feature", "t", "p_value"]
    assert list(saved.feature[saved.p_value < 0.05]) == list(X.columns[:8])
    own = pd.read_csv(folder / "voxelwise-2" / "features.tsv", sep="\t")
    np.testing.assert_array_equal(own.p_value, saved.p_value)

    loaded = load_results(folder)
    pd.testing.assert_frame_equal(loaded.voxelwise.features, results.voxelwise.features)
    pd.testing.assert_frame_equal(loaded["voxelwise"].features, results["voxelwise"].features)
    assert "8 features by max-t" in " ".join(loaded.summary().split())
    assert "by Welch's t" in methods_paragraph(loaded)


def test_the_report_says_where_the_maps_agree(tmp_path):
    results = with_test(as_images(volumes()), Y, methods="ttest")
    stable = results["ttest"].stable
    passed = results.voxelwise.p_max_t < 0.05
    both = (stable & passed).sum()
    shares = [f"{both / stable.sum():.1%}", f"{both / passed.sum():.1%}"]
    assert agreement(results.voxelwise, [results["ttest"]]).iloc[0, 2:4].tolist() == shares

    folder = results.save(tmp_path / "out")
    page = (folder / "report.html").read_text("utf-8")
    assert all(text in page for text in [*shares, "voxelwise/passed_max_t.png", "voxelwise: passed TFCE"])
    assert "voxelwise.npz" in json.loads((folder / "run.json").read_text("utf-8"))["checksums"]
    loaded = load_results(folder).voxelwise
    for name, values in results.voxelwise.maps.items():
        np.testing.assert_array_equal(loaded.maps[name], values)
