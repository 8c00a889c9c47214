"""What goes to a terminal: plain lines, and progress."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, TextIO

from neuroprct.core.expected_times import Schedule
from neuroprct.report.time_left import TimeLeft

ANALYSIS = "The analysis"
"""The name for all the tasks from the first method to the untested results."""


def printable(text: str) -> str:
    """Users' text, with any character that could drive a terminal spelt out."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def say(text: str, stream: TextIO | None = None) -> None:
    """Print whatever the encoding, without letting a closed pipe or a full disk end the analysis."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    try:
        print(printable(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def working_clock() -> float:
    """It stops for compiling, which happens once and says nothing of the work to come."""
    compiled = sys.modules.get("neuroprct.core.compiled")  # predicting need not load Numba
    return time.monotonic() - (compiled.seconds_compiling() if compiled else 0)


class ProgressDisplay:
    """A progress callback: a bar on a terminal, and anywhere a forecast if the wait is long.

    Both are for one *stage* at a time. The tasks of the schedule make up one stage, the analysis, since
    its end is what users wait for. Any other task is a stage of its own.

    Attributes
    ----------
    advice : str
        Added to the next forecast.
    forecasts : dict of callable
        For stages that word their own. Each takes the arguments of `TimeLeft`, and returns a line or None.
    schedule : Schedule
        It has no tasks until `expect` is called.
    """

    def __init__(self, quiet: bool, clock: Callable[[], float] = working_clock) -> None:
        self.quiet = quiet
        self.advice = ""
        self.forecasts: dict[str, Callable[[float, float, float], str | None]] = {}
        self.schedule = Schedule({})
        self.clock = clock
        self._lock = threading.Lock()
        self._bar: Any = None
        self._time_done: dict[str, float] = {}  # by task, how much of its expected time is behind it
        self._stage: str | None = None
        self._time_left = TimeLeft()
        # The pace is measured from the stage's first report, which leaves out what a checkpoint held.
        self._start_time = 0.0
        self._start_share = 0.0

    def __enter__(self) -> ProgressDisplay:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def expect(self, schedule: Schedule) -> None:
        """Learn what tasks an analysis has, and how long each should take beside the others."""
        self.schedule = schedule
        self._time_done = dict.fromkeys(schedule.tasks, 0.0)

    def __call__(self, task: str, done: float) -> None:
        if self.quiet:
            return
        with self._lock:
            stage = title = task
            if task in self.schedule.tasks:
                self._time_done[task] = done * self.schedule.tasks[task]
                stage = ANALYSIS
                title = f"{ANALYSIS} ({task})"
                done = sum(self._time_done.values()) / self.schedule.analysis_time
            if stage != self._stage:
                self._begin(stage, title, done)
            if self._bar is not None:
                self._bar.set_description_str(title, refresh=False)
                self._bar.update(min(done, 1) - self._bar.n)
            forecast = self.forecasts.get(stage, self._forecast)
            self._announce(forecast(self.clock() - self._start_time, self._start_share, done))

    def _forecast(self, seconds: float, start: float, done: float) -> str | None:
        seconds_left = self._time_left(seconds, start, done)
        if seconds_left is None:
            return None
        line = f"{self._stage}: about {duration(seconds_left)} to go. {self.advice}".strip()
        self.advice = ""
        return line

    def clear(self) -> None:
        """Take the bar away, to make room for other text."""
        if self._bar is not None:
            self._bar.close()
        self._bar = self._stage = None

    def _begin(self, stage: str, title: str, done: float) -> None:
        self.clear()
        self._stage = stage
        self._time_left = TimeLeft()
        self._start_time = self.clock()
        self._start_share = done
        if sys.stderr.isatty():
            from tqdm import tqdm

            layout = "{desc} {percentage:3.0f}% |{bar}| {elapsed}"
            self._bar = tqdm(desc=title, total=1, initial=done, bar_format=layout, leave=False, miniters=0)

    def _announce(self, line: str | None) -> None:
        if line is None:
            return
        if self._bar is not None:
            self._bar.clear()
        say(line, sys.stderr)


def duration(seconds: float) -> str:
    """A time in words, no more exactly than a forecast deserves."""
    if seconds < 20:
        return "1 second" if seconds < 1.5 else f"{seconds:.0f} seconds"
    if seconds < 100:
        return f"{round(seconds, -1):.0f} seconds"
    if seconds < 6000:
        return f"{seconds / 60:.0f} minutes"
    hours = seconds / 3600
    return f"{hours:.1f} hours" if hours < 48 else f"{hours / 24:,.0f} days"
