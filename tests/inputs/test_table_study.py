import json
import re
import shlex

import numpy as np
import pytest

from neuroprct.inputs.study import StudyRecord
from neuroprct.inputs.table_study import read_study
from tests.studies import changed, refusal, samples, write

TABLE = samples()
ANONYMOUS = TABLE.drop(columns="participant_id")


@pytest.fixture
def read(tmp_path):
    def read(table=TABLE, **options):
        defaults = {"target": "group", "positive": "patient", "features": "M*"}
        return read_study(write(table, tmp_path / "t.tsv"), **defaults | options)

    return read


def test_rows_without_a_label_are_left_out_and_named(read):
    study = read(changed(changed(TABLE, 0, group="n/a"), 3, group=""))
    assert study.record.left_out == [
        {"row": 2, "id": "sub-01", "label": "n/a", "reason": "no label"},
        {"row": 5, "id": "sub-04", "label": "", "reason": "no label"},
    ]
    np.testing.assert_array_equal(study.dataset.matrix, TABLE.drop([0, 3]).filter(like="M"))


@pytest.mark.parametrize("word", ["NA", "None"])
def test_a_label_that_looks_missing_can_be_chosen(read, word):
    table = changed(TABLE.replace({"control": word}), 0, group="n/a")
    assert f"--negative {word}" in refusal(read, table)
    assert read(table, negative=word).record.rows_by_class == (10, 9)
    assert read(table, positive=word).record.labels == ("patient", word)


@pytest.mark.parametrize("labels", [("1", "0"), ("1.0", "0.0"), ("TRUE", "false")])
def test_positive_is_optional_for_truth_values(read, labels):
    table = TABLE.assign(group=list(labels) * 10)
    assert read(table, positive=None).y.tolist() == read(table, positive=1).y.tolist() == [True, False] * 10


def test_other_numbers_of_classes_are_refused_with_their_counts(read):
    three = changed(TABLE, 1, group="sibling")
    assert "'patient' (10), 'control' (9), 'sibling' (1)" in refusal(read, three)
    assert read(three, negative="control").record.left_out[0]["label"] == "sibling"
    assert "'patient' (20)" in refusal(read, TABLE.assign(group="patient"))
    assert "not among the labels" in refusal(read, positive="case")
    assert "both 'patient'" in refusal(read, negative="Patient")
    assert "--positive" in refusal(read, TABLE.assign(group=[1, 2] * 10), positive=None)


def test_ids_are_text(read):
    ids = ["007", "7", "1.1", "1.10", "Sub-a", "sub-A "] + [f"x{row}" for row in range(14)]
    study = read(TABLE.assign(participant_id=ids))
    assert study.groups[:6].tolist() == ["007", "7", "1.1", "1.10", "Sub-a", "Sub-a"]
    assert (study.record.n_units, study.record.n_paired_units) == (19, 1)
    assert "'participant_id' is missing in row 4" in refusal(read, changed(TABLE, 2, participant_id=""))


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        *(
            (name, range(10))
            for name in ("person", "Subject", "run", "subjID", "Patient No.", "ID", "IXI_ID")
        ),
        ("who", [f"P{number:03}" for number in range(10)]),
        ("Nachname", [f"Name {letter}" for letter in "abcdefghij"]),
    ],
)
def test_a_repeated_id_stops_the_run_to_ask(read, name, ids):
    table = ANONYMOUS.assign(**{name: np.repeat(ids, 2)})
    assert f"--groups {shlex.quote(name)}" in refusal(read, table)
    assert read(table, groups=name).record.n_units == read(table, sites=name).record.n_units == 10
    assert read(table, groups="none").groups is None


def test_ids_that_name_scans_do_not_split_their_participant(read):
    scans = [f"sub-{row // 2}_ses-{row % 2}" for row in range(20)]
    assert "each scan of sub-0 an id of its own" in refusal(read, TABLE.assign(participant_id=scans))
    assert read(TABLE.assign(participant_id=scans), groups="participant_id").record.n_units == 20
    assert "named sub-0" in refusal(read, ANONYMOUS.assign(scan=scans))
    assert read(TABLE.assign(participant_id=[f"sub-{row}_ses-1" for row in range(20)])).record.n_units == 20


