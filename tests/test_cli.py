import inspect
import json
import re
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neuroprct import __version__, evaluate, evaluate_table, load_results, predict, predict_table
from neuroprct.cli import main
from neuroprct.cli.arguments import build_parser, plan_options
from neuroprct.cli.forecast import recommend_folds
from neuroprct.core.run import Run, no_progress
from neuroprct.evaluation import evaluate_plan
from neuroprct.plan import Plan, options_of
from neuroprct.report.terminal import ProgressDisplay
from neuroprct.rerunning import RecordedRun
from tests.studies import changed, refusal, samples, scans, write

TABLE = samples(24, 12)
LABELS = ["--target", "group", "--positive", "patient"]
UNTESTED = ["--permutations", "0"]
QUICK = [*LABELS, *UNTESTED, "--features", "M*", "--method", "plda", "--classifier", "lda"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*options, table=TABLE, usual=QUICK):
        return main(["run", str(write(table, tmp_path / "t.tsv")), *UNTESTED, *usual, *options])

    return run


def parsed(*words):
    return plan_options(
        build_parser().parse_args(["run", "t.tsv", "--target", "sex", *words]), "evaluate_table"
    )


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_help_loads_no_numerical_library():
    code = "import neuroprct.cli, sys\ntry: neuroprct.cli.main(['run', '-h'])\nfinally: print(*sys.modules)"
    printed = python(code)
    assert "--standardize-within" in printed
    assert "numpy" not in printed.split()


def test_version():
    command = [sys.executable, "-m", "neuroprct", "--version"]
    assert subprocess.check_output(command, text=True).split() == ["neuroprct", __version__]


def test_one_job_holds_blas_to_one_thread(tmp_path):
    command = ["run", str(write(TABLE, tmp_path / "t.tsv")), *QUICK, "--jobs", "1", "--dry-run"]
    report = "print({pool['num_threads'] for pool in threadpoolctl.threadpool_info()})"
    assert python(f"import neuroprct.cli, threadpoolctl\nneuroprct.cli.main({command})\n{report}").endswith(
        "{1}\n"
    )


def test_the_command_gives_pythons_result_in_any_row_order(run, capsys):
    table = changed(TABLE, 0, group="n/a").rename(columns={"participant_id": "SampleID"})
    options = ["--confounds", "age", "sex", "--set", "plda.penalty=0.5,0.8", "plda.n_pairs=20", "--seed", "3"]
    assert run(*options, "--out", "out", table=table[::-1]) == 0
    assert "Left out 1 row (no label): sub-01 (row 25)" in capsys.readouterr().out
    with open("out/run.json") as file:
        assert json.load(file)["inputs"]["left_out"][0]["id"] == "sub-01"

    kept, settings = TABLE[1:], {"plda.penalty": [0.5, 0.8], "plda.n_pairs": 20}
    options = {"methods": ["plda"], "classifiers": ["lda"], "settings": settings, "random_state": 3}
    expected = evaluate(
        kept.filter(like="M"), kept["group"], positive="patient", confounds=kept[["age", "sex"]], **options
    )
    saved = load_results("out")
    np.testing.assert_array_equal(saved["plda"].perc, expected["plda"].perc)
    ours, theirs = (each.predictions.query("method == 'plda'")["decision"] for each in (saved, expected))
    np.testing.assert_allclose(ours[::-1], theirs, atol=1e-6)


