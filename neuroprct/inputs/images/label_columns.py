"""A label table's columns, and what each may hold: region numbers, names or sides."""

from __future__ import annotations

import re
from dataclasses import dataclass
from statistics import mean

from neuroprct.inputs.tables.cells import fold

HEX_COLOUR = r"#(?:[0-9a-fA-F]{6,8}|[0-9a-fA-F]{3})"

# The words of headings, in the singular.
_REGION_WORDS = {"label", "region", "roi", "structure", "parcel", "area"}
_NUMBER_WORDS = {"index", "idx", "id", "value", "number", "no", "nr", "code", "key", "intensity"}
_SHORT_NAME_WORDS = {"abbreviation", "abbr", "abbrev", "acronym", "short"}
_GROUP_WORDS = {"network", "net", "lobe", "hemisphere", "hemi", "side", "group", "parent", "class", "tissue"}
_COLOUR_WORDS = {"color", "colour", "rgb", "rgba", "hex", "red", "green", "blue", "alpha", "opacity"}
_MEASURE_WORDS = {"x", "y", "z", "voxel", "volume", "size", "count"}
_SIDES = dict.fromkeys(["left", "lh", "l"], "Left") | dict.fromkeys(["right", "rh", "r"], "Right")


@dataclass(frozen=True)
class Column:
    """One column of a label table.

    Parameters
    ----------
    heading : str
        Its heading, which is empty if the table has none.
    cells : list of str
        Its text in each row.
    """

    heading: str
    cells: list[str]

    @property
    def words(self) -> set[str]:
        """The words of the heading."""
        return _words(self.heading)

    @property
    def numbers(self) -> list[int | None]:
        """The whole number in each row, or None."""
        return [int(float(cell)) if is_whole(cell) else None for cell in self.cells]

    @property
    def holds_numbers(self) -> bool:
        """Whether most filled cells are whole numbers."""
        return 2 * sum(map(is_whole, self.cells)) > sum(map(bool, self.cells))

    @property
    def side(self) -> str | None:
        """'Left' or 'Right', if the heading says one of them."""
        sides = {_SIDES[word] for word in self.words if word in _SIDES}
        return sides.pop() if len(sides) == 1 else None

    @property
    def number_rank(self) -> int:
        """2 if the heading says only "region number", as "ROI ID" does; 1 if it says more; else 0."""
        number_words = _NUMBER_WORDS | _REGION_WORDS
        if self.words & _GROUP_WORDS or not self.words & number_words:
            return 0
        return 2 if self.words <= number_words else 1


