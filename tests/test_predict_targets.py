"""Predicting probabilities, a number, and three or more classes."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.utils.class_weight import compute_sample_weight

from neuroprct import evaluate, evaluate_table, predict, predict_table
from neuroprct.cli import main
from tests.studies import refusal, write

STAGES = np.array(["control", "dementia", "mci", "other"])
QUICK = {"methods": "none", "cv": 4, "n_jobs": 1}
NAMES = [f"M{number}" for number in range(16)]
HARMONIZE = pytest.mark.parametrize("harmonize", [None, "combat"], ids=["means", "combat"])


def classes(n, n_classes, seed, distance=1.0):
    """Rows in which each class is raised in features of its own, and their labels."""
    places = np.arange(n) % n_classes
    raised = np.arange(16) // 3 == places[:, None]
    rows = np.random.default_rng(seed).normal(distance * raised)
    return pd.DataFrame(rows, columns=NAMES), STAGES[places]


def ages(n, seed, low=20, high=80):
    random = np.random.default_rng(seed)
    age = random.uniform(low, high, n).round(1)
    return pd.DataFrame(random.normal(age[:, None] / 40, size=(n, 16)), columns=NAMES), age


@pytest.fixture(scope="module")
def staging():
    return evaluate(*classes(80, 4, seed=0), classifiers="lda", **QUICK)


@pytest.fixture(scope="module")
def ageing():
    return evaluate(*ages(120, seed=0), **QUICK)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_come_true_on_new_rows_and_agree_with_the_prediction(n_classes):
    positive = {"positive": "control"} if n_classes == 2 else {}
    results = evaluate(*classes(800, n_classes, 0), classifiers=["lda", "svm", "ridge"], **positive, **QUICK)
    rows, labels = classes(1200, n_classes, 1)
    found = predict(results, rows, labels)
    assert "equally common" in found.summary()
    for _, own in found.predictions.groupby("classifier"):
        probabilities = own.filter(like="probability").to_numpy()
        if n_classes == 2:
            probabilities = np.hstack([1 - probabilities, probabilities])
        assert np.array(found.labels)[probabilities.argmax(axis=1)].tolist() == own["predicted"].tolist()
        assert probabilities.max(axis=1).mean() == pytest.approx(
            np.mean(own["predicted"] == labels), abs=0.05
        )


def test_probabilities_need_no_labels_and_ignore_the_other_rows(staging):
    rows, labels = classes(20, 4, seed=1)
    names = [f"probability_{label}" for label in STAGES]
    alone = predict(staging, rows[:1])
    np.testing.assert_allclose(
        alone.predictions[names], predict(staging, rows, labels).predictions[names][:1]
    )
    assert "nothing to draw" in refusal(alone.plot)


def test_a_pipeline_at_chance_gives_even_odds_and_says_so():
    rows, labels = classes(40, 2, seed=0, distance=3)
    halves = [(np.arange(20), np.arange(20, 40))]
    reversed_later = np.r_[labels[:20], labels[20:][::-1]]
    results = evaluate(rows, reversed_later, positive="control", classifiers="lda", **QUICK | {"cv": halves})
    found = predict(results, classes(6, 2, seed=1)[0])
    assert found.predictions["probability"].tolist() == pytest.approx([0.5] * 6)
    assert "did not tell the classes apart" in found.summary()


def test_many_classes_are_scored_as_scikit_learn_does(staging):
    pytest.importorskip("sklearn", minversion="1.7", reason="its Brier score took one column before")
    rows, labels = classes(60, 4, seed=1)
    labels[:3] = "sibling"
    found = predict(staging, rows, labels)
    assert "none of training's labels: 'sibling' (3)" in found.summary()
    scored = found.predictions[3:]
    scores = found.performance.iloc[0]
    expected = metrics.balanced_accuracy_score(labels[3:], scored["predicted"])
    assert scores["balanced_accuracy"] == pytest.approx(expected)
    weights = compute_sample_weight("balanced", labels[3:])
    expected = metrics.brier_score_loss(labels[3:], scored.filter(like="probability"), sample_weight=weights)
    assert scores["brier"] == pytest.approx(expected)
    counts = found.confusion.pivot(index="truth", columns="predicted", values="count")
    np.testing.assert_array_equal(counts, metrics.confusion_matrix(labels[3:], scored["predicted"]))
    assert found.main_score.chance == 0.25
    assert "tells apart 'control', 'dementia'" in refusal(predict, staging, rows, np.arange(60) % 4)


@pytest.mark.parametrize("present", [[0, 2], [0, 1, 3]])
def test_classes_that_the_new_rows_lack_are_left_out_of_the_means(staging, present):
    rows, labels = classes(80, 4, seed=1)
    kept = np.isin(labels, STAGES[present])
    found = predict(staging, rows[kept], labels[kept])
    scores = found.performance.iloc[0]
    assert scores["balanced_accuracy"] == pytest.approx(
        np.mean(found.predictions["predicted"] == labels[kept])
    )
    assert scores["balanced_accuracy_low"] < scores["balanced_accuracy"] < scores["balanced_accuracy_high"]
    assert 0.7 < scores["auc_low"] < scores["auc"]
    assert scores.filter(like="recall").notna().sum() == len(present)
    assert "No scored row is of" in found.summary()


def test_rows_of_one_class_get_their_recall(staging):
    rows, labels = classes(80, 4, seed=1)
    found = predict(staging, rows[::4], labels[::4])
    assert found.summary().split()[-1] == f"{np.mean(found.predictions['predicted'] == 'control'):.1%}"
    assert found.performance[["balanced_accuracy", "brier"]].isna().all(axis=None)


def test_a_number_is_scored_against_trainings_mean(ageing):
    rows, age = ages(50, seed=1, low=50)
    found = predict(ageing, rows, age)
    predicted = found.predictions["predicted"]
    training_mean = ages(120, seed=0)[1].mean()
    expected = {
        "r2": 1 - np.sum((predicted - age) ** 2) / np.sum((training_mean - age) ** 2),
        "r": np.corrcoef(predicted, age)[0, 1],
        "mae": metrics.mean_absolute_error(age, predicted),
        "rmse": metrics.root_mean_squared_error(age, predicted),
    }
    scores = found.performance.iloc[0]
    assert scores[list(expected)].to_dict() == pytest.approx(expected)
    assert scores["r2_low"] < scores["r2"] < scores["r2_high"]

    held_out = ageing.predictions
    line = np.polyfit(held_out["truth"], held_out["predicted"] - held_out["truth"], 1)
    np.testing.assert_allclose(found.predictions["gap"], predicted - age)
    np.testing.assert_allclose(found.predictions["gap_corrected"], predicted - age - np.polyval(line, age))


def test_a_number_is_predicted_without_its_truth(ageing):
    rows, age = ages(12, seed=1)
    alone = predict(ageing, rows)
    assert alone.performance is None
    assert "gap" not in alone.predictions
    assert alone.summary().splitlines()[-1].split()[2] == f"{alone.predictions['predicted'].mean():.3g}"
    partly = predict(ageing, rows, [None, "n/a", *age[2:]])
    pd.testing.assert_series_equal(partly.predictions["predicted"], alone.predictions["predicted"])
    pd.testing.assert_frame_equal(partly.performance, predict(ageing, rows[2:], age[2:]).performance)
    assert partly.predictions["gap_corrected"].isna().tolist() == [True] * 2 + [False] * 10
    assert predict(ageing, *ages(120, seed=0)).performance is None


def test_faulty_true_numbers_are_refused_or_pointed_out(ageing):
    rows, age = ages(12, seed=1)
    assert "'89+' is not a number" in refusal(predict, ageing, rows, ["89+", *age[1:]])
    assert "code for a missing value" in refusal(predict, ageing, rows, [-999, *age[1:]])
    assert "predicts a number" in refusal(predict, ageing, rows, ["old", "young"] * 6)
    assert "Check their units" in predict(ageing, rows, 12 * age).summary()
    assert "Check their units" not in predict(ageing, rows, age).summary()


def at_sites(rows):
    """The rows with a shift for each of three sites, and what `evaluate` needs to know of them."""
    site = np.arange(len(rows)) * 3 // len(rows)
    motion = np.random.default_rng(5).normal(size=len(rows))
    known = pd.DataFrame({"site": np.array(["a", "b", "c"])[site], "linear(motion)": motion})
    return rows + (0.8 * site + 0.3 * motion)[:, None], known


def beside(known):
    return {"site": known["site"], "confounds": known[["linear(motion)"]]}


@HARMONIZE
@pytest.mark.parametrize("test", [np.arange(24), np.r_[0:4, 28:32, 60:64]], ids=["new site", "known sites"])
@pytest.mark.parametrize("study", [ages(72, 0), classes(72, 4, 0)], ids=["number", "classes"])
def test_a_model_predicts_as_a_fold_of_the_same_rows(study, test, harmonize):
    rows, known = at_sites(study[0])
    y = study[1]
    train = np.setdiff1d(np.arange(72), test)
    options = QUICK | {"classifiers": "ridge", "harmonize": harmonize, "balance": False}
    fold = evaluate(rows, y, **beside(known), **options | {"cv": [(train, test)]})
    results = evaluate(rows.iloc[train], y[train], **beside(known.iloc[train]), **options)
    found = predict(results, rows.iloc[test], y[test], **beside(known.iloc[test]), new_site="estimate")
    expected = fold.predictions.query("method == 'none'").filter(regex="^(predicted|decision|training_mean)")
    pd.testing.assert_frame_equal(found.predictions[expected.columns], expected, atol=1e-6, check_dtype=False)


@HARMONIZE
def test_a_new_site_of_another_age_is_not_estimated(harmonize):
    results = evaluate(*ages(60, seed=0), site=["a", "b"] * 30, harmonize=harmonize, **QUICK)
    rows, age = ages(20, seed=1, low=70)
    site = ["c"] * 20
    assert "mean of the target like training's" in refusal(predict, results, rows, site=site)
    assert f"have a mean of {age.mean():.4g}" in refusal(
        predict, results, rows, age, site=site, new_site="estimate"
    )
    assert "up or down together" in predict(results, rows, age, site=site, new_site="as-is").summary()
    one_known = [age[0]] + [None] * 19  # says little of the site's mean
    found = predict(results, rows, one_known, site=site, new_site="estimate")
    assert "assumes that their mean of the target is like" in found.summary()


def test_a_new_site_that_lacks_a_class_is_not_estimated():
    results = evaluate(*classes(48, 4, 0), site=np.repeat(["a", "b"], 24), classifiers="lda", **QUICK)
    rows, labels = classes(18, 3, seed=1)
    options = {"site": ["c"] * 18, "new_site": "estimate"}
    assert "lack 'other'" in refusal(predict, results, rows, labels, **options)
    assert predict(results, rows, [*labels[:3]] + [None] * 15, **options).rows["scored"].sum() == 3


@pytest.mark.parametrize(
    ("study", "options", "files"),
    [
        (ages, {}, {"predicted.png"}),
        (lambda n, seed: classes(n, 2, seed), {"positive": "control"}, {"calibration.png"}),
        (lambda n, seed: classes(n, 3, seed), {}, {"calibration.png", "confusion.tsv"}),
    ],
    ids=["number", "two classes", "three classes"],
)
def test_the_command_gives_from_a_folder_what_the_results_give(study, options, files, tmp_path):
    def table(n, seed):
        rows, known = at_sites(study(n, seed)[0])
        columns = {"outcome": study(n, seed)[1], "site": known["site"], "motion": known["linear(motion)"]}
        return write(
            rows.rename(columns=lambda name: f"roi_{name}").assign(**columns), tmp_path / f"{seed}.tsv"
        )

    adjusted = {"features": "roi*", "site": "site", "harmonize": "combat", "confounds": "motion"}
    results = evaluate_table(
        table(54, 0), target="outcome", classifiers="ridge", **adjusted, **options, **QUICK
    )
    model = results.save(tmp_path / "model")
    new = table(18, 1)
    assert main(["predict", str(model), str(new), "--target", "outcome", "--out", str(tmp_path / "out")]) == 0
    found = predict_table(results, new, target="outcome")
    for name in ("predictions", "performance"):
        saved = pd.read_csv(tmp_path / "out" / f"{name}.tsv", sep="\t")
        pd.testing.assert_frame_equal(saved, getattr(found, name), check_dtype=False)
    written = {path.name for path in (tmp_path / "out").rglob("*")}
    assert written & {"predicted.png", "calibration.png", "confusion.tsv"} == files


def test_the_plots_show_the_scored_rows(ageing, staging, tmp_path):
    rows, age = ages(12, seed=1)
    found = predict(ageing, rows, [None, *age[1:]])
    points = found.plot(output_file=tmp_path / "age.png").axes[-1].collections[0].get_offsets()
    np.testing.assert_allclose(points, found.predictions[["truth", "predicted"]][1:])

    figure = predict(staging, *classes(800, 4, seed=1)).plot(output_file=tmp_path / "stages.png")
    given, came_true = figure.axes[-1].lines[-1].get_data()
    assert len(given) == 5
    np.testing.assert_allclose(came_true, given, atol=0.15)
