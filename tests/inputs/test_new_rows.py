import numpy as np
import pandas as pd

from neuroprct.inputs import new_rows
from neuroprct.inputs.array_study import prepare_study
from neuroprct.inputs.tables.features import find_features
from neuroprct.inputs.tables.reading import read_table
from tests.studies import refusal, samples, write


def test_one_column_never_stands_for_two_features(tmp_path):
    table = read_table(write(pd.DataFrame({"Cat": [1], "tp53": [2]}), tmp_path / "t.csv"))
    assert find_features(table, ["TP53", "Cat"]) == [1, 0]
    assert "trained on: CAT." in refusal(find_features, table, ["Cat", "CAT"])


def test_a_true_or_false_confound_may_come_back_as_1_or_0():
    data, smoker = samples().filter(like="M"), np.arange(20) % 3 == 0
    study = prepare_study(data, np.arange(20) % 2, confounds={"smoker": smoker})
    roster = new_rows.from_values(study.record, data, {}, {"smoker": smoker.astype(int)})
    np.testing.assert_array_equal(roster.confounds, np.column_stack([~smoker, smoker]))
