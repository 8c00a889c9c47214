"""Ctrl-C, and SIGTERM as a batch scheduler sends it."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from neuroprct.cli.terminal import say


class Stopped(KeyboardInterrupt):
    """Either signal. It unwinds the work, so that nothing is left half written."""

    def __init__(self, number: int, message: str) -> None:
        super().__init__(message)
        self.status = 128 + number


@contextmanager
def stoppable(message: str = "Stopped.", patience: float | None = None) -> Iterator[None]:
    """Raise `Stopped` on either signal.

    Unwinding waits for running threads, which can take minutes. Work that has nothing on disk to undo
    sets `patience`, the seconds after which the process ends without them.
    """
    timers: list[threading.Timer] = []

    def leave(stop: Stopped) -> None:
        say(message, sys.stderr)
        os._exit(stop.status)

    def handle(number: int, _: object) -> None:
        stop = Stopped(number, message)
        if patience is not None:
            if timers:
                leave(stop)
            timers.append(threading.Timer(patience, leave, [stop]))
            timers[0].start()
        raise stop

    # A shell makes background jobs ignore Ctrl-C, and they should go on doing so.
    numbers = [each for each in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(each) != signal.SIG_IGN]
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for timer in timers:
            timer.cancel()
        for number, handler in before.items():
            signal.signal(number, handler)
