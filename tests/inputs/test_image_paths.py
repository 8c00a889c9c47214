import glob
from pathlib import PureWindowsPath

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neuroprct.inputs.table_study import read_study
from neuroprct.inputs.tables.image_paths import locate_images
from neuroprct.inputs.tables.reading import read_table
from tests.studies import changed, refusal, save_volume, scans, write


def located(folder, ids, files, pattern):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    table = read_table(write(pd.DataFrame({"id": ids, "group": "a"}), folder / "t.tsv"))
    found = locate_images(table, pattern, np.ones(len(ids), bool))
    return [path.removeprefix(f"{folder}/") for path in found], "\n".join(table.problems)


@pytest.mark.parametrize(
    ("ids", "files", "pattern"),
    [
        (["sub-10", "sub-1", "sub-2"], ["sub-10_a.nii", "sub-1_b.nii", "sub-2.nii"], "{id}*.nii"),
        (["007", "7", "1", "10"], ["s007.nii", "s7.nii", "s1.nii", "s10.nii"], "*{id}*.nii"),
        (["c01", "hc01"], ["wc01.nii", "whc01.nii"], "*{id}.nii"),
        (["sub-1", "sub-1_b"], ["sub-1_gm.nii", "sub-1_b_gm.nii"], "{id}_*.nii"),
        (["2", "12"], ["IXI002-Guys.nii", "IXI012-HH.nii"], "IXI{ID:03}-*.nii"),
        (
            ["SUB-1", "sub-2"],
            ["d/sub-1/anat/sub-1_T1w.nii", "d/sub-2/sub-2_T1w.nii"],
            "d/{id}/**/{id}_T1w.nii",
        ),
        (["a[1]", "a*"], ["[x]/a[1].nii", "[x]/a*.nii"], "[x]/{id}.nii"),
        (["A/1", "B/1"], ["A/1_x.nii", "B/1_x.nii"], "{id}_*.nii"),
    ],
)
def test_patterns_match_whole_ids(tmp_path, ids, files, pattern):
    assert located(tmp_path, ids, files, pattern) == (files, "")


def test_no_match_and_two_matches_are_listed(tmp_path):
    files = ["sub-10_a.nii", "sub-1b.nii", "HC3.nii", "sub-2_a.nii", "sub-2_b.nii"]
    found, problems = located(tmp_path, ["sub-1", "sub-2", "C3"], files, "*{id}*.nii")
    assert found == ["", "", ""]
    assert "'sub-1' (row 2), 'C3' (row 4)" in problems
    assert "sub-2_a.nii, sub-2_b.nii" in problems


def test_an_analyze_pair_and_its_sidecars_are_one_match(tmp_path):
    assert located(tmp_path, ["a"], ["a.hdr", "a.img", "a.json", "a.mat"], "{id}.*") == (["a.img"], "")


@pytest.mark.parametrize(
    "files",
    [
        ["a.img.gz", "a.hdr.gz"],
        ["a.IMG", "a.HDR", "a.MAT"],
        ["a.BRIK.gz", "a.HEAD"],
        ["a.REC", "a.PAR"],
        ["a.hdr"],
    ],
)
def test_other_pairs_are_one_match(tmp_path, files):
    assert located(tmp_path, ["a"], files, "{id}.*") == (files[:1], "")


def test_a_zipped_and_a_plain_file_are_rivals(tmp_path):
    assert "2 files match" in located(tmp_path, ["a"], ["a.nii", "a.nii.gz"], "{id}.*")[1]


def test_a_pattern_may_end_in_a_volume_number(tmp_path):
    assert located(tmp_path, ["a"], ["a_x.nii"], "{id}_*.nii,2") == (["a_x.nii,2"], "")


@pytest.mark.parametrize("pattern", ["d/{id}/anat/*.nii", r"d\{id}\**\{id}_*.nii", r"{folder}\d\*\*\{id}_*"])
def test_patterns_match_the_paths_that_windows_lists(tmp_path, monkeypatch, pattern):
    listing = glob.glob

    def as_on_windows(*arguments, **options):
        return [str(PureWindowsPath(file)) for file in listing(*arguments, **options)]

    monkeypatch.setattr(glob, "glob", as_on_windows)
    files = ["d/s1/anat/s1_gm.nii", "d/s10/anat/s10_gm.nii"]
    pattern = pattern.replace("{folder}", str(PureWindowsPath(tmp_path)))
    assert located(tmp_path, ["s1", "s10"], files, pattern) == (files, "")


@pytest.fixture
def cohort(tmp_path):
    table = scans(tmp_path)
    volumes = [nib.load(tmp_path / name).get_fdata() for name in table["image"]]
    save_volume(np.stack(volumes, axis=-1), tmp_path / "all.nii")

    def read(table=table, **options):
        return read_study(write(table, tmp_path / "t.tsv"), target="group", positive="patient", **options)

    return table, read, np.reshape(volumes, (12, -1))


def test_a_column_a_pattern_and_a_4d_file_give_the_same_rows(cohort, tmp_path, monkeypatch):
    table, read, expected = cohort
    table = changed(table, 2, group="n/a")
    windows = table.assign(image=table["image"].str.replace("/", "\\")).rename(columns={"image": "File"})
    studies = [read(table), read(windows, images="file")]
    studies += [read(table, images=images) for images in ("vbm/{participant_id}_*.nii.gz", "all.nii")]
    monkeypatch.chdir(tmp_path / "vbm")
    studies += [read(table, images=images) for images in ("{participant_id}_gm.nii.gz", "../all.nii")]
    for study in studies:
        np.testing.assert_array_equal(study.dataset.matrix, np.delete(expected, 2, axis=0))


def test_a_row_that_is_left_out_needs_no_image(cohort):
    table, read, _ = cohort
    assert read(changed(table, 0, group="", image="gone.nii")).record.n_rows == 11


def test_faults_of_the_table_and_of_its_files_come_together(cohort):
    table, read, _ = cohort
    message = refusal(
        read,
        changed(changed(table, 0, age="89+", image="gone.nii"), 1, image=""),
        confounds="age",
        mask="lost.nii",
    )
    for part in ("89+", "gone.nii", "lost.nii", "names no file in row 3"):
        assert part in message


def test_files_are_never_matched_by_an_order_in_doubt(cohort):
    table, read, _ = cohort
    assert "never matched by their order" in refusal(read, images="vbm/*.nii.gz")
    assert "11 rows" in refusal(read, table[1:], images="all.nii")
    for name in ("volume", "Frame", "Volume index"):
        assert "Sort the table" in refusal(read, table.assign(**{name: range(12)})[::-1], images="all.nii")


def test_a_subject_repeated_only_in_file_names_stops_the_run(cohort, tmp_path):
    table, read, _ = cohort
    (tmp_path / table["image"][1]).rename(tmp_path / "sub-01_ses-2.nii.gz")
    table = changed(table, 1, image="sub-01_ses-2.nii.gz").drop(columns="participant_id")
    assert "named sub-01" in refusal(read, table)
    assert read(table, groups="none").record.n_units == 12
