"""What the command says of the time left, under a clock that the tests set."""

import sys

import numpy as np
import pytest

from neuroprct.core.expected_times import Schedule
from neuroprct.report.terminal import ProgressDisplay


@pytest.fixture
def forecasts(capsys):
    def said(reports, tasks=None, advice=""):
        """The (time, line) of each forecast, for reports of (time, task, share done)."""
        now = 0
        display = ProgressDisplay(quiet=False, clock=lambda: now)
        display.advice = advice
        if tasks:
            display.expect(Schedule(tasks))
        lines = []
        for now, task, done in reports:
            display(task, done)
            lines += [(now, line) for line in capsys.readouterr().err.splitlines()]
        return lines

    return said


def evenly(task, times, shares=(0, 1)):
    """A report each second, from a task whose share goes in straight lines between these points."""
    return [(time, task, np.interp(time, times, shares)) for time in range(times[0], times[-1] + 1)]


def test_a_long_task_says_so_once_and_early_and_a_short_one_never(forecasts):
    reports = evenly("Reading images", (0, 25)) + evenly("plda", (25, 355), (0.5, 1))
    ((time, line),) = forecasts(reports, advice="Try --cv 5.")
    assert line == "plda: about 5 minutes to go. Try --cv 5."
    assert time - 25 < 45


def test_the_forecast_is_for_the_end_of_the_last_method(forecasts):
    reports = evenly("ttest", (0, 60)) + evenly("plda", (60, 600)) + evenly("plr", (600, 640))
    ((time, line),) = forecasts(reports, tasks={"ttest": 6, "plda": 54, "plr": 4})
    assert line == "The analysis: about 10 minutes to go."
    assert time < 60


def test_short_methods_that_add_up_to_a_long_wait_get_a_forecast(forecasts):
    names = "abcdef"
    reports = [report for i, name in enumerate(names) for report in evenly(name, (20 * i, 20 * i + 20))]
    assert [line for _, line in forecasts(reports, tasks=dict.fromkeys(names, 1))] == [
        "The analysis: about 2 minutes to go."
    ]


def test_the_test_is_timed_apart_from_the_analysis(forecasts):
    reports = evenly("plda", (0, 10)) + evenly("Voxelwise test", (10, 350))
    assert [line for _, line in forecasts(reports, tasks={"plda": 1})] == [
        "Voxelwise test: about 5 minutes to go."
    ]


@pytest.mark.parametrize(
    ("times", "shares"),
    [((0, 20, 320), (0, 0, 1)), ((0, 1, 320), (0, 0.1, 1)), ((0, 15, 16, 320), (0, 0.001, 0.05, 1))],
    ids=["setting up", "a leap", "a stall and a leap"],
)
def test_an_uneven_start_is_not_taken_for_the_pace(times, shares, forecasts):
    (time, line), *_ = forecasts(evenly("plda", times, shares))
    assert time < 150
    minutes = float(line.removeprefix("plda: about ").removesuffix(" minutes to go."))
    assert 0.5 < 60 * minutes / (320 - time) < 2


def test_a_job_of_days_gets_a_forecast_within_minutes_however_unsteady_its_pace(forecasts):
    reports = [(time, "rfe", 1e-7 * time**2) for time in range(600)]
    assert forecasts(reports)[0][0] < 450


def test_a_task_that_outlasts_its_forecast_gets_a_new_one(forecasts):
    first, *_, (time, last) = forecasts(evenly("plda", (0, 30, 900), (0, 0.3, 1)))
    assert first[1] == "plda: about 90 seconds to go."
    assert 0.5 < 60 * float(last.split()[2]) / (900 - time) < 2


def test_a_task_that_is_far_ahead_of_its_forecast_gets_a_new_one(forecasts):
    first, *_, (time, last) = forecasts(evenly("plda", (0, 60, 900), (0, 0.01, 1)))
    assert first[1] == "plda: about 99 minutes to go."
    assert 0.5 < 60 * float(last.split()[2]) / (900 - time) < 2


@pytest.mark.parametrize("seed", range(5))
def test_a_pace_that_wavers_gets_few_forecasts_and_good_ones(seed, forecasts):
    times = np.r_[0, np.random.default_rng(seed).exponential(7, 1000).cumsum()]
    said = forecasts(zip(times, ["plda"] * 1001, np.linspace(0, 1, 1001), strict=True))
    assert 1 <= len(said) <= 3
    for time, line in said:
        seconds = float(line.split()[2]) * {"minutes": 60, "hours": 3600}[line.split()[3]]
        assert 0.5 < seconds / (times[-1] - time) < 2


def test_the_bar_shows_the_share_of_the_whole_analysis(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with ProgressDisplay(quiet=False) as display:
        display.expect(Schedule({"ttest": 1, "plda": 3}))
        display("ttest", 0.4)
    assert "The analysis (ttest)  10% |" in capsys.readouterr().err
