"""Write a folder completely or not at all, and never at the cost of anyone else's files."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from isal import isal_zlib

from neuroprct.core.errors import InputError

MANIFEST = ".neuroprct.json"
"""Marks a folder as ours, and holds the checksum of each file that we put there."""

_WORK_PREFIX = ".neuroprct-partial-"
_DESKTOP_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


def check_destination(folder: str | os.PathLike[str], overwrite: bool = False, kind: str = "results") -> Path:
    """Refuse a destination that `staged` could not fill; leave no trace. Returns its full path.

    `kind` says what the folder will hold, so that predictions never replace the model that made them.
    """
    with _explained(folder):
        target = Path(os.path.realpath(os.path.expanduser(folder)))
        if target.is_dir() and _occupied(target):
            held = _manifest(target).get("kind")
            if held is None:
                raise InputError(
                    f"{folder} is not empty, and neuroprct did not write it, so it is never replaced. "
                    "Choose a new or empty folder."
                )
            if held != kind:
                raise InputError(
                    f"{folder} holds {held}, which {kind} cannot replace. Choose another folder."
                )
            if not overwrite:
                raise InputError(
                    f"{folder} already holds {kind}. Choose another folder, or replace them with --overwrite "
                    "(overwrite=True in Python)."
                )
        nearest = _nearest_existing(target)
        if not nearest.is_dir():
            raise InputError(f"Cannot write to {folder}: {nearest} is a file. Choose another folder.")
        # Only trying tells: permission bits say nothing of read-only mounts, quotas or impossible names.
        with tempfile.TemporaryDirectory(prefix=_WORK_PREFIX, dir=nearest) as trial:
            (trial / target.relative_to(nearest)).mkdir(parents=True, exist_ok=True)
    return target


@contextmanager
def staged(folder: str | os.PathLike[str], overwrite: bool = False, kind: str = "results") -> Iterator[Path]:
    """Give an empty folder to fill, whose contents reach `folder` only if the block ends without error.

    Files that users added to `folder`, or edited there, stay. One that is in the way gains "kept-" in front.
    """
    target = check_destination(folder, overwrite, kind)
    with _explained(folder):
        work = Path(tempfile.mkdtemp(prefix=_WORK_PREFIX, dir=_place_to_work(target)))
        new, old = work / "new", work / "old"
        try:
            new.mkdir()
            yield new
            checksums = {name: _checksum(new / name) for name in _files(new)}
            (new / MANIFEST).write_text(json.dumps({"kind": kind, "files": checksums}), encoding="utf-8")
            check_destination(folder, overwrite, kind)  # another run may have got there meanwhile
            if target.exists():
                _replace_contents(target, new, old)
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                new.rename(target)
            shutil.rmtree(old, ignore_errors=True)
        finally:
            # Earlier results that could not be put back are worth more than a tidy disk.
            shutil.rmtree(new if _files(old) else work, ignore_errors=True)


@contextmanager
def _explained(folder: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot write to {folder}: {reason}. Choose another folder.") from error


def _occupied(folder: Path) -> bool:
    return any(not name.startswith((_WORK_PREFIX, *_DESKTOP_LITTER)) for name in os.listdir(folder))


def _manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        return {"kind": manifest["kind"], "files": dict(manifest["files"])}
    except (OSError, ValueError, KeyError, TypeError):
        return {"files": {}}


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists())


def _place_to_work(target: Path) -> Path:
    """Beside the target if possible; inside it where it is a mounted volume or its parent is closed."""
    if not target.exists():
        return _nearest_existing(target)
    with suppress(OSError), tempfile.TemporaryDirectory(prefix=_WORK_PREFIX, dir=target) as trial:
        beside = target.parent / Path(trial).name
        os.rename(trial, beside)
        beside.rmdir()
        return target.parent
    return target


def _files(folder: Path) -> list[str]:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _checksum(path: Path) -> int:
    return isal_zlib.crc32(path.read_bytes())


def _replace_contents(target: Path, new: Path, old: Path) -> None:
    """Swap our files by renames, and undo them all if one fails.

    The folder itself stays, since it may be a mount point or someone's working directory.
    """
    written = _manifest(target)["files"]
    ours = [
        name
        for name in _files(target)
        if name == MANIFEST
        or (name in written and (target / name).is_file() and _checksum(target / name) == written[name])
    ]
    done: list[tuple[Path, Path]] = []

    def move(source: Path, destination: Path) -> None:
        destination.parent.mkdir(parents=True, exist_ok=True)
        done.append((source, destination))
        source.rename(destination)

    try:
        for name in ours:
            move(target / name, old / name)
        for source, destination in _moves_into(target, new):
            move(source, destination)
    except BaseException:
        for source, destination in reversed(done):
            if not os.path.lexists(source):
                destination.rename(source)
        raise
    for parent in sorted({parent for name in ours for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):  # it is still in use
            (target / parent).rmdir()


def _moves_into(target: Path, new: Path) -> Iterator[tuple[Path, Path]]:
    for source in sorted(new.iterdir()):
        destination = aside = target / source.name
        if source.is_dir() and destination.is_dir() and not destination.is_symlink():
            yield from _moves_into(destination, source)
            continue
        while os.path.lexists(aside):
            aside = aside.with_name(f"kept-{aside.name}")
        if aside != destination:
            yield destination, aside
        yield source, destination
