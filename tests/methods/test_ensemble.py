"""The nested ensemble, alone and in the loop."""

import nibabel as nib
import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from neuroprct import InputError, NestedEnsemble, evaluate, evaluate_table, load_results, predict
from neuroprct.core.greedy.ensemble import member_folds
from neuroprct.core.run import Run
from neuroprct.validation.schemes import Stratified
from tests.cohorts import KINDS, Sample, planted, straight
from tests.methods import ensemble_oracle as oracle
from tests.oracle import adjust

pytestmark = pytest.mark.filterwarnings("ignore:.*features tied")

QUICK = {"greedy.n_repeats": 2}


def run_greedy(sample, settings=QUICK, **options):
    options = {"methods": "greedy", "cv": "3", "n_jobs": 1} | options
    return evaluate(
        sample.X,
        sample.y,
        groups=sample.groups,
        confounds=straight(sample.confounds),
        settings=settings,
        **options,
    )


def decisions_of(results, method="greedy"):
    return results.predictions.query("method == @method")["decision"].to_numpy()


@pytest.mark.parametrize(
    ("kind", "penalty"),
    [
        *((kind, "l1") for kind in ("continuous", "unequal", "repeated", "paired", "missing and confounded")),
        ("continuous", "l2"),
        ("unequal", "l2"),
    ],
)
def test_the_whole_procedure_agrees_with_plain_loops(kind, penalty):
    # Enough rows that one feature seldom scores perfectly, and so searches go on.
    Cs = [2.0**-8, 1.0, 8.0]
    parts = [(one.X, one.y, one.groups, one.confounds) for one in map(KINDS[kind], (0, 1))]
    sample = Sample(*(None if a is None else np.concatenate([a, b]) for a, b in zip(*parts, strict=True)))
    if sample.groups is not None:
        sample.groups[len(sample.y) // 2 :] += 100
    sample.X = sample.X[:, [20, 21, 0, 22, 1, 23, 2, 50]]
    sample.X[:, 0] = 3
    settings = {"greedy.Cs": Cs, "greedy.penalty": penalty, "greedy.n_repeats": 1}
    results = run_greedy(sample, settings, cv="2x2", balance=False)

    cohort, svm = sample.cohort, oracle.l1_svm if penalty == "l1" else oracle.hinge_svm
    decisions, models, chosen, used = np.zeros(cohort.n_rows), [], [], []
    for fold in Stratified(2, 2).folds(cohort.design, Run()):
        X, splits = (
            adjust(sample.X, fold.train, sample.confounds),
            member_folds(cohort, fold.train, 3, 1, Run()),
        )
        C, own = oracle.ensemble(X, sample.y, splits, Cs, svm)
        decisions[fold.test] += np.mean([model.decisions[fold.test] for model in own], axis=0) / 2
        models, chosen = models + own, [*chosen, C]
        used.append(np.any([model.weights for model in own], axis=0))

    found = results["greedy"]
    assert max(np.count_nonzero(model.weights) for model in models) > 1
    np.testing.assert_allclose(decisions_of(results), decisions, atol=1e-4 * np.abs(decisions).max())
    for name, values in oracle.agreement(models).items():
        np.testing.assert_allclose(found.maps[name], values, atol=1e-4, err_msg=name)
    np.testing.assert_array_equal(found.selected.toarray(), used)
    assert found.tables["chosen_C"]["times_chosen"].tolist() == [chosen.count(C) for C in Cs]
    assert results.performance["n_features"][0] == np.sum(used, axis=1).mean() == found.nsel.mean()


@pytest.mark.parametrize("kind", KINDS)
def test_inner_folds_are_stratified_and_keep_units_whole(kind):
    cohort = KINDS[kind](0).cohort
    rows = np.flatnonzero(cohort.design.units != 2)
    splits = member_folds(cohort, rows, 3, 10, Run())
    assert len({split.test.tobytes() for split in splits}) > 20
    for start in range(0, 30, 3):
        tests = [split.test for split in splits[start : start + 3]]
        np.testing.assert_array_equal(np.sort(np.concatenate(tests)), rows)
        units = [np.count_nonzero(cohort.design.count_classes(test), axis=0) for test in tests]
        assert np.ptp(units, axis=0).max() <= 1
    for split in splits:
        np.testing.assert_array_equal(np.union1d(split.train, split.test), rows)
        assert not np.intersect1d(cohort.design.units[split.train], cohort.design.units[split.test]).size


@pytest.mark.parametrize(
    ("shape", "cv", "cohorts"), [((8, 8), "3", 50), ((8, 8), "loo", 40), ((10, 22), "3", 25)], ids=str
)
def test_noise_stays_at_chance(shape, cv, cohorts):
    scores = [
        run_greedy(planted(*shape, 20, effect=0, seed=seed), {"greedy.n_repeats": 1}, cv=cv).performance[
            "balanced_accuracy"
        ][0]
        for seed in range(cohorts)
    ]
    assert abs(np.mean(scores) - 0.5) < 3 * np.std(scores) / np.sqrt(cohorts) < 0.08


def test_planted_features_come_back_with_their_signs():
    sample = planted(30, 30, 40, effect=0)
    sample.X[:, [17, 28, 39]] += np.outer(sample.y, [1.6, -1.6, 1.6])
    results = run_greedy(sample, cv=None)
    top = results["greedy"].features.nsmallest(3, "rank").sort_values("feature")
    assert top["feature"].tolist() == [17, 28, 39]
    assert np.sign(top["weight_ratio"]).tolist() == [1, -1, 1]
    assert (top["sign_consistency"] == 1).all()
    (row,) = results.performance.itertuples()
    assert (row.classifier, len(results["greedy"].nsel)) == ("greedy", 30)
    assert min(row.balanced_accuracy, row.repeat_mean) > 0.8
    assert 0 < row.repeat_sd < 0.1


@pytest.mark.parametrize(("scale", "Cs"), [(1, [2.0**-8, 2.0**-6]), (0, [1.0])], ids=["small C", "constant"])
def test_models_without_weights_select_nothing_and_abstain(scale, Cs):
    sample = planted(11, 13, 10)
    sample.X *= scale
    fitted = NestedEnsemble(Cs=Cs, n_repeats=2).fit(sample.X, sample.y)
    assert Cs[0] == fitted.C_
    assert not fitted.perc_.any()
    assert not fitted.decision_function(sample.X).any()
    if scale:
        with pytest.warns(UserWarning, match="In 3 of 3 ensembles no model chose a feature"):
            results = run_greedy(sample, QUICK | {"greedy.Cs": Cs}, balance=False)
        assert not results["greedy"].fsel.any()
        assert results.performance.loc[0, ["empty_folds", "balanced_accuracy"]].tolist() == [3, 0.5]


def test_the_order_of_the_columns_does_not_tilt_the_ranking():
    sample = planted(12, 12, 40, effect=0.5)
    forwards, backwards = (NestedEnsemble().fit(X, sample.y).perc_ for X in (sample.X, sample.X[:, ::-1]))
    assert forwards.sum() > 1
    np.testing.assert_allclose(forwards, backwards[::-1], atol=0.05)


def test_a_tie_goes_to_the_earlier_feature_and_is_reported():
    sample = planted(20, 20, 1, effect=2)
    alone = run_greedy(sample)["greedy"]
    assert alone.perc[0] > 0.9 > 0 == alone.facts["share_of_steps_tied"]
    sample.X = sample.X[:, [0, 0, 0]]
    with pytest.warns(UserWarning, match="In 100% of the greedy steps"):
        assert run_greedy(sample)["greedy"].perc.tolist() == [alone.perc[0], 0, 0]


@pytest.mark.parametrize(("share", "most"), [(0.01, 1), (0.25, 2)])
def test_the_stopping_share_counts_features_that_vary(share, most):
    sample = planted(60, 60, 8, effect=0.6)
    X = np.column_stack([sample.X, np.ones((120, 20))])
    fitted = NestedEnsemble(max_share=share, Cs=[4.0]).fit(X, sample.y)
    assert most - 0.5 < fitted.perc_.sum() <= most + 1e-9


def test_jobs_row_order_and_units_of_measure_change_nothing():
    sample = KINDS["repeated"](0)
    order, X = np.random.default_rng(0).permutation(len(sample.y)), sample.X
    other = 1e4 + X * np.geomspace(0.1, 1e3, 60)
    one = NestedEnsemble(n_jobs=1).fit(X, sample.y, sample.groups)
    two = NestedEnsemble(n_jobs=2).fit(other[order], sample.y[order], sample.groups[order])
    np.testing.assert_array_equal(one.perc_, two.perc_)
    np.testing.assert_allclose(one.decision_function(X), two.decision_function(other), atol=1e-7)
    assert (NestedEnsemble(random_state=1).fit(X, sample.y, sample.groups).perc_ != one.perc_).any()


def test_the_saved_model_is_the_estimator(tmp_path):
    sample = KINDS["confounded"](0)
    new = KINDS["confounded"](0)
    new.X = new.X + 0.5 * np.random.default_rng(1).normal(size=new.X.shape)
    run_greedy(sample).save(tmp_path / "out")
    predicted = predict(load_results(tmp_path / "out"), new.X, confounds=new.confounds)
    fitted = NestedEnsemble(n_repeats=2).fit(sample.X, sample.y, confounds=sample.confounds)
    assert fitted.coef_.any()
    np.testing.assert_allclose(decisions_of(predicted), fitted.decision_function(new.X, new.confounds))
    for name in "features.tsv", "chosen_C.tsv", "ranking.png":
        assert (tmp_path / "out/greedy" / name).exists()


def test_permutations():
    results = run_greedy(planted(12, 12, 10, effect=2.5), {"greedy.n_repeats": 1}, permutations=19)
    assert results.performance["p_value"][0] == 0.05
    assert abs(results.tables["permutations"]["balanced_accuracy"].mean() - 0.5) < 0.1


def test_balanced_subsets_pool_their_selections():
    found = run_greedy(planted(9, 20, 30))["greedy"]
    assert found.facts["n_models"] == 3 * 3 * 6
    np.testing.assert_array_equal(found.fsel > 0, found.perc > 0)
    np.testing.assert_array_equal(found.stable, found.weights["greedy"] != 0)


def test_too_many_inner_folds_are_cut_down_and_noted():
    with pytest.warns(UserWarning, match="too few units for 10 inner folds"):
        found = run_greedy(planted(p=10), {"greedy.n_repeats": 1, "greedy.n_folds": 10})["greedy"]
    assert found.facts["n_models"] == 3 * 8


@pytest.fixture(scope="module")
def brain():
    """Volumes whose last corner is raised in the positive class, and an atlas of the eight corners."""
    y = np.arange(30) % 2 == 0
    volumes = 10 + np.random.default_rng(0).normal(size=(6, 6, 6, 30))
    volumes[3:, 3:, 3:] += 2 * y
    corners = np.arange(1, 9, dtype=np.int16).reshape(2, 2, 2).repeat(3, 0).repeat(3, 1).repeat(3, 2)
    affine = np.diag([-3.0, 3, 3, 1])
    return nib.Nifti1Image(volumes, affine), y, nib.Nifti1Image(corners, affine)


@pytest.mark.parametrize("options", [{"methods": "greedy"}, {"methods": "none", "classifiers": "greedy"}])
def test_raw_voxels_are_refused_with_both_ways_out(brain, options):
    with pytest.raises(InputError, match=r"raw voxels.*--regions mean.*--classifier greedy"):
        evaluate(*brain[:2], **options)


def test_a_matrix_as_wide_as_a_brain_is_refused():
    sample = planted(4, 4, 20_001)
    with pytest.raises(InputError, match="more than 20,000 features"):
        NestedEnsemble().fit(sample.X, sample.y)


def test_region_means_and_selected_voxels_are_mapped_back(brain):
    images, y, atlas = brain
    corner, shared = atlas.get_fdata() == 8, {"cv": "3", "n_jobs": 1}
    regions = evaluate(images, y, methods="greedy", atlas=atlas, regions="mean", settings=QUICK, **shared)
    perc = regions["greedy"].perc_img.get_fdata()
    assert perc[corner].min() > 0.9 > 0.2 > perc[~corner].max()

    settings = {"ttest-top.n_features": 40}
    after = evaluate(
        images, y, methods="ttest-top", classifiers=["svm", "greedy"], settings=settings, **shared
    )
    found = after["ttest-top"]
    perc = found.perc_img.get_fdata()
    assert perc[corner].sum() > 0.8 * perc.sum() > 0
    assert found.fsel[found.perc > 0].all()
    assert (found.nsel == 40).all()
    assert after.performance["n_features"][0] == 40 > 20 > after.performance["n_features"][1] > 0


def test_components_are_not_reported_as_features():
    results = run_greedy(planted(effect=2), methods="ispca", classifiers="greedy")
    assert results["ispca"].perc is None
    assert results["ispca"].weights["greedy"].all()
    assert results.performance["balanced_accuracy"][0] > 0.8


@pytest.mark.parametrize(
    "bad",
    [
        *({"Cs": Cs} for Cs in ([], [1, -1], [np.inf], ["a"], None)),
        *({"penalty": "l3"}, {"n_folds": 1}, {"n_repeats": 0}, {"max_share": 50}),
    ],
    ids=str,
)
def test_bad_settings_are_named(bad):
    sample = planted()
    with pytest.raises(InputError, match=next(iter(bad))):
        NestedEnsemble(**bad).fit(sample.X, sample.y)


def test_the_libsvm_style_option_passes_scikit_learns_checks():
    check_estimator(NestedEnsemble("l2", Cs=(1.0, 16.0), n_repeats=1, n_jobs=1), on_skip=None)


def test_gastric_cancer(real_data):
    table = real_data / "tables/gastric.csv"
    results = evaluate_table(table, target="Class", positive="GC", features="M*", methods="greedy")
    # Ten of the 30 folds have unequal enough classes to need a second balanced subset.
    assert results["greedy"].facts["n_models"] == (30 + 10) * 30
    assert results.performance["balanced_accuracy"][0] > 0.75
