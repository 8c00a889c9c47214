"""Numbers that stand for a missing value, such as -9999, or -3 in a column of ages.

Any such number can also be a measurement. It is taken for a code only if it stands apart from the rest of its
column, and if the table's other columns do not show that such values come by chance.
"""

from __future__ import annotations

import math

import numpy as np

from neuroprct.inputs.listing import listed
from neuroprct.inputs.tables.recoding import ANY_COLUMN
from neuroprct.inputs.tables.table import Table

_NINES = [10**digits - 1 for digits in range(3, 10)]
_SIZES = [
    99,
    *(nines - less for nines in _NINES for less in range(4)),  # 999, 998, 997, 996
    *(nines // 9 * digit for nines in _NINES for digit in (6, 7, 8)),  # 666, 777, 888
    *(99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99),
    *(32767, 32768, 65535, 2**31 - 1, 2**31),  # the ends of the integer types
]
_LARGE_CODES = np.array([*_SIZES, *np.negative(_SIZES), -66, -77, -88, -97, -98])
_SMALL_CODES = np.arange(-9, 0)

_ENOUGH_ROWS = 8
"""Fewer values say little about a column's range."""
_CHANCE = 0.01
_STRAY_SDS = 6
_BLOCK_CELLS = 2**20


def coded_confound(values: np.ndarray) -> np.ndarray:
    """Which values of a confound look like codes.

    Parameters
    ----------
    values : (rows,), NaN where missing.

    Returns
    -------
    (rows,) of bool.
    """
    column = values[:, None]
    return (_far_out(column, _LARGE_CODES) | _stray_negatives(column, confound=True))[:, 0]


def coded_features(matrix: np.ndarray, keep: np.ndarray) -> dict[float, tuple[np.ndarray, np.ndarray]]:
    """The cells of the features that look like codes.

    Parameters
    ----------
    matrix : (rows, features), NaN where missing.
    keep : (rows,) of bool, the rows that count.

    Returns
    -------
    For each code, the rows and the columns of the cells that hold it.
    """
    if not keep.any():  # the caller has the reason to report
        return {}
    # A code such as -999.9 is another number in float32.
    codes = _LARGE_CODES.astype(np.float32) if matrix.dtype == np.float32 else _LARGE_CODES
    lowest = np.fmin.reduce(matrix, axis=0).astype(float)
    highest = np.fmax.reduce(matrix, axis=0).astype(float)
    # Only the columns that end in a possible code need a closer look.
    small_or_far = (lowest >= _SMALL_CODES[0]) | (lowest < -10 * highest)
    negative_end = _whole_negative(lowest) & small_or_far
    large = np.flatnonzero(np.maximum(-lowest, highest) >= np.abs(codes).min())
    ends_in_code = np.isin(lowest[large], codes) | np.isin(highest[large], codes)
    suspects = np.union1d(np.flatnonzero(negative_end), large[ends_in_code])

    kept_rows = np.flatnonzero(keep)
    width = max(1, _BLOCK_CELLS // len(matrix))
    found = [np.empty((0, 2), int)]
    for left in range(0, len(suspects), width):
        block = suspects[left : left + width]
        values = matrix[np.ix_(kept_rows, block)].astype(float)
        rows, places = np.nonzero(_far_out(values, codes) | _stray_negatives(values, confound=False))
        found.append(np.column_stack([kept_rows[rows], block[places]]))
    rows, columns = np.vstack(found).T

    held = matrix[rows, columns]
    unmarked = np.ones(matrix.shape[1], dtype=bool)
    unmarked[columns] = False
    by_code = {}
    for code in np.unique(held):
        cells = held == code
        expected = _expected_by_chance(float(code), lowest[unmarked], highest[unmarked])
        if _beyond_chance(int(cells.sum()), expected):
            by_code[float(str(code))] = (rows[cells], columns[cells])  # as written, whatever the precision
    return by_code


def stray_zeros(matrix: np.ndarray) -> np.ndarray:
    """Zeros that lie far below a column's other values, as where FreeSurfer failed to measure a region.

    A zero is too often real to stop a run, so these are only pointed out.

    Parameters
    ----------
    matrix : (rows, features), NaN where missing.

    Returns
    -------
    (rows, features) of bool.
    """
    stray = matrix == 0
    for column in np.flatnonzero(stray.any(axis=0)):
        values = matrix[:, column]
        others = values[np.isfinite(values) & (values != 0)]
        # Few distinct values are a rating or a category, of which 0 is one more.
        is_measurement = len(np.unique(others)) >= _ENOUGH_ROWS and others.min() > 0
        if not (is_measurement and others.mean() > _STRAY_SDS * others.std()):
            stray[:, column] = False
    return stray


def feature_code_problem(table: Table, code: str, rows: np.ndarray, names: list[str]) -> str:
    """The message about one code, which these rows of the table hold in the features with these names."""
    names = list(dict.fromkeys(names))
    evidence = (
        f"{code} looks like a code for a missing value: it lies apart from the other values of the "
        f"feature{'s' * (len(names) > 1)} {listed(map(repr, names), 4)}, in {table.at(np.unique(rows))}."
    )
    if table.path is None:
        return f"{evidence} Replace it with NaN or, if it is real, add 0.01 to it."
    by_name = len(names) <= 6 and all(len(table.matching(name)) == 1 for name in names)
    columns = names if by_name else [ANY_COLUMN]
    mark = " ".join(table.option("recode", f"{column}:{code}=") for column in columns)
    keep = " ".join(table.option("recode", f"{column}:{code}={code}") for column in columns)
    return f"{evidence} Mark it missing with {mark} or, if it is real, keep it with {keep}."


def _whole_negative(values: np.ndarray) -> np.ndarray:
    return (values < 0) & (values == np.trunc(values)) & np.isfinite(values)


def _range(values: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest chosen value of each column; NaN if there is none."""
    values = np.where(chosen, values, np.nan)
    return np.fmin.reduce(values, axis=0, initial=np.nan), np.fmax.reduce(values, axis=0, initial=np.nan)


def _far_out(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Cells such as 999 or -9999 that lie far outside the range of their column's other values."""
    usual = np.isin(values, codes)
    others = ~usual & np.isfinite(values)
    low, high = _range(values, others)
    count = others.sum(axis=0)
    size = np.maximum(np.abs(low), np.abs(high))
    reach = np.where(count >= _ENOUGH_ROWS, np.maximum(high - low, 2), 10 * np.maximum(size, 1))
    outside = (values < low - reach) | (values > high + reach)
    only_negative = (values < 0) & (low >= 0)
    nothing_to_compare = (count == 0) & (values <= -999)

    return (usual & (outside | only_negative | nothing_to_compare)) | _own_codes(values, others)


def _own_codes(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """A study's own code, such as -5000: a round or repeated number far below positive values."""
    lowest = _range(values, chosen)[0]
    at_lowest = values == lowest
    rest = chosen & ~at_lowest
    low, high = _range(values, rest)
    far_below = _whole_negative(lowest) & (low >= 0) & (lowest < -10 * np.maximum(high, 1))
    made_up = (lowest % 10 == 0) | (at_lowest.sum(axis=0) > 1)
    return at_lowest & far_below & made_up & (high > low) & (rest.sum(axis=0) >= _ENOUGH_ROWS)


def _stray_negatives(values: np.ndarray, confound: bool) -> np.ndarray:
    """Cells of -1 to -9, where they are a column's only negative values and a gap parts them from the rest.

    A feature needs a wider gap than a confound, since among many features some have one by chance.
    """
    small = np.isin(values, _SMALL_CODES)
    other_negatives = (values < 0) & ~small & ~np.isin(values, _LARGE_CODES)
    columns = np.flatnonzero(small.any(axis=0) & ~other_negatives.any(axis=0))
    stray = np.zeros(values.shape, dtype=bool)
    if not columns.size:
        return stray
    values, small = values[:, columns], small[:, columns]

    rest = np.sort(np.where((values >= 0) & np.isfinite(values), values, np.nan), axis=0)  # NaN sorts last
    count = np.isfinite(rest).sum(axis=0)
    nearest_code = _range(values, small)[1]
    gap = rest[0] - nearest_code
    # The gap is compared with the width of the lowest quarter of the rest, and with its finest step.
    quarter = rest[count // 4, np.arange(len(columns))] - rest[0]
    steps = np.diff(rest, axis=0)
    step = _range(steps, steps > 0)[0]
    # A scale that reaches 0 may go on to -2, as a change in a score does.
    apart = gap > np.where(rest[0] > 0, 1.5, 2.5) * step
    if confound:
        apart &= (gap > quarter) | (rest[0] >= 5) | (nearest_code == -9)
    else:
        repeats = (values == nearest_code).sum(axis=0) > 1
        among_fractions = (rest % 1 > 0).any(axis=0)
        clear_of_zero = rest[0] > np.fmax.reduce(rest, axis=0) / 5
        quarters_needed = np.where(repeats | among_fractions | clear_of_zero, 1, 3)
        apart &= (count >= _ENOUGH_ROWS) & (gap > quarters_needed * quarter)
    stray[:, columns] = small & apart
    return stray


def _expected_by_chance(code: float, lowest: np.ndarray, highest: np.ndarray) -> float:
    """About how many real values would pass for this code, to judge by the columns without codes."""
    if code in _SMALL_CODES:
        # Of the columns that dip just below zero, up to one in five does so across a gap.
        return float(np.sum((lowest < 0) & (-lowest < highest / 3)) / 5)
    # Among thousands of columns of counts, some end at 999 just as others end at 950 or 1,020.
    sizes = highest if code > 0 else -lowest
    first, last = abs(code) / 2, 2 * abs(code)
    alike = (first <= sizes) & (sizes <= last) & (sizes == np.trunc(sizes))
    return float(alike.sum() / (last - first))


def _beyond_chance(count: int, expected: float) -> bool:
    """A Poisson count reaches k with a probability of at most expected**k / k!."""
    return not expected or count * math.log(expected) - math.lgamma(count + 1) < math.log(_CHANCE)
