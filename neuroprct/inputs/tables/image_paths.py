"""The image that belongs to each row of a table."""

from __future__ import annotations

import glob
import os
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.inputs.kinds import split_frame
from neuroprct.inputs.listing import listed
from neuroprct.inputs.tables.cells import fold, is_missing
from neuroprct.inputs.tables.recoding import ways_to_mend
from neuroprct.inputs.tables.table import Table

DEFAULT_IMAGES = "image"

_VOLUME_NUMBERS = ("volume", "vol", "frame", "volume_index", "volume_number")
_FIELD = re.compile(r"\{([^{}]+?)(?::0(\d)d?)?\}")
_WILDCARD = re.compile(r"(\*\*/|\*|\?)")
_AS_REGEX = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}
_ENDING = re.compile(r"(.*?)(\.[^./]*)?(?:\.gz|\.bz2|\.zst)?", re.IGNORECASE | re.DOTALL)
_VOXELS_OF_HEADER = {".hdr": ".img", ".head": ".brik", ".par": ".rec"}
_SIDECARS = (".json", ".mat", ".bval", ".bvec")


def locate_images(table: Table, images: str | None, needed: np.ndarray) -> list[str] | Path:
    """A path for each row ("" where none is needed or found), or the one 4-D file of them all."""
    assert table.path is not None
    folder = table.path.parent
    if images is None and not table.matching(DEFAULT_IMAGES):
        raise InputError(
            f"{table.path} has no column 'image'. Say where the data are: --images with a column of paths, "
            "a pattern such as 'vbm/{participant_id}_*.nii.gz' or one 4-D file; or --features with columns "
            f"of the table. {table.contents()}"
        )
    images = images or DEFAULT_IMAGES
    if table.matching(images):
        return _from_column(table, table.find(images, "images"), folder, needed)
    if _FIELD.search(images):
        return _from_pattern(table, _with_slashes(os.path.expanduser(images)), folder, needed)
    if _WILDCARD.search(images):
        raise InputError(
            f"--images {images!r} does not say which file is whose, and files are never matched by their "
            f"order. Put a column's name in braces where the id goes, such as {{{table.names[0]}}}."
        )
    return _one_file(table, Path(images).expanduser(), folder)


def _with_slashes(path: str) -> str:
    """Windows writes backslashes, in tables and in what glob finds, but every system reads slashes."""
    return path.replace("\\", "/")


def _from_column(table: Table, column: int, folder: Path, needed: np.ndarray) -> list[str]:
    cells = table.cells[:, column]
    missing = needed & is_missing(cells)
    if missing.any():
        advice = ways_to_mend(table, column, cells[missing][0], "FILE")
        table.problems.append(f"{table.names[column]!r} names no file in {table.at(missing)}. {advice}")
    return [
        str(folder / os.path.expanduser(_with_slashes(cell))) if wanted else ""
        for cell, wanted in zip(cells, needed & ~missing, strict=True)
    ]


def _one_file(table: Table, given: Path, folder: Path) -> Path:
    found = [path for path in (folder / given, given) if os.path.lexists(path) and not path.is_dir()]
    if not found:
        raise InputError(
            f"--images {str(given)!r} is not a file, a column, or a pattern with a column in braces. "
            + table.contents()
        )
    if found[0].resolve() != found[-1].resolve():
        raise InputError(f"--images could mean {found[0]} or ./{given}. Give the full path.")
    for column in (column for name in _VOLUME_NUMBERS for column in table.matching(name)):
        numbers = table.numbers(column)
        if (np.diff(np.sort(numbers)) == 1).all() and (np.diff(numbers) != 1).any():
            raise InputError(
                f"Rows are matched to the volumes of {given} in order, but {table.names[column]!r} is in "
                "another order. Sort the table by it, or rename it if it does not number this file's volumes."
            )
    return found[0]


