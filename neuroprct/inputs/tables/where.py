"""Choosing rows with --where."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.inputs.listing import counted
from neuroprct.inputs.tables.cells import (
    MISSING,
    fold,
    has_value,
    is_missing,
    to_number,
)
from neuroprct.inputs.tables.table import Table

_TOKEN = re.compile(r"""\s*("[^"]*"|'[^']*'|`[^`]*`|[<>=!]=|&&|\|\||[<>=()\[\],&|]|[^\s<>=!()\[\],&|"'`]+)""")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SYNONYMS = {"&": "and", "&&": "and", "|": "or", "||": "or", "=": "==", "[": "(", "]": ")"}
_RESERVED = {"and", "or", "not", "in", "(", ")", ",", "==", "!=", *_ORDERINGS}


def rows_left_out(table: Table, expressions: Sequence[str]) -> np.ndarray:
    """By row, why it is left out; "" for the rows that meet every expression."""
    reasons = np.full(len(table), "", dtype=object)
    for expression in expressions:
        with table.checking():
            in_play = reasons == ""
            met = _Condition(table, expression).rows(in_play)
            if not met.any():
                raise InputError(f"--where {expression!r} leaves no rows.")
            reasons[in_play & ~met] = f"does not meet {expression!r}"
    return reasons


def quoted(text: str) -> str:
    """A name or value as an expression must spell it."""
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
        equal = has_value(cells, value)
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
