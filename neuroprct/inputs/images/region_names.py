"""The names of an atlas's regions, from a label table in any of the usual forms."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from neuroprct.core.errors import InputError
from neuroprct.inputs.kinds import is_path
from neuroprct.inputs.tables.cells import as_text
from neuroprct.inputs.tables.reading import decoded, read_table

_ID_COLUMNS = ("index", "id", "value", "label", "roi", "region", "number", "no", "code")
_NAME_COLUMNS = ("name", "label", "region", "structure", "roi", "abbreviation")

_BACKGROUND = ("background", "unknown", "unclassified")


def labels_beside(atlas: Path) -> Path | None:
    unzipped = atlas.name.removesuffix(".gz")
    stem = Path(unzipped).stem
    candidates = (
        atlas.with_name(start + suffix)
        for start in (stem, unzipped, f"{stem}_labels")
        for suffix in (".tsv", ".csv", ".txt")
    )
    return next((path for path in candidates if path.is_file()), None)


def region_names(labels: Any, ids: list[int]) -> dict[int, str]:
    """Names by region number, from a file, DataFrame, mapping or list. `ids` are the atlas's regions."""
    names = _as_written(labels, ids)
    counted_from_zero = names.keys() == set(range(max(ids))) and min(ids) > 0
    if counted_from_zero and names[0].lower() not in _BACKGROUND:
        raise InputError(
            f"The label table numbers its regions from 0 to {max(names)}, but the atlas's run to {max(ids)}, "
            "so each would get its neighbour's name. Add 1 to the table's numbers, or give the names alone."
        )
    return names


def _as_written(labels: Any, ids: list[int]) -> dict[int, str]:
    if is_path(labels):
        return _names_in_file(Path(labels).expanduser(), ids)
    if isinstance(labels, pd.DataFrame):
        columns = {str(name): list(map(as_text, cells)) for name, cells in labels.items()}
        if (names := _names_in_columns(columns)) is None:
            raise InputError("atlas_labels needs the columns index and name.")
        return names
    numbered = isinstance(labels, pd.Series) and not labels.index.equals(pd.RangeIndex(len(labels)))
    if isinstance(labels, Mapping) or (numbered and set(ids) <= set(labels.index)):
        return {int(region): as_text(name) for region, name in labels.items()}
    return _names_in_order(list(map(as_text, labels)), ids)


def _names_in_file(path: Path, ids: list[int]) -> dict[int, str]:
    try:
        text = decoded(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the label table {path}: {error.strerror}.") from None
    with suppress(InputError):  # look-up tables such as FreeSurfer's have no header, and ragged lines
        table = read_table(path)
        if names := _names_in_columns(dict(zip(table.names, table.cells.T.tolist(), strict=True))):
            return names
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


def _names_in_columns(columns: dict[str, list[str]]) -> dict[int, str] | None:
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
    background = bool(names) and names[0].lower() in _BACKGROUND
    names = names[background:]
    if len(names) == len(ids):
        return dict(zip(ids, names, strict=True))
    if background and len(names) >= max(ids):
        return dict(enumerate(names, 1))
    raise InputError(
        f"The atlas has {len(ids)} regions, but its labels list {len(names)} names without numbers. "
        "Give --atlas-labels a table with the columns index and name."
    )
