import numpy as np
import pandas as pd
import pytest

from neuroprct import evaluate, predict, predict_table
from neuroprct.inputs import new_rows
from neuroprct.inputs.array_study import prepare_study
from neuroprct.inputs.tables.features import find_features
from neuroprct.inputs.tables.reading import read_table
from tests.studies import refusal, samples, write


def test_one_column_never_stands_for_two_features(tmp_path):
    table = read_table(write(pd.DataFrame({"Cat": [1], "tp53": [2]}), tmp_path / "t.csv"))
    assert find_features(table, ["TP53", "Cat"]) == [1, 0]
    assert "trained on: CAT." in refusal(find_features, table, ["Cat", "CAT"])


@pytest.mark.parametrize("respell", [str.upper, lambda name: name.replace("-", ".")], ids=["case", "by R"])
def test_features_are_found_in_another_case_or_spacing(tmp_path, respell):
    old, new = (samples(seed=seed).filter(like="M").add_prefix("Left-") for seed in (0, 1))
    options = {"methods": "none", "classifiers": "lda", "cv": "4", "permutations": 0, "n_jobs": 1}
    results = evaluate(old, np.arange(20) % 2, **options)
    respelt = new.rename(columns=respell).iloc[:, ::-1]
    expected = predict(results, new).predictions["decision"]
    for found in predict(results, respelt), predict_table(results, write(respelt, tmp_path / "t.csv")):
        np.testing.assert_allclose(found.predictions["decision"], expected)


def test_a_true_or_false_confound_may_come_back_as_1_or_0():
    data, smoker = samples().filter(like="M"), np.arange(20) % 3 == 0
    study = prepare_study(data, np.arange(20) % 2, confounds={"smoker": smoker})
    study_rows, _ = new_rows.from_values(
        study.record, None, data, None, confounds={"smoker": smoker.astype(int)}
    )
    np.testing.assert_array_equal(study_rows.confounds, np.column_stack([~smoker, smoker]))
