"""Arguments as MATLAB users have them, and what they are told when one is wrong."""

import inspect
import io
import re
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat, savemat

from neuroprct import InputError, toolbox
from tests import oracle
from tests.cohorts import planted
from tests.toolbox.calls import LOO_CALLS, B, assert_same

SAMPLE = planted()
X, Y = SAMPLE.X, SAMPLE.y.astype(int)
names = pytest.mark.parametrize("name", LOO_CALLS)

SYNTAX = {
    "classif_isPCA_loo": ("effic class_ gis", "X y pat classif loo m"),
    "classif_pLDA_loo": ("effic class_ gis nit fsel nsel", "X y pat classif loo thresh lam prob B"),
    "classif_pLR_loo": ("effic class_ gis fsel nsel", "X y pat classif loo lam prob B"),
    "classif_Ttest_loo": ("effic class_ gis fsel", "X y pat classif alpha loo"),
    "classif_Ttest_nsel_loo": ("effic class_ gis fsel", "X y pat classif nsel loo"),
    "classif_TtestFDR_loo": ("effic class_ gis fsel", "X y pat classif alpha loo"),
    "classifiers": ("", "Xtest Xtrain ytrain classif"),
    "cperformance": ("", "class_ gis pat"),
    "isPCA_eig": ("V pvar", "Xc m"),
    "isPCA_reduc": ("Xred pvar Xmean V", "X m"),
    "mcnemar": ("", "class2 gis"),
    "pLDA": ("v niters", "m1 m2 s lam thresh"),
    "pLR": ("", "X y lam"),
    "stability_pLDA": ("perc nit", "X y B lam thresh"),
    "stability_pLR": ("", "X y B lam"),
}
GOOD = {
    "X": X, "y": Y, "pat": 1, "classif": [1, 2], "loo": 0, "m": 2, "thresh": 1e-7, "lam": 0.4, "prob": 0.6,
    "B": B, "alpha": 0.2, "nsel": 5, "Xtest": X[:3], "Xtrain": X, "ytrain": Y, "class_": [Y], "gis": Y,
    "class2": [Y, Y[::-1]], "Xc": X - X.mean(axis=0), "m1": X[0], "m2": X[1], "s": X.var(axis=0),
}  # fmt: skip


def call(function, values=GOOD, **changes):
    return getattr(toolbox, function)(*((values | changes)[name] for name in SYNTAX[function][1].split()))


def through_matlab(values, **options):
    file = io.BytesIO()
    savemat(file, values, **options)
    file.seek(0)
    return loadmat(file)


def with_cell(values, cell):
    values = np.array(values, float)
    values.flat[3] = cell
    return values


def advised(warning):
    return list(map(float, re.search(r"from about (\S+) to (\S+?)\.(?: |$)", str(warning.message)).groups()))


def test_the_toolbox_is_reached_from_the_package():
    subprocess.run([sys.executable, "-c", "import neuroprct; neuroprct.toolbox.mcnemar"], check=True)
    assert sorted(toolbox.__all__) == sorted(SYNTAX)


@pytest.mark.filterwarnings("ignore:.*everything")
@pytest.mark.parametrize("function", SYNTAX)
def test_the_order_is_the_manuals(function):
    outputs, inputs = SYNTAX[function]
    parameters = inspect.signature(getattr(toolbox, function)).parameters.values()
    assert [each.name for each in parameters if each.kind != each.KEYWORD_ONLY] == inputs.split()
    assert list(getattr(call(function), "_fields", ())) == outputs.split()


@pytest.mark.filterwarnings("ignore:.*everything")
@pytest.mark.parametrize("vectors", ["row", "column"])
@pytest.mark.parametrize("function", SYNTAX)
def test_variables_of_a_mat_file(function, vectors):
    loaded = through_matlab({name: np.array(value, float) for name, value in GOOD.items()}, oned_as=vectors)
    assert loaded["B"].shape == (1, 1)
    outputs = [
        each if isinstance(each, tuple) else [each] for each in (call(function, loaded), call(function))
    ]
    for ours, expected in zip(*outputs, strict=True):
        assert np.shape(ours) == np.shape(expected)
        np.testing.assert_allclose(ours, expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["cells", "characters"])
def test_text_identifiers_of_a_mat_file(kind):
    words = np.where(Y, "AD", "control")
    padded = np.strings.ljust(words, 7)
    loaded = through_matlab({"y": words.astype(object) if kind == "cells" else padded, "pat": "AD"})
    result, plain = LOO_CALLS["Ttest"](X, loaded["y"], loaded["pat"]), LOO_CALLS["Ttest"](X, Y, 1)
    np.testing.assert_array_equal(result.class_, np.where(plain.class_, "AD", "control"))
    np.testing.assert_array_equal(result.effic, plain.effic)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical])
@pytest.mark.parametrize(
    ("pat", "other"), [(1, 2), (2, 1), (-1, 1), (0.5, 0.25), ("None", "nan"), (False, True)]
)
def test_any_two_identifiers(pat, other, container):
    plain = LOO_CALLS["pLR"](X, Y, 1)
    result = LOO_CALLS["pLR"](pd.DataFrame(X), container([pat if each else other for each in Y]), pat)
    assert_same(
        result, plain._replace(class_=np.where(plain.class_, pat, other), gis=np.where(Y, pat, other))
    )


