import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

from neuroprct import evaluate, evaluate_table, predict
from neuroprct.cli import main
from neuroprct.prediction import predict_table
from tests.oracle import natural_spline
from tests.studies import changed, refusal, samples, save_volume, scans, write

OLD, NEW = samples(30), samples(16, seed=1, first=31)
QUICK = {"methods": ["none"], "classifiers": ["lda"], "cv": 3, "positive": "patient", "n_jobs": 1}


def features(table):
    return table.filter(like="M")


def decisions(found):
    return found.predictions["decision"].to_numpy()


def textbook_lda(train, positive, test):
    """The log-likelihood ratio of two Gaussians that share a diagonal covariance."""
    high, low = train[positive], train[~positive]
    variance = (len(high) * high.var(axis=0) + len(low) * low.var(axis=0)) / (len(train) - 2)
    return ((test - low.mean(axis=0)) ** 2 - (test - high.mean(axis=0)) ** 2) @ (0.5 / variance)


@pytest.fixture(scope="module")
def plain():
    return evaluate(features(OLD), OLD["group"], groups=OLD["participant_id"], **QUICK)


@pytest.fixture(scope="module")
def adjusted(tmp_path_factory):
    """A saved folder, moved since, whose training table is gone."""
    folder = tmp_path_factory.mktemp("model")
    table = write(changed(OLD, 0, age="89+"), folder / "old.tsv")
    options = {"features": "M*", "confounds": ["log(age)", "sex"], "recode": "age:89+=90"}
    evaluate_table(table, target="group", **options, **QUICK).save(folder / "first")
    table.unlink()
    return (folder / "first").rename(folder / "moved")


def test_decisions_and_scores_are_the_textbooks(plain):
    found = predict(plain, features(NEW).iloc[:, ::-1], NEW["group"])
    expected = textbook_lda(features(OLD).to_numpy(), OLD["group"] == "patient", features(NEW).to_numpy())
    np.testing.assert_allclose(decisions(found), expected, rtol=1e-4, atol=1e-5)
    truth = NEW["group"] == "patient"
    assert found.performance["auc"][0] == pytest.approx(roc_auc_score(truth, expected))
    assert found.performance["accuracy"][0] == np.mean((expected > 0) == truth)
    assert found.predictions.columns.tolist() == [*plain.predictions.columns.drop("fold"), "probability"]


def test_confounds_are_removed_with_trainings_slopes(adjusted, tmp_path):
    def design(table):
        curve = natural_spline(*(np.log(own["age"].to_numpy(float)) for own in (table, old)))
        return np.column_stack([np.ones(len(table)), curve, table["sex"] == "M"])

    old, new = changed(OLD, 0, age=90), NEW[NEW["sex"] == "M"]
    slopes = np.linalg.lstsq(design(old), features(OLD))[0]
    train, test = (
        features(OLD).to_numpy() - design(old) @ slopes,
        features(new).to_numpy() - design(new) @ slopes,
    )
    found = predict_table(adjusted, write(new.iloc[:, ::-1].rename(columns=str.upper), tmp_path / "new.csv"))
    np.testing.assert_allclose(
        decisions(found), textbook_lda(train, OLD["group"] == "patient", test), rtol=1e-3
    )
    for confounds in (new[["sex", "age"]], new[["age", "sex"]].to_numpy()):
        np.testing.assert_allclose(
            decisions(predict(adjusted, features(new), confounds=confounds)), decisions(found)
        )
    assert "age, sex" in refusal(predict, adjusted, features(new))


def test_unseen_categories_and_missing_cells_affect_only_their_rows(adjusted, tmp_path):
    clean = predict_table(adjusted, write(NEW, tmp_path / "a.tsv"))
    found = predict_table(adjusted, write(changed(NEW, 0, sex="X", M1=""), tmp_path / "b.tsv"))
    assert np.isfinite(decisions(found)).all()
    np.testing.assert_array_equal(decisions(found)[1:], decisions(clean)[1:])
    assert "'X' (1), not seen in training" in found.summary()


def test_training_participants_are_named_and_not_scored(plain):
    copy = OLD[:1].assign(participant_id="renamed")
    rescanned = NEW[:2].assign(participant_id=["renamed", "SUB-05"])
    table = pd.concat([copy, rescanned, NEW[2:]], ignore_index=True)
    found = predict(plain, features(table), table["group"], groups=table["participant_id"])
    assert found.in_training == ["renamed", "SUB-05"]
    assert found.predictions["truth"].isna().tolist() == [True] * 3 + [False] * 14
    pd.testing.assert_frame_equal(
        found.performance, predict(plain, features(NEW[2:]), NEW["group"][2:]).performance
    )
    assert "SUB-05. If these are other people" in found.summary()

    other = predict(
        plain, features(table), table["group"], groups=table["participant_id"], new_participants=True
    )
    assert other.in_training == ["renamed"]
    assert predict(plain, features(OLD), OLD["group"]).performance is None


