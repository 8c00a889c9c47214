"""Keep two runs from writing to one place, and explain a write that fails."""

from __future__ import annotations

import errno
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from neuroprct.core.errors import InputError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
"""The errors of a full disk, a spent quota and a limit on the size of files."""

_holders: dict[Path, threading.Thread] = {}


@contextmanager
def locked(lock_file: Path, place: str | os.PathLike[str]) -> Iterator[bool]:
    """Hold a lock, or refuse at once if another process or thread has it.

    The operating system frees the lock of a process that is killed, so the file alone blocks nobody.

    Parameters
    ----------
    lock_file : made on entry and removed on exit.
    place : the file or folder that the lock protects, for messages.

    Yields
    ------
    False if this thread had the lock already, and so keeps it afterwards.
    """
    if _holders.get(lock_file) is threading.current_thread():
        yield False
        return
    lock = FileLock(lock_file, blocking=False)
    with explained(place):
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another run is writing to {place}. Wait for it to end, stop it, or write somewhere else."
            ) from None
    try:
        _holders[lock_file] = threading.current_thread()
        yield True
    finally:
        _remove(lock_file)
        lock.release()


def remove_lock_files() -> None:
    """Tidy up for a process that is about to exit without unwinding."""
    for lock_file in list(_holders):
        _remove(lock_file)


def _remove(lock_file: Path) -> None:
    """This is safe only while the lock is held: filelock rejects a lock won on a file that has gone."""
    _holders.pop(lock_file, None)
    with suppress(OSError):  # Windows cannot remove an open file; there filelock does so on release
        lock_file.unlink()


@contextmanager
def explained(place: str | os.PathLike[str]) -> Iterator[None]:
    """Turn a failure to write to `place`, a file or a folder, into an `InputError`."""
    try:
        yield
    except OSError as error:
        way_out = "Free some disk space and try again" if error.errno in NO_ROOM else "Write somewhere else"
        raise InputError(f"Cannot write to {place}: {error.strerror or error}. {way_out}.") from error
