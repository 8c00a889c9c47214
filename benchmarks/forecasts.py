"""Each forecast that the command would print, beside the time that was really left.

    python -m benchmarks.forecasts [--traces FOLDER] [WORD ...]

This takes the jobs whose names hold any of the words, or all. Each runs once, and its *trace*, which is every
report of progress with its time, is replayed to the command's display. A trace in FOLDER is not made again.

Most of the jobs are too short to get a forecast, so each trace is also *stretched* to `STRETCHED_TO`, as if
the machine were that much slower. That is a hard test, since it also stretches costs that do not grow with a
job.
"""

from __future__ import annotations

import argparse
import contextlib
import gc
import io
import json
import re
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path

from benchmarks.forecast_jobs import FURTHER, TUNED_TO, WARM_UP, Job
from neuroprct.cli.forecast import PermutationForecast
from neuroprct.core.expected_times import Schedule
from neuroprct.report.terminal import ANALYSIS, ProgressDisplay, working_clock
from neuroprct.report.time_left import agree

TARGET = 2
"""The factor by which a forecast may miss."""
STRETCHED_TO = {"2 minutes": 120, "20 minutes": 1200}
NEEDS_A_FORECAST = 75
"""A stage of this many seconds must get a forecast in its first half."""
SECONDS_IN = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}


@dataclass
class Trace:
    """A progress callback that keeps what it is told. Times are in seconds from the start of the job."""

    reports: list[tuple[float, str, float]] = field(default_factory=list)
    schedule: Schedule | None = None
    permutations: int = 0
    start: float = field(default_factory=working_clock)
    seconds: float = 0

    def __call__(self, task: str, done: float) -> None:
        self.reports.append((working_clock() - self.start, task, done))

    def expect(self, schedule: Schedule) -> None:
        self.schedule = schedule

    def stage_of(self, task: str) -> str:
        return ANALYSIS if self.schedule and task in self.schedule.tasks else task

    def spans(self) -> dict[str, tuple[float, float]]:
        """When each stage began and ended.

        The analysis lasts until its results are there, and the permutations' forecasts are for the whole
        test.
        """
        spans: dict[str, tuple[float, float]] = {}
        for time, task, _ in self.reports:
            stage = self.stage_of(task)
            spans[stage] = spans.get(stage, (time,))[0], time
        test = PermutationForecast.TASK
        if ANALYSIS in spans:
            spans[ANALYSIS] = spans[ANALYSIS][0], spans[test][0] if test in spans else self.seconds
        if test in spans:
            spans[test] = spans[test][0], self.seconds
        return spans


@cache
def warm_up() -> None:
    for job in WARM_UP:
        job()


def trace_of(job: Job, path: Path) -> Trace:
    """The trace in the file at `path`, which is recorded first if need be."""
    if not path.exists():
        warm_up()
        trace = Trace()
        gc.disable()  # its pauses are short in a job of any length, so they must not be stretched
        results = job(progress=trace)
        gc.enable()
        trace.seconds = working_clock() - trace.start
        trace.permutations = results.settings["permutations"] if trace.schedule else 0
        path.write_text(json.dumps(asdict(trace)))
    parts = json.loads(path.read_text())
    return Trace(**parts | {"schedule": parts["schedule"] and Schedule(**parts["schedule"])})


def replay(trace: Trace, stretch: float) -> Iterator[tuple[float, str, str]]:
    """The time, the stage and the words of each forecast, on a machine that is `stretch` times slower."""
    now = 0.0
    display = ProgressDisplay(quiet=False, clock=lambda: now)
    if trace.schedule:
        display.expect(trace.schedule)
    if trace.permutations:
        start, end = trace.spans()[ANALYSIS]
        forecast = PermutationForecast(trace.permutations, False, display.schedule)
        display.forecasts[forecast.TASK] = forecast
        if "to go" in (line := forecast.before_test(stretch * (end - start))):
            yield stretch * end, forecast.TASK, line
    for time, task, done in trace.reports:
        now = stretch * time
        with contextlib.redirect_stderr(io.StringIO()) as printed:
            display(task, done)
        if printed.getvalue():
            yield now, trace.stage_of(task), printed.getvalue()


def seconds_foretold(line: str) -> float:
    number, unit = re.findall(r"([\d.,]+) (second|minute|hour|day)s? to go", line)[0]
    return float(number.replace(",", "")) * SECONDS_IN[unit]


def judge(name: str, trace: Trace, stretch: float, tally: Counter[str]) -> None:
    """Print a row for each forecast, and for each long stage that got none in time. Count them in `tally`."""
    spans = {stage: (stretch * start, stretch * end) for stage, (start, end) in trace.spans().items()}
    unforeseen = {stage for stage, (start, end) in spans.items() if end - start >= NEEDS_A_FORECAST}
    for now, stage, line in replay(trace, stretch):
        start, end = spans[stage]
        if now < (start + end) / 2:
            unforeseen.discard(stage)
        foretold, left = seconds_foretold(line), end - now
        is_within = agree(foretold, left, TARGET)
        tally["within" if is_within else "missed"] += 1
        verdict = f"{foretold / max(left, 0.1):.2f} times{'' if is_within else ' MISSED'}"
        print(f"| {name} | {stage} | {now - start:,.0f} s | {foretold:,.0f} s | {left:,.0f} s | {verdict} |")
    for stage in sorted(unforeseen):
        tally["late"] += 1
        print(f"| {name} | {stage} | | none in time | {spans[stage][1] - spans[stage][0]:,.0f} s | MISSED |")


def report(title: str, traces: dict[str, Trace], length: float | None) -> None:
    """Print a table for some jobs, each stretched to `length` seconds or else as it ran."""
    print(
        f"\n### {title}\n\n| job | stage | after | forecast | really left | ratio "
        f"|\n|---|---|--:|--:|--:|---|"
    )
    tally: Counter[str] = Counter()
    for name, trace in traces.items():
        judge(name, trace, length / trace.seconds if length else 1, tally)
    print(
        f"\n{tally['within']} of {tally['within'] + tally['missed']} forecasts are within a factor of "
        f"{TARGET}. "
        f"Long stages without one in their first half: {tally['late']}.",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--traces", type=Path)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.traces or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for title, jobs in {"Jobs that were tuned to": TUNED_TO, "Further jobs": FURTHER}.items():
            names = [name for name in jobs if not args.words or any(word in name for word in args.words)]
            traces = {name: trace_of(jobs[name], folder / f"{name}.json") for name in names}
            report(f"{title}, as they ran", traces, None)
            for words, length in STRETCHED_TO.items():
                report(f"{title}, stretched to {words}", traces, length)


if __name__ == "__main__":
    main()