@pytest.mark.parametrize(
    "forms",
    [
        "sub-{:03}_tp1 sub-{:03}_tp2",
        "OAS1_{:04}_MR1 OAS1_{:04}_MR2",
        "OAS3{0:04}_MR_d00{0}1 OAS3{0:04}_MR_d12{0}9",
        "P{:02}_visit1 P{:02}_visit2",
        "s{:02} s{:02}-rescan",
        "pre_P{:02} post_P{:02}",
        "P{:02}V1 P{:02}V2",
        "{:03}a {:03}b",
        "P{:02}_1 P{:02}_2",
        "P{:02}_on P{:02}_off",
        "P{0:02}_2019031{0} P{0:02}_2021-04-2{0}",
    ],
)
def test_a_stem_with_a_scans_suffix_stops_the_run_to_ask(read, forms):
    scans = [form.format(person) for person in range(10) for form in forms.split()]
    assert "an id of its own" in refusal(read, TABLE.assign(participant_id=scans))
    assert "--groups" in refusal(read, ANONYMOUS.assign(subject=scans))


@pytest.mark.parametrize("again", ["sub-03_rescan", "sub-03b", "sub-03_2"])
def test_one_repeat_scan_is_enough_to_ask(read, again):
    assert "each scan of sub-03 " in refusal(read, changed(TABLE, 9, participant_id=again))


@pytest.mark.parametrize(
    "form",
    [
        "site{letter}_{n:03}",
        "site{site}_{n}",
        "{site:02}_{n:02}",
        "G{site}_P{n}",
        "UM_{site}_00502{n:02}",
        "{letter}_scan{n:02}",
        "study{site}_MR_{n:03}",
        "{n:03}_site{letter}",
        "P{site}{n}_visit1",
    ],
)
def test_people_numbered_within_sites_are_not_taken_for_scans(read, form):
    ids = [form.format(site=site, letter="AB"[site], n=n) for site in range(2) for n in range(10)]
    assert read(TABLE.assign(participant_id=ids)).record.n_units == 20


@pytest.mark.parametrize(
    "name", ["Measure:volume", "Measure.mean", "rh.aparc.a2009s.area", "lh.Schaefer100.area", "IID"]
)
def test_other_programs_id_columns_are_not_features(read, name):
    ids = np.random.default_rng(0).choice(10**6, 20, replace=False)
    table = TABLE[["group", "M1"]].assign(**{name: ids, "lh_insula_area": ids[::-1], "lh.pole.volume": ids})
    assert read(table, features="*").dataset.space.feature_names == ["M1", "lh_insula_area", "lh.pole.volume"]


def test_serial_numbers_in_the_first_column_are_ids_under_any_name(read):
    table = TABLE[["M1", "M2", "group"]]
    serial = np.where(TABLE["group"] == "patient", 2000, 1000) + np.arange(20) // 2
    numbered = table.assign(Nummer=serial)[["Nummer", *table]]
    assert read(numbered, features="*").dataset.space.feature_names == ["M1", "M2"]
    ranks = table.assign(M1=table["M1"].rank(), M2=table["M2"].rank())
    assert read(ranks).dataset.space.feature_names == ["M1", "M2"]


def test_ordinary_columns_are_not_taken_for_repeated_ids(read):
    table = ANONYMOUS.assign(SEX_ID=[1, 2] * 10, patient=["yes", "no"] * 10, subject=range(20), site="A")
    assert read(table).groups is None


