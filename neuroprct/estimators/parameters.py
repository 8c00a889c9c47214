"""Checks of parameters. Each returns a list of problems, so that they can be added up."""

from numbers import Integral, Real
from typing import Any

import numpy as np


def between(name: str, value: Any, low: float, high: float = np.inf, *, closed: str = "") -> list[str]:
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
    if high < np.inf:
        limits += f" and {'at most' if 'high' in closed else 'below'} {high:g}"
    return [f"{name} must be a number {limits}; got {value!r}."]


def whole(name: str, value: Any, least: int | None = 1) -> list[str]:
    if isinstance(value, Integral) and not isinstance(value, bool) and (least is None or int(value) >= least):
        return []
    return [f"{name} must be a whole number{'' if least is None else f', {least} or more'}; got {value!r}."]


def one_of(name: str, value: Any, *choices: Any) -> list[str]:
    return [] if value in choices else [f"{name} must be {' or '.join(map(repr, choices))}; got {value!r}."]
