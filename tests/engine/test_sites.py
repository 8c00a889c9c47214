"""Harmonising inside the folds, and sites that are left out whole."""

import numpy as np
import pandas as pd
import pytest

from neuroprct import ComBat, evaluate
from neuroprct.core.adjust import harmonised
from tests.cohorts import several_sites

PLAIN = {"methods": "none", "classifiers": "lda", "balance": False, "n_jobs": 1}
KINDS = pytest.mark.parametrize("harmonize", [None, "combat"], ids=["means", "combat"])


def decisions(results):
    return results.predictions.query("method != 'confounds'")["decision"].to_numpy()


def one_fold(X, y, train, test, **options):
    return decisions(evaluate(X, y, cv=[(train, test)], **PLAIN, **options))


def test_each_fold_is_combat_on_its_training_rows_and_then_the_regression():
    sample = several_sites()
    X, y, site = sample.X, sample.y, sample.sites
    age = pd.DataFrame({"linear(age)": sample.confounds[:, 0]})
    test = np.arange(0, 48, 5)
    train = np.setdiff1d(np.arange(48), test)
    combat = ComBat().fit(X[train], site=site[train], covariates=age.iloc[train])
    expected = one_fold(combat.transform(X, site=site, covariates=age), y, train, test, confounds=age)
    found = one_fold(X, y, train, test, confounds=age, site=site, harmonize="combat")
    np.testing.assert_allclose(found, expected)


def test_effects_and_patterns_are_those_of_the_harmonised_cohort():
    sample = several_sites()
    found = evaluate(sample.X, sample.y, site=sample.sites, harmonize="combat", cv=3, **PLAIN)
    expected = evaluate(ComBat().fit_transform(sample.X, site=sample.sites), sample.y, cv=3, **PLAIN)
    np.testing.assert_allclose(found.effect, expected.effect)
    np.testing.assert_allclose(found["none"].patterns["lda"], expected["none"].patterns["lda"])


@KINDS
def test_the_shift_of_a_left_out_site_costs_little(harmonize):
    sample = several_sites(shift=3, effect=2)
    found = evaluate(sample.X, sample.y, site=sample.sites, harmonize=harmonize, cv=sample.sites, **PLAIN)
    unmended = evaluate(sample.X, sample.y, cv=sample.sites, **PLAIN)
    assert found.performance["balanced_accuracy"][0] > 0.9
    assert unmended.performance["balanced_accuracy"][0] < 0.8
    assert found.settings["left_out_sites"] == {"centred": ["a", "b", "c", "d"], "too_small": []}


def test_a_left_out_site_is_centred_in_its_features_and_its_confounds():
    sample = several_sites()
    X, y, site = sample.X, sample.y, sample.sites
    out = site == "a"
    rows = np.flatnonzero(~out), np.flatnonzero(out)
    age = sample.confounds[:, 0]
    found = one_fold(X, y, *rows, site=site, confounds={"linear(age)": age})
    moved = one_fold(X + 2 * out[:, None], y, *rows, site=site, confounds={"linear(age)": age + 9 * out})
    np.testing.assert_allclose(moved, found)
    # The training classes are equal, so their mean lies on the boundary.
    assert abs(found.mean()) < 1e-9


@KINDS
def test_a_small_left_out_site_is_not_centred_and_the_results_say_so(harmonize):
    sample = several_sites()
    site = sample.sites.copy()
    site[:4] = "e"
    rows = np.arange(4, 48), np.arange(4)
    options = {"site": site, "harmonize": harmonize}
    changed = sample.X.copy()
    changed[0] += 1
    found = evaluate(sample.X, sample.y, cv=[rows], **PLAIN, **options)
    np.testing.assert_allclose(one_fold(changed, sample.y, *rows, **options)[1:], decisions(found)[1:])
    assert "not centred: e." in " ".join(found.summary().split())


@KINDS
def test_a_matrix_too_large_to_copy_gives_the_same(harmonize, monkeypatch):
    sample = several_sites()
    sample.X[::7, ::3] = np.nan
    options = {"site": sample.sites, "harmonize": harmonize, "cv": sample.sites, "show_leak": True}
    options["false_positives"] = True
    expected = evaluate(sample.X, sample.y, n_jobs=1, **options)
    monkeypatch.setattr(harmonised, "LARGEST_COPY", 0)
    found = evaluate(sample.X, sample.y, n_jobs=2, **options)
    np.testing.assert_allclose(decisions(found), decisions(expected), atol=1e-6)
