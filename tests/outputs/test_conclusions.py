"""What the summary and the report may claim."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from neuroprct import evaluate, evaluate_table
from neuroprct.inputs.study import ConfoundTerm
from neuroprct.report import conclusions, wording
from neuroprct.report.figures.layers import named_layer
from neuroprct.report.map_notes import map_notes
from neuroprct.report.methods_text import methods_paragraph
from neuroprct.report.page import _comparisons
from neuroprct.report.targets import words_for
from tests.outputs.made_up import method, results_of, table_space
from tests.studies import samples

STABLE = np.arange(30) < 10


def made(scores, null=None, **record):
    methods = {name: method(STABLE) for name in scores if name != "confounds"}
    return results_of(table_space(), methods, scores=scores, null=null, **record)


def claims_above_chance(results):
    return "above chance" in (conclusions.headline(results) + results.summary().replace("\n", " ")).lower()


def test_a_perfect_score_without_permutations_claims_nothing():
    results = made({"a": 1.0})
    assert not claims_above_chance(results)
    assert "No permutation test" in results.summary()
    assert "no permutation test" in conclusions.not_tested(results)[0]
    assert "permutation" not in methods_paragraph(results)


def test_a_significant_score_is_claimed_for_that_pipeline_only():
    results = made({"a": 0.9, "b": 0.5}, {"a": [0.5] * 99, "b": [0.5] * 99})
    assert conclusions.headline(results) == "Above chance in 1 of 2 pipelines"
    assert "labels, a + lda scored above chance" in conclusions.answer(results)[0]
    assert "Not passing: b + lda." in conclusions.answer(results)[0]
    assert "99 permutations" in methods_paragraph(results)


def test_trying_several_pipelines_is_paid_for():
    null = {"a": [0.9] * 3 + [0.5] * 96, "b": [0.5] * 96 + [0.9] * 3}
    results = made({"a": 0.8, "b": 0.5}, null)
    assert results.performance["p_value"].tolist() == [0.04, 1]
    assert results.performance["p_corrected"].tolist() == [0.07, 1]
    assert not claims_above_chance(results)


def test_too_few_permutations_are_called_so():
    results = made({"a": 1.0}, {"a": [0.5] * 9})
    assert "Too few" in conclusions.headline(results)
    assert not claims_above_chance(results)


def test_the_confounds_own_success_is_not_the_features():
    age = [ConfoundTerm("age", "number", "age")]
    results = made(
        {"a": 0.6, "confounds": 0.9}, {"a": [0.6] * 99, "confounds": [0.5] * 99}, confound_coding=age
    )
    assert not claims_above_chance(results)
    said = " ".join(conclusions.answer(results))
    assert "The confounds alone (age) reach 90.0%" in said and "30.0 points short" in said
    better = " ".join(conclusions.answer(made({"a": 0.7, "confounds": 0.6}, confound_coding=age)))
    assert "by 10.0 points" in better and "could be chance" in better


def test_empty_folds_and_biased_figures_are_marked():
    results = made({"a": 0.6})
    results.performance["biased_balanced_accuracy"] = 0.95
    assert "a in 1 of 5 folds" in results.summary()
    assert "BIASED" in results.summary() and "95.0%" in results.summary()


@pytest.mark.parametrize(("plain", "r_concave", "loose"), [(40, None, 1), (40, 0.5, 1), (1, 0.5, 0)])
def test_loose_bounds_are_called_loose(plain, r_concave, loose):
    bounds = {"q": 5, "prob": 0.9, "n_selected": 10, "plain": plain, "unimodal": None, "r_concave": r_concave}
    found = results_of(table_space(), {"a": method(STABLE, facts={"error_bounds": bounds})})["a"]
    notes = " ".join(map_notes(found))
    assert notes.count("too loose") == loose
    assert "was not tested" in notes


def test_rounding_hides_neither_a_small_p_nor_its_side_of_the_threshold():
    assert [wording.p_value(p) for p in (1 / 10_001, 50 / 1001, 0.05)] == ["0.0001", "0.04995", "0.050"]


def test_an_empty_ensemble_is_not_said_to_fall_back_on_a_feature():
    results = results_of(table_space(), {"a": method(STABLE, facts={"empty_ensembles": 1, "n_models": 30})})
    assert "best-ranked" not in results.summary() + methods_paragraph(results)
    assert named_layer(results["a"], "perc").label == "Share of models (perc)"
    assert "best-ranked" in methods_paragraph(made({"a": 0.6}))


def test_the_paragraph_states_no_one_value_for_a_tuned_classifier():
    table = samples(24)
    options = {"methods": "none", "settings": {"svm.C": [0.1, 1]}, "cv": 3, "confounds": table["age"]}
    text = methods_paragraph(evaluate(table.filter(like="M"), table["group"], positive="patient", **options))
    assert "(C tuned in each fold, " in text and "C = " not in text


@pytest.mark.parametrize(
    ("classifier", "settings", "said"),
    [
        (SVC(gamma=0.25), {"own.C": [2, 3]}, "SVC(C='tuned in each fold', gamma=0.25)"),
        (make_pipeline(SVC()), {"own.svc__C": [2, 3]}, "SVC(C='tuned in each fold')"),
        (make_pipeline(SVC()), {"own.svc": [SVC(), LinearSVC()], "own.svc__C": [2, 3]}, "'svc', 'tuned in"),
        ("svm", {"own.scaling": ["each", "common"]}, "(C = 1, scaling tuned in each fold, "),
    ],
)
def test_any_classifier_is_described_with_its_tuned_parameters(classifier, settings, said):
    X = np.random.default_rng(0).normal(size=(24, 4))
    options = {"methods": "none", "classifiers": {"own": classifier}, "settings": settings, "cv": 2}
    assert said in methods_paragraph(evaluate(X, np.arange(24) % 2, **options))


@pytest.mark.parametrize(("patients", "balanced"), [(10, False), (11, True)])
def test_the_paragraph_says_how_classes_were_kept_equal(patients, balanced):
    y = np.arange(10 + patients) >= 10
    X = np.random.default_rng(0).normal(size=(len(y), 5))
    text = methods_paragraph(evaluate(X, y, methods="none", classifiers="lda"))
    assert ("averaged over up to 2 class-balanced subsets" in text) == balanced
    assert "its match was left out of training too" in text


def test_the_paragraph_lists_classifiers_by_what_they_were_used_for():
    results = made({"a": 0.6})
    results.settings["classifiers"] |= {"svm": "a machine.", "knn": "neighbours"}
    assert (
        "“lda”, diagonal LDA; “svm”, a machine, for the confounds alone; and “knn”, neighbours, for"
        in methods_paragraph(results)
    )


@pytest.mark.parametrize(("n_paired", "within", "between"), [(0, 0, 1), (8, 1, 1), (20, 1, 0)])
def test_the_paragraph_says_how_labels_were_permuted(n_paired, within, between):
    rows = np.arange(40)
    groups, noise = (
        np.where(rows < 2 * n_paired, rows // 2, rows),
        np.random.default_rng(0).normal(size=(40, 5)),
    )
    results = evaluate(noise, rows % 2, groups=groups, site=rows // 20, methods="ttest", cv=2, permutations=1)
    text = methods_paragraph(results)
    assert text.count("were swapped throughout or left alone, with chance 1/2") == within
    assert text.count("exchanged labels whole with others that shared their site.") == between


def test_noise_is_not_said_to_beat_the_confounds_of_matched_classes():
    y, age = np.arange(40) % 2, 20 + np.arange(40) // 2
    noise = np.random.default_rng(0).normal(size=(40, 50))
    results = evaluate(noise, y, confounds={"age": age}, methods="ttest", balance=False)
    assert results.performance.query("method == 'confounds'")["balanced_accuracy"].max() < 0.2
    said = " ".join(conclusions.answer(results))
    assert "no better than guessing" in said and "scored higher" not in said and "p =" not in said
    assert results.comparisons.dropna()[["method_a", "method_b"]].to_numpy().tolist() == [["ttest"] * 2]


def test_a_tie_is_not_the_clearest_difference():
    pairs = made({"a": 0.6, "b": 0.6, "c": 0.7}).comparisons
    pairs = pairs.assign(only_a_right=[1, 0, 3], only_b_right=1, p_value=[0.48, 1, 0.62])
    assert _comparisons(pairs, words_for(("a", "b")))["only A right"].tolist() == [3, 0, 1]


def test_a_rounded_zero_has_no_sign():
    assert [wording.decimal(r) for r in (-0.004, -0.006)] == ["0.00", "-0.01"]


def test_the_methods_paragraph_tells_of_filled_cells_and_unseen_sites(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(36, 4))).add_prefix("M")
    table = table.assign(y=np.arange(36) % 2, site=np.repeat(list("abc"), 12))
    options = {"target": "y", "features": "M*", "methods": "ttest"}
    table.to_csv(tmp_path / "t.csv", index=False)
    plain = methods_paragraph(evaluate_table(tmp_path / "t.csv", **options))
    assert "missing" not in plain and "not seen" not in plain
    table.loc[:2, "M1"] = np.nan
    table.to_csv(tmp_path / "t.csv", index=False)
    said = methods_paragraph(evaluate_table(tmp_path / "t.csv", cv="site", confounds=["site"], **options))
    assert "3 missing cells" in said and "had not seen" in said
