"""The `neuroprct` command. Nothing heavy is imported until the arguments have been read."""

from __future__ import annotations

import logging
import os
import sys
import warnings
from collections.abc import Sequence

from neuroprct.cli.arguments import build_parser
from neuroprct.cli.importing import importing
from neuroprct.cli.stopping import Stopped, stoppable
from neuroprct.core.errors import InputError
from neuroprct.inference.locks import NO_ROOM
from neuroprct.report.terminal import say

_THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for bad input, 128 plus the signal if stopped."""
    words = list(sys.argv[1:] if argv is None else argv)
    args = build_parser().parse_args(words)
    args.words = ["neuroprct", *words]
    n_jobs = getattr(args, "n_jobs", 0)
    if n_jobs > 0 and "numpy" not in sys.modules:
        # BLAS starts its threads as it loads, so a limit set afterwards would come too late.
        os.environ.update(dict.fromkeys(_THREAD_SETTINGS, str(n_jobs)))
    # It logs advice on its own caches, which a read-only home would bring up on every run.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    try:
        with stoppable(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: say(f"warning: {message}", sys.stderr)
            with importing():
                from neuroprct.cli import commands
            getattr(commands, args.command)(args)
    except InputError as error:
        problems = str(error).splitlines()
        say("\n".join(f"error: {line}" if line[:1].strip() else line for line in problems), sys.stderr)
        return 2
    except OSError as error:  # from a library's cache or temporary file
        if error.errno not in NO_ROOM:
            raise
        file = error.filename or "a file"
        say(f"error: Cannot write {file}: {error.strerror}. Free some disk space and try again.", sys.stderr)
        return 2
    except MemoryError:
        say("error: Out of memory. Try a smaller --mask, a coarser --resample or fewer --jobs.", sys.stderr)
        return 1
    except Stopped as stop:
        say(str(stop), sys.stderr)
        return stop.status
    return 0
