"""Keeping the garbage collector off the libraries, where it would spend a fifth of a short run."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

atexit.register(gc.freeze)  # spares the last collections; every file has been closed by then


@contextmanager
def importing() -> Iterator[None]:
    """Modules last as long as the process, so do not search what is made here, now or later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