def test_a_dry_run_describes_and_writes_nothing(run, tmp_path, capsys):
    table = scans(tmp_path)
    before = set(tmp_path.iterdir())
    assert run("--dry-run", "--out", "out", "--permutations", "9", table=table, usual=LABELS) == 0
    printed = capsys.readouterr().out
    assert re.findall(r"^(\w+):  ", printed, re.MULTILINE) == ["Rows", "Units", "Classes", "Mask", "Memory"]
    assert "12, each with 120 features" in printed
    assert set(tmp_path.iterdir()) - before == {tmp_path / "t.tsv"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--confounds", "iq", "--cv", "site"], "(?s)no column 'site'.*no column 'iq'"),
        (["--method", "plad"], "plad"),
        (["--set", "plda.penalty=2"], "penalty"),
        (["--set", "plda.prob=0.6", "plda.prob=0.7"], "twice"),
        (["--where", "participant_id in (sub-01, sub-02, sub-03)"], r"\b1\b"),
        (["--permutations", "-1"], "permutations"),
        (["--jobs", "0"], "jobs"),
        (["--smooth", "4"], "--smooth"),
        (["--out", "t.tsv/out"], "is a file"),
        (["--out", ".", "--overwrite"], "did not write it"),
    ],
)
def test_bad_input_exits_with_2_before_the_work(run, tmp_path, capsys, options, message):
    usual = {"--out": "out", "--permutations": "5"}
    others = [word for pair in usual.items() if pair[0] not in options for word in pair]
    assert run(*others, *options) == 2
    printed = capsys.readouterr()
    assert re.search(message, printed.err)
    assert not printed.out
    assert [path.name for path in tmp_path.iterdir()] == ["t.tsv"]


def test_a_malformed_option_gets_two_lines(run, capsys):
    with pytest.raises(SystemExit, match="2"):
        run("--set", "penalty")
    assert len(capsys.readouterr().err.splitlines()) == 2


def test_users_text_stays_text(run, tmp_path, capsys):
    table = TABLE.replace({"control": "=1+1<script>x</script>\x1b[2J"})
    assert run("--out", "out", table=table) == 0
    assert "\x1b" not in capsys.readouterr().out
    assert "<script>x" not in (tmp_path / "out" / "report.html").read_text()
    assert not pd.read_csv("out/predictions.tsv", sep="\t")["truth"].str.startswith("=").any()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_stopped_permutations_resume_to_the_unbroken_result(run, tmp_path, capsys):
    options = ["--permutations", "100", "--jobs", "1", "--quiet"]
    assert run(*options, "--out", "whole") == 0
    assert capsys.readouterr().out == ""

    checkpoint = tmp_path / ".out.permutations"
    command = [sys.executable, "-m", "neuroprct", "run", "t.tsv", *QUICK, *options, "--out", "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (checkpoint.exists() and checkpoint.read_text().count("\n") > 3):
            time.sleep(0.005)
        process.send_signal(signal.SIGTERM)
        said = "Stopped. The untested results are in out. The same command will resume the permutations.\n"
        assert process.communicate()[1] == said
    assert process.returncode == 143
    assert {path.name for path in tmp_path.iterdir()} == {"t.tsv", "whole", "out", checkpoint.name}

    assert run(*options, "--out", "out") == 0
    assert not checkpoint.exists()
    pd.testing.assert_frame_equal(*(load_results(name).tables["permutations"] for name in ("out", "whole")))


def test_a_stop_does_not_wait_for_a_busy_thread():
    code = """
import signal, threading
from neuroprct.cli.stopping import stoppable
with stoppable(patience=0.01):
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        threading.Event().wait()
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (143, "Stopped.\n")


@pytest.mark.parametrize(
    "swallow",
    [
        "item = set(); watch = weakref.ref(item, stop); del item\n    while True: pass",
        "with suppress(BaseException): stop()",
    ],
)
def test_a_stop_is_not_lost_where_exceptions_are_discarded(swallow):
    code = f"""
import signal, weakref
from contextlib import suppress
from neuroprct.cli.stopping import Stopped, stoppable
stop = lambda *_: signal.raise_signal(signal.SIGTERM)
try:
  with stoppable():
    {swallow}
except Stopped as stopped:
    raise SystemExit(stopped.status)
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (143, "")


def test_a_table_is_drawn_without_nilearn_and_predicting_loads_little(tmp_path):
    table, out = str(write(TABLE, tmp_path / "t.tsv")), str(tmp_path / "out")

    def loaded(*command):
        code = f"import neuroprct.cli, sys\nneuroprct.cli.main({command})\nprint(*sys.modules)"
        return set(python(code).split())

    assert not {"nilearn", "matplotlib.pyplot"} & loaded("run", table, *QUICK, "--jobs", "2", "--out", out)
    assert (tmp_path / "out" / "plda" / "ranking.pdf").is_file()
    assert not {"matplotlib", "sklearn", "numba"} & loaded("predict", out, table, "--out", f"{out}2")
    assert (tmp_path / "out2" / "predictions.tsv").is_file()


def test_ctrl_c_leaves_earlier_results_alone(run, tmp_path, monkeypatch):
    assert run("--out", "out") == 0
    before = (tmp_path / "out" / "run.json").read_bytes()
    monkeypatch.setattr(ProgressDisplay, "__call__", lambda *_: signal.raise_signal(signal.SIGINT))
    assert run("--out", "out", "--overwrite", "--seed", "1") == 130
    assert (tmp_path / "out" / "run.json").read_bytes() == before


def test_a_scheduler_gives_the_local_result(run):
    distributed = pytest.importorskip("distributed")
    options = ["--permutations", "4", "--quiet"]
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **loopback) as cluster:
        assert run(*options, "--scheduler", cluster.scheduler_address, "--out", "far") == 0
        assert cluster.scheduler.n_tasks > 0
    assert run(*options, "--out", "near") == 0
    pd.testing.assert_frame_equal(load_results("far").performance, load_results("near").performance)