def test_a_single_precision_prob_needs_no_extra_vote():
    assert_same(call("classif_pLDA_loo", prob=np.float32(0.6)), call("classif_pLDA_loo", prob=0.6))


def test_small_integers_do_not_wrap_round():
    v = toolbox.pLDA(np.uint8([1, 9, 3]), np.uint8([5, 2, 3]), np.uint8([1, 1, 1]), 1, 1e-7).v
    np.testing.assert_array_equal(np.sign(v), [-1, 1, 0])


@names
def test_rows_of_votes_follow_classif(name):
    weak = planted(30, 20, effect=0.6, n_planted=20, seed=1)
    with warnings.catch_warnings(action="ignore"):
        both, turned, alone = (
            LOO_CALLS[name](weak.X, weak.y, True, each).class_ for each in ([1, 2], [2, 1], 2)
        )
    assert (both[0] != both[1]).any()
    np.testing.assert_array_equal(turned, both[::-1])
    np.testing.assert_array_equal(alone, both[1:], strict=True)


def test_one_test_subject_may_be_any_vector():
    expected = toolbox.classifiers(X[:5], X[5:], Y[5:], [1, 2])[:, :1]
    for subject in X[0], X[:1], X[:1].T, list(X[0]):
        np.testing.assert_array_equal(
            toolbox.classifiers(subject, X[5:], Y[5:], [1, 2]), expected, strict=True
        )
    assert toolbox.classifiers(X[:5, 0], X[5:, :1], Y[5:], 1).shape == (1, 5)


def test_votes_may_be_stacked_from_two_calls():
    first, second = (LOO_CALLS[name](X, Y, 1, 1).class_ for name in ("Ttest", "isPCA"))
    assert toolbox.mcnemar([first, second], Y) == toolbox.mcnemar(np.vstack([first, second]), Y)


BAD = [
    ("X", X.T, r"X has the shape \(60, 24\), but y has 24 .* Transpose it"),
    ("X", X[None], r"X: .*rows x features"),
    ("X", X[:, :0], r"X: .*\(24, 0\)"),
    ("X", X.astype(str), "X: .*real numbers"),
    ("X", with_cell(X, np.nan), "X has NaN or infinite values: 1, the first in row 0, column 3"),
    ("X", with_cell(X, -np.inf), "X has NaN or infinite"),
    ("y", Y[1:], "y has 23 identifiers"),
    ("y", Y.reshape(2, 12), r"y must be a row or column vector; it has the shape \(2, 12\)"),
    ("y", np.ones(24, int), "y must hold two groups, but has 1: 24 of 1"),
    ("y", np.arange(24) % 3, "y must hold two groups, but has 3: 8 of 0, 8 of 1, 8 of 2"),
    ("y", with_cell(Y, np.nan), "y has no identifier at position 3"),
    ("y", ["a"] * 12 + [np.nan] * 12, "y has no identifier at position 12"),
    ("y", pd.array(["a", "b"] * 11 + [None] * 2, "string"), "y has no identifier at position 22"),
    ("pat", 2, "pat must be .* 0 or 1; got 2"),
    ("pat", "1", "pat must be .*; got '1'"),
    ("pat", [0, 1], "pat must be"),
    ("classif", [1, 3], "classif must be 1 or 2; got 3. 1 is diagonal LDA"),
    ("classif", [], "classif must be a row or column vector"),
    ("loo", 0.05, "loo must be 0 or 1"),
    ("m", 23, "m = 23 would discard every component"),
    ("m", -23, "m = -23 would discard every component"),
    ("m", 1.5, "m must be a whole number"),
    ("m", [1, 2], "m must be a single number"),
    ("lam", -1, "lam must be a number at least 0"),
    ("lam", [0.3, np.nan], "lam must be a number .*nan"),
    ("lam", np.ones((2, 2)), "lam must be a row or column vector"),
    ("prob", 99, "prob must be a number above 0 and at most 1"),
    ("thresh", 0, "thresh must be a number above 0"),
    ("B", 0, "B must be a whole number, 1 or more"),
    ("B", None, "B must be a whole number"),
    ("alpha", 5, "alpha must be a number above 0 and at most 1"),
    ("nsel", 61, "nsel is 61, but X has only 60 features"),
    ("nsel", 0, "nsel must be a whole number, 1 or more"),
    ("Xtest", X[:, 1:], r"Xtest has the shape \(24, 59\), but .* 60 features"),
    ("Xtest", X[0, 1:], r"Xtest has the shape \(59,\)"),
    ("Xtest", with_cell(X, np.nan), "Xtest has NaN"),
    ("Xtrain", with_cell(X, np.nan), "Xtrain has NaN"),
    ("ytrain", np.zeros(24), "ytrain must hold two groups"),
    ("Xc", X + 1, "Xc is not centred"),
    ("Xc", X[:1], "Xc needs a row for each of two or more"),
    ("class_", np.array([Y, Y]).T, r"class_ has the shape \(24, 2\)"),
    ("class_", [Y + 1], "class_ and gis must use the same two"),
    ("class_", [with_cell(Y, np.nan)], "class_ has no identifier at position 3"),
    ("class2", [Y, Y, Y], "class2 must hold the votes of exactly two"),
    ("class2", [Y, Y[1:]], "class2 has entries of different lengths"),
    ("gis", Y[1:], "23 subjects in gis"),
    ("m1", X[0, 1:], "m1, m2 and s .* 59, 60 and 60"),
    ("m2", with_cell(X[1], np.nan), "m2 has NaN"),
    ("s", with_cell(X[0] ** 2, -1), "s holds variances, but is -1 at position 3"),
]


