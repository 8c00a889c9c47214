"""How long some work has left, judged by its pace so far, and when that is worth saying."""

from __future__ import annotations

LONG_SECONDS = 30
"""A shorter wait needs no forecast."""
FIRST_LOOK_SECONDS = 3
LOOK_SPACING = 1.5
"""The pace is looked at after those seconds, and again whenever the time spent has grown by this factor."""
STEADY_WITHIN = 1.25
"""The pace is steady if two looks in a row agree on it within this factor."""
TELLING_SHARE = 0.1
"""Less of the work than this may be unlike the rest, so its pace must be watched for longer."""
STEADY_WAITS = (0, 30)
UNSTEADY_WAITS = (60, 300)
"""The seconds before a forecast: once the telling share is done, and while it is not."""
LAST_SHARE = 0.2
"""The end of the work is unlike the rest too, so no forecast is made with less than this share left."""
REVISE_BEYOND = 2
"""A forecast is made again once it looks wrong by this factor."""


def agree(one: float, other: float, factor: float) -> bool:
    """Whether neither of two amounts is more than `factor` times the other."""
    return one <= factor * other and other <= factor * one


class TimeLeft:
    """Forecasts for one piece of work, whose rest is taken to go at the mean pace of what is done."""

    def __init__(self) -> None:
        self._next_look = float(FIRST_LOOK_SECONDS)
        self._last_pace = 0.0
        self._foretold_end = 0.0

    def __call__(self, seconds: float, start: float, done: float) -> float | None:
        """The seconds that are left, if that is news and can be trusted.

        Parameters
        ----------
        seconds : float
            The time spent so far.
        start, done : float
            The shares of the work that were done at the start of that time, and are done now.

        Returns
        -------
        float or None
        """
        gained = done - start
        if seconds < self._next_look or gained <= 0 or 1 - done < LAST_SHARE:
            return None
        self._next_look = LOOK_SPACING * seconds
        pace = seconds / gained
        is_steady = agree(pace, self._last_pace, STEADY_WITHIN)
        self._last_pace = pace
        short_wait, long_wait = STEADY_WAITS if is_steady else UNSTEADY_WAITS
        if seconds < (short_wait if gained >= TELLING_SHARE else long_wait):
            return None
        # A forecast at an unsteady pace is better than none, but no better than one that still holds.
        if not is_steady and seconds < self._foretold_end:
            return None

        seconds_left = pace * (1 - done)
        is_news = not agree(seconds_left, self._foretold_end - seconds, REVISE_BEYOND)
        if not is_news or seconds_left < LONG_SECONDS:
            return None
        self._foretold_end = seconds + seconds_left
        return seconds_left
