"""Checks of parameters. Each returns a list of problems, so that they can be added up."""

import math
from numbers import Integral, Real
from typing import Any

MOST_DRAWS = 10_000
"""The most folds, repeats or pairs of half-samples. More would be a slip, and fill the memory."""


def between(name: str, value: Any, low: float, high: float = math.inf, *, closed: str = "") -> list[str]:
    """`closed` names the ends that are allowed: "low", "high" or "low high"."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if (
            low < number < high
            or (number == low and "low" in closed)
            or (number == high and "high" in closed)
        ):
            return []
    limits = f"{'at least' if 'low' in closed else 'above'} {low:g}"
    if high < math.inf:
        limits += f" and {'at most' if 'high' in closed else 'below'} {high:g}"
    return [f"{name} must be a number {limits}; got {value!r}."]


def whole(name: str, value: Any, least: int | None = 1, most: float = math.inf) -> list[str]:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if is_whole and value > most:
        return [f"{name} may be at most {most:,}; got {value:,}."]
    if is_whole and (least is None or value >= least):
        return []
    return [f"{name} must be a whole number{'' if least is None else f', {least} or more'}; got {value!r}."]


def one_of(name: str, value: Any, *choices: Any) -> list[str]:
    return [] if value in choices else [f"{name} must be {' or '.join(map(repr, choices))}; got {value!r}."]
