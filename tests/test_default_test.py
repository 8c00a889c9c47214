"""The command's own test: untested results first, going on after a stop, and its forecast."""

import signal
import subprocess
import sys
import time
from io import BytesIO
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from neuroprct import load_results
from neuroprct.cli import main
from neuroprct.cli.forecast import PermutationForecast
from neuroprct.core.expected_times import Schedule
from neuroprct.report.terminal import ProgressDisplay
from neuroprct.results import drawing
from tests.studies import changed, samples, write

TABLE = samples(24, 12, effect=3)
DATA = ["t.tsv", "--target", "group", "--positive", "patient", "--features", "M*"]
COMMAND = ["run", *DATA, "--method", "ttest", "--classifier", "lda", "--cv", "3", "--jobs", "1"]


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(TABLE, tmp_path / "t.tsv")


@pytest.fixture
def drawn(monkeypatch):
    """Stands in for drawing, which is slow, and lists what was drawn."""
    names = []

    def note(draw, get_figure, compact):
        names.append(draw.func.__name__)
        Image.new("L", (1, 1)).save(png := BytesIO(), "png")
        return png.getvalue(), b"pdf"

    monkeypatch.setattr(drawing, "png_and_pdf", note)
    return names


def run(*options, out="out"):
    return main([*COMMAND, "--out", out, *options])


def stop_in(task, after=0.0):
    """Run the command, and press Ctrl-C once that share of the task is done."""

    def press(_, reported, done):
        if reported == task and done >= after:
            signal.raise_signal(signal.SIGINT)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ProgressDisplay, "__call__", press)
        assert run() == 130


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def printed_words(capsys):
    return " ".join(capsys.readouterr().out.split())


def test_a_clear_effect_stops_at_99_and_leads_with_what_passed(drawn, capsys):
    assert run() == 0
    printed = printed_words(capsys)
    assert load_results("out").performance["p_corrected"].tolist() == [0.01]
    order = [
        "untested results are saved",
        "Above chance.",
        "2 features by max-t",
        "held-out balanced accuracy",
    ]
    places = [printed.index(words) for words in order]
    assert places == sorted(places)
    assert "stopped after 99 permutations, as none had equalled the best score" in printed
    assert "smallest possible p of a score is 0.010" in printed
    assert drawn.count("draw_roc") == 1 and drawn.count("draw_scores") == 2
    assert run() == 2  # a finished folder is not replaced unasked


def test_noise_stops_early_and_claims_nothing(drawn, tmp_path, capsys):
    write(samples(24, 200, seed=3, effect=0), tmp_path / "t.tsv")
    assert run() == 0
    printed = printed_words(capsys)
    assert load_results("out").settings["permutations"] < 99
    assert "No evidence of a difference from chance." in printed
    assert "No selected feature passed" in printed
    assert "10 or more had equalled the best score" in printed
    assert "which are not findings" in Path("out/report.html").read_text("utf-8")


def test_a_design_that_allows_no_test_finishes_and_says_so(drawn, tmp_path, capsys):
    write(TABLE[:10].assign(participant_id=list("aabbccddee")), tmp_path / "t.tsv")
    assert run("--cv", "loo") == 0
    assert "This design cannot be tested." in printed_words(capsys)
    assert load_results("out").performance["p_value"].isna().all()
    assert {path.name for path in tmp_path.iterdir()} == {"t.tsv", "out"}
    assert run("--cv", "loo") == 2


@pytest.mark.parametrize(("task", "after"), [("Permutations", 0.2), ("Voxelwise test", 0)])
def test_the_same_command_finishes_a_stopped_run(drawn, tmp_path, capsys, task, after):
    assert run(out="whole") == 0
    stop_in(task, after)
    assert "The untested results are in out" in capsys.readouterr().err
    untested = load_results("out")
    assert "p_value" not in untested.performance
    assert "Untested: the test has not finished" in Path("out/report.html").read_text("utf-8")
    pd.testing.assert_frame_equal(untested.predictions, load_results("whole").predictions)

    Path("out/figures/roc.png").write_text("mine")
    reports = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ProgressDisplay, "__call__", lambda _, *report: reports.append(report))
        assert run() == 0
    assert min(done for name, done in reports if name == "Permutations") > 0.19
    if task == "Voxelwise test":  # no permutation of the scores is run again
        assert {done for name, done in reports if name == "Permutations"} == {1}
    resumed = contents("out")
    assert resumed.pop("figures/kept-roc.png") == b"mine"
    differing = {name for name, content in contents("whole").items() if resumed.pop(name) != content}
    assert differing == {"run.json", ".neuroprct.json"} and not resumed
    assert {path.name for path in tmp_path.iterdir()} == {"t.tsv", "whole", "out"}


