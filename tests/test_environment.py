"""The machines that studies run on: a share of the cores, and no folder to keep caches in."""

import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import nibabel as nib
import numba
import numpy as np
import pytest
from scipy.linalg.blas import dgemm
from sklearn.base import clone, is_classifier

import neuroprct
from neuroprct import evaluate, predict, toolbox
from neuroprct.core import run
from neuroprct.core.compiled import seconds_compiling
from neuroprct.core.run import Run
from neuroprct.estimators.step import Step
from neuroprct.report import terminal
from tests.estimators.exported import exported
from tests.studies import scans, write

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's view of threads and cores")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Large enough that BLAS would share out the products.
X = np.random.default_rng(0).normal(size=(40, 16_000))
Y = np.arange(40) % 2
X[Y == 1, :50] += 2
AGE = np.random.default_rng(1).normal(size=(40, 2))


def native_threads():
    """Nanoseconds on a core of each thread that Python did not start, once all have gone to sleep."""
    ours = {str(thread.native_id) for thread in threading.enumerate()}
    while True:
        ran, awake = {}, False
        for task in Path("/proc/self/task").iterdir():
            with suppress(OSError):  # it has just ended
                if task.name not in ours:
                    awake |= "State:\tR" in (task / "status").read_text()
                    ran[task.name] = int((task / "schedstat").read_text().split()[0])
        if not awake:
            return ran
        time.sleep(0.01)


@pytest.fixture(scope="module")
def blas_threads():
    before = native_threads()
    np.dot(X, X.T)
    dgemm(1, X, X.T)  # SciPy has a BLAS of its own
    woken = [name for name, ran in native_threads().items() if ran != before.get(name)]
    if not woken:
        pytest.skip("BLAS has one thread here anyway")
    return woken


@contextmanager
def asleep(threads):
    before = native_threads()
    yield
    after = native_threads()
    assert [name for name in threads if after[name] != before[name]] == []


@linux
@pytest.mark.parametrize(
    "estimator",
    [each for each in exported() if isinstance(each, Step) and hasattr(each, "n_jobs")],
    ids=lambda each: type(each).__name__,
)
def test_one_job_wakes_no_blas_thread_in_an_estimator(estimator, blas_threads):
    rows = X[:, :30] if isinstance(estimator, neuroprct.NestedEnsemble) else X
    with asleep(blas_threads):
        fitted = clone(estimator).fit(rows, Y, confounds=AGE)
        if is_classifier(fitted):
            fitted.predict(rows, AGE)


@linux
def test_one_job_wakes_no_blas_thread_in_a_study(blas_threads, tmp_path):
    images = nib.Nifti1Image(X.T.reshape(20, 20, 40, 40).astype(np.float32), np.diag([3.0, 3, 3, 1]))
    with asleep(blas_threads):
        results = evaluate(images, Y, methods=["ttest", "ispca"], cv=2, smooth=4, resample=2, n_jobs=1)
    with asleep(blas_threads):
        results.save(tmp_path / "results", n_jobs=1)
    with asleep(blas_threads):
        predict(results, images, n_jobs=1)


@linux
def test_one_job_wakes_no_blas_thread_in_the_toolbox(blas_threads):
    with asleep(blas_threads):
        toolbox.stability_pLDA(X, Y + 1, 10, 0.3, 0.001, n_jobs=1)
        toolbox.classifiers(X, X, Y + 1, [1, 2], n_jobs=1)


@linux
def test_the_default_takes_only_the_cores_allowed():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    run._cores.cache_clear()  # an answer stands for a second
    try:
        assert Run.start().n_jobs == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_compiling_is_not_taken_for_slow_work(monkeypatch, capsys):
    def add_one(number):
        return number + 1

    # Time passes only while Numba compiles.
    monkeypatch.setattr(time, "monotonic", seconds_compiling)
    monkeypatch.setattr("neuroprct.report.time_left.FIRST_LOOK_SECONDS", 1e-6)
    monkeypatch.setattr("neuroprct.report.time_left.UNSTEADY_WAITS", (0, 0))
    progress, before = terminal.ProgressDisplay(quiet=False), seconds_compiling()
    progress("plda", 0)
    assert numba.njit(add_one)(1) == 2
    progress("plda", 1e-9)
    assert seconds_compiling() > before
    assert capsys.readouterr().err == ""


def test_it_runs_quietly_with_nowhere_to_keep_caches(tmp_path):
    # Files stand where the folders would go, since permissions do not stop root.
    package = tmp_path / "neuroprct"
    shutil.copytree(Path(neuroprct.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for source in package.rglob("__init__.py"):
        (source.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "NUMBA_", "MPL"))
    }
    write(scans(tmp_path), tmp_path / "t.tsv")
    options = (
        "--target group --positive patient --method ttest --classifier lda --permutations 0 --out out --quiet"
    )
    finished = subprocess.run(
        [sys.executable, "-m", "neuroprct", "run", "t.tsv", *options.split()],
        cwd=tmp_path,
        env=environment | {"HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
    )
    assert (finished.returncode, finished.stderr) == (0, "")
    assert (tmp_path / "out" / "ttest" / "glass_brain.png").is_file()


def test_a_cached_kernel_notices_a_change_in_one_that_it_imports(tmp_path):
    header = "from neuroprct.core.compiled import kernel\n"
    (tmp_path / "outer.py").write_text(f"{header}from inner import f\n@kernel\ndef g():\n    return f()\n")
    for value in "1", "22":
        (tmp_path / "inner.py").write_text(f"{header}@kernel\ndef f():\n    return {value}\n")
        code = f"import sys; sys.path.append({str(tmp_path)!r}); import outer; print(outer.g())"
        assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == value
    assert list(tmp_path.rglob("outer.g*.nbi"))