def test_labels_are_trainings(plain):
    assert "'patient' from 'control'" in refusal(predict, plain, features(NEW), [1, 0] * 8)
    found = predict(plain, features(NEW), ["Patient", "sibling"] * 8)
    assert found.performance[["tp", "fn"]].to_numpy().sum() == found.rows["scored"].sum() == 8


def test_what_is_lacking_is_reported_together(adjusted, tmp_path):
    table = write(changed(NEW, 0, age="89+").drop(columns=["M3", "sex"]), tmp_path / "new.tsv")
    message = refusal(predict_table, adjusted, table)
    assert all(part in message for part in ("M3", "adjusted for 'sex'", "Training used --recode age:89+=90"))


def test_labels_stay_text_in_the_counts_of_predictions():
    labels = OLD["group"].replace({"patient": "method", "control": "\x1b[2J"})
    results = evaluate(features(OLD), labels, **QUICK | {"positive": "method"})
    found = predict(results, features(NEW))
    titles, counts = (line.split() for line in found.summary().splitlines()[-2:])
    positive = (decisions(found) > 0).sum()
    assert dict(zip(titles[2:], map(int, counts[2:]), strict=True)) == {
        "method": positive,
        "\\x1b[2J": 16 - positive,
    }


def test_a_pipeline_that_is_not_linear_is_named():
    both = evaluate(
        features(OLD), OLD["group"], **QUICK | {"classifiers": {"lda": "lda", "bayes": GaussianNB()}}
    )
    assert "none with bayes" in predict(both, features(NEW)).summary()


def test_images_are_read_as_in_training(tmp_path):
    old, new = scans(tmp_path / "old"), scans(tmp_path / "new", seed=1, first=20)
    mask = np.ones((6, 5, 4), bool)
    mask[4:] = False
    options = {"images": "vbm/{participant_id}_*", "mask": save_volume(mask, tmp_path / "mask.nii")}
    results = evaluate_table(write(old, tmp_path / "old" / "t.tsv"), target="group", **options, **QUICK)
    found = predict_table(
        results, write(new.drop(columns="image"), tmp_path / "new" / "t.tsv"), target="group"
    )
    train, test = (
        np.array([nib.load(tmp_path / name / image).get_fdata()[mask] for image in table["image"]])
        for name, table in (("old", old), ("new", new))
    )
    np.testing.assert_allclose(
        decisions(found), textbook_lda(train, old["group"] == "patient", test), rtol=1e-4
    )
    assert predict(results, [tmp_path / "old" / old["image"][0]]).in_training == [0]


def test_the_command(adjusted, tmp_path, capsys):
    table = write(NEW.assign(participant_id=OLD["participant_id"][:16]), tmp_path / "new.tsv")
    command = ["predict", str(adjusted), str(table), "--target", "group", "--out", str(tmp_path / "out")]
    assert main(command) == 0
    assert "--new-participants" in capsys.readouterr().out
    assert not (tmp_path / "out" / "performance.tsv").exists()

    assert main([*command, "--new-participants", "--overwrite"]) == 0
    saved = pd.read_csv(tmp_path / "out" / "predictions.tsv", sep="\t")
    np.testing.assert_allclose(saved["decision"], decisions(predict_table(adjusted, table)))
    accuracy = pd.read_csv(tmp_path / "out" / "performance.tsv", sep="\t")["accuracy"][0]
    assert accuracy == (saved["predicted"] == NEW["group"]).mean()
    assert main([*command[:-1], str(adjusted), "--overwrite"]) == 2


def test_ids_from_another_column_than_trainings_are_pointed_out(tmp_path):
    old = write(OLD.assign(family=np.arange(30) // 2), tmp_path / "old.tsv")
    results = evaluate_table(old, target="group", features="M*", groups="family", **QUICK)
    found = predict_table(results, write(NEW, tmp_path / "new.tsv"), target="group")
    assert "came from 'family'" in found.summary()
    assert "came from" not in predict_table(results, old).summary()


def test_a_model_of_images_takes_no_rows_that_were_masked_elsewhere(tmp_path):
    results = evaluate_table(write(scans(tmp_path), tmp_path / "t.tsv"), target="group", smooth=4, **QUICK)
    assert "trained on images" in refusal(predict, results, np.ones((2, results.space.n_features)))


def test_one_class_has_no_interval_and_predictions_are_no_model(plain, tmp_path):
    found = predict(plain, features(NEW)[:1], NEW["group"][:1])
    assert "Scored: 1" in found.summary() and "nan" not in found.summary()
    assert "holds predictions" in refusal(predict, found.save(tmp_path / "p"), features(NEW))
