"""A file of finished permutations, from which a stopped analysis resumes.

After a heading, each line is a record: a permutation's number, a checksum and the result as JSON. The file
is only ever added to. A record that is damaged, or belongs to another analysis, fails its checksum and is
passed over.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from neuroprct.core.errors import InputError
from neuroprct.core.run import Run
from neuroprct.inference.locks import explained, locked

_HEADING = b"neuroprct permutations"
_RECORD = re.compile(rb"permutation (\d{1,12}) ([0-9a-f]{16}) (.*)")


@contextmanager
def reserved_checkpoint(checkpoint: str | os.PathLike[str] | None) -> Iterator[None]:
    """Keep other runs away from `checkpoint`, if there is one.

    Refuses a checkpoint that is in use, a place that cannot be written, and a file that is something else.
    """
    if checkpoint is None:
        yield
        return
    path = Path(os.path.realpath(checkpoint))
    with explained(checkpoint):
        path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path.with_name(f"{path.name}.neuroprct-lock"), checkpoint):
        if not _is_checkpoint(_read(path)):
            raise InputError(
                f"{checkpoint} exists and is not a checkpoint, or is damaged throughout. "
                "Move it away, or write somewhere else."
            )
        yield


def repeat(
    measure: Callable[[int, Run], Any],
    looks: Sequence[int],
    run: Run,
    checkpoint: str | os.PathLike[str] | None,
    identity: str,
    is_settled: Callable[[list[Any]], bool] = lambda results: False,
) -> list[Any]:
    """Measure each permutation that the checkpoint lacks, and record it there.

    Parameters
    ----------
    measure : callable
        Takes a permutation's number and a run, and returns a value that JSON can hold.
    looks : sequence of int
        Rising numbers of permutations. It stops at the first after which `is_settled`, or else at the last.
    run : Run
    checkpoint : path or None
        The file, within `reserved_checkpoint`. None records nothing.
    identity : str
        Text that changes with the data and with any setting.
    is_settled : callable
        Takes the results so far.

    Returns
    -------
    list
        The results, in the order of their numbers.
    """
    content = b"" if checkpoint is None else _read(Path(checkpoint))
    results = _sound_records(content, identity)
    # The line break also ends a record that a kill or a full disk cut short.
    opening = b"\n" if content else _HEADING + b"\n"
    for count in looks:
        missing = [number for number in range(count) if number not in results]
        _, this_stage, _ = run.split(count - len(missing), len(missing), looks[-1] - count)
        for number, result in zip(missing, this_stage.steps(measure, missing), strict=True):
            results[number] = result
            if checkpoint is not None:
                text = json.dumps(result).encode()
                record = b"permutation %d %s %s\n" % (number, _checksum(identity, number, text), text)
                with explained(f"the checkpoint {checkpoint}"), open(checkpoint, "ab") as file:
                    file.write(opening + record)
                opening = b""
        so_far = [results[number] for number in range(count)]
        if count == looks[-1] or is_settled(so_far):
            break
    run.report(1)
    return so_far


def _read(path: Path) -> bytes:
    """Opening to append makes the file, and shows early that it can be written."""
    with explained(f"the checkpoint {path}"), path.open("a+b") as file:
        file.seek(0)
        return file.read()


def _is_checkpoint(content: bytes) -> bool:
    """Whether the heading, as far as it got, or any record is there. A crash can leave zeros for the rest."""
    start = content.strip(b"\0")[: len(_HEADING)]
    return _HEADING.startswith(start) or _RECORD.search(content) is not None


def _sound_records(content: bytes, identity: str) -> dict[int, Any]:
    return {
        int(number): json.loads(text)
        for number, checksum, text in _RECORD.findall(content)
        if checksum == _checksum(identity, int(number), text)
    }


def _checksum(identity: str, number: int, text: bytes) -> bytes:
    digest = hashlib.sha256(f"{identity} {number} ".encode() + text)
    return digest.hexdigest()[:16].encode()
