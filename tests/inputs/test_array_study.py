import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neuroprct.inputs.array_study import prepare_study
from tests.studies import refusal, samples, scans

TABLE = samples()
X, Y = TABLE.filter(like="M"), np.array([1, 0] * 10)


@pytest.mark.parametrize(
    ("y", "positive", "labels"),
    [
        (Y, None, (0, 1)),
        (Y == 1, None, (False, True)),
        (Y[:, None].astype(np.float32), 1, (0.0, 1.0)),
        (2 * Y - 1, 1, (-1, 1)),
        (TABLE["group"].astype("category"), "Patient", ("control", "patient")),
        (["a ", "b", "a", "b"] * 5, "a", ("b", "a")),
    ],
)
def test_labels_stay_the_users_own_values(y, positive, labels):
    study = prepare_study(X, y, positive=positive)
    assert study.y.tolist() == [True, False] * 10
    assert repr(study.record.labels) == repr(labels)
    assert json.loads(json.dumps(study.record.to_json()))["labels"] == list(labels)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, "n/a"])
def test_a_missing_label_leaves_its_row_out_of_everything(missing):
    study = prepare_study(
        X, [missing, *Y[1:]], groups=np.arange(20) // 2, confounds=[np.nan, *TABLE["age"][1:]]
    )
    np.testing.assert_array_equal(study.dataset.matrix, X[1:])
    np.testing.assert_array_equal(study.confounds[:, 0], TABLE["age"][1:])
    assert study.groups[:3].tolist() == ["0", "1", "1"]
    assert [row["row"] for row in study.record.left_out] == [0]


@pytest.mark.parametrize(
    "confounds",
    [
        TABLE[["age", "sex"]],
        TABLE[["age", "sex"]].to_numpy(),
        {"age": TABLE["age"].tolist(), "y": TABLE["sex"].to_numpy(str)},
        {"age": TABLE["age"].astype(str), "sex": pd.Categorical((TABLE["sex"] == "M").astype(int))},
        {"age": TABLE["age"], "sex": TABLE["sex"].map({"F": "1", "M": "2"})},
        {"age": TABLE["age"], "C(sex)": TABLE["sex"].map({"F": 1, "M": 2})},
    ],
)
def test_confounds_in_every_container(confounds):
    expected = np.column_stack([TABLE["age"], TABLE["sex"] == "F", TABLE["sex"] == "M"])
    found = prepare_study(X, Y, confounds=confounds).confounds
    assert found.shape[1] == 5  # age has two further columns for its curve
    np.testing.assert_array_equal(found[:, [0, 3, 4]], expected)


@pytest.mark.parametrize("cell", ["89+", np.nan, np.inf, -9999])
def test_a_stray_confound_is_refused_in_pythons_terms(cell):
    message = refusal(prepare_study, X, Y, confounds=pd.Series([*TABLE["age"][:-1], cell], name="age"))
    assert "'age', row 19" in message
    assert "--" not in message


def test_lengths_must_agree():
    message = refusal(prepare_study, X, Y[1:], groups=range(21), confounds={"age": [1, 2]})
    assert all(part in message for part in ("y has 19", "groups has 21", "'age' has 2"))
    assert "one value for each row" in refusal(prepare_study, X, Y, groups="participant_id")


def test_pandas_indexes_must_agree():
    y, named = pd.Series(Y), TABLE.set_index("participant_id")
    assert "indexes" in refusal(prepare_study, X, y.sample(frac=1, random_state=0))
    assert "indexes" in refusal(prepare_study, X.to_numpy(), y, confounds=TABLE[["age"]][::-1])
    assert "indexes" in refusal(prepare_study, named[["M1"]], named["group"][::-1], positive="patient")
    assert prepare_study(X[::-1], y[::-1]).y.tolist() == [False, True] * 10
    assert prepare_study(X, named["group"], positive="patient").y.tolist() == [True, False] * 10


def test_an_index_of_ids_names_the_rows():
    assert prepare_study(X.set_axis(TABLE["participant_id"]), Y).dataset.row_names[:2] == ["sub-01", "sub-02"]


