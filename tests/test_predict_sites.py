"""Predicting with a model that removes the differences between sites."""

import numpy as np
import pandas as pd
import pytest

from neuroprct import InputError, evaluate, load_results, predict
from neuroprct.cli import main
from tests.cohorts import several_sites

PLAIN = {"methods": "none", "classifiers": "lda", "balance": False, "n_jobs": 1}
SAMPLE = several_sites()
X, Y, SITE = SAMPLE.X, SAMPLE.y, SAMPLE.sites
AGE = pd.DataFrame({"linear(age)": SAMPLE.confounds[:, 0]})
OLD, NEW = np.arange(12, 48), np.arange(12)
KINDS = pytest.mark.parametrize("harmonize", [None, "combat"], ids=["means", "combat"])


def decisions(found):
    return found.predictions.query("method == 'none'")["decision"].to_numpy()


def trained(harmonize, rows=OLD, data=X):
    given = {"site": SITE[rows], "confounds": AGE.iloc[rows], "harmonize": harmonize}
    return evaluate(data[rows], Y[rows], cv=3, **given, **PLAIN)


def applied(results, rows=NEW, data=X, y=None, **options):
    return predict(results, data[rows], y, **{"site": SITE[rows], "confounds": AGE.iloc[rows]} | options)


@KINDS
@pytest.mark.parametrize("gaps", [False, True], ids=["complete", "missing cells"])
@pytest.mark.parametrize("test", [NEW, np.r_[0:2, 14:16, 40:44]], ids=["new site", "known sites"])
def test_a_model_decides_as_a_fold_of_the_same_rows(harmonize, test, gaps):
    data = np.where(gaps & (np.random.default_rng(0).random(X.shape) < 0.05), np.nan, X)
    train = np.setdiff1d(np.arange(48), test)
    fold = evaluate(data, Y, site=SITE, confounds=AGE, harmonize=harmonize, cv=[(train, test)], **PLAIN)
    found = applied(trained(harmonize, train, data), test, data, new_site="estimate")
    np.testing.assert_allclose(decisions(found), decisions(fold), atol=1e-8)
    assert found.predictions["site"].tolist() == SITE[test].tolist()
    assert ("depends on the other rows" in found.summary()) == (test is NEW)


@KINDS
def test_a_new_site_stops_and_asks(harmonize):
    results = trained(harmonize)
    with pytest.raises(InputError, match=r"did not see: 'a' \(12\).*new_site='estimate'.*new_site='as-is'"):
        applied(results)
    with pytest.raises(InputError, match="needs 10 rows or more, and it has 9"):
        applied(results, NEW[:9], new_site="estimate")
    with pytest.raises(InputError, match="all of one class"):
        applied(results, y=[True] * 12, new_site="estimate")
    with pytest.raises(InputError, match="needs each new row's site"):
        applied(results, site=None)
    with pytest.raises(InputError, match="a blank is missing"):
        applied(results, site=[None] + ["b"] * 11)
    with pytest.raises(InputError, match="new_site must be"):
        applied(results, new_site="guess")


@KINDS
def test_as_is_treats_each_row_for_itself(harmonize):
    results = trained(harmonize)
    found = applied(results, new_site="as-is")
    assert decisions(applied(results, NEW[:1], new_site="as-is")) == pytest.approx(decisions(found)[0])
    assert "taken as they are" in found.summary()


@KINDS
def test_a_far_site_is_mended_but_an_outlier_in_it_is_refused(harmonize):
    results = trained(harmonize)
    far = X + 500
    found = applied(results, data=far, y=Y[NEW], new_site="estimate")
    assert found.performance["balanced_accuracy"][0] > 0.9
    with pytest.raises(InputError, match="lie far from"):
        applied(results, data=far, new_site="as-is")
    far[3] += 100
    with pytest.raises(InputError, match=r"training rows: row 3 has[^;]*$"):
        applied(results, data=far, new_site="estimate")


def test_combat_mends_a_wider_site():
    found = applied(trained("combat"), data=12 * X, y=Y[NEW], new_site="estimate")
    assert found.performance["balanced_accuracy"][0] > 0.9


@KINDS
def test_a_site_in_other_units_is_refused(harmonize):
    with pytest.raises(InputError, match="lie far from"):
        applied(trained(harmonize), data=X / 1000, new_site="estimate")


@pytest.mark.parametrize("given", [{"site": SITE}, {"new_site": "as-is"}])
def test_a_model_without_sites_takes_none(given):
    with pytest.raises(InputError, match="trained without sites"):
        predict(evaluate(X, Y, cv=3, **PLAIN), X, **given)


def test_the_command_saves_and_applies_combat(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X).add_prefix("M").assign(ill=Y.astype(int), centre=SITE)
    table.iloc[OLD].to_csv("old.csv", index=False)
    new = table.iloc[:14].rename(columns={"centre": "scanner"})
    new.assign(scanner=new["scanner"].str.upper()).to_csv("new.csv", index=False)
    run = "run old.csv --target ill --features M* --site centre --harmonize combat --method none --cv 3"
    assert main([*run.split(), "--classifier", "lda", "--permutations", "0", "--out", "model"]) == 0
    command = ["predict", "model", "new.csv", "--out", "predicted"]
    assert main([*command, "--new-site", "estimate"]) != 0
    assert main([*command, "--site", "scanner"]) != 0
    assert main([*command, "--site", "scanner", "--new-site", "estimate"]) == 0

    saved = pd.read_csv("predicted/predictions.tsv", sep="\t")
    results = evaluate(X[OLD], Y[OLD], site=SITE[OLD], harmonize="combat", cv=3, **PLAIN)
    expected = predict(results, X[:14], site=SITE[:14], new_site="estimate")
    np.testing.assert_allclose(saved["decision"], decisions(expected), rtol=1e-4)
    assert saved["site"].tolist() == ["A"] * 12 + ["b"] * 2

    np.savez("model/combat.npz", **vars(results.combat.of_features(np.arange(60)[::-1])))
    with pytest.raises(InputError, match=r"combat\.npz does not match its checksum"):
        load_results("model")


@pytest.mark.parametrize("harmonize", [None, "combat"])
def test_a_small_distant_site_is_no_outlier_once_it_is_named(harmonize):
    random = np.random.default_rng(0)
    y, site = np.arange(66) % 2, np.array(["far"] * 6 + ["near"] * 60)
    X = random.normal(size=(66, 50)) + 1.5 * y[:, None] + 40 * (site == "far")[:, None]
    options = {"methods": "none", "classifiers": "lda", "cv": 3}
    with pytest.raises(InputError, match="far from"):
        evaluate(X, y, **options)
    results = evaluate(X, y, site=site, harmonize=harmonize, **options)
    new = X[:2] + random.normal(size=(2, 50))
    assert predict(results, new, site=site[:2]).predictions.query("method == 'none'").predicted.tolist() == [
        0,
        1,
    ]
    with pytest.raises(InputError, match="far from"):
        predict(results, new, site=["near", "near"])
    X[3] += 40
    with pytest.raises(InputError, match=r"far from the other rows: row 3 [^;]*\. Even"):
        evaluate(X, y, site=site, harmonize=harmonize, **options)
