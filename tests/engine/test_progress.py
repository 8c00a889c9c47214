"""The share that is reported as done follows the work, so that it foretells the time left."""

import nibabel as nib
import numpy as np
import pytest

from neuroprct import evaluate
from neuroprct.core.run import Run
from neuroprct.estimators import ridge
from neuroprct.validation import loop


def test_stages_that_take_turns_add_their_shares():
    shares = []
    _, second_half = Run(progress=lambda _, done: shares.append(done)).split(1, 1)
    first, second = second_half.pipeline(1, 3)
    for stage, done in [(first, 0.5), (second, 0.5), (first, 0.75), (second, 1)]:
        stage.report(done)
    assert shares == pytest.approx([0.5625, 0.75, 0.78125, 1])


@pytest.mark.parametrize("n_features", [10, 200])
def test_progress_never_goes_back_when_fits_come_in_batches(n_features, monkeypatch):
    monkeypatch.setattr(loop, "BATCH_BYTES", 10_000)
    X = np.random.default_rng(0).normal(size=(40, n_features))
    shares = {}

    def record(task, done):
        shares.setdefault(task, []).append(done)

    evaluate(X, np.arange(40) % 2, methods="ispca", progress=record, n_jobs=1)
    assert np.diff(shares["ispca"]).min() > -1e-12
    assert shares["ispca"][-1] == 1
    assert ("Preparing ispca" in shares) == (n_features > 40)


def test_the_selection_counts_for_less_as_the_folds_multiply(monkeypatch):
    class Stop(Exception):
        pass

    def stop(*_):
        raise Stop

    def share_after_selecting(n_rows):
        random = np.random.default_rng(0)
        shares = []
        X, y = random.normal(size=(n_rows, 5000)), random.normal(size=n_rows)
        with pytest.raises(Stop):
            evaluate(X, y, methods="plr", progress=lambda task, done: shares.append(done), n_jobs=1)
        return shares[-1]

    monkeypatch.setattr(ridge, "ridge_folds", stop)
    assert share_after_selecting(30) > 0.5
    assert share_after_selecting(500) < 0.2


class Listener:
    """A progress callback that is told the schedule."""

    def __init__(self):
        self.tasks = set()

    def __call__(self, task, done):
        self.tasks.add(task)

    def expect(self, schedule):
        self.schedule = schedule


def expected_times(X, y, **options):
    listener = Listener()
    evaluate(X, y, progress=listener, n_jobs=1, **options)
    return listener.schedule.tasks


def noise(n_rows=24, n_features=3000):
    return np.random.default_rng(0).normal(size=(n_rows, n_features)), np.arange(n_rows) % 2


@pytest.mark.parametrize("kind", ["checks", "combat", "sources"])
def test_the_schedule_has_every_task_and_changes_no_result(kind):
    X, y = noise()
    X[:, :20] += 3 * y[:, None]
    options = {"methods": ["plda", "ispca"], "cv": 3, "n_jobs": 1}
    if kind == "checks":
        options |= {"confounds": X[:, -1], "show_leak": True, "false_positives": True}
    elif kind == "combat":
        options |= {"site": np.repeat(["a", "b"], 12), "harmonize": "combat"}
    else:
        X = {"wide": X[:, :-50], "narrow": X[:, -50:]}
    listener = Listener()
    results = evaluate(X, y, progress=listener, **options)
    assert listener.tasks - {"Checking the data"} <= listener.schedule.tasks.keys()
    assert results.predictions.equals(evaluate(X, y, **options).predictions)


def test_the_method_that_scores_the_half_samples_for_another_is_given_the_time():
    options = {"classifiers": "lda"}
    first = expected_times(*noise(n_features=30_000), methods=["plr", "plda"], **options)
    second = expected_times(*noise(n_features=30_000), methods=["plda", "plr"], **options)
    assert first["plr"] > 5 * second["plr"]


def test_a_wide_effect_is_expected_to_slow_the_classifiers():
    X, y = noise(60, 20_000)
    options = {"methods": "ttest", "classifiers": "svm"}
    assert (
        expected_times(X + y[:, None], y, **options)["ttest"] > 1.5 * expected_times(X, y, **options)["ttest"]
    )


def test_folds_and_tuning_multiply_the_expected_time():
    options = {"methods": "ttest", "classifiers": "svm", "balance": False}
    once = expected_times(*noise(), cv=3, **options)["ttest"]
    # The final model is one more fit.
    assert expected_times(*noise(), cv=7, **options)["ttest"] == pytest.approx(2 * once)
    assert expected_times(*noise(), cv=3, settings={"svm.C": [0.1, 1]}, **options)["ttest"] > 5 * once


def test_reading_several_sources_is_one_task():
    random = np.random.default_rng(0)
    sources = {name: nib.Nifti1Image(random.normal(size=(6, 6, 6, 12)), np.eye(4)) for name in ("gm", "wm")}
    shares = []

    def record(task, done):
        shares.extend([done] * (task == "Reading images"))

    mask = nib.Nifti1Image(np.ones((6, 6, 6), np.uint8), np.eye(4))
    evaluate(sources, np.arange(12) % 2, mask=mask, methods="ttest", progress=record, n_jobs=1)
    assert np.diff(shares).min() >= 0
    assert shares[-1] == 1