@pytest.mark.parametrize("task", ["regress", "classify"])
def test_a_stopped_run_goes_on_with_the_defaults_of_its_target(drawn, tmp_path, monkeypatch, capsys, task):
    write(TABLE.assign(grade=TABLE["M1"].rank() // 8.1), tmp_path / "t.tsv")
    command = ["run", "t.tsv", "--target", "grade", "--task", task, "--features", "M*", "--cv", "3"]
    monkeypatch.setitem(globals(), "COMMAND", [*command, "--permutations", "9", "--jobs", "1"])
    assert run(out="whole") == 0
    stop_in("Permutations", 0.2)
    assert run() == 0
    assert "Going on with the stopped run" in capsys.readouterr().out
    pd.testing.assert_frame_equal(load_results("out").performance, load_results("whole").performance)


@pytest.mark.parametrize(
    ("options", "table", "named"),
    [
        (["--seed", "1"], TABLE, "in --seed."),
        (["--confounds", "age", "--dry-run"], TABLE, "in --confounds."),
        ([], changed(TABLE, 0, M5=0.5), "t.tsv"),
    ],
)
def test_another_run_does_not_replace_an_unfinished_one(drawn, tmp_path, capsys, options, table, named):
    stop_in("Permutations")
    before = contents("out")
    capsys.readouterr()
    write(table, tmp_path / "t.tsv")
    assert run(*options) == 2
    assert named in capsys.readouterr().err
    assert contents("out") == before
    assert run(*options, "--overwrite", "--permutations", "0") == 0


def test_an_unfinished_run_may_go_on_from_elsewhere_with_other_permutations(drawn, tmp_path, monkeypatch):
    stop_in("Permutations")
    monkeypatch.chdir("out")
    words = [word.replace("t.tsv", "../t.tsv") for word in COMMAND]
    assert main([*words, "--out", "../out", "--permutations", "20", "--jobs", "2"]) == 0
    assert load_results(tmp_path / "out").settings["permutations"] == 20


def test_under_a_read_only_parent_the_checkpoint_lies_in_the_folder(drawn, tmp_path, monkeypatch):
    Path("out").mkdir()
    monkeypatch.setattr("neuroprct.cli.commands.os.access", lambda path, mode: path != tmp_path)
    stop_in("Permutations", 0.1)
    assert {path.name for path in tmp_path.iterdir()} == {"t.tsv", "out"}
    assert contents("out")[".neuroprct-partial-permutations"].count(b"\npermutation ") >= 19
    assert run() == 0
    assert not list(Path("out").glob(".neuroprct-partial*"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_kill_loses_neither_the_scores_nor_the_permutations(drawn, tmp_path):
    checkpoint = tmp_path / ".out.permutations"
    command = [sys.executable, "-m", "neuroprct", *COMMAND, "--out", "out", "--permutations", "100000"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (checkpoint.exists() and checkpoint.read_text().count("\n") > 3):
            time.sleep(0.005)
        process.kill()
    assert load_results("out").performance["balanced_accuracy"].min() > 0.9
    assert run() == 0
    assert load_results("out").performance["p_corrected"].tolist() == [0.01]
    assert {path.name for path in tmp_path.iterdir()} == {"t.tsv", "out"}


def forecasts(capsys, permutations, paces, start=0, n_threads=1):
    """What is said while permutations finish at these paces, the first `start` having been recorded."""
    now = [0.0]
    forecast = PermutationForecast(
        permutations, leaves_one_out=True, schedule=Schedule({}, n_threads=n_threads)
    )
    progress = ProgressDisplay(quiet=False, clock=lambda: now[0])
    progress.forecasts["Permutations"] = forecast
    for number, pace in enumerate([0, *paces], start):
        now[0] += pace
        progress("Permutations", number / forecast.most)
    progress("Permutations", 1)
    return capsys.readouterr().err.splitlines()


def test_a_sequential_test_gets_one_early_range(capsys):
    assert forecasts(capsys, "auto", [0.5] * 99) == [
        "Permutations take 0.5 s each: about 8 seconds to 100 seconds to go "
        "(50 seconds if the effect is clear)."
    ]


def test_a_forecast_leaves_out_what_was_recorded_and_follows_the_pace(capsys):
    first, *_, last = forecasts(capsys, 1000, [0.5] * 3 + [2] * 97, start=900)
    assert first == "Permutations take 0.5 s each: about 50 seconds to go."
    assert 1 < float(last.split()[2]) <= 2


def test_permutations_side_by_side_are_timed_once_all_have_finished(capsys):
    # Eight workers hand in their results together, every 80 seconds.
    paces = [80, 0, 0, 0, 0, 0, 0, 0] * 10
    assert (
        forecasts(capsys, 80, paces, n_threads=8)[0] == "Permutations take 10 s each: about 12 minutes to go."
    )


def test_the_forecast_of_a_test_leaves_out_what_is_done_once_and_adds_the_voxelwise_test():
    schedule = Schedule({"Preparing ispca": 9, "ispca": 1}, permutation_time=1, voxelwise_time=15)
    forecast = PermutationForecast(10, leaves_one_out=False, schedule=schedule)
    # Ten permutations should take 2 minutes, and the voxelwise test 3.
    assert forecast.before_test(analysis_seconds=120).endswith("labels: about 5 minutes to go.")
    assert forecast(60, 0, 2 / 10) == "Permutations take 30 s each: about 7 minutes to go."


def test_a_test_of_hours_names_the_way_out_before_any_permutation():
    said = PermutationForecast("auto", leaves_one_out=True).before_test(analysis_seconds=600)
    assert "3.2 hours to 33.2 hours" in said
    assert "--cv 5" in said and "--permutations 0" in said
