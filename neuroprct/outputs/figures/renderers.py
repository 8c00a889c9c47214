"""Where sheets are rendered: in this process, or in a second one that has matplotlib loaded by then."""

from __future__ import annotations

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from neuroprct.outputs.figures.sheet import Frame, Sheet

Renderer = Callable[[Sheet], tuple[bytes, bytes]]
"""Gives a sheet's PNG and PDF."""


def render_here(sheet: Sheet, at_once: bool = False) -> tuple[bytes, bytes]:
    from neuroprct.outputs.figures.rendering import render

    return render(sheet, at_once)


@contextmanager
def second_process() -> Iterator[Renderer]:
    """A renderer that gets ready on another core, and then works without holding this process's GIL.

    The process writes no file, and ends when its input does. So however this one ends, nothing is left
    running, which a multiprocessing pool does not promise.
    """
    code = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
    command, pipe = [sys.executable, "-c", code, *sys.path], subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    assert process.stdin and process.stdout
    requests, replies = process.stdin, process.stdout

    def end() -> None:
        process.kill()
        process.wait()
        replies.close()
        with suppress(OSError):  # it may be broken
            requests.close()

    def render(sheet: Sheet) -> tuple[bytes, bytes]:
        try:
            pickle.dump(sheet, requests)
            requests.flush()
            return pickle.load(replies)
        except Exception:  # nothing that befalls it may cost hours of analysis
            end()  # for good, or a late reply could pass for another sheet's
            return render_here(sheet)

    try:
        yield render
    finally:
        end()


def serve() -> None:
    """Rehearse, which loads the font and the brain's outlines; then render each sheet that arrives."""
    rehearsal = Sheet.titled("Rehearsal", 0.3)
    rehearsal.outlines += [(direction, Frame([(0, 99)] * 2, [(0, 1)] * 2)) for direction in "xyz"]
    render_here(rehearsal)
    while True:
        pickle.dump(render_here(pickle.load(sys.stdin.buffer), at_once=True), sys.stdout.buffer)
        sys.stdout.buffer.flush()
