"""Mending cells with --recode and choosing rows with --where."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.inputs.listing import counted
from neuroprct.inputs.tables.cells import MISSING, fold, is_missing, sure_point, to_number, value_key
from neuroprct.inputs.tables.table import Table

_TOKEN = re.compile(r"""\s*("[^"]*"|'[^']*'|`[^`]*`|[<>=!]=|&&|\|\||[<>=()\[\],&|]|[^\s<>=!()\[\],&|"'`]+)""")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SYNONYMS = {"&": "and", "&&": "and", "|": "or", "||": "or", "=": "==", "[": "(", "]": ")"}
_RESERVED = {"and", "or", "not", "in", "(", ")", ",", "==", "!=", *_ORDERINGS}


def as_list(given: str | Sequence[str] | None) -> list[str]:
    """One option's values, of which Python users may give one without a list."""
    return [given] if isinstance(given, str) else list(() if given is None else given)


def recode_cells(table: Table, rules: str | Sequence[str] | None) -> None:
    """Apply each COLUMN:OLD=NEW to the cells as they were read, so that two rules can swap values."""
    mended = table.cells.copy()
    for rule in as_list(rules):
        with table.checking():
            column, chosen, new = _read_rule(table, rule)
            name, old = table.names[column], table.cells[chosen, column][0]
            for same in table.matching(name):
                mended[chosen, same] = new
            table.notes.append(f"Recoded {old!r} to {new!r} in {name!r}, {table.at(chosen)}.")
    table.cells = mended


def check_recoded_alike(table: Table, rules: Sequence[str], in_training: Sequence[str]) -> None:
    """Ask about cells that training's rules would have changed; only the user knows if they mean the same."""

    def reach(rule: str) -> tuple[int, int] | None:
        with suppress(InputError):
            column, chosen, _ = _read_rule(table, rule)
            return column, int(chosen.argmax())
        return None

    settled = {None, *map(reach, rules)}
    for rule in in_training:
        if reach(rule) not in settled:
            column, chosen, _ = _read_rule(table, rule)
            name, old = table.names[column], table.cells[chosen, column][0]
            table.problems.append(
                f"Training used {table.option('recode', rule)}, and this table has such cells too. Repeat "
                f"it, or keep them as they are with {table.option('recode', f'{name}:{old}={old}')}."
            )


def _read_rule(table: Table, rule: str) -> tuple[int, np.ndarray, str]:
    """The column, the rows and the new text that a rule stands for."""
    target, _, new = rule.rpartition("=")
    splits = [(target[:at], target[at + 1 :]) for at, char in enumerate(target) if char == ":"]
    if not splits:
        raise InputError(f"--recode {rule!r} should read COLUMN:OLD=NEW, as in 'age:89+=90'.")
    name, old = next((split for split in splits if table.matching(split[0])), splits[0])
    column = table.find(name, "recode")
    cells = table.cells[:, column]
    chosen = np.array([value_key(cell) == value_key(old) for cell in cells])
    if not chosen.any():
        raise InputError(f"--recode: no cell of {name!r} is {old!r}. It holds {counted(cells)}.")
    return column, chosen, sure_point(new.strip()) if table.mark == "," else new.strip()


def rows_left_out(table: Table, expressions: str | Sequence[str] | None) -> np.ndarray:
    """By row, why it is left out; "" for the rows that meet every expression."""
    reasons = np.full(len(table), "", dtype=object)
    for expression in as_list(expressions):
        with table.checking():
            in_play = reasons == ""
            met = _Condition(table, expression).rows(in_play)
            if not met.any():
                raise InputError(f"--where {expression!r} leaves no rows.")
            reasons[in_play & ~met] = f"does not meet {expression!r}"
    return reasons


def ways_to_mend(table: Table, column: int, cell: str, new: str) -> str:
    """Advice on a cell that cannot be used, ready to paste."""
    if table.path is None:
        return "Mend those values, or leave their rows out."
    name = table.names[column]
    condition = f"{_quoted(name)} != {_quoted(cell)}"
    return (
        f"Mend with {table.option('recode', f'{name}:{cell}={new}')}, "
        f"or leave out with {table.option('where', condition)}."
    )


def _quoted(text: str) -> str:
    if re.fullmatch(r"[\w./+-]+", text) and text.lower() not in _RESERVED:
        return text
    return f"`{text}`" if '"' in text else f'"{text}"'


