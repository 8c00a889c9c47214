"""Longitudinal studies: a unit's second scan less its first."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neuroprct import evaluate, evaluate_table, predict, predict_table
from neuroprct.inputs.array_study import prepare_study
from neuroprct.inputs.table_study import read_study
from neuroprct.rerunning import rerun
from tests.studies import changed, refusal, samples, save_volume, write

FEATURES = [f"M{number}" for number in range(1, 7)]
QUICK = {"methods": "none", "classifiers": "ridge", "cv": 4}
OPTIONS = {"target": "group", "positive": "patient", "features": "M*", "change": "visit:pre,post"}


def two_visits(n=20, seed=0, first=1):
    """The first n rows are the baseline, and the next n the follow-up. Also the changes, as a table."""
    changes = samples(n, seed=seed, first=first)
    before = changes.assign(visit="pre")
    before[FEATURES] = np.random.default_rng(seed + 100).normal(size=(n, 6)).round(3)
    after = before.assign(visit="post", age=before["age"] + 2)
    after[FEATURES] = (before[FEATURES] + changes[FEATURES]).round(3)
    return pd.concat([before, after], ignore_index=True), changes


TABLE, CHANGES = two_visits()


@pytest.fixture
def read(tmp_path):
    def read(table=TABLE, **options):
        return read_study(write(table, tmp_path / "study.tsv"), **OPTIONS | options)

    return read


def test_each_unit_is_its_second_row_less_its_first_in_any_order(read):
    study = read(TABLE.sample(frac=1, random_state=0))
    order = np.argsort(study.groups)
    np.testing.assert_allclose(study.dataset.matrix[order], CHANGES[FEATURES], atol=1e-9)
    assert study.y[order].tolist() == [True, False] * 10
    assert (study.record.n_rows, study.record.n_units, study.record.left_out) == (20, 20, [])
    assert "at visit post less those at visit pre" in study.dataset.space.description


@pytest.mark.parametrize("visits", [(1, 2), ("1.0", " 2"), ("1", "2,0")])
def test_numbered_visits_match_however_they_are_written_and_are_no_feature(read, visits):
    study = read(TABLE.assign(visit=np.repeat(visits, 20)), change="visit:1,2", features="M1:")
    np.testing.assert_allclose(study.dataset.matrix, CHANGES[FEATURES], atol=1e-9)


def test_units_without_a_visit_or_a_target_are_named_and_other_visits_noted(read):
    table = changed(changed(TABLE, 2, group=""), 22, group="")
    table = pd.concat([table.drop([0, 21]), TABLE[3:4].assign(visit="late")])
    record = read(table).record
    assert sorted((entry["id"], entry["reason"]) for entry in record.left_out) == [
        ("sub-01", "no visit 'pre'"),
        ("sub-02", "no visit 'post'"),
        ("sub-03", "no label"),
        ("sub-03", "no label"),
        ("sub-04", "another visit"),
    ]
    assert record.n_rows == 17
    assert "Rows of other visits were ignored: 'late' (1)." in record.notes


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (pd.concat([TABLE, TABLE[24:25]]), {}, "'post' is given more than once for sub-05, in rows 26, 42"),
        (TABLE, {"change": "visit:pre,after"}, "no row has the visit 'after'"),
        (TABLE, {"change": "visit:pre,PRE"}, "twice"),
        (TABLE, {"change": "visit"}, "COLUMN:BEFORE,AFTER"),
        (TABLE, {"change": "wave:pre,post"}, "no column 'wave'"),
        (TABLE, {"groups": "none"}, "whose scan each row is"),
        (TABLE.assign(scan=range(40)), {"groups": "scan"}, "Nobody has both"),
        (changed(TABLE, 20, group="control"), {}, "visits of sub-01 (patient, then control)"),
        (TABLE, {"target": "age", "positive": None}, "The target differs"),
        (changed(TABLE, 20, sex="M"), {"site": "sex"}, "'sex' differs between the two visits of sub-01"),
        (changed(TABLE, 20, sex="M"), {"sites": "sex"}, "'sex' differs between the two visits of sub-01"),
    ],
)
def test_what_cannot_be_paired_is_refused(read, table, options, message):
    assert message in refusal(read, table, **options)


def test_the_target_may_be_at_either_visit_and_confounds_are_the_firsts(read):
    table = TABLE.assign(gain=[""] * 20 + list(np.arange(20) / 4))
    study = read(table, target="gain", positive=None, confounds="linear(age)", site="sex")
    np.testing.assert_array_equal(study.y, np.arange(20) / 4)
    np.testing.assert_array_equal(study.confounds[:, -1], CHANGES["age"])
    assert study.sites.tolist() == CHANGES["sex"].tolist()
    assert "These confounds differ between visits, and the first counts: 'age'." in study.record.notes


def test_each_visit_is_standardised_before_it_is_subtracted(read):
    z = TABLE.groupby("visit")[FEATURES].transform(lambda x: (x - x.mean()) / x.std(ddof=0)).to_numpy()
    np.testing.assert_allclose(read(standardize_within="visit").dataset.matrix, z[20:] - z[:20], atol=1e-5)


def from_arrays(X, n=20):
    groups = np.tile(np.arange(n), 2)
    return prepare_study(X, groups % 2, groups=groups, change=(np.repeat([0, 1], n), 0, 1))


def test_unsigned_values_can_decrease_and_large_changes_lie_on_disk(monkeypatch):
    monkeypatch.setenv("NEUROPRCT_MEMORY_GB", "0")
    X = np.random.default_rng(0).integers(0, 90, (40, 50), np.uint8)
    matrix = from_arrays(X).dataset.matrix
    assert isinstance(matrix, np.memmap)
    np.testing.assert_array_equal(matrix, X[20:].astype(int) - X[:20])


def test_near_copies_are_sought_in_the_scans_and_outliers_in_the_changes_too():
    random = np.random.default_rng(0)
    X = np.tile(random.normal(size=(20, 400)), (2, 1)) + 0.02 * random.normal(size=(40, 400))
    assert from_arrays(X).record.n_rows == 20

    twice = X.copy()
    twice[[1, 3, 5, 21, 23, 25]] = X[[0, 2, 4, 20, 22, 24]] + 0.02 * random.normal(size=(6, 400))
    assert "repeat scans of one person" in refusal(from_arrays, twice)

    X[27] = random.normal(size=400)  # someone else's scan
    assert "changes between visits lie far from the other rows: row 7 " in refusal(from_arrays, X)


def test_images_are_masked_as_scans_and_then_subtracted(tmp_path, read):
    volumes = np.zeros((40, 6, 5, 4), np.float32)
    volumes[:, 1:5, 1:4, 1:3] = np.random.default_rng(0).uniform(1, 2, (40, 4, 3, 2))
    volumes[20:, 1, 1, 1] = volumes[:20, 1, 1, 1]  # no change, yet inside the brain
    for row, volume in zip(TABLE.itertuples(), volumes, strict=True):
        save_volume(volume, tmp_path / f"{row.participant_id}_{row.visit}.nii")
    options = {"features": None, "images": "{participant_id}_{visit}.nii"}
    expected = (volumes[20:] - volumes[:20])[:, volumes[0] > 0]
    np.testing.assert_allclose(np.sort(read(**options).dataset.matrix), np.sort(expected), atol=1e-6)

    nib.load(tmp_path / "sub-03_pre.nii").to_filename(tmp_path / "sub-03_post.nii")
    assert "identical at both visits of sub-03" in refusal(read, **options)


def test_a_table_is_analysed_predicted_and_rerun_as_its_changes_would_be(tmp_path):
    new, new_changes = two_visits(8, seed=1, first=50)
    options = OPTIONS | QUICK | {"confounds": "age"}
    found = evaluate_table(write(TABLE, tmp_path / "long.tsv"), **options)
    expected = evaluate_table(write(CHANGES, tmp_path / "changes.tsv"), **options | {"change": None})
    np.testing.assert_allclose(found.predictions["decision"], expected.predictions["decision"], atol=1e-5)

    found.save(tmp_path / "results")
    pd.testing.assert_frame_equal(rerun(tmp_path / "results").predictions, found.predictions)
    assert "at visit post less those at visit pre" in (tmp_path / "results" / "report.html").read_text()

    ours = predict_table(tmp_path / "results", write(new, tmp_path / "new.tsv"), target="group")
    theirs = predict_table(expected, write(new_changes, tmp_path / "plain.tsv"), target="group")
    pd.testing.assert_frame_equal(ours.predictions, theirs.predictions, atol=1e-4)
    assert "single scans" in refusal(predict_table, expected, tmp_path / "new.tsv", change="visit:pre,post")


def test_arrays_take_each_rows_visit():
    def given(table):
        return {"groups": table["participant_id"], "change": (table["visit"], "pre", "post")}

    found = evaluate(TABLE[FEATURES], TABLE["group"], positive="patient", **given(TABLE), **QUICK)
    expected = evaluate(CHANGES[FEATURES], CHANGES["group"], positive="patient", **QUICK)
    np.testing.assert_allclose(found.predictions["decision"], expected.predictions["decision"], atol=1e-5)

    new, new_changes = two_visits(8, seed=1, first=50)
    ours = predict(found, new[FEATURES], new["group"], **given(new)).predictions
    theirs = predict(expected, new_changes[FEATURES]).predictions
    np.testing.assert_allclose(ours["decision"], theirs["decision"], atol=1e-5)
    assert "trained on changes" in refusal(predict, found, new[FEATURES])
    assert "each row's visit" in refusal(evaluate, TABLE[FEATURES], TABLE["group"], change="visit:pre,post")


def test_pairs_are_counted_as_such_and_reversed_visits_are_refused(tmp_path):
    path = write(TABLE, tmp_path / "long.tsv")
    results = evaluate_table(path, **OPTIONS | QUICK)
    assert results.summary().startswith("20 pairs of rows (")
    assert "the other way round" in refusal(predict_table, results, path, change="visit:Post,pre")
    backwards = {"groups": TABLE["participant_id"], "change": (TABLE["visit"], "post", "pre")}
    assert "the other way round" in refusal(predict, results, TABLE[FEATURES], **backwards)