def test_a_unique_id_names_the_rows_in_any_order(read):
    table = ANONYMOUS.assign(Idx=range(20), SampleID=[f"s{row}" for row in range(20)])
    assert read(table[::-1]).dataset.row_names == table["SampleID"][::-1].tolist()


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ("M2:M4", "M2 M3 M4"),
        ("m*", "M1 M2 M3 M4 M5 M6"),
        ("9:", "M5 M6"),
        ("5:6", "M1 M2"),
        (["M6", "M[12]"], "M1 M2 M6"),
        ("M1,M3", "M1 M3"),
        ("*", "M1 M2 M3 M4 M5 M6"),
    ],
)
def test_features_by_glob_and_range(read, features, expected):
    study = read(features=features, confounds=["age", "sex"])
    assert study.dataset.space.feature_names == expected.split()
    np.testing.assert_array_equal(study.dataset.matrix, TABLE[expected.split()])


def test_ids_labels_and_lookalikes_never_become_features(read):
    table = TABLE.filter(like="M").assign(group=[1, 0] * 10, subject=range(20), centre=[1, 1, 2, 2] * 5)
    assert read(table, positive=1, features="1:", sites="centre").dataset.space.n_features == 6
    assert "mmse" in refusal(read, TABLE.assign(mmse=range(20)))
    assert "--features" in refusal(read, features=None)
    assert "from 1 to 10" in refusal(read, features="0:")


def test_missing_features_are_counted_and_stray_ones_refused(read):
    study = read(changed(TABLE, 4, M1="", M2="NA", M3="n/a"))
    assert np.isnan(study.dataset.matrix[4, :3]).all()
    assert study.record.facts["missing_cells"] == 3
    assert "'M2' is not a number in row 6: '<LOD'" in refusal(read, changed(TABLE, 4, M2="<LOD"))


def test_a_row_without_features_is_named_as_the_spreadsheet_numbers_it(read):
    table = changed(changed(TABLE, 0, group=""), 4, M1="", M2="")
    assert "Every feature is missing in row 6." in refusal(read, table, features="M1:M2")


def test_confound_terms(read):
    table = TABLE.assign(site=[1, 2, 3, "1.0"] * 5, drug=["None", "lithium"] * 10)
    study = read(table, confounds=["Age", "log(age)", "sex", "C(site)", "drug"])
    female, site, treated = TABLE["sex"] == "F", np.eye(3)[[0, 1, 2, 0] * 5], np.arange(20) % 2
    expected = [TABLE["age"], np.log(TABLE["age"]), female, ~female, site, treated, 1 - treated]
    np.testing.assert_allclose(study.confounds, np.column_stack(expected).astype(float))
    kinds = [term.kind for term in study.record.confound_coding]
    assert kinds == ["number", "log", "category", "category", "category"]
    assert len(study.record.confound_columns) == 9
    assert any("C(site)" in note for note in read(table, confounds="site").record.notes)


@pytest.mark.parametrize("cell", ["89+", "-9999", "999", "-1", "", "n/a", "about 40", "<=5", "it's 40"])
def test_a_stray_confound_cell_is_named_with_advice_that_works(read, cell):
    table = changed(TABLE, 5, age=cell)
    message = refusal(read, table, confounds="age")
    assert "'age', row 7" in message
    recode, where = map(
        shlex.split, re.search("--recode (.*), or leave out with --where (.*)[.]", message).groups()
    )
    assert read(table, confounds="age", recode=recode[0].replace("NUMBER", "50")).confounds[5, 0] == 50
    assert [row["id"] for row in read(table, confounds="age", where=where).record.left_out] == ["sub-06"]
    assert read(changed(table, 5, group=""), confounds="age").record.n_rows == 19


@pytest.mark.parametrize(
    ("table", "term", "message"),
    [
        (TABLE.assign(age=["30 y", "40 y"] * 10), "age", "without units"),
        (changed(TABLE, 0, age=0), "log(age)", "row 2: '0' has no logarithm"),
        (changed(TABLE, 0, sex=""), "sex", "row 2: a blank is missing"),
        (TABLE, "participant_id", "20 categories"),
        (TABLE, "C(Group)", "is the target"),
        (TABLE, "agee", "Did you mean 'age'"),
    ],
)
def test_confounds_that_cannot_work(read, table, term, message):
    assert message in refusal(read, table, confounds=[term])