@pytest.mark.parametrize(
    ("least", "options", "is_recommended"),
    [
        (24, [], True),
        (24, ["--dry-run"], True),
        (25, [], False),
        (24, ["--cv", "loo"], False),
        (24, ["--cv", "3"], False),
        (24, ["--dry-run", "--method", "greedy"], False),
    ],
)
def test_five_folds_are_recommended_for_many_units(least, options, is_recommended, run, capsys, monkeypatch):
    monkeypatch.setattr("neuroprct.cli.forecast.MANY_UNITS", least)
    assert run("--out", "out", *options) == 0
    before_results, _, _ = capsys.readouterr().out.partition("accuracy")
    assert ("We recommend --cv 5" in before_results) == is_recommended


def test_five_folds_are_recommended_far_sooner_with_combat():
    assert "--cv 5 with ComBat" in recommend_folds(40, has_combat=True)
    assert recommend_folds(40, has_combat=False) == recommend_folds(12, has_combat=True) == ""


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with ProgressDisplay(quiet=False) as progress:
        progress("Reading images", 0.25)
    assert "Reading images  25% |" in capsys.readouterr().err


def test_the_demo_recovers_what_it_planted_and_replaces_only_a_demo(run, tmp_path, capsys):
    assert main(["demo", "--out", "my demo"]) == 0
    printed, folder = capsys.readouterr().out, tmp_path / "my demo"
    assert "simulated" in printed
    assert "simulated" in (folder / "report.html").read_text()
    planted = nib.load(folder / "cohort" / "planted.nii.gz").get_fdata() > 0
    stable = nib.load(folder / "plda" / "perc.nii.gz").get_fdata() > 0.899
    assert f"plda    recovered {stable[planted].mean():.0%}" in printed
    assert stable[planted].mean() > 0.5
    assert planted[stable].mean() > 0.9
    assert load_results(folder).performance["p_corrected"].min() == 0.01
    assert main([*shlex.split(printed.splitlines()[-1])[1:], "--dry-run"]) == 0

    recorded = RecordedRun.open(folder.rename(tmp_path / "moved demo"), False, Run())
    assert recorded.plan.permutations == "auto"
    again = evaluate_plan(replace(recorded.plan, permutations=0), no_progress, after_reading=recorded.compare)
    pd.testing.assert_frame_equal(again.predictions, load_results("moved demo").predictions)

    assert run("--out", "real") == 0
    assert main(["demo", "--out", "real"]) == 2


@pytest.mark.parametrize("target", ["group", "grup"])
@pytest.mark.parametrize(
    ("wrong", "said"),
    [(["--method", "pld"], "Unknown method 'pld'"), (["--set", "plda.penalty=7"], "plda: penalty must")],
)
def test_bad_options_are_reported_with_the_tables_problems(run, tmp_path, capsys, target, wrong, said):
    options = ["--mask", "m.nii", "--atlas", "a.nii", "--permutations", "-1", "--confounds", "agee", *wrong]
    usual = ["--target", target, "--positive", "patient", "--dry-run"]
    assert run(*options, table=scans(tmp_path), usual=usual) == 2
    printed = capsys.readouterr().err
    for problem in said, "permutations must", "--mask: m.nii", "--atlas: a.nii", "no column 'agee'":
        assert printed.count(problem) == 1
    assert "leave the row out" not in printed


