"""Results saved in format 1 open, whole, in every later release. The folder is never regenerated."""

import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest

from neuroprct import InputError, load_results, predict
from neuroprct.results.manifest import write_manifest

FOLDER = Path(__file__).with_name("format_1")


def cohort(first):
    """Volumes, labels and confounds made by formula, so that no random generator has to stay the same."""
    rows = np.arange(first, first + 16)
    volumes = np.sin(np.outer(rows + 1, np.arange(1, 25)) ** 1.3).reshape(16, 4, 3, 2)
    volumes[:, :2, 0] += 2 * (rows % 2)[:, None, None]
    images = [nibabel.Nifti1Image(volume.astype(np.float32), np.diag([-3.0, 3, 3, 1])) for volume in volumes]
    return images, np.where(rows % 2, "patient", "control"), pd.DataFrame({"age": 50 + rows * 7 % 13})


def test_the_results_open_whole(tmp_path):
    results = load_results(FOLDER)
    saved = pd.read_csv(FOLDER / "performance.tsv", sep="\t")
    pd.testing.assert_frame_equal(results.performance[saved.columns], saved, check_dtype=False, atol=1e-5)
    assert (results["plr"].perc_img.get_fdata()[:2, 0] > 0.8).all()
    assert results["plr"].selected.shape == (16, 24)
    assert results["plr"].clusters.p_value[0] == 0.25
    results.save(tmp_path / "again")
    assert (tmp_path / "again" / "report.html").exists()


def edited(tmp_path, edit):
    """The results of a copy of the folder, after `edit` has changed the contents of its tables.json."""
    folder = shutil.copytree(FOLDER, tmp_path / "copy")
    tables = json.loads((folder / "tables.json").read_text())
    edit(tables)
    (folder / "tables.json").write_text(json.dumps(tables))
    return load_results(folder)


def test_corrected_p_is_by_the_raw_maximum_as_its_release_printed(tmp_path):
    def edit(tables):
        # By permutation: four pipelines, whose true scores are 0.875 thrice and 0.8125, then two baselines.
        scores = [[0.5, 0.875, 0.5, 0.5, 0, 0], [0.8125, 0.1, 0.1, 0.1, 1, 1], [0.6, 0.5, 0.5, 0.5, 1, 1]]
        tables["further"]["permutations"][-1][2] = np.ravel(scores).tolist()

    corrected = edited(tmp_path, edit).performance["p_corrected"]
    np.testing.assert_array_equal(corrected, [0.5, 0.5, 0.5, 0.75, np.nan, np.nan])


def test_tuning_keeps_its_warnings(tmp_path):
    def edit(tables):
        tables["methods"]["plr"]["tuning"] = [["svm.C", "float64", [0.1, 1.0]]]

    results = edited(tmp_path, edit)
    assert results["plr"].tables["tuning"]["status"].tolist() == ["exploratory"] * 2
    assert results.settings["classifiers"]["svm"].endswith("with C tuned in each fold)")
    assert "tuned" not in results.settings["classifiers"]["lda"]


def test_the_models_decide_as_they_did():
    images, y, confounds = cohort(16)
    decisions = predict(FOLDER, images, y, confounds=confounds).predictions.decision
    np.testing.assert_allclose(decisions, np.loadtxt(FOLDER / "new_decisions.txt"), atol=1e-4)


def test_its_held_out_decisions_give_probabilities():
    images, y, confounds = cohort(16)
    found = predict(FOLDER, images, y, confounds=confounds)
    probability = found.predictions["probability"]
    np.testing.assert_array_equal(probability > 0.5, found.predictions["predicted"] == "patient")
    assert probability.between(1 / 18, 17 / 18).all()  # sixteen people were held out
    assert (found.performance["brier"] < 0.15).all()


def test_the_manifest_shows_a_part_from_elsewhere(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "copy")
    write_manifest(folder, "results")
    (folder / "performance.tsv").write_text("edited")
    assert list(load_results(folder)) == list(load_results(FOLDER))
    np.savez(folder / "effects.npz", effect=np.zeros(24))
    with pytest.raises(InputError, match=r"effects\.npz does not match"):
        load_results(folder)
