"""Spatial stability selection: its rule, its weights, and its place among the defaults."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from neuroprct import (
    InputError,
    ScaledRidgeClassifier,
    SpatialStability,
    VoxelMasker,
    evaluate,
    load_results,
    predict,
)
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.run import Run
from neuroprct.core.stability import shared_votes, spatial_rule
from neuroprct.core.stability.rules import Scores
from neuroprct.core.stability.weights import Weighting, even_sample
from neuroprct.estimators import spatial
from neuroprct.report.map_notes import map_notes

SHAPE = (14, 12, 10)
AFFINE = np.diag([4.0, 4, 4, 1])
MASK = nib.Nifti1Image(np.ones(SHAPE, np.uint8), AFFINE)
BALL = (((np.indices(SHAPE).T - (6, 5, 4)) ** 2).sum(axis=3).T <= 6).ravel()


def planted(target="two", n=60, effect=0.7, where=BALL, seed=0):
    random = np.random.default_rng(seed)
    y = {"two": np.arange(n) % 2, "three": np.arange(n) % 3, "number": random.normal(size=n)}[target]
    shift = y / 2 if target == "number" else y == 1
    return random.normal(size=(n, BALL.size)) + effect * np.outer(shift, where), y


def precision(scores, truth):
    return truth[np.argsort(-scores, kind="stable")[: truth.sum()]].mean()


def selected_by_hand(X, y, is_number):
    """One half-sample's selection, with SciPy's statistics and smoothing."""
    if is_number:
        r_squared = stats.pearsonr(X, y[:, None], axis=0).statistic ** 2
        F = r_squared / (1 - r_squared) * (len(y) - 2)
    else:
        F = stats.f_oneway(*(X[y == label] for label in np.unique(y))).statistic
    evidence = (F / (1 + F / 40)).reshape(SHAPE)
    total, weight = (
        ndimage.gaussian_filter(volume, 6 / 2.35482 / 4, mode="constant")
        for volume in (evidence, np.ones(SHAPE))
    )
    pooled = (total / weight + 0.07 * evidence).ravel()
    in_share = pooled >= np.sort(pooled)[-int(0.06 * len(pooled))]
    return in_share & ((pooled >= 0.4 * pooled.max()) | (F >= 4))


@pytest.mark.parametrize("effect", [0, 2])
@pytest.mark.parametrize("target", ["two", "three", "number"])
def test_perc_is_the_share_of_halves_that_select_by_the_stated_rule(target, effect):
    X, y = planted(target, effect=effect)
    selector = SpatialStability(MASK, fwhm=6, n_pairs=4).fit(X, y)

    cohort, run = selector._prepare(X, y, None, None)
    folds = [Fold.whole(cohort)]
    halves, _ = selector.draw(Pool.of(cohort, folds), folds, run)
    votes = [
        selected_by_hand(X[rows], y[rows], target == "number")
        for rows in halves.pool.inside(halves.members) > 0
    ]
    assert_array_equal(selector.perc_, np.mean(votes, axis=0))
    assert_array_equal(selector.stable_, selector.perc_ >= 0.6)


@pytest.mark.parametrize("target", ["two", "three", "number"])
def test_pooling_finds_a_weak_region_that_voxels_alone_do_not(target):
    X, y = planted(target)
    pooled = SpatialStability(MASK).fit(X, y).perc_
    alone = SpatialStability(MASK, fwhm=0).fit(X, y).perc_
    assert precision(pooled, BALL) > 0.85 > 0.7 > precision(alone, BALL)


def test_isolated_voxels_are_not_smoothed_away():
    isolated = np.arange(BALL.size) % 211 == 100
    perc = SpatialStability(MASK).fit(*planted(effect=1.5, where=isolated)).perc_
    assert perc[isolated].min() >= 0.6 and precision(perc, isolated) >= 0.75


def test_a_strong_region_keeps_its_edge_and_hides_no_weaker_one():
    weaker = np.roll(BALL.reshape(SHAPE), 6, axis=0).ravel()
    selector = SpatialStability(MASK, share=0.3).fit(*planted(n=200, effect=1, where=5 * BALL + 1.1 * weaker))
    assert selector.stable_[BALL].all() and selector.stable_[weaker].mean() > 0.8
    assert selector.stable_[~(BALL | weaker)].sum() < 0.25 * BALL.sum()


def test_lesions_with_constant_and_perfectly_separating_voxels():
    random = np.random.default_rng(0)
    y = np.arange(40) % 2
    X = (random.random((40, BALL.size)) < 0.05).astype(np.float32)
    X[:, BALL] = y[:, None]
    constant = np.flatnonzero(BALL)[30]
    X[:, constant] = 0
    selector = SpatialStability(MASK, weighted_output=True).fit(X, y)
    assert selector.perc_[constant] == 0
    assert np.sum(selector.perc_[BALL] == 1) == BALL.sum() - 1
    assert np.isfinite(selector.transform(X)).all()


def test_without_any_evidence_nothing_is_selected():
    selector = SpatialStability(MASK).fit(np.ones((20, BALL.size)), np.arange(20) % 2)
    assert not selector.perc_.any() and selector.get_support().sum() == 1


def test_the_cutoff_of_a_large_map_keeps_about_the_share():
    z = np.random.default_rng(0).random((3, 10 * spatial_rule.MOST_RANKED), np.float32)
    ones = np.ones(3)
    selected = spatial_rule.PooledEvidence(None, 0.06)(Scores(z, 20 * ones, 5 * ones, 18 * ones))
    assert_allclose(selected.mean(axis=1), 0.06, atol=0.004)
    assert all(row[own].min() >= row[~own].max() for row, own in zip(z, selected, strict=True))


@pytest.mark.parametrize(
    ("counts", "room", "expected"),
    [
        ([10, 7, 5, 3, 2, 1, 0, 0], 8, [1, 0.7, 0.5, 0.3, 0.2, 0, 0, 0]),
        ([10, 7, 5, 3, 3, 1, 0, 0], 4, [1, 0.7, 0.5, 0, 0, 0, 0, 0]),
        ([10, 7, 6, 3, 2, 1, 0, 0], 1, [1, 0.7, 0.6, 0, 0, 0, 0, 0]),
        ([3, 3, 2, 0, 0, 0, 0, 0], 1, [0.3, 0.3, 0, 0, 0, 0, 0, 0]),
        ([0, 1, 0, 1, 0, 0, 0, 0], 8, [0, 0.1, 0, 0.1, 0, 0, 0, 0]),
    ],
    ids=[
        "down to min_perc",
        "as room allows",
        "all that is stable",
        "the best without room",
        "the best of few",
    ],
)
def test_weights_are_a_folds_own_perc_and_a_background_with_half_their_variance(counts, room, expected):
    own_votes = np.arange(10)[:, None] < counts
    votes = np.packbits(np.vstack([own_votes, np.ones((5, 8), bool)]), axis=1)
    background = np.isin(np.arange(8), [1, 6, 7])

    (weighted,) = Weighting(0.6, 0.2, background).of_folds(votes, np.arange(15)[None] < 10, [room])

    expected = np.array(expected, float)
    expected[6:] = np.sqrt(np.sum(expected**2) / 2 / 2)
    assert_array_equal(np.unpackbits(weighted.bits), expected > 0)
    assert_allclose(weighted.weights, expected[expected > 0], rtol=1e-6)


def test_each_fold_of_a_pool_divides_its_room_by_its_own_subsets():
    X = np.random.default_rng(0).normal(size=(40, 2000))
    cohort = Cohort(X, Design.of(np.arange(40) % 2))
    folds = [Fold(np.arange(40), n_subsets=count) for count in (1, 2)]
    method = SpatialStability(fwhm=0, min_perc=0.05)
    together = [fit.n_used for fit in method.fit_folds(cohort, folds, Run())]
    alone = [fit.n_used for fold in folds for fit in method.fit_folds(cohort, [fold], Run())]
    assert together == alone
    assert together[1] <= 0.06 * 2000 / 2 < together[0]


def test_the_background_leaves_no_long_gap():
    sample = np.flatnonzero(even_sample(10_000, 0.03))
    assert abs(len(sample) - 300) < 3 and np.diff(sample).max() <= 55


@pytest.mark.parametrize("n_positive", [30, 20, 12])
def test_the_classifier_uses_more_than_the_stable_set_but_at_most_a_tenth(n_positive):
    X, _ = planted(effect=0)
    y = np.arange(60) < n_positive
    X[y] += 0.7 * BALL
    results = evaluate(X, y, mask=MASK, methods="spatial", classifiers="ridge", cv=3)
    method = results["spatial"]
    is_used = method.models["ridge"].weights != 0
    assert is_used[method.stable].all()
    assert method.stable.sum() < is_used.sum() <= 0.1 * BALL.size
    assert f"uses more than this stable set: {is_used.sum()} voxels" in " ".join(map_notes(method))
    assert method.nsel.mean() < results.performance.n_features[0] <= 0.1 * BALL.size


def test_a_fine_grid_gives_the_classifier_no_more_than_it_needs(monkeypatch):
    monkeypatch.setattr(spatial, "MOST_FILLED", 30)
    monkeypatch.setattr(spatial, "MOST_BACKGROUND", 10)
    assert 30 < SpatialStability(MASK).fit(*planted(effect=0)).get_support().sum() <= 41


def test_the_weights_reach_the_next_step_of_a_pipeline_as_in_evaluate():
    X, y = planted()
    new, _ = planted(seed=1)
    pipeline = make_pipeline(
        SpatialStability(MASK, weighted_output=True), ScaledRidgeClassifier(scaling="common")
    )
    decisions = pipeline.fit(X, y).decision_function(new)

    weights = pipeline[0].weights_
    Z, Z_new = ((rows - X.mean(axis=0)) / X.std(axis=0, ddof=1) * weights for rows in (X, new))
    assert_allclose(pipeline[0].transform(new), Z_new[:, weights > 0], atol=1e-12)
    assert_allclose(decisions, Ridge(np.sum(Z**2) / len(Z)).fit(Z, 2 * y - 1).predict(Z_new), atol=1e-5)
    model = evaluate(X, y, mask=MASK, methods="spatial", classifiers="ridge", cv=2)["spatial"].models["ridge"]
    assert_allclose(decisions, new @ model.weights + model.intercept, atol=1e-5)


def test_the_mask_may_be_a_file_or_a_layout_but_must_fit(tmp_path):
    X, y = planted()
    MASK.to_filename(tmp_path / "mask.nii")
    expected = SpatialStability(MASK).fit(X, y).perc_
    for mask in tmp_path / "mask.nii", VoxelMasker(MASK).fit().space_:
        assert_array_equal(SpatialStability(mask).fit(X, y).perc_, expected)
    with pytest.raises(InputError, match="1,680 voxels, but X has 1,679 columns"):
        SpatialStability(MASK).fit(X[:, 1:], y)
    with pytest.raises(InputError, match="Give the mask to evaluate"):
        evaluate(X, y, methods=SpatialStability(MASK))


@pytest.mark.parametrize(("side", "width"), [(12, 3), (50, 5)])
def test_pictures_are_smoothed_by_a_tenth_of_their_side(side, width):
    X = np.random.default_rng(0).normal(size=(16, side * side))
    results = evaluate(X, np.arange(16) % 2, mask=np.ones((side, side), bool), methods="spatial", cv=2)
    assert results["spatial"].settings["fwhm"] == width
    assert f"({width} pixels FWHM)" in results["spatial"].description


def test_a_table_runs_unsmoothed_without_a_background_and_says_so():
    X, y = planted()
    with pytest.warns(UserWarning, match="no neighbours"):
        method = evaluate(X, y, methods="spatial", classifiers="ridge", cv=2)["spatial"]
    assert_array_equal(method.perc, SpatialStability(fwhm=0).fit(X, y).perc_)
    assert method.perc[method.models["ridge"].weights != 0].min() >= 0.2
    assert "was not smoothed" in method.description and "evenly spread" not in method.description


@pytest.mark.parametrize(
    "setting",
    [{"fwhm": -1}, {"share": 1}, {"min_perc": 0}, {"background": 2}, {"prob": 0}],
    ids=str,
)
def test_parameters_out_of_range_are_refused(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} must be"):
        SpatialStability(MASK, **setting).fit(*planted())


def test_tuning_finds_the_width_that_suits_the_signal():
    X, y = planted(n=120, effect=0.35)
    settings = {"spatial.fwhm": [0, 12], "spatial.background": 0}
    method = evaluate(X, y, mask=MASK, methods="spatial", classifiers="ridge", settings=settings, cv=2)[
        "spatial"
    ]
    assert method.settings["fwhm"] == 12


@pytest.mark.parametrize(("target", "n_others"), [("two", 8), ("three", 8), ("number", 3)])
def test_images_get_one_more_default_pipeline_which_shares_the_half_samples(target, n_others, monkeypatch):
    X, y = planted(target)
    options = {"cv": 2, "task": "regress" if target == "number" else "classify", "permutations": 1}
    alone = evaluate(X, y, mask=MASK, methods="spatial", classifiers="ridge", **options)
    first_rules = []
    apply_rules = shared_votes.apply_rules
    monkeypatch.setattr(
        shared_votes, "apply_rules", lambda *args: first_rules.append(args[0][0]) or apply_rules(*args)
    )

    results = evaluate(X, y, mask=MASK, **options)

    assert results.performance[["method", "classifier"]][n_others:].values.tolist() == [["spatial", "ridge"]]
    assert first_rules and not any(isinstance(rule, spatial_rule.PooledEvidence) for rule in first_rules)
    assert_array_equal(results["spatial"].perc, alone["spatial"].perc)
    assert results["spatial"].facts == alone["spatial"].facts
    nulls = results.tables["permutations"].query("method == 'spatial'").reset_index(drop=True)
    pd.testing.assert_frame_equal(nulls, alone.tables["permutations"])


def test_tables_and_named_pipelines_get_no_more_than_before():
    X, y = planted(n=20)
    for options in {}, {"mask": MASK, "classifiers": "lda"}:
        assert list(evaluate(X, y, cv=2, **options).methods) == ["plda", "plr", "ttest", "ispca"]
    with pytest.raises(InputError, match=r"'spatial\.fwhm' must be NAME\.PARAMETER"):
        evaluate(X, y, settings={"spatial.fwhm": 8})
    assert evaluate(X, y, mask=MASK, cv=2, settings={"spatial.fwhm": 8})["spatial"].settings["fwhm"] == 8


def test_images_are_tested_saved_and_predicted_alike_however_they_are_stored(tmp_path):
    X, y = planted(n=40, effect=1.2)
    images = [nib.Nifti1Image(10 + row.reshape(SHAPE).astype(np.float32), AFFINE) for row in X]
    turn = np.array([[2, -1], [0, 1], [1, -1]])
    options = {"mask": MASK, "methods": "spatial", "classifiers": "ridge", "cv": 4}
    results = evaluate(images, y, permutations=19, **options)
    turned = evaluate([image.as_reoriented(turn) for image in images], y, **options)

    assert_array_equal(turned.predictions.decision, results.predictions.decision)
    assert results.performance.p_value[0] == results["spatial"].clusters.p_value[0] == 0.05
    assert 0 < results["spatial"].facts["error_bounds"]["r_concave"] < BALL.sum()
    results.save(tmp_path)
    model = load_results(tmp_path)["spatial"].models["ridge"]
    assert_allclose(
        predict(tmp_path, images).predictions.decision, (10 + X) @ model.weights + model.intercept, atol=1e-4
    )


def test_each_fold_counts_only_halves_without_its_unit():
    X, y = planted(n=20)
    rows = np.arange(20)
    folds = [Fold(rows, rows[[unit]], rows[[unit]]) for unit in rows]
    places = VoxelMasker(MASK).fit().space_.places()

    def first_fold():
        return next(SpatialStability().fit_folds(Cohort.of(X, Design.of(y), layout=places), folds, Run()))

    before = first_fold()
    X[0] = 1e4 * X[0, ::-1]
    after = first_fold()
    assert_array_equal(before.columns, after.columns)
    assert_array_equal(before.weights, after.weights)
