"""An atlas's label file, of any format, as a table."""

from __future__ import annotations

import csv
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import nibabel as nib

from neuroprct.core.errors import InputError
from neuroprct.inputs.images.label_columns import LabelTable, is_whole
from neuroprct.inputs.images.label_text import split_rows
from neuroprct.inputs.tables.cells import as_text
from neuroprct.inputs.tables.reading import WORKBOOKS, decoded, read_table

SURFACE_LABELS = (".annot", ".gii")


def labels_beside(atlas: Path) -> Path | None:
    """Find the label file that is named after an atlas.

    Parameters
    ----------
    atlas : Path
        The atlas's image.

    Returns
    -------
    Path or None
        The label file in the same folder, if there is one.
    """
    unzipped = atlas.name.removesuffix(".gz")
    stem = Path(unzipped).stem
    starts = (stem, unzipped, f"{stem}_labels")
    names = [start + suffix for start in starts for suffix in (".tsv", ".csv", ".txt")]
    candidates = map(atlas.with_name, [*names, f"{stem}.xml"])
    return next((path for path in candidates if path.is_file()), None)


def read_label_file(path: Path) -> LabelTable:
    """Read a label file, without yet judging what its columns hold.

    Parameters
    ----------
    path : Path
        A text table, a workbook, an XML file, a FreeSurfer annotation or a GIFTI label file.

    Returns
    -------
    LabelTable
        A row for each entry of the file.
    """
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the label table {path}: {error.strerror}.") from None
    if path.suffix.lower() in SURFACE_LABELS:
        return _from_surface_file(path)
    if path.suffix.lower() in WORKBOOKS:
        sheet = read_table(path)
        return LabelTable.under_header([sheet.names, *sheet.cells.tolist()])
    text = decoded(content)
    if "\0" in text or text.lstrip().startswith(("{", "[")):
        raise InputError(f"{path} is not a label table. Give a TSV file with the columns index and name.")
    try:
        if text.lstrip().startswith("<"):
            return _from_xml(ElementTree.fromstring(text.lstrip()))
        return LabelTable.under_header(split_rows(text))
    except (ElementTree.ParseError, csv.Error) as error:
        raise InputError(f"The label table {path} is damaged ({error}). Copy or download it again.") from None


def _from_surface_file(path: Path) -> LabelTable:
    try:
        if path.suffix.lower() == ".gii":
            names = nib.GiftiImage.from_filename(path).labeltable.get_labels_as_dict()
        else:
            _, colours, in_order = nib.freesurfer.read_annot(path, orig_ids=True)
            # Where the numbers have gaps, nibabel leaves rows of zeros among the colours, but no names.
            has_gaps = len(colours) > len(in_order)
            numbers = [number for number, row in enumerate(colours) if row.any() or not has_gaps]
            names = dict(zip(numbers, in_order, strict=True))
    except Exception as error:  # nibabel raises errors of many types, the bare Exception among them
        raise InputError(
            f"Cannot read the labels in {path} ({error}). Give a table with the columns index and name."
        ) from None
    return LabelTable(["index", "name"], [[str(number), as_text(name)] for number, name in names.items()])


def _from_xml(root: ElementTree.Element) -> LabelTable:
    """A row for each of the commonest elements that hold a number; its attributes and children are cells."""
    by_tag = defaultdict(list)
    for element in root.iter():
        fields = {child.tag: child.text for child in element} | element.attrib
        if element.text and element.text.strip():
            fields["name"] = element.text
        record = {key.rpartition("}")[2]: (value or "").strip() for key, value in fields.items()}
        if len(record) > 1 and any(map(is_whole, record.values())):
            by_tag[element.tag].append(record)
    records: list[dict[str, str]] = max(by_tag.values(), key=len, default=[])

    # In a probabilistic atlas of FSL's, the index counts the volumes from 0, and the image of the
    # likeliest region holds the index plus 1. FSL also spells the type "Probabalistic".
    if root.findtext("header/type", "").strip().lower().startswith("probab"):
        for record in records:
            if is_whole(record.get("index", "")):
                record["index"] = str(int(float(record["index"])) + 1)
    headings = list(dict.fromkeys(key for record in records for key in record))
    return LabelTable(headings, [[record.get(key, "") for key in headings] for record in records])