def test_a_plausible_value_is_not_taken_for_a_missing_code(read):
    assert (
        read(changed(TABLE, 0, age=99, M1=-1), features="M2:", confounds=["age", "M1"]).confounds[0, 0] == 99
    )


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("age >= 40", "age >= 40"),
        ("AGE<60 and sex=f", "age < 60 and sex == 'F'"),
        ("sex == 'M' or age > 30 and age < 70", "sex == 'M' or age > 30 and age < 70"),
        ("(sex == M | age > 30) & not M1 < -1", "(sex == 'M' or age > 30) and not M1 < -1"),
        ("participant_id not in (sub-01, 'sub-10')", "participant_id not in ['sub-01', 'sub-10']"),
        (["age > 25", "`sex` in [F]"], "age > 25 and sex == 'F'"),
    ],
)
def test_where_agrees_with_pandas(read, where, query):
    assert read(where=where).groups.tolist() == TABLE.query(query)["participant_id"].tolist()


@pytest.mark.parametrize(
    "where",
    [
        "age >",
        "age",
        "(age > 1",
        "1 < age < 5",
        "age + 1 > 2",
        "sex > F",
        "sex != X",
        "age > 500",
        "(" * 2000,
    ],
)
def test_where_refuses_what_it_cannot_honour(read, where):
    assert "--where" in refusal(read, where=where)


def test_where_is_never_run_as_code(read, tmp_path):
    assert "--where" in refusal(read, where=f"open({str(tmp_path / 'ran')!r}, 'w') == 1")
    assert not (tmp_path / "ran").exists()


def test_where_does_not_drop_a_stray_cell_in_silence(read):
    table = changed(TABLE, 0, age="89+")
    assert "--recode age:89+=" in refusal(read, table, where="age > 18")
    assert read(table, where="age != 89+ and age > 18").record.n_rows == 19


def test_recode_merges_and_swaps(read):
    assert read(changed(TABLE, 0, group="MCI"), recode="group:mci=patient").record.rows_by_class == (10, 10)
    assert read(recode=["group:patient=control", "group:control=patient"]).y.tolist() == [False, True] * 10
    assert "no cell of 'group'" in refusal(read, recode="group:MCI=patient")
    assert "COLUMN:OLD=NEW" in refusal(read, recode="group=patient")


def test_standardising_uses_the_rows_that_are_then_dropped(read):
    table = changed(TABLE.assign(run=np.repeat([1, 2], 10)), [0, 15], group="rest")
    study = read(table, negative="control", standardize_within="run")
    runs = TABLE.filter(like="M").groupby(np.repeat([1, 2], 10))
    expected = runs.transform(lambda column: column - column.mean()) / runs.transform("std")
    scale = study.dataset.matrix / expected.drop([0, 15]).to_numpy()
    np.testing.assert_allclose(scale, scale[0, 0], rtol=1e-3)


def test_every_problem_is_reported_at_once(read):
    table = changed(changed(TABLE, 0, age="89+", participant_id=""), 1, M3="high")
    message = refusal(read, table, confounds=["age", "iq"], where="site == A", check=lambda *_: ["Too few."])
    for part in ("'89+'", "'participant_id' is missing", "'high'", "'iq'", "'site'", "Too few."):
        assert part in message


def test_the_record_survives_json(read):
    record = read(changed(TABLE, 0, group=""), confounds=["log(age)", "sex"], where="age > 21").record
    assert StudyRecord.from_json(json.loads(json.dumps(record.to_json()))) == record
    assert len(record.files[0]["sha256"]) == 64


def test_the_stroke_cohorts_ages_are_not_made_into_categories(real_data):
    options = {"target": "group", "positive": "nihss_ge5", "features": "lesion_voxels", "confounds": ["age"]}
    path = real_data / "stroke" / "participants.tsv"
    assert "--recode age:89+=" in refusal(read_study, path, **options)
    assert (read_study(path, **options, recode="age:89+=90").confounds == 90).sum() == 38