class _Condition:
    """A recursive-descent reader of one expression. Nothing in it is ever run as code.

    Each step is given the rows still in play and returns those that pass, so that
    `age != 89+ and age > 50` never has to order "89+".
    """

    def __init__(self, table: Table, text: str) -> None:
        self.table, self.text = table, text
        self.tokens = _TOKEN.findall(text)

    def rows(self, in_play: np.ndarray) -> np.ndarray:
        if _TOKEN.sub("", self.text).strip():
            raise self._malformed()
        try:
            met = self._either(in_play)
        except RecursionError:
            raise self._malformed() from None
        if self.tokens:
            raise self._malformed()
        return met

    def _malformed(self) -> InputError:
        return InputError(
            f"Cannot read --where {self.text!r}. Compare a column with a value by == != < <= > >= or "
            "in (a, b), and join comparisons with and, or, not: 'age >= 18 and site != Oslo'. "
            "Put quotes around a name or value that holds any of these."
        )

    def _next(self) -> str:
        return _SYNONYMS.get(self.tokens[0], self.tokens[0].lower()) if self.tokens else ")"

    def _take(self, *wanted: str) -> str:
        token = self._next()
        if not self.tokens or token not in wanted:
            return ""
        del self.tokens[0]
        return token

    def _words(self) -> str:
        words = []
        while self._next() not in _RESERVED:
            word = self.tokens.pop(0)
            words.append(word[1:-1] if word[0] in "\"'`" else word)
        if not words:
            raise self._malformed()
        return " ".join(words)

    def _either(self, in_play: np.ndarray) -> np.ndarray:
        met = self._both(in_play)
        while self._take("or"):
            met = met | self._both(in_play & ~met)
        return met

    def _both(self, in_play: np.ndarray) -> np.ndarray:
        met = self._single(in_play)
        while self._take("and"):
            met = self._single(met)
        return met

    def _single(self, in_play: np.ndarray) -> np.ndarray:
        if self._take("not"):
            return in_play & ~self._single(in_play)
        if self._take("("):
            met = self._either(in_play)
            if not self._take(")"):
                raise self._malformed()
            return met
        name = self._words()
        if ordering := self._take(*_ORDERINGS):
            return self._ordered(self.table.find(name, "where"), ordering, self._words(), in_play)
        if comparison := self._take("==", "!="):
            negated, values = comparison == "!=", [self._words()]
        else:
            negated, values = bool(self._take("not")), self._list()
        column = self.table.find(name, "where")
        return in_play & (np.any([self._equal(column, value) for value in values], axis=0) != negated)

    def _list(self) -> list[str]:
        if not (self._take("in") and self._take("(")):
            raise self._malformed()
        values = [self._words()]
        while self._take(","):
            values.append(self._words())
        if not self._take(")"):
            raise self._malformed()
        return values

    def _equal(self, column: int, value: str) -> np.ndarray:
        cells = self.table.cells[:, column]
        if fold(value) in ("", "n/a"):
            return is_missing(cells, but=["none"])
        equal = np.array([value_key(cell) == value_key(value) for cell in cells])
        if equal.any():
            return equal
        if fold(value) in MISSING:
            return is_missing(cells)
        numbers = self.table.numbers(column)
        if np.isnan(to_number(value)) or np.isnan(numbers).all():
            # A misspelt value after != would otherwise keep every row without a word.
            name = self.table.names[column]
            raise InputError(f"--where: no cell of {name!r} is {value!r}. It holds {counted(cells)}.")
        return numbers == to_number(value)

    def _ordered(self, column: int, ordering: str, value: str, in_play: np.ndarray) -> np.ndarray:
        table, limit = self.table, to_number(value)
        if np.isnan(limit):
            raise InputError(f"--where: {ordering} compares numbers, and {value!r} is not one.")
        cells, numbers = table.cells[:, column], table.numbers(column)
        stray = in_play & np.isnan(numbers) & ~is_missing(cells)
        if stray.any():
            raise InputError(
                f"--where: {table.names[column]!r} holds {counted(cells[stray])} in {table.at(stray)}, "
                f"which cannot be compared with {value}. Mend with "
                f"{table.option('recode', f'{table.names[column]}:{cells[stray][0]}=NUMBER')}."
            )
        return in_play & _ORDERINGS[ordering](numbers, limit)
