import re
import shlex

import numpy as np
import pandas as pd
import pytest

from neuroprct import evaluate, predict
from neuroprct.inputs.array_study import prepare_study
from neuroprct.inputs.table_study import read_study
from neuroprct.inputs.tables.missing_codes import coded_confound, coded_features
from tests.studies import changed, refusal, samples, write

TABLE = samples(p=8)
FEATURES = [f"M{number}" for number in range(1, 9)]
TABLE[FEATURES] = (2.5 + TABLE[FEATURES] / 10).round(2)
Y = np.arange(20) % 2


def read(folder, table, **options):
    path = write(table, folder / "t.tsv")
    return read_study(path, target="group", positive="patient", features="M*", **options)


def codes_in(matrix):
    return list(coded_features(matrix, np.ones(len(matrix), bool)))


@pytest.mark.parametrize("columns", [FEATURES[:1], FEATURES[:2], FEATURES], ids=["one", "two", "all"])
@pytest.mark.parametrize("code", [-9999, -999.9, -99, -3, -1, 999, 9999, -5000])
def test_a_code_in_features_is_named_with_two_ways_out_that_work(tmp_path, code, columns):
    table = TABLE.copy()
    for row, column in enumerate(columns):
        table.loc[row, column] = code
    message = refusal(read, tmp_path, table)
    advice = re.search("missing with (.*) or, if it is real, keep it with (.*)[.]", message).groups()
    mark, keep = (shlex.split(options)[1::2] for options in advice)
    marked = read(tmp_path, table, recode=mark).dataset.matrix
    np.testing.assert_array_equal(marked, table[FEATURES].replace(code, np.nan))
    if code == -1:  # near enough to the others to pass for a measurement
        np.testing.assert_array_equal(read(tmp_path, table, recode=keep).dataset.matrix, table[FEATURES])


@pytest.mark.parametrize("form", [pd.DataFrame, np.array, np.float32])
@pytest.mark.parametrize("code", [-9999, -999.9, -1, 999])
def test_arrays_are_checked_too_but_only_in_the_rows_used(form, code):
    data = form(changed(TABLE, 3, M2=code)[FEATURES].astype(float))
    message = refusal(prepare_study, data, Y)
    assert message.startswith(f"{code} looks like a code")
    assert "in row 3." in message
    assert prepare_study(data, np.where(np.arange(20) == 3, np.nan, Y)).record.n_rows == 19


def test_new_rows_are_checked_in_the_features_that_the_model_takes():
    results = evaluate(
        TABLE[FEATURES], Y, methods="none", classifiers="lda", cv="4", permutations=0, n_jobs=1
    )
    assert "-9999 looks like" in refusal(predict, results, TABLE[FEATURES][:1].assign(M2=-9999))
    assert len(predict(results, TABLE.assign(unused=-9999)).predictions) == 20


def test_with_no_row_left_the_cause_is_named(tmp_path):
    assert "patient is not among the labels" in refusal(read, tmp_path, TABLE.assign(group=""))
    assert "leaves no rows" in refusal(read, tmp_path, TABLE, where="age > 200")


def test_several_codes_do_not_hide_each_other():
    column = np.array([*np.linspace(20, 80, 30), -9999, -8888, 9999, -1, -3])
    assert codes_in(column[:, None]) == [-9999, -8888, -3, -1, 9999]
    assert coded_confound(column).tolist() == [False] * 30 + [True] * 5


@pytest.mark.parametrize(
    ("values", "last_is_code"),
    [
        ([*range(20, 80, 3), -3], True),
        ([*[1, 2, 3, 4, 5] * 4, -1], True),
        ([*[0, 1] * 10, -9], True),
        ([*range(18, 35), 99], True),
        ([*range(40, 95, 3), 99], False),
        ([*range(200, 900, 30), 999], False),
        ([*[0, 1, 2, 3] * 5, -1], False),
        ([*[0, 0, 1, 2] * 5, -2], False),
        ([*[-1, 1] * 10, -1], False),
        ([*[-3, -1, 1, 3] * 5, -3], False),
        ([*range(60, 100, 2), -100], False),
    ],
)
def test_a_confounds_value_is_judged_by_the_rest_of_its_column(values, last_is_code):
    assert coded_confound(np.array(values, float)).tolist() == [False] * (len(values) - 1) + [last_is_code]


def test_a_confound_that_is_recoded_to_itself_is_taken_as_real(tmp_path):
    table = changed(TABLE, 2, age=-3)
    assert "recode it to itself" in refusal(read, tmp_path, table, confounds="age")
    assert read(tmp_path, table, confounds="age", recode="age:-3=-3").confounds[2, 0] == -3


def test_whole_numbers_with_long_tails_hold_no_codes_until_one_is_put_in():
    random = np.random.default_rng(0)
    counts = random.lognormal(random.uniform(0, 6, 5000), 1.5, (20, 5000)).round()
    differences = random.normal(random.uniform(0, 300, 5000), 60, (20, 5000)).round()
    near_zero = random.normal(3, 2, (20, 5000))
    for matrix in counts, differences, near_zero.round(), near_zero.round(1):
        assert codes_in(matrix) == []
        matrix[:3, 7] = -9999
        assert codes_in(matrix) == [-9999]


@pytest.mark.parametrize("name", ["tables/leukemia.csv", "tables/gastric.csv", "abide/features.tsv"])
def test_published_features_hold_no_codes(real_data, name):
    table = pd.read_csv(real_data / name, sep="," if name.endswith("csv") else "\t")
    matrix = table.select_dtypes("number").to_numpy(float)
    assert codes_in(matrix) == codes_in(matrix[:20]) == codes_in(matrix[:1]) == []
