"""The text of an atlas's label file, split into rows of cells."""

from __future__ import annotations

import csv
import re
from itertools import takewhile
from statistics import median_low

from neuroprct.inputs.images.label_columns import HEX_COLOUR, is_name_heading, is_whole

_NUMERIC = re.compile(rf"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?|{HEX_COLOUR}", re.IGNORECASE)
_WORD = re.compile(r'"[^"]*"|\S+')
_WIDE_GAP = re.compile(r"\s*\t\s*|\s{2,}")
# A comment fills its line, or follows a number, or has a space on each side of its sign.
_COMMENT_LINE = re.compile(rf"\s*(?!{HEX_COLOUR}\b)#(?![\t,;])")
_COMMENT_AT_END = re.compile(rf"(?<=\d)\s+(?!{HEX_COLOUR}\b)#.*|\s#\s.*")


def split_rows(text: str) -> list[list[str]]:
    """Split a label file's text, whether a delimiter or spaces set its columns apart.

    Parameters
    ----------
    text : str
        The whole file.

    Returns
    -------
    list of list of str
        The cells of each line, headers included, without comments and blank lines.
    """
    lines = [line for line in text.splitlines() if line.strip() and not _COMMENT_LINE.match(line)]
    if not lines:
        return []
    for delimiter in "\t;,|":
        rows = _split_at(delimiter, lines)
        if not _is_table(rows):
            continue
        if delimiter == "\t" and not _headers(rows):
            break  # colour tables, which have no header, mix tabs with spaces at will
        # A cell may span lines, but then its quotation marks must be in order, or it swallows rows.
        return rows if len(rows) == len(lines) else _split_at(delimiter, lines, strict=True)
    lines = [_COMMENT_AT_END.sub("", line).strip() for line in lines]
    return _split_at_spaces(_join_pairs(lines))


def _split_at(delimiter: str, lines: list[str], strict: bool = False) -> list[list[str]]:
    ended = [line + "\n" for line in lines]
    rows = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict)
    return [[cell.strip() for cell in row] for row in rows]


def _is_table(rows: list[list[str]]) -> bool:
    """Whether a delimiter has set columns apart, rather than merely cut some names in two."""
    split = [row for row in rows if len(row) > 1]
    if 2 * len(split) <= len(rows):
        return False
    has_numbers = any(is_whole(cell) for row in split for cell in row)
    return has_numbers or any(map(is_name_heading, split[0]))


def _headers(rows: list[list[str]]) -> list[list[str]]:
    """The rows of several cells that come before the first number."""
    split = [row for row in rows if len(row) > 1]
    return list(takewhile(lambda row: not any(map(is_whole, row)), split))


def _join_pairs(lines: list[str]) -> list[str]:
    """Connectome Workbench writes each name on a line of its own, above its number and colours."""
    names = lines[0::2]
    numbers = lines[1::2]
    if len(names) != len(numbers) or _count_numbers(names[0].split()) == len(names[0].split()):
        return lines
    if not all(_count_numbers(line.split()) == len(line.split()) for line in numbers):
        return lines
    return [f"{name}\t{below}" for name, below in zip(names, numbers, strict=True)]


def _split_at_spaces(lines: list[str]) -> list[list[str]]:
    """Names may hold spaces and numbers, so the typical line says how many numbers lie on each side."""
    words = [_WORD.findall(line) for line in lines]
    if _has_aligned_header(words):
        return [[word.strip('"') for word in line] for line in words]

    n_before = _typical([_count_numbers(line) for line in words])
    n_after = _numbers_after_names([line[n_before:] for line in words])
    usual_ends = {line[-1] for line in words if _count_numbers(line[::-1]) == n_after}
    rows = []
    for line, line_words in zip(lines, words, strict=True):
        if _count_numbers(line_words) < n_before:
            continue  # a title or a header
        *before, rest = [*line.split(maxsplit=n_before), ""][: n_before + 1]
        n_numbers = n_after
        if n_after < 3 and "\t" in line:
            n_numbers = 0  # where tabs set the columns apart, a number after a mere space is the name's own
        elif n_after == 4 and line_words[-1] not in usual_ends and usual_ends & set(line_words[-2:-1]):
            n_numbers = 5  # this line has one more column after its opacity
        texts, after = _split_off_numbers(rest, n_numbers)
        # The numbers go first, so that they line up however many cells of text there are.
        rows.append([*before, *(after + [""] * n_after)[:n_after], *texts])
    return rows


def _has_aligned_header(lines: list[list[str]]) -> bool:
    """Whether there is a heading for each word of every line, except perhaps for a row's name."""
    header, *body = lines
    if any(map(is_whole, header)) or not any(map(is_name_heading, header)):
        return False
    widths = {len(line) for line in body}
    has_row_names = widths == {len(header) + 1} and all(line[0].startswith('"') for line in body)
    return has_row_names or (widths == {len(header)} and any(map(is_whole, body[0])))


def _numbers_after_names(lines: list[list[str]]) -> int:
    """How many numbers end the typical line, such as a code or colours, apart from a name's own."""
    counts = [_count_numbers(line[::-1]) for line in lines]
    count = _typical(counts)
    if count in (0, 3, 4):  # nothing, or red, green, blue and perhaps opacity
        return count
    if count < 3 and counts.count(0) > 0.25 * len(lines):  # a column of codes would be fuller
        return 0
    # Names such as "Area 17" and "Area 18" would be alike without their number.
    distinct = {tuple(line[:-count]) for line in lines}
    return count - 1 if len(distinct) <= 0.75 * len(lines) else count


def _split_off_numbers(rest: str, usual: int) -> tuple[list[str], list[str]]:
    """The cells of text in the rest of a line, and the numbers after them: as a rule, `usual` many."""
    words = list(_WORD.finditer(rest))
    found = _count_numbers([word[0] for word in reversed(words[1:])])
    ending = words[len(words) - found :]
    after_gap = [word for word in ending if rest[: word.start()].endswith(("\t", "  "))]
    if after_gap and ending.index(after_gap[0]) <= max(found - usual, 0):
        end_of_text = after_gap[0].start()
    elif found >= min(usual, 3) > 0:  # a line may lack its opacity
        end_of_text = ending[-usual:][0].start()
    else:
        end_of_text = len(rest)
    text = rest[:end_of_text].strip()
    cells = re.findall(r'"([^"]*)"', text) if text.startswith('"') else _WIDE_GAP.split(text)
    return cells, rest[end_of_text:].split()


def _count_numbers(words: list[str]) -> int:
    """How many of the first words are numbers or colours."""
    return len(list(takewhile(_NUMERIC.fullmatch, words)))


def _typical(counts: list[int]) -> int:
    """The usual count of the lines that have any, or 0 if most have none."""
    positive = [count for count in counts if count]
    return median_low(positive) if 2 * len(positive) >= len(counts) else 0