def test_a_setting_that_only_some_data_allow_waits_for_the_data(run):
    usual = [*LABELS, "--features", "M*", "--method", "ispca", "--set", "ispca.m=70", "--dry-run"]
    assert run(table=samples(80, 90), usual=usual) == 0


@pytest.mark.parametrize("function", [evaluate, evaluate_table, predict, predict_table])
def test_python_shows_and_documents_every_option(function):
    parameters = inspect.signature(function).parameters
    assert {option.name for option in options_of(function.__name__)} < set(parameters)
    assert sorted(re.findall(r"^(\w+) : ", function.__doc__, re.MULTILINE)) == sorted(parameters)
    assert parameters["allow_outliers"].default is False


def test_the_command_tests_by_default_and_python_does_not():
    assert parsed()["permutations"] == "auto"
    assert parsed("--permutations", "0")["permutations"] == 0
    assert Plan.of("evaluate_table", {}).permutations == 0


def test_listed_splits_are_not_applied_to_renumbered_rows():
    labels, splits = changed(TABLE, 0, group=None)["group"], [(np.arange(14), np.arange(14, 20))]
    assert "renumbers" in refusal(evaluate, TABLE.filter(like="M"), labels, positive="patient", cv=splits)


@pytest.mark.parametrize(
    ("name", "values", "status"),
    [("ethnicity", "abcde", 0), ("Site ID", "123456", 0), ("twin", "yn", 0), ("surname", "abcde", 2)],
)
def test_an_ordinary_category_is_not_taken_for_a_repeated_id(run, name, values, status):
    table = TABLE.drop(columns="participant_id").assign(**{name: np.resize(list(values), 24)})
    assert run("--dry-run", table=table) == status


def test_a_pattern_that_the_shell_expanded_gets_a_short_hint(run, capsys):
    with pytest.raises(SystemExit, match="2"):
        run("--images", *(f"vbm/sub-{n}.nii.gz" for n in range(500)))
    said = capsys.readouterr().err
    assert "Quote a value" in said and len(said) < 400


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"method": "plda"}, "Use methods="),
        ({"seed": None}, "Use random_state="),
        ({"smoth": 8}, "'smoth'"),
        ({"no_balance": True}, "Use balance=False"),
        ({"mask_img": "m.nii"}, "mask="),
        ({"new_participants": True}, "belongs to predict"),
    ],
)
def test_an_unknown_keyword_is_named_with_its_python_form(tmp_path, wrong, said):
    options = {"positive": "patient", **wrong}
    assert said in refusal(evaluate, TABLE.filter(like="M"), TABLE["group"], **options)
    path = write(TABLE, tmp_path / "t.tsv")
    assert said in refusal(evaluate_table, path, target="group", features="M*", **options)


def test_data_in_memory_are_sent_to_evaluate():
    assert "use evaluate" in refusal(evaluate_table, TABLE, target="group")
    assert "goes to evaluate" in refusal(evaluate_table, "t.tsv", target="group", images=["a.nii"] * 40)


@pytest.mark.parametrize("name", ["atlas_labels", "regions", "groups", "standardize_within"])
def test_an_option_that_names_data_cannot_be_given_two_values(capsys, name):
    flag = "--" + name.replace("_", "-")
    assert parsed(flag, "a", flag, "a")[name] == "a"
    with pytest.raises(SystemExit):
        parsed(flag, "a", flag, "b")
    assert f"{flag}: takes one value" in capsys.readouterr().err


def test_the_last_value_of_any_other_setting_wins():
    options = parsed("--target", "age", "--seed", "1", "--seed", "2", "--cv", "5", "--cv", "loo")
    assert (options["target"], options["random_state"], options["cv"]) == ("age", 2, "loo")
