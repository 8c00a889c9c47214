"""Saying early how long the analysis and its permutation test will take."""

from __future__ import annotations

from neuroprct.core.expected_times import Schedule
from neuroprct.inference.sequential import CONVINCING, LOOKS
from neuroprct.report import wording as w
from neuroprct.report.terminal import duration
from neuroprct.report.time_left import agree

_SETTLING_SECONDS = 1
_SETTLING_PERMUTATIONS = 2
_SLOW_ANALYSIS_SECONDS = 10
_LONG_TEST_SECONDS = 600
_REVISE_BEYOND = 1.5
"""A forecast is made again if the pace turns out to differ from it by this factor."""
MANY_UNITS = 1000
"""From here on, leaving one unit out takes several times as long as five folds, and the gap widens fast."""


def recommend_folds(n_units: int) -> str:
    """What to say before leaving out each of so many units in turn. Empty unless they are many."""
    if n_units < MANY_UNITS:
        return ""
    return (
        "\nWe recommend --cv 5 for a cohort of this size. The default leaves out one at a time, which makes "
        f"{n_units:,} folds and usually takes several times as long. Give --cv loo if that is what you want."
    )


class PermutationForecast:
    """Forecasts of one test. A sequential test's stopping point is unknown, so it gets a range.

    Parameters
    ----------
    permutations : int or "auto"
    leaves_one_out : bool
        Whether fewer folds are worth suggesting.
    n_at_once : int
        How many permutations may run side by side. Until so many are done, their pace is unknown.
    voxelwise_seconds : float
        What to allow for the voxelwise test, which follows the permutations.
    """

    TASK = "Permutations"
    """The name under which the test reports its progress."""

    def __init__(
        self, permutations: int | str, leaves_one_out: bool, n_at_once: int = 1, voxelwise_seconds: float = 0
    ) -> None:
        self.sequential = permutations == "auto"
        self.fewest = LOOKS[0] if self.sequential else int(permutations)
        self.most = LOOKS[-1] if self.sequential else int(permutations)
        self.leaves_one_out = leaves_one_out
        self.voxelwise_seconds = voxelwise_seconds
        self._announced_pace: float | None = None
        first_round = min(n_at_once, self.fewest / 2)  # a later forecast would be of little use
        self._next_check = max(_SETTLING_PERMUTATIONS, first_round)

    @classmethod
    def after(
        cls, analysis_seconds: float, schedule: Schedule, permutations: int | str, leaves_one_out: bool
    ) -> PermutationForecast:
        """The forecasts of a test that follows an analysis, whose pace tells that of the voxelwise test."""
        voxelwise_seconds = analysis_seconds * schedule.voxelwise_time / schedule.analysis_time
        return cls(permutations, leaves_one_out, schedule.n_threads, voxelwise_seconds)

    @property
    def _how_many(self) -> str:
        return f"{self.fewest} to {self.most}" if self.sequential else f"{self.most:,}"

    def during_analysis(self) -> str:
        """What to add to the forecast of an analysis that is slow even before its test."""
        return f"The test then repeats the analysis {self._how_many} times; --permutations 0 leaves it out."

    def before_test(self, analysis_seconds: float) -> str:
        """What is about to happen, given how long the true labels took."""
        text = f"Testing them against {self._how_many} permutation{'s' * (self.most > 1)} of the labels."
        if analysis_seconds < _SLOW_ANALYSIS_SECONDS:
            return text  # the permutations' own pace will be known in a moment
        # Some of the analysis is not repeated, so its time is an upper limit.
        return (
            f"{text} Each repeats an analysis that took {duration(analysis_seconds)}, so allow up to "
            f"{self._time_left(analysis_seconds, 0)}"
        )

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
            return pace * (n_permutations - n_done) + self.voxelwise_seconds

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
