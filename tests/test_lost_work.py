"""Full disks, mixed folders and inputs in the way, through the front doors."""

import errno
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from neuroprct import InputError, evaluate, evaluate_table, load_results, predict, predict_table
from neuroprct.cli import main
from neuroprct.results.destination import reserved
from tests.cohorts import planted
from tests.studies import samples, write

QUICK = {"methods": "ttest", "classifiers": "lda", "n_jobs": 1}


@contextmanager
def room_for(size):
    """Writing past `size` bytes of any file fails."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    """Two folders whose files have the same names and shapes."""
    folder, sample = tmp_path_factory.mktemp("runs"), planted()
    return [evaluate(sample.X**power, sample.y, **QUICK).save(folder / str(power)) for power in (1, 3)]


@pytest.mark.parametrize("part", ["run.json", "tables.json", "effects.npz", "ttest/model.npz"])
def test_a_part_of_another_run_is_refused(two_runs, tmp_path, part):
    folder = shutil.copytree(two_runs[0], tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    (folder / "performance.tsv").write_text("edited")
    pd.testing.assert_frame_equal(load_results(folder).performance, load_results(two_runs[0]).performance)
    shutil.copy(two_runs[1] / part, folder / part)
    with pytest.raises(InputError, match="another run"):
        predict(folder, planted().X)


@pytest.mark.parametrize("kind", ["results", "predictions"])
def test_a_full_disk_leaves_the_earlier_folder(two_runs, tmp_path, kind):
    found = load_results(two_runs[0]) if kind == "results" else predict(two_runs[0], planted().X)
    found.save(tmp_path / "out")

    def state():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = state()
    largest = max(len(content) for content in before.values() if content)
    for size in 0, 300, largest // 40, largest // 2:
        with pytest.raises(InputError, match="Free some disk space"), room_for(size):
            found.save(tmp_path / "out", overwrite=True)
        assert state() == before


def test_permutations_resume_after_a_full_disk(tmp_path):
    sample, options = planted(), {"permutations": 8, **QUICK}
    whole = evaluate(sample.X, sample.y, **options)
    with pytest.raises(InputError, match=r"checkpoint.*Free some disk space"), room_for(300):
        evaluate(sample.X, sample.y, checkpoint=tmp_path / "checkpoint", **options)
    resumed = evaluate(sample.X, sample.y, checkpoint=tmp_path / "checkpoint", **options)
    pd.testing.assert_frame_equal(resumed.tables["permutations"], whole.tables["permutations"])


def test_the_command_explains_a_full_disk_under_a_library(monkeypatch, capsys):
    def fill(args):
        raise OSError(errno.ENOSPC, "No space left on device", "cache")

    monkeypatch.setattr("neuroprct.cli.commands.demo", fill)
    assert main(["demo"]) == 2
    assert "Cannot write cache: No space left" in capsys.readouterr().err


def test_a_second_run_stops_before_reading_anything(tmp_path, capsys):
    with ThreadPoolExecutor(1) as pool:
        first = reserved(tmp_path / "out")
        pool.submit(first.__enter__).result()
        status = main(["run", "absent.tsv", "--target", "group", "--out", str(tmp_path / "out")])
        pool.submit(first.__exit__, None, None, None).result()
    assert status == 2
    assert "Another run is writing" in capsys.readouterr().err


def test_a_table_in_the_way_is_spared(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table, options = samples(24, 12), {"target": "group", "positive": "patient", "features": "M*"}
    evaluate_table(write(table, tmp_path / "t.tsv"), **options, **QUICK).save("out")
    predict_table("out", "t.tsv").save("new")
    paths = [write(table, tmp_path / name / "predictions.tsv") for name in ("out", "new")]

    words = [f"--{name}={value}" for name, value in options.items()]
    assert main(["run", "out/predictions.tsv", *words, "--out", "out", "--overwrite"]) == 2
    assert main(["predict", "out", "new/predictions.tsv", "--out", "new", "--overwrite"]) == 2
    printed = capsys.readouterr()
    assert printed.err.count("is an input of this run") == 2
    assert not printed.out

    results = evaluate_table("out/predictions.tsv", **options, **QUICK)
    predictions = predict_table("out", "new/predictions.tsv")
    monkeypatch.chdir("out")
    for found, path in zip((results, predictions), paths, strict=True):
        with pytest.raises(InputError, match="is an input of this run"):
            found.save(Path(path).parent, overwrite=True)
