"""What run.json records, and repeating a run from it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectKBest

from neuroprct import evaluate, evaluate_table, load_results, rerun
from neuroprct.cli import main
from neuroprct.plan import options_of
from neuroprct.results import saving
from tests.studies import changed, refusal, samples, save_volume, scans, write

QUICK = {"target": "group", "positive": "patient", "methods": "plda", "classifiers": "lda", "cv": 3}


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A folder with a table, images and a mask, inside the working directory."""
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "study"
    write(changed(scans(folder, 20), 3, age="89+"), folder / "t.tsv")
    mask = np.ones((6, 5, 4))
    mask[4:] = 0
    save_volume(mask, folder / "mask.nii.gz")
    return folder


@pytest.fixture
def no_figures(monkeypatch):
    """Save only what loads back, which is many times quicker."""
    monkeypatch.setattr(
        saving, "write_folder", lambda root, results, *_: saving.write_archive(root, vars(results))
    )


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.predictions, second.predictions, check_exact=True)
    np.testing.assert_array_equal(first["plda"].perc, second["plda"].perc)


def edit_run(folder, edit):
    run = json.loads(Path(folder, "run.json").read_text())
    edit(run)
    Path(folder, "run.json").write_text(json.dumps(run))


def test_a_moved_study_reruns_to_the_same_files_from_anywhere(study, tmp_path, monkeypatch):
    words = "run study/t.tsv --target group --positive patient --mask study/mask.nii.gz --confounds age"
    words += " --recode age:89+=90 --where participant_id!=sub-20 --method plda --classifier lda --cv 3"
    words += " --set plda.penalty=0.5,0.8 plda.n_pairs=10 --permutations 3 --seed 4 --out study/first"
    assert main(words.split()) == 0
    run = json.loads((study / "first/run.json").read_text())
    assert run["command"] == ["neuroprct", *words.split()]
    assert list(run["plan"]) == [option.name for option in options_of("evaluate_table")]

    moved = study.rename(tmp_path / "moved [1]")
    monkeypatch.chdir(moved / "vbm")
    assert main(["rerun", "../first", "--out", "../second"]) == 0
    files = [path for kind in ("*.tsv", "*.nii.gz") for path in (moved / "first").rglob(kind)]
    assert {"permutations.tsv", "confounds.tsv", "perc.nii.gz"} < {path.name for path in files}
    for path in files:
        assert path.read_bytes() == (moved / "second" / path.relative_to(moved / "first")).read_bytes(), path
    assert main(["rerun", "../first", "--out", "../first", "--overwrite"]) == 2


@pytest.mark.parametrize("moved", ["study", "study/results"])
@pytest.mark.parametrize("start", [None, "", "study/", "{root}/study/"])
def test_inputs_are_found_however_they_were_named(study, tmp_path, monkeypatch, no_figures, start, moved):
    pattern = None if start is None else start.format(root=tmp_path) + "vbm/{participant_id}_*.nii.gz"
    first = evaluate_table("study/t.tsv", images=pattern, mask=study / "mask.nii.gz", **QUICK)
    monkeypatch.chdir(study / "vbm")
    first.save(study / "results")
    monkeypatch.chdir(tmp_path.parent)
    (tmp_path / "far").mkdir()
    new = (tmp_path / moved).rename(tmp_path / "far/away")
    assert_same(first, rerun(new / "results" if moved == "study" else new))


def test_rows_keep_their_order_when_their_paths_change(study, no_figures):
    table = pd.read_csv(study / "t.tsv", sep="\t")[["group", "image"]]
    table.loc[10:, "image"] = [str(study / path) for path in table["image"][10:]]
    first = evaluate_table(write(table, Path("study/t.tsv")), **QUICK)
    second = rerun(first.save("first"))
    assert_same(first, second)
    assert_same(first, rerun(second.save("second")))


def test_defaults_and_a_drawn_seed_are_recorded_as_they_were_used(tmp_path, no_figures):
    table = write(samples(24, 40), tmp_path / "t.tsv")
    options = {"methods": ["plda", "lasso"], "cv": None, "settings": {"lasso.n_pairs": np.array([5])}}
    first = evaluate_table(table, features="M*", random_state=None, **QUICK | options)
    run = json.loads((first.save(tmp_path / "results") / "run.json").read_text())
    assert (run["command"], run["plan"]["cv"], run["plan"]["random_state"]) == (None, "loo", run["seed"])
    plda, lasso = (run["methods"][name] for name in options["methods"])
    assert (plda["settings"]["penalty"], plda["settings"]["random_state"]) == (0.9, run["seed"])
    assert lasso["settings"]["prob"] == lasso["facts"]["threshold"]
    assert_same(first, rerun(tmp_path / "results"))


def test_changed_and_missing_inputs_are_named_first(study, tmp_path, no_figures):
    evaluate_table(study / "t.tsv", mask="study/mask.nii.gz", **QUICK).save(study / "results")
    copy = shutil.copytree(study, tmp_path / "copy")
    save_volume(np.random.default_rng(9).normal(size=(6, 5, 4)), copy / "vbm/sub-02_gm.nii.gz")
    assert f"changed since the recorded run: {copy / 'vbm/sub-02_gm.nii.gz'}." in refusal(
        rerun, copy / "results"
    )
    with pytest.warns(UserWarning, match="sub-02"):
        assert "not an exact rerun" in rerun(copy / "results", allow_changed=True).record.notes[-1]
    (study / "mask.nii.gz").unlink()
    assert f"missing or cannot be read: {study / 'mask.nii.gz'}." in refusal(rerun, study / "results")


def test_a_file_that_the_recorded_run_never_read_is_named(study, no_figures):
    pattern = "vbm/{participant_id}_*.nii.gz"
    evaluate_table("study/t.tsv", images=pattern, **QUICK).save(study / "results")
    copy = shutil.copytree(study, study.with_name("copy"))
    (copy / "vbm/sub-02_gm.nii.gz").unlink()  # The original still has it, with the right checksum.
    save_volume(np.random.default_rng(9).normal(size=(6, 5, 4)), copy / "vbm/sub-02_wm.nii.gz")
    assert "sub-02_wm" in refusal(rerun, copy / "results")


def test_what_cannot_be_rerun_says_why(study, no_figures):
    table = samples()
    results = evaluate(
        table.filter(like="M"), np.arange(20) % 2, groups=table["participant_id"], methods="ttest"
    )
    assert "in memory, which a folder does not hold: data, groups." in refusal(rerun, results.save("arrays"))
    results = evaluate_table("study/t.tsv", **QUICK | {"methods": [SelectKBest(k=3)]})
    assert "does not hold: methods." in refusal(rerun, results.save("estimator"))
    assert load_results("estimator").provenance.plan["methods"] == ["SelectKBest(k=3)"]
    old = next((Path(__file__).parent / "outputs/format_1").rglob("run.json")).parent
    assert "did not record every option" in refusal(rerun, old)


def test_another_version_is_noted_and_a_folder_names_no_file_to_write(study, no_figures):
    evaluate_table("study/t.tsv", permutations=2, checkpoint="earlier", **QUICK).save("results")
    Path("earlier").unlink()
    edit_run("results", lambda run: run["versions"].update(neuroprct="0.0.1"))
    with pytest.warns(UserWarning, match=r"made by neuroprct 0\.0\.1"):
        rerun("results")
    assert not Path("earlier").exists()
    edit_run("results", lambda run: run["plan"].update(novelty=1))
    assert "does not have: novelty" in refusal(rerun, "results")