def test_an_array_is_not_copied():
    data = X.to_numpy(np.float32)
    assert np.shares_memory(prepare_study(data, Y).dataset.matrix, data)


def test_paths_of_one_subject_need_groups(tmp_path):
    paths = [tmp_path / name for name in scans(tmp_path)["image"]]
    paths[1] = paths[1].rename(tmp_path / "sub-01_ses-2.nii.gz")
    for data in (paths, tuple(paths), np.array(paths, str), pd.Series(paths), list(map(nib.load, paths))):
        assert "groups='none'" in refusal(prepare_study, data, Y[:12])
    assert prepare_study(paths, [None, *Y[1:12]]).record.n_units == 11
    assert prepare_study(pd.Series(paths), Y[:12], groups="none").record.n_units == 12


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(20) // 2, name="subject"),
        pd.Index([f"P{row // 2:02}" for row in range(20)]),
        pd.MultiIndex.from_product([range(10), ["pre", "post"]], names=["participant_id", "visit"]),
        pd.Index([f"sub-{row // 2}_ses-{row % 2}" for row in range(20)]),
    ],
)
def test_an_index_that_repeats_a_participant_needs_groups(index):
    assert "groups='none'" in refusal(prepare_study, X.set_axis(index), Y)
    assert prepare_study(X.set_axis(index), Y, groups=np.arange(20) // 2).record.n_units == 10


def test_an_index_of_labels_or_of_joined_frames_is_no_id():
    for index in (TABLE["group"], np.arange(20) % 10):
        assert prepare_study(X.set_axis(index), Y).record.n_units == 20


@pytest.mark.parametrize("name", ["participant_id", "Unnamed: 0", "SubjectID"])
def test_an_id_among_the_features_is_refused(name):
    assert repr(name) in refusal(prepare_study, X.assign(**{name: range(20)}), Y)
    assert prepare_study(X.assign(**{name: np.arange(20) / 3}), Y).dataset.space.n_features == 7


def test_the_labels_left_among_the_features_are_refused():
    frame = X.assign(ill=Y)
    assert "'ill' of the data is y itself" in refusal(prepare_study, frame, frame["ill"])
    assert prepare_study(X, pd.Series(Y, name="M1")).dataset.space.n_features == 6


def test_a_copied_row_is_refused_unless_it_stays_with_its_original():
    data = np.random.default_rng(0).normal(size=(20, 30))
    data[12] = data[2]
    assert "identical in rows 2, 12" in refusal(prepare_study, data, Y)
    assert prepare_study(data, Y, groups=np.arange(20) % 10).record.n_units == 10
    assert "row 2 and row 12" in refusal(prepare_study, data.round(), Y)
    assert prepare_study(data[:, :6].round(), Y).record.n_units == 20  # few values can agree by chance


def test_the_classes_are_never_standardised_apart():
    rows = np.arange(20)
    for keys in Y, rows % 4:
        assert "erases their difference" in refusal(prepare_study, X, Y, standardize_within=keys)
    with_rest = np.where(rows < 4, np.nan, Y)
    assert "erases" in refusal(prepare_study, X, with_rest, standardize_within=Y)
    assert prepare_study(X, with_rest, standardize_within=rows % 4).record.n_rows == 16


def test_a_feature_that_repeats_the_labels_is_named():
    notes = prepare_study(X.assign(dx=2 - Y, flat=1, nearly=np.r_[Y[:-1], 1]), Y).record.notes
    assert "one value in each class: dx. " in " ".join(notes)
    assert not prepare_study(X, Y).record.notes


def test_an_index_of_text_names_the_rows_unless_it_only_counts_them():
    numbers = [str(number) for number in range(1, 21)]
    assert prepare_study(X.set_axis(numbers), Y).dataset.row_names is None
    ids = [number.zfill(3) for number in numbers]
    assert prepare_study(X.set_axis(ids), Y).dataset.row_names == ids
