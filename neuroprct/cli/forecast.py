"""Saying early how long the analysis and its permutation test will take."""

from __future__ import annotations

from neuroprct.core.expected_times import Schedule
from neuroprct.inference.sequential import CONVINCING, LOOKS
from neuroprct.report import wording as w
from neuroprct.report.terminal import duration
from neuroprct.report.time_left import agree

_SETTLING_SECONDS = 1
_SETTLING_PERMUTATIONS = 2
_SLOW_PERMUTATION_SECONDS = 10
_LONG_TEST_SECONDS = 600
_REVISE_BEYOND = 1.5
"""A forecast is made again if the pace turns out to differ from it by this factor."""
_PLAIN = Schedule({"analysis": 1}, permutation_time=1)
MANY_UNITS = 1000
"""From here on, leaving one unit out takes several times as long as five folds, and the gap widens fast."""
MANY_UNITS_FOR_COMBAT = 20
"""The same with ComBat, under which every fold takes equally long."""


def recommend_folds(n_units: int, has_combat: bool) -> str:
    """What to say before leaving out each of so many units in turn. Empty if five folds would save little."""
    if n_units < (MANY_UNITS_FOR_COMBAT if has_combat else MANY_UNITS):
        return ""
    reason = "with ComBat, which is fitted anew in each fold" if has_combat else "for a cohort of this size"
    return (
        f"\nWe recommend --cv 5 {reason}. The default leaves out one at a time, which makes {n_units:,} "
        "folds and usually takes several times as long. Give --cv loo if that is what you want."
    )


class PermutationForecast:
    """Forecasts of one test. A sequential test's stopping point is unknown, so it gets a range.

    Parameters
    ----------
    permutations : int or "auto"
    leaves_one_out : bool
        Whether fewer folds are worth suggesting.
    schedule : Schedule
        Of the analysis. By default, each permutation is expected to take as long as all of it.
    """

    TASK = "Permutations"
    """The name under which the test reports its progress."""

    def __init__(self, permutations: int | str, leaves_one_out: bool, schedule: Schedule = _PLAIN) -> None:
        self.sequential = permutations == "auto"
        self.fewest = LOOKS[0] if self.sequential else int(permutations)
        self.most = LOOKS[-1] if self.sequential else int(permutations)
        self.leaves_one_out = leaves_one_out
        self.schedule = schedule
        self._voxelwise_seconds = 0.0
        self._announced_pace: float | None = None
        # Permutations that run side by side show their pace only once all are done, if there is time to wait.
        self._next_check = max(_SETTLING_PERMUTATIONS, min(schedule.n_threads, self.fewest / 2))

    @property
    def _how_many(self) -> str:
        return f"{self.fewest} to {self.most}" if self.sequential else f"{self.most:,}"

    def during_analysis(self) -> str:
        """What to add to the forecast of an analysis that is slow even before its test."""
        return f"The test then repeats the analysis {self._how_many} times; --permutations 0 leaves it out."

    def before_test(self, analysis_seconds: float) -> str:
        """Take this machine's pace from how long the true labels took, and say what is about to happen."""
        seconds_per_unit = analysis_seconds / self.schedule.analysis_time
        self._voxelwise_seconds = seconds_per_unit * self.schedule.voxelwise_time
        pace = seconds_per_unit * self.schedule.permutation_time
        text = f"Testing them against {self._how_many} permutation{'s' * (self.most > 1)} of the labels"
        if pace < _SLOW_PERMUTATION_SECONDS:
            return f"{text}."  # the permutations' own pace will be known in a moment
        return f"{text}: about {self._time_left(pace, 0)}"

    def __call__(self, seconds: float, start: float, done: float) -> str | None:
        """A forecast, if one is due after the `seconds` in which the share done rose from `start`."""
        n_timed = (done - start) * self.most
        # The share jumps to 1 when a sequential test stops.
        if done >= 1 or n_timed < self._next_check or seconds < _SETTLING_SECONDS:
            return None
        self._next_check = 3 * n_timed
        pace = seconds / n_timed
        announced = self._announced_pace
        if announced is not None and agree(pace, announced, _REVISE_BEYOND):
            return None
        self._announced_pace = pace
        return (
            f"Permutations take {w.number(float(f'{pace:.2g}'))} s each: about {self._time_left(pace, done)}"
        )

    def _time_left(self, pace: float, done: float) -> str:
        """The end of a sentence, and the way out if the time is long."""
        n_done = done * self.most

        def time_to(n_permutations: int) -> float:
            return pace * (n_permutations - n_done) + self._voxelwise_seconds

        longest = time_to(self.most)
        text = f"{duration(longest)} to go."
        if self.sequential:
            next_look = next(look for look in LOOKS if look > n_done)
            text = f"{duration(time_to(next_look))} to {duration(longest)} to go"
            if n_done < CONVINCING:
                text += f" ({duration(time_to(CONVINCING))} if the effect is clear)"
            text += "."
        if longest < _LONG_TEST_SECONDS:
            return text
        quicker = "--cv 5, fewer methods" if self.leaves_one_out else "Fewer methods"
        return (
            f"{text}\nCtrl-C keeps the untested results, and the same command goes on later. {quicker} or a "
            "cluster (--scheduler) would be quicker; --permutations 0 leaves the test out. To start again "
            "with other options, add --overwrite."
        )