@dataclass(frozen=True)
class LabelTable:
    """A label file's cells, as text.

    Parameters
    ----------
    headings : list of str
        A heading for each column, or none at all.
    rows : list of list of str
        The rows under the headings. They may differ in length.
    """

    headings: list[str]
    rows: list[list[str]]

    @classmethod
    def under_header(cls, rows: list[list[str]]) -> LabelTable:
        """Set titles and headers apart from the entries, which start where the numbers start.

        Parameters
        ----------
        rows : list of list of str
            All the rows of a file.

        Returns
        -------
        LabelTable
            A header of several rows gives headings of several parts.
        """
        rows = [row for row in rows if any(row)]
        if rows and _counts_columns(rows[0]):
            rows = rows[1:]
        numbered = [any(map(is_whole, row)) for row in rows]
        if not any(numbered):
            is_header = bool(rows) and any(map(is_name_heading, rows[0]))
            return cls(rows[0], rows[1:]) if is_header else cls([], rows)
        # A title may hold a number too, but then the header under it does not.
        starts = [row for row in range(len(rows) - 1) if numbered[row] and numbered[row + 1]]
        start = starts[0] if starts else numbered.index(True)
        headers = [row for row in rows[:start] if any(row[1:]) and not any(map(is_whole, row))]
        if not headers:
            start = numbered.index(True)
        entries = [row for row in rows[start:] if any(map(is_whole, row))]
        # The last header may stand alone; or it may only add sides or units to the one above it.
        stands_alone = bool(headers) and any(map(is_name_heading, headers[-1]))
        parts = cls([], headers[-1:] if stands_alone else headers[-2:]).columns()
        headings = [" ".join(part.cells).strip() for part in parts]
        # R writes no heading above its row names.
        if headings and all(len(row) == len(headings) + 1 and row[-1] for row in entries):
            headings.insert(0, "")
        return cls(headings, entries)

    def columns(self) -> list[Column]:
        """Return every column, with blanks where a row is short."""
        width = max(map(len, [self.headings, *self.rows]))
        padded = [row + [""] * (width - len(row)) for row in [self.headings, *self.rows]]
        return [Column(heading, cells) for heading, *cells in zip(*padded, strict=True)]

    def number_columns(self) -> list[tuple[Column, ...]]:
        """Return the columns that could hold region numbers: singly, or as a pair for left and right."""
        columns = self.columns()
        if len(columns) == 1:
            return []  # a bare list of names, even if they are numbers
        numeric = [column for column in columns if column.holds_numbers]
        if len(numeric) > 3 and not any(column.words for column in columns):
            # Colours or coordinates follow the region number, which comes first or after a count of the rows.
            counts_rows = numeric[0].numbers == list(range(len(self.rows)))
            numeric = numeric[:2] if counts_rows and _rises(numeric[1]) else numeric[:1]
        numeric = [column for column in numeric if not column.words & (_COLOUR_WORDS | _MEASURE_WORDS)]
        distinct = list(filter(_is_mostly_distinct, numeric))
        left = [column for column in distinct if column.side == "Left"]
        right = [column for column in distinct if column.side == "Right"]
        pairs = [(one, other) for one in left for other in right]
        left_out = left + right if pairs else []
        left_out += [column for column in distinct if column.heading.lower() in ("r", "g", "b", "a")]
        return [*pairs, *((column,) for column in distinct if column not in left_out)]

    def name_column(self, numbers: tuple[Column, ...] = ()) -> Column | None:
        """Choose the column of names by its heading, then by how well it tells the regions apart.

        Parameters
        ----------
        numbers : tuple of Column
            The columns that hold the region numbers, and so not the names.

        Returns
        -------
        Column or None
            None if no column holds names.
        """
        columns = [column for column in self.columns() if _holds_text(column)]
        if not columns:  # some atlases have numbers for names
            return next((c for c in self.columns() if "name" in c.words and c not in numbers), None)
        best_rank = max(map(_name_rank, columns))
        columns = [column for column in columns if _name_rank(column) == best_rank]
        # Networks and lobes repeat, and abbreviations are shorter than the names that they stand for.
        most_distinct = max(len(set(column.cells)) for column in columns)
        columns = [column for column in columns if len(set(column.cells)) >= 0.9 * most_distinct]
        return max(columns, key=lambda column: mean(map(len, column.cells)))

    def sides(self) -> list[str]:
        """Return 'Left', 'Right' or '' for each row, from a column that gives the hemisphere."""
        for column in self.columns():
            sides = [_SIDES.get(fold(cell), "") for cell in column.cells]
            if 2 * sum(map(bool, sides)) > len(sides):
                return sides
        return [""] * len(self.rows)


def is_whole(cell: str) -> bool:
    """Return whether a cell holds a whole number, such as 17 or 17.0."""
    return re.fullmatch(r"[-+]?\d{1,15}(\.0*)?", cell) is not None


def is_name_heading(cell: str) -> bool:
    """Return whether a cell says only "region name", as "name", "Label" and "ROI_name" do."""
    words = _words(cell)
    return bool(words) and words <= _REGION_WORDS | {"name", "full"} and not re.search(r"\d", cell)


def _words(heading: str) -> set[str]:
    """The words of "ROI_names", "RoiName" or "ROIname": roi and name."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower()
    spaced = re.sub(r"\b(roi|label|left|right)", r"\1 ", spaced)
    return {word.removesuffix("s") for word in re.findall(r"[^\W\d_]+", spaced)} - {""}


def _counts_columns(row: list[str]) -> bool:
    """Whether this is the header 0, 1, 2 that pandas gives to columns without names."""
    filled = [cell for cell in row if cell]
    return filled == [str(place) for place in range(len(filled))]


def _rises(column: Column) -> bool:
    filled = [number for number in column.numbers if number is not None]
    return filled == sorted(set(filled))


def _is_mostly_distinct(column: Column) -> bool:
    """Region numbers differ from row to row, though a long table may list a few twice."""
    filled = [number for number in column.numbers if number is not None]
    return 2 * len(set(filled)) > len(filled)


def _holds_text(column: Column) -> bool:
    """Whether a column has words that are not colours."""
    if column.words & _COLOUR_WORDS or column.holds_numbers:
        return False
    filled = [cell for cell in column.cells if cell]
    worded = [cell for cell in filled if re.search(r"[^\W\d_]", cell) and not re.fullmatch(HEX_COLOUR, cell)]
    return 2 * len(worded) > len(filled)


def _name_rank(column: Column) -> int:
    """How plainly the heading says that this column holds the regions' names: the higher, the plainer."""
    if is_name_heading(column.heading):
        return 5 if "name" in column.words else 4
    is_sparse = 2 * sum(map(bool, column.cells)) <= len(column.cells)
    if column.words & _GROUP_WORDS or is_sparse:
        return 0
    if column.words & _SHORT_NAME_WORDS:
        return 1
    return 3 if column.words & (_REGION_WORDS | {"name"}) else 2
