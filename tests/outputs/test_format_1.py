"""Results saved in format 1 open, whole, in every later release. The folder is never regenerated."""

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


def test_the_models_decide_as_they_did():
    images, y, confounds = cohort(16)
    decisions = predict(FOLDER, images, y, confounds=confounds).predictions.decision
    np.testing.assert_allclose(decisions, np.loadtxt(FOLDER / "new_decisions.txt"), atol=1e-4)


def test_the_manifest_shows_a_part_from_elsewhere(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "copy")
    write_manifest(folder, "results")
    (folder / "performance.tsv").write_text("edited")
    assert list(load_results(folder)) == list(load_results(FOLDER))
    np.savez(folder / "effects.npz", effect=np.zeros(24))
    with pytest.raises(InputError, match=r"effects\.npz does not match"):
        load_results(folder)
