import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import f_classif
from sklearn.svm import SVC

from neuroprct import evaluate
from neuroprct.core.json_values import json_value


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({0: np.float32(0.5), "b": (np.int64(1), np.True_, None)}, {"0": 0.5, "b": [1, True, None]}),
        ([np.nan, np.inf, np.float32("-inf")], [None, "inf", "-inf"]),
        (Path("mask.nii"), "mask.nii"),
        (np.zeros((2, 3)), "array of shape (2, 3)"),
        ([SVC(C=2), SVC, f_classif], ["SVC(C=2)", "SVC", "f_classif"]),
        (object(), "(object in memory)"),
    ],
)
def test_values_become_strict_json(value, expected):
    assert json.loads(json.dumps(json_value(value), allow_nan=False)) == expected


def test_what_stands_in_for_an_object_is_converted_too():
    assert json_value({"a": np.array([1, np.nan])}, np.ndarray.tolist) == {"a": [1, None]}


@pytest.mark.parametrize(
    ("labels", "recorded"),
    [
        ([3, 7], (3, 7)),
        ([b"a", b"b"], ("a", "b")),
        ([0.5, 1.5], (0.5, 1.5)),
        ([(0, 1), (1, 0)], ("(0, 1)", "(1, 0)")),
    ],
)
def test_labels_keep_their_type_where_json_has_it(labels, recorded):
    X = np.random.default_rng(0).normal(size=(12, 3))
    results = evaluate(X, pd.Series(labels * 6), positive=labels[1], methods="none", classifiers="lda")
    assert results.record.labels == recorded
    assert type(results.record.labels[0]) is type(recorded[0])
