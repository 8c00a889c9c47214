"""An atlas: its regions, their names, and the choice among them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.inputs.images.masks import ROUNDING, Overlay
from neuroprct.inputs.images.sources import is_path
from neuroprct.inputs.listing import listed

_ID_COLUMNS = ("index", "id", "value", "label", "roi", "region", "number", "no", "code")
_NAME_COLUMNS = ("name", "label", "region", "structure", "roi", "abbreviation")


@dataclass(frozen=True)
class Atlas:
    """`chosen` restricts the analysis to some regions; `means` makes each region one feature."""

    image: Overlay
    names: dict[int, str]
    chosen: list[int] | None
    means: bool
    label_file: str | None
    notes: list[str]

    @classmethod
    def read(cls, atlas: Any, labels: Any, regions: Any) -> Atlas:
        given = Overlay.read(atlas, "atlas")
        whole = np.rint(given.values)
        if np.abs(whole - given.values).max() > ROUNDING or np.abs(whole).max() >= 2**31:
            raise InputError(
                f"{given.name} holds values that are not region numbers. Give an atlas of whole numbers "
                "(a maximum-probability version), resampled only by nearest neighbour."
            )
        image = Overlay(given.name, whole.astype(np.int32), given.geometry, given.files)
        ids = np.unique(image.values[image.values != 0]).tolist()
        if labels is None and is_path(atlas):
            labels = _sidecar(Path(atlas).expanduser())
        known = {} if labels is None else _names(labels, ids)
        notes = []
        if labels is None:
            notes.append(f"{image.name} has no label table beside it; --atlas-labels names its regions.")
        elif unnamed := [region for region in ids if not known.get(region)]:
            if unnamed == ids:
                raise InputError(
                    f"The label table names none of the atlas's regions ({listed(ids)}). "
                    "Give --atlas-labels a table with the columns index and name."
                )
            notes.append(f"The atlas's label table has no name for the regions {listed(unnamed)}.")
        names = {region: known.get(region) or f"region {region}" for region in ids}
        means = isinstance(regions, str) and regions.strip().lower() == "mean"
        chosen = None if regions is None or means else _choose(regions, names)
        uses = Counter(names.values())
        names = {region: f"{name} ({region})" if uses[name] > 1 else name for region, name in names.items()}
        label_file = str(Path(labels).expanduser()) if is_path(labels) else None
        return cls(image, names, chosen, means, label_file, notes)


def _sidecar(atlas: Path) -> Path | None:
    unzipped = atlas.name.removesuffix(".gz")
    stem = Path(unzipped).stem
    candidates = (
        atlas.with_name(start + suffix)
        for start in (stem, unzipped, f"{stem}_labels")
        for suffix in (".tsv", ".csv", ".txt")
    )
    return next((path for path in candidates if path.is_file()), None)


def _names(labels: Any, ids: list[int]) -> dict[int, str]:
    if is_path(labels):
        return _names_in_file(Path(labels).expanduser(), ids)
    if hasattr(labels, "columns"):
        if (names := _names_in_columns(labels)) is None:
            raise InputError("atlas_labels needs the columns index and name.")
        return names
    if isinstance(labels, Mapping):
        return {int(region): str(name) for region, name in labels.items()}
    return _names_in_order([str(name) for name in labels], ids)


def _names_in_file(path: Path, ids: list[int]) -> dict[int, str]:
    from bs4.dammit import UnicodeDammit

    from neuroprct.inputs.tables.table import read_table

    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the label table {path}: {error.strerror}.") from None
    try:
        if (names := _names_in_columns(read_table(path))) is not None:
            return names
    except InputError:
        pass  # look-up tables such as FreeSurfer's and AAL's have no header and ragged lines
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("#")]
    numbered = [found for line in lines if (found := re.fullmatch(r"(\d+)[\s,;]+(.+)", line))]
    if not numbered:
        headed = bool(lines) and lines[0].lower().removesuffix("s") in _NAME_COLUMNS
        return _names_in_order(lines[headed:], ids)
    # After the name come colours or codes; in the first AAL atlas, the code is the region's number.
    names = {int(found[1]): _name_in(found[2]) for found in numbered}
    coded = {int(last[0]): _name_in(f[2]) for f in numbered if (last := re.search(r"\b\d+$", f[2]))}
    return coded if not names.keys() & set(ids) else names


def _name_in(rest: str) -> str:
    if quoted := re.search(r'"([^"]*)"', rest):
        return quoted[1]
    return re.sub(r"( +\d+){3,4}$| +\d{4}$", "", re.split(r"[\t,;]", rest)[0].strip())


def _names_in_columns(table: Any) -> dict[int, str] | None:
    columns = {str(name): [str(cell).strip() for cell in table[name]] for name in table.columns}

    def find(words: tuple[str, ...], numeric: bool) -> list[str] | None:
        for word in words:
            for name, cells in sorted(columns.items(), key=lambda column: len(column[0])):
                whole = all(re.fullmatch(r"-?\d+(\.0*)?", cell) for cell in cells)
                if whole == numeric and re.search(rf"(?<![a-z]){word}s?(?![a-z])", name.lower()):
                    return cells
        return None

    ids, names = find(_ID_COLUMNS, True), find(_NAME_COLUMNS, False)
    if ids is None or names is None:
        return None
    return {int(float(region)): name for region, name in zip(ids, names, strict=True)}


def _names_in_order(names: list[str], ids: list[int]) -> dict[int, str]:
    """A bare list, as nilearn's fetchers give: a name to each region, perhaps after the background."""
    background = bool(names) and names[0].lower() in ("background", "unknown", "unclassified")
    names = names[background:]
    if len(names) == len(ids):
        return dict(zip(ids, names, strict=True))
    if background and len(names) >= max(ids):
        return dict(enumerate(names, 1))
    raise InputError(
        f"The atlas has {len(ids)} regions, but its labels list {len(names)} names without numbers. "
        "Give --atlas-labels a table with the columns index and name."
    )


def _choose(regions: Any, names: dict[int, str]) -> list[int]:
    asked = regions.split(",") if isinstance(regions, str) else np.ravel(regions).tolist()
    chosen, unknown = set(), []
    for word in (str(item).strip() for item in asked):
        numbered = [region for region in names if str(region) == word.removesuffix(".0")]
        found = numbered or [region for region, name in names.items() if name.lower() == word.lower()]
        chosen.update(found)
        if not found:
            unknown.append(repr(word))
    if unknown or not chosen:
        raise InputError(
            f"--regions: the atlas has no region {listed(unknown)}. Give 'mean', or some of "
            f"{listed([f'{region} ({name})' for region, name in names.items()], 8)}."
        )
    return sorted(chosen)