def _from_pattern(table: Table, pattern: str, folder: Path, needed: np.ndarray) -> list[str]:
    pattern, number = split_frame(pattern)
    frame = "" if number is None else f",{number}"
    parts = _FIELD.split(pattern)
    texts = parts[::3]
    fields = [
        [
            cell and _with_slashes(cell).zfill(int(width or 0))
            for cell in table.cells[:, table.find(name, "images")]
        ]
        for name, width in zip(parts[1::3], parts[2::3], strict=True)
    ]
    ids = list(zip(*fields, strict=True))
    matches = _matches(texts, set(ids), folder)
    if not any(matches.values()) and any((from_here := _matches(texts, set(ids), Path())).values()):
        folder, matches = Path(), from_here
    found = [matches[values] for values in ids]
    none = [row for row in np.flatnonzero(needed) if not found[row]]
    several = [row for row in np.flatnonzero(needed) if len(found[row]) > 1]
    if none:
        who = listed((f"{'/'.join(ids[row])!r} (row {table.rows[row]})" for row in none), 20)
        table.problems.append(
            f"No file matches {folder / _filled(texts, ids[none[0]])}. Rows without a file: {who}. "
            "Mend the pattern, or leave rows out with --where."
            + f" {{{parts[1]}:03}} would pad ids with zeros to three digits."
            * ids[none[0]][0].isdigit()
        )
    table.problems += [
        f"{len(found[row])} files match row {table.rows[row]}: {listed(found[row], 4)}. Narrow the pattern."
        for row in several[:8]
    ]
    if several[8:]:
        table.problems.append(f"Several files also match {table.at(np.array(several[8:]))}.")
    return [
        f"{folder / files[0]}{frame}" if wanted and len(files) == 1 else ""
        for files, wanted in zip(found, needed, strict=True)
    ]


def _filled(texts: list[str], values: tuple[str, ...] | list[str]) -> str:
    return "".join(text + value for text, value in zip(texts, [*values, ""], strict=True))


def _images_among(files: list[str]) -> list[str]:
    """One file for each image: a header and its voxels are one, however each is zipped; a sidecar is none."""
    parts = {}
    for file in files:
        found = _ENDING.fullmatch(file)
        assert found
        parts[file] = (found[1], (found[2] or "").lower())
    present = set(parts.values())
    return [
        file
        for file, (stem, ending) in parts.items()
        if ending not in _SIDECARS and (stem, _VOXELS_OF_HEADER.get(ending)) not in present
    ]


def _matches(texts: list[str], ids: set[tuple[str, ...]], folder: Path) -> dict[tuple[str, ...], list[str]]:
    """The files that fit each set of ids. Folders are listed once, however many rows there are."""

    @cache
    def listing(pattern: str) -> list[tuple[str, str]]:
        files = {_with_slashes(file) for file in glob.glob(pattern, root_dir=folder, recursive=True)}
        return [(file, fold(file)) for file in _images_among(sorted(files))]

    globs = [text.replace("[", "[[]") for text in texts]
    regexes = ["".join(_AS_REGEX.get(part, re.escape(part)) for part in _WILDCARD.split(t)) for t in texts]
    regexes = [f"(?i:{regex})" for regex in regexes]  # glob has already minded case, where the system does
    claims = defaultdict(list)
    for values in filter(all, ids):
        stand_ins = [glob.escape(value) if "/" in value else "?*" for value in values]
        whole = [_whole(value, texts[i], texts[i + 1]) for i, value in enumerate(values)]
        fits, first = re.compile(_filled(regexes, whole)).fullmatch, fold(values[0])
        for file, folded in listing(_filled(globs, stand_ins).replace("?**", "?*")):
            if first in folded and fits(file):
                claims[file].append(values)
    matches: dict[tuple[str, ...], list[str]] = {values: [] for values in ids}
    for file, claimants in sorted(claims.items()):
        for values in claimants:
            # hc01's file is not c01's, and sub-1_b's is not sub-1's.
            own = fold("/".join(values))
            if not any(own in other != own for other in (fold("/".join(each)) for each in claimants)):
                matches[values].append(file)
    return matches


def _whole(value: str, before: str, after: str) -> str:
    """A regex for an id, in any letter case, that a wildcard cannot lengthen: sub-1 is not sub-10."""
    # Small letters may come before an id, since SPM prefixes them: wsub-01.
    start = r"(?<!\d)" if value[0].isdigit() else "(?<![A-Z])"
    start, end = start * before.endswith(("*", "?")), r"(?![^\W_])" * after.startswith(("*", "?"))
    return f"{start}(?i:{re.escape(value)}){end}"
