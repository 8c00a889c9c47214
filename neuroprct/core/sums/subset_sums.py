"""The sums of many subsets of a matrix's rows.

A product with 0/1 indicators would do, but it multiplies by 0 and 1. Tabulating the 16 subsets of every
four rows, and adding one entry for each four, is nearly three times as fast as BLAS. Either way a
subset's sum is made of its own rows only, here in an order that is the same on every machine.

Numba keeps no vector in registers across a loop, so `LANES` columns at a time get a type of their own.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_model

from neuroprct.core.compiled import kernel

LANES = 16
GROUP = 4
TABLE_GROUPS = 32
"""Groups tabulated at a time, so that the table stays in the fastest caches."""
intrinsic: Any = extending.intrinsic  # its annotations do not drop the typing context from calls
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of the lanes that start at a flat index of a C-ordered float64 array."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def _load(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _Lanes()(array, types.intp), generate


@intrinsic
def _store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.none(array, types.intp, lanes), generate


@intrinsic
def _add(typing: Any, left: Any, right: Any) -> Any:
    return _Lanes()(left, right), lambda context, builder, signature, arguments: builder.fadd(*arguments)


def table_entries(members: np.ndarray) -> np.ndarray:
    """For (subsets, rows) booleans: where in the table each subset finds its part of each group of rows."""
    n_groups = max(1, -(-members.shape[1] // GROUP))
    padded = np.zeros((len(members), n_groups * GROUP), np.int32)
    padded[:, : members.shape[1]] = members
    # Read as a binary number, a subset's membership of a group is its entry in that group's part of the
    # table.
    within_group = padded.reshape(len(members), n_groups, GROUP) @ 2 ** np.arange(GROUP)
    group_starts = np.arange(n_groups) % TABLE_GROUPS * 2**GROUP
    return np.ascontiguousarray(LANES * (group_starts + within_group), np.int32)


@kernel
def subset_sums(rows: np.ndarray, entries: np.ndarray, sums: np.ndarray) -> None:
    """Write (subsets, columns) `sums`. Both matrices are C-ordered, and a multiple of `LANES` wide."""
    width = rows.shape[1]
    n_groups = entries.shape[1]
    spacious = np.zeros(LANES * (1 + (TABLE_GROUPS << GROUP)))
    table = spacious[(-spacious.ctypes.data % 64) // 8 :]  # starts on a cache line
    for first in range(0, n_groups, TABLE_GROUPS):
        after = min(first + TABLE_GROUPS, n_groups)
        for column in range(0, width, LANES):
            for row in range(GROUP * first, min(GROUP * after, len(rows))):
                values = _load(rows, row * width + column)
                start = (row // GROUP - first) << GROUP
                # The subsets with this row are those tabulated so far, each plus the row.
                known = 1 << row % GROUP
                for entry in range(start, start + known):
                    _store(table, LANES * (entry + known), _add(_load(table, LANES * entry), values))
            for subset in range(len(entries)):
                total = _load(sums, subset * width + column) if first else _load(table, 0)
                for group in range(first, after):
                    total = _add(total, _load(table, entries[subset, np.uint64(group)]))
                _store(sums, subset * width + column, total)