@pytest.mark.parametrize(("argument", "value", "message"), BAD, ids=[case[0] for case in BAD])
def test_a_bad_argument_is_named_by_every_function_that_takes_it(argument, value, message):
    takers = [function for function, (_, inputs) in SYNTAX.items() if argument in inputs.split()]
    # Without y, a transposed X is as good as any.
    takers = [each for each in takers if "Transpose" not in message or each != "isPCA_reduc"]
    assert takers
    for function in takers:
        with pytest.raises(InputError, match=message):
            call(function, **{argument: value})


def test_leaving_one_out_costs_a_component():
    assert toolbox.classif_isPCA_loo(X, Y, 1, 1, 0, 21).class_.shape == (1, 24)
    with pytest.raises(InputError, match="Choose m from -21 to 21"):
        toolbox.classif_isPCA_loo(X, Y, 1, 1, 0, 22)


@pytest.mark.parametrize(
    ("function", "least"), [("classif_pLR_loo", 4), ("stability_pLDA", 4), ("classif_Ttest_loo", 2)]
)
def test_small_groups(function, least):
    with warnings.catch_warnings(action="ignore"):
        call(function, y=np.arange(24) < least)
    with pytest.raises(InputError, match=f"y must have at least {least} subjects in each group"):
        call(function, y=np.arange(24) < least - 1)


@names
def test_only_the_biased_scheme_warns(name):
    with warnings.catch_warnings(action="error"):
        LOO_CALLS[name](X, Y, 1)
    with pytest.warns(UserWarning, match=r"loo=1 .* biased") as caught:
        LOO_CALLS[name](X, Y, 1, loo=1)
    assert [warning.filename.endswith("calls.py") for warning in caught] == [True]


@pytest.mark.parametrize("background", [0, 200])
@pytest.mark.parametrize(("lam", "outcome"), [(1e-4, "everything"), (1e4, "nothing")])
@pytest.mark.parametrize("function", [name for name in SYNTAX if "lam" in SYNTAX[name][1]])
def test_a_useless_lam_is_answered_with_a_range_that_works(function, lam, outcome, background):
    padded = np.hstack([planted(effect=2).X, np.zeros((24, background))])
    m1, m2, within, _ = oracle.class_statistics(padded, SAMPLE.y)
    values = GOOD | {"X": padded, "m1": m1, "m2": m2, "s": within}
    with pytest.warns(UserWarning, match=f"lam = {lam:g} selects .*{outcome}") as caught:
        call(function, values, lam=lam)
    (warning,) = caught
    assert warning.filename == __file__
    with warnings.catch_warnings(action="error"):
        call(function, values, lam=advised(warning))


@pytest.mark.parametrize("prob", [0.5, 0.9])
@pytest.mark.parametrize("function", ["classif_pLDA_loo", "classif_pLR_loo"])
def test_the_advised_range_suits_many_features_too(function, prob):
    values = GOOD | {"X": planted(p=2000, n_planted=50).X, "prob": prob, "B": 30, "classif": 1}
    with pytest.warns(UserWarning, match="selects nothing") as caught:
        call(function, values, lam=1e4)
    nsel = call(function, values, lam=advised(caught[0])).nsel
    assert nsel.min() > 0
    assert nsel.max() < 1500


def test_where_prob_is_to_blame_the_advice_says_so():
    # Most half-samples select the one feature, but among 2,000 some do not.
    with pytest.warns(UserWarning, match="no feature is stable enough for prob = 1"):
        call("classif_pLR_loo", X=planted(effect=0.6).X[:, :1], lam=0.5, prob=1, B=2000, classif=1)


def test_empty_folds_are_announced_and_still_vote():
    with pytest.warns(UserWarning, match="24 of 24 folds selected no feature"):
        result = call("classif_Ttest_loo", alpha=1e-12)
    assert not result.fsel.any()
    np.testing.assert_array_equal(result.class_, call("classif_Ttest_nsel_loo", nsel=1).class_)


@names
@pytest.mark.parametrize("terminal", [True, False])
def test_the_waitbar_shows_on_a_terminal_only(name, terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    LOO_CALLS[name](X, Y, 1)
    assert ("Classifying 24 subjects" in stream.getvalue()) == terminal == bool(stream.getvalue())
