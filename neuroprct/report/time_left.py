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
"""Less of the work than this may be unlike the rest, so its pace counts only after `LONG_SECONDS`."""
PATIENCE_SECONDS = 60
"""After this long, a rough forecast is better than none, or than one that has run out."""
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
        is_telling = gained >= TELLING_SHARE or seconds >= LONG_SECONDS
        is_overdue = seconds >= max(PATIENCE_SECONDS, self._foretold_end)
        if not ((is_steady and is_telling) or is_overdue):
            return None

        seconds_left = pace * (1 - done)
        is_news = not agree(seconds_left, self._foretold_end - seconds, REVISE_BEYOND)
        if not is_news or seconds_left < LONG_SECONDS:
            return None
        self._foretold_end = seconds + seconds_left
        return seconds_left
