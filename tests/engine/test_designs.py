"""Splines, sites, pairs, intervals and the best of several pipelines."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from neuroprct import InputError, TTestSelector, evaluate, evaluate_table
from neuroprct.core.adjust.splines import spline_basis, spline_knots
from neuroprct.core.design.intervals import score_interval
from neuroprct.inference.sequential import LOOKS
from neuroprct.inference.significance import standardised_maximum_p_values
from tests import oracle
from tests.cohorts import planted

QUICK = {"methods": "ttest", "classifiers": "lda", "n_jobs": 1}
RANDOM = np.random.default_rng(0)
AGE = RANDOM.uniform(20, 80, 60)


def test_the_spline_basis_spans_scipys_natural_splines():
    points = np.linspace(-50, 150, 300)
    ours = np.column_stack([np.ones(300), spline_basis(points, spline_knots(AGE, 3))])
    theirs = oracle.natural_spline(points, AGE)
    assert ours.shape[1] == 4
    np.testing.assert_allclose(ours @ np.linalg.lstsq(ours, theirs)[0], theirs, atol=1e-9)


def test_few_values_stay_a_line_and_ties_keep_their_knots_apart():
    assert spline_knots(np.arange(40.0) % 4, 3) == []
    assert len(set(spline_knots(np.maximum(AGE, 70), 3))) == 4


def test_a_curved_confound_is_removed_unless_a_line_is_asked_for(tmp_path):
    curve = stats.zscore((AGE - 50) ** 2)
    X, y = RANDOM.normal(size=(60, 20)) + 2 * curve[:, None], curve + RANDOM.normal(size=60) > 0
    path = tmp_path / "table.csv"
    pd.DataFrame(X).add_prefix("f").assign(y=y, age=AGE).to_csv(path, index=False)
    curved, straight = (
        evaluate_table(path, target="y", features="f*", confounds=term, **QUICK)
        for term in ("age", "linear(age)")
    )
    residuals = oracle.adjust(X, np.arange(60), oracle.natural_spline(AGE, AGE))
    t = stats.ttest_ind(residuals[y], residuals[~y]).statistic
    np.testing.assert_allclose(curved.effect, t * np.sqrt(1 / y.sum() + 1 / (~y).sum()))
    assert np.abs(curved.effect).mean() < 0.3 < 0.8 < straight.effect.mean()


def test_few_rows_get_fewer_degrees_of_freedom_and_are_told():
    sample = planted(11, 11)
    record = evaluate(sample.X, sample.y, confounds=RANDOM.normal(size=(22, 2)), **QUICK).record
    assert [term.n_columns for term in record.confound_coding] == [2, 2]
    assert any("2 degrees of freedom" in note for note in record.notes)


@pytest.mark.parametrize("n_single", [0, 6])
def test_units_with_both_labels_get_scipys_paired_test(n_single):
    groups = np.r_[np.repeat(np.arange(12), 3), 12 + np.arange(n_single)]
    y = np.arange(len(groups)) % 3 == 0
    X = 10 * RANDOM.normal(size=(18, 30))[groups] + RANDOM.normal(size=(len(y), 30)) + y[:, None]
    fitted = TTestSelector().fit(X, y, groups=groups, confounds=np.cos(groups))
    expected = stats.ttest_rel(X[:36:3], (X[1:36:3] + X[2:36:3]) / 2)
    np.testing.assert_allclose(fitted.scores_, expected.statistic)
    np.testing.assert_allclose(fitted.pvalues_, expected.pvalue)
    np.testing.assert_array_equal(fitted.get_support(), expected.pvalue < 0.05)


def test_a_paired_test_adjusts_for_the_confounds_differences():
    groups, y, motion = np.arange(30) // 2, np.arange(30) % 2, RANDOM.normal(size=30)
    X = RANDOM.normal(size=(30, 8)) + 3 * motion[:, None] + y[:, None]
    fitted = TTestSelector().fit(X, y, groups=groups, confounds=motion)
    moved, changed = (motion[1::2] - motion[::2])[:, None], X[1::2] - X[::2]
    residuals = changed - moved @ np.linalg.lstsq(moved, changed)[0]
    np.testing.assert_allclose(fitted.scores_, stats.ttest_1samp(residuals, 0).statistic * np.sqrt(13 / 14))


def test_sites_are_removed_and_scored_apart():
    sample = planted(30, 31, effect=1.5)
    site = np.array(["a", "b"] * 28 + ["tiny"] + ["controls"] * 4, object)
    y = np.where(site == "controls", False, sample.y)
    X = sample.X + 3 * (site == "a")[:, None]
    results = evaluate(X, y, site=site, cv=4, **QUICK)
    by_confound = evaluate(X, y, confounds={"site": site}, cv=4, **QUICK)
    np.testing.assert_allclose(results.predictions.decision, by_confound.predictions.decision)

    table = results.tables["sites"].query("method == 'ttest'").set_index("site")
    assert table.columns[:3].tolist() == ["method", "classifier", "n"]
    predictions = results.predictions.query("method == 'ttest'")
    pairs = []
    for name in "ab":
        own = predictions[predictions.site == name]
        assert table.auc[name] == pytest.approx(roc_auc_score(own.truth, own.decision))
        assert table.balanced_accuracy[name] == pytest.approx(
            balanced_accuracy_score(own.truth, own.predicted)
        )
        pairs.append(own.truth.sum() * (~own.truth).sum())
    assert results.performance.auc_within_sites[0] == pytest.approx(
        np.average(table.auc[["a", "b"]], weights=pairs)
    )
    assert table.loc[["tiny", "controls"], "accuracy"].isna().all()
    assert table.note[["tiny", "controls"]].tolist() == ["only one unit", "only one class"]
    assert "only one unit: tiny" in " ".join(results.summary().split())
    assert sorted(set(predictions.fold)) == [0, 1, 2, 3]


def test_combat_needs_a_site():
    sample = planted()
    with pytest.raises(InputError, match="ComBat needs each row's site"):
        evaluate(sample.X, sample.y, harmonize="combat")


def test_intervals():
    twelve_runs = np.full((12, 2), 9)
    assert score_interval(0.99, twelve_runs, 11 / 12) == pytest.approx((0.84, 1), abs=0.006)
    # At chance, 60 units count as 20. New rows count in full.
    units = np.eye(2, dtype=int)[np.arange(60) % 2]
    assert score_interval(0.5, units, 1) == pytest.approx(
        stats.binomtest(10, 20).proportion_ci(method="wilson")
    )
    assert score_interval(0.5, units, None) == pytest.approx(
        stats.binomtest(30, 60).proportion_ci(method="wilson")
    )
    assert score_interval(0.5, units, 0.5)[1] > score_interval(0.5, units, 1)[1] + 0.1


def test_a_noisy_pipeline_does_not_hide_a_steady_one():
    nulls = np.random.default_rng(0).normal([0.45, 0.5, 0.9], [0.01, 0.1, 0.01], (199, 3))
    p = standardised_maximum_p_values(np.array([0.5, 0.5, 1]), nulls, np.array([True, True, False]))
    assert p[0] == 1 / 200 and p[1] > 0.5 and np.isnan(p[2])


@pytest.mark.parametrize(("effect", "counts"), [(0, LOOKS[:5]), (2, [99])])
def test_a_sequential_test_stops_at_the_same_look_on_any_threads(effect, counts):
    sample = planted(effect=effect)
    options = QUICK | {"cv": 3, "permutations": "auto"}
    one, two = (evaluate(sample.X, sample.y, **options | {"n_jobs": jobs}) for jobs in (1, 2))
    count = one.settings["permutations"]
    assert count in counts
    pd.testing.assert_frame_equal(one.performance, two.performance)
    fixed = evaluate(sample.X, sample.y, **options | {"permutations": count})
    pd.testing.assert_frame_equal(one.performance, fixed.performance)
    assert one.performance.p_corrected[0] == 0.01 if effect else one.performance.p_corrected[0] > 0.05
