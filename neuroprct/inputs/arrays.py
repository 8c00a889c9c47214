"""Features that come as numbers already: arrays, memory maps and DataFrames."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from neuroprct.core.errors import InputError, refuse
from neuroprct.core.run import Run
from neuroprct.inputs.dataset import Dataset
from neuroprct.inputs.digests import digest
from neuroprct.inputs.listing import listed
from neuroprct.inputs.storage import allocate
from neuroprct.inputs.tables.table import match_names
from neuroprct.layouts import Layout
from neuroprct.layouts.table import TableLayout

# Tiles stay in the cache, and suit matrices stored by rows or by columns alike.
_TILE_ROWS, _TILE_COLUMNS = 32, 2**14


def read_array(
    data: Any, needed: np.ndarray, run: Run, like: Layout | None = None, alone: bool = True
) -> Dataset:
    """Take the needed rows of an array or DataFrame, and check their values.

    Parameters
    ----------
    data : array-like or DataFrame of shape (n_rows, n_features)
    needed : ndarray of bool, of shape (n_rows,)
    run : Run
    like : Layout, optional
        That of a trained model, whose features the columns are matched to.
    alone : bool
        False beside images, where a row may lack every one of these features.

    Returns
    -------
    Dataset
        Its matrix is not a copy, if every row is needed.
    """
    matrix, names = as_matrix(data, like.feature_names if like else None)
    if like and matrix.shape[1] != like.n_features:
        raise InputError(f"The model takes {like.n_features} features, but the data have {matrix.shape[1]}.")
    matrix = _take_rows(matrix, needed)
    rows = np.flatnonzero(needed)
    run = run.named("Checking the data")
    digests, missing = _inspect_rows(matrix, rows, names, np.float32, alone, run)
    # Where float32 cannot tell rows apart, a digest of the exact values follows. New rows always get one,
    # since a few of them do not show whether training needed it.
    if like or needs_float64(matrix):
        exact, _ = _inspect_rows(matrix, rows, names, np.float64, alone, run)
        digests = [first + second for first, second in zip(digests, exact, strict=True)]
    space = like or TableLayout(matrix.shape[1], names)
    if like is None:
        space.description = f"The data had {space.n_features:,} features."
    dataset = Dataset(matrix, space, row_digests=digests, facts={"missing_cells": int(missing.sum())})
    if missing.any():
        cells, are, they = ("cell", "is", "it") if missing.sum() == 1 else ("cells", "are", "they")
        dataset.notes.append(
            f"{missing.sum():,} {cells} ({missing.sum() / matrix.size:.1%}) {are} missing among the "
            f"features; {they} {are} filled from training rows only."
        )
    return dataset


def as_matrix(data: Any, wanted: list[str] | None = None) -> tuple[np.ndarray, list[str] | None]:
    """The data as a matrix of real numbers. Arrays of numbers are not copied.

    Parameters
    ----------
    data : array-like or DataFrame of shape (n_rows, n_features)
    wanted : list of str, optional
        The only columns of a DataFrame to take, in this order.

    Returns
    -------
    matrix : ndarray of shape (n_rows, n_features)
    names : list of str or None
        The names of a DataFrame's columns.
    """
    names = None
    if hasattr(data, "iloc") and data.ndim == 2:
        names = list(map(str, data.columns.tolist()))
        if wanted and wanted != names:
            data, names = _columns(data, names, wanted)
        data = _frame_values(data, names)
    elif hasattr(data, "toarray"):
        raise InputError("The data are a sparse matrix. Pass data.toarray().")
    elif isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(float), np.nan)
    try:
        matrix = data if isinstance(data, np.memmap) else np.asarray(data)
        if matrix.dtype == object:
            matrix = matrix.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The data must be rows of numbers, all of one length ({error}).") from None
    if matrix.ndim != 2 or not matrix.size:
        advice = {1: " For one feature, pass data.reshape(-1, 1).", 3: " For pictures, pass list(data)."}
        raise InputError(
            f"The data must be rows x features, but have the shape {matrix.shape}."
            + advice.get(matrix.ndim, " For volumes, pass paths or nibabel images." * (matrix.ndim > 3))
        )
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"The data must be real numbers, but are of type {matrix.dtype}.")
    return matrix.view(np.uint8) if matrix.dtype == bool else matrix, names


def _columns(frame: Any, names: list[str], wanted: list[str]) -> tuple[Any, list[str]]:
    columns = match_names(names, wanted)
    absent = [name for name, column in zip(wanted, columns, strict=True) if column < 0]
    if absent:
        refuse(_repeated_names([name for name in names if name in absent]))
        raise InputError(f"The model needs these features, which are absent: {listed(absent)}.")
    return frame.iloc[:, columns], wanted


def _repeated_names(names: list[str]) -> list[str]:
    if len(set(names)) == len(names):
        return []
    repeated = [name for name, count in Counter(names).items() if count > 1]
    return [f"Several columns share each of these names: {listed(repeated)}. Rename them."]


def _frame_values(frame: Any, names: list[str]) -> np.ndarray:
    types = frame.dtypes.tolist()
    kinds = set(types)
    problems = []
    if any(kind.kind not in "biuf" for kind in kinds):
        text = [name for name, kind in zip(names, types, strict=True) if kind.kind not in "biuf"]
        problems.append(
            f"These columns are not numeric: {listed(text)}. Drop ids and labels from the data, "
            "and convert numbers held as text with pandas.to_numeric."
        )
    refuse(problems + _repeated_names(names))
    if len(kinds) == 1 and isinstance(types[0], np.dtype):
        return frame.to_numpy()
    return frame.to_numpy(np.float64, na_value=np.nan)


def _take_rows(matrix: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """The matrix itself if nothing is dropped; otherwise a copy, on disk if it is large."""
    if keep.all():
        return matrix
    taken = allocate((int(keep.sum()), matrix.shape[1]), matrix.dtype)
    for left in range(0, matrix.shape[1], _TILE_COLUMNS):
        taken[:, left : left + _TILE_COLUMNS] = matrix[keep, left : left + _TILE_COLUMNS]
    return taken


def needs_float64(matrix: np.ndarray) -> bool:
    """Whether most features vary too little, for their size, for float32 to keep different rows apart."""
    if np.can_cast(matrix.dtype, np.float32):
        return False
    n, p = matrix.shape
    sample = matrix[:: 1 + n // _TILE_ROWS, :: 1 + p // _TILE_COLUMNS].astype(np.float64)
    sample[np.isinf(sample)] = np.nan
    high = np.fmax.reduce(sample, axis=0)
    spread = high - np.fmin.reduce(sample, axis=0)
    # float32 has steps of about 1e-7 of a value, so these features span fewer than a thousand of them.
    coarse = (spread < 1e-4 * np.abs(high)) | (spread < np.finfo(np.float32).tiny)
    varying = spread > 0
    return bool(2 * (coarse & varying).sum() > varying.sum())


def _inspect_rows(
    matrix: np.ndarray,
    rows: np.ndarray,
    names: list[str] | None,
    precision: type[np.floating],
    alone: bool,
    run: Run,
) -> tuple[list[str], np.ndarray]:
    """Each row's digest and count of missing cells. `rows` are their numbers, for messages."""
    n, p = matrix.shape
    digests = ["1"] * n  # the digest of no data, which each tile continues
    missing = np.zeros(n, int)

    def inspect(top: int) -> list[str]:
        infinite = []
        for left in range(0, p, _TILE_COLUMNS):
            with np.errstate(over="ignore"):
                tile = np.asarray(matrix[top : top + _TILE_ROWS, left : left + _TILE_COLUMNS], precision)
                single = tile.astype(np.float32, copy=False)
            if not np.isfinite(single).all():
                missing[top : top + _TILE_ROWS] += np.isnan(tile).sum(axis=1)
                for row, column in np.argwhere(np.isinf(single))[:6] + np.array([top, left]):
                    infinite.append(f"row {rows[row]}, column {names[column] if names else column}")
            for row, cells in enumerate(tile, top):
                digests[row] = digest(np.ascontiguousarray(cells), after=digests[row])
        return infinite

    problems = []
    infinite = [cell for found in run.map(inspect, range(0, n, _TILE_ROWS)) for cell in found]
    if infinite:
        problems.append(
            f"The data hold values that are infinite or beyond 3e38: {'; '.join(infinite[:5])}"
            f"{' and more' * (len(infinite) > 5)} (counted from 0). Replace them, with NaN if missing."
        )
    if alone and (missing == p).any():
        problems.append(
            f"Every feature is missing in the rows {listed(rows[missing == p])} (counted from 0). "
            "Leave them out."
        )
    refuse(problems)
    return digests, missing
