"""A Numba type that holds `LANES` numbers in the processor's vector registers.

Numba keeps no vector in registers across a loop. With this type a kernel reads as if it handled one column,
and yet handles `LANES` neighbouring ones: arithmetic and comparisons work lane by lane, and a plain number
stands for the same value in every lane. Nothing here is statistics, and nothing checks an index.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_jitable, register_model

from neuroprct.core.compiled import inlined

LANES = 16
CACHE_LINE = 64
"""In bytes."""

intrinsic: Any = extending.intrinsic  # its annotations do not drop the typing context from calls
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INT32 = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, name: str, representation: ir.VectorType) -> None:
        super().__init__(name)
        self.representation = representation


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _Vector) -> None:
        super().__init__(manager, numba_type, numba_type.representation)


_NUMBERS = _Vector("lanes of float64", _DOUBLES)
_SINGLES = _Vector("lanes of float32", _FLOATS)
_TRUTHS = _Vector("lanes of bool", ir.VectorType(ir.IntType(1), LANES))


def _in_lanes(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    """Lanes as they are, and a number in every lane."""
    if isinstance(numba_type, _Vector):
        return value
    return _repeated(builder, context.cast(builder, value, numba_type, types.float64))


def _repeated(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, LANES)(ir.Undefined), number, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, LANES)([0] * LANES))


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """The code generator that calls `emit` with the builder and each argument in lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        typed = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_in_lanes(context, builder, *argument) for argument in typed))

    return generate


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def _define(operations: list[Any], result: _Vector, emit: Callable[..., Any]) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        return result(left, right), _lanewise(emit)

    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba wants the lambda's very signature
        return (lambda left, right: apply(left, right)) if _NUMBERS in (left, right) else None

    for operation in operations:
        overload(operation)(choose)


_define([operator.add, operator.iadd], _NUMBERS, ir.IRBuilder.fadd)
_define([operator.sub, operator.isub], _NUMBERS, ir.IRBuilder.fsub)
_define([operator.mul, operator.imul], _NUMBERS, ir.IRBuilder.fmul)
_define([operator.truediv], _NUMBERS, ir.IRBuilder.fdiv)
_define([operator.gt], _TRUTHS, lambda builder, left, right: builder.fcmp_ordered(">", left, right))
_define([operator.ge], _TRUTHS, lambda builder, left, right: builder.fcmp_ordered(">=", left, right))
_define([operator.eq], _TRUTHS, lambda builder, left, right: builder.fcmp_ordered("==", left, right))


@intrinsic
def zeros(typing: Any) -> Any:
    """0 in every lane."""
    return _NUMBERS(), lambda *_: _DOUBLES([0.0] * LANES)


@intrinsic
def where(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """As `np.where`. With a plain boolean for the condition, it chooses between plain numbers."""
    if condition == _TRUTHS:
        return _NUMBERS(condition, if_true, if_false), _lanewise(ir.IRBuilder.select)
    signature = types.float64(condition, types.float64, types.float64)
    return signature, lambda context, builder, signature, arguments: builder.select(*arguments)


@intrinsic
def multiply_add(typing: Any, factor: Any, lanes: Any, total: Any) -> Any:
    """factor * lanes + total for a plain `factor`, in one step where the processor can."""
    bits = 32 if total == _SINGLES else 64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factors = _repeated(builder, arguments[0])
        return _call(builder, f"llvm.fmuladd.v{LANES}f{bits}", factors.type, factors, *arguments[1:])

    return total(factor, lanes, total), generate


@intrinsic
def float32_root(typing: Any, lanes: Any) -> Any:
    """np.sqrt(np.float32(lanes))."""

    def emit(builder: Any, values: Any) -> Any:
        root = _call(builder, f"llvm.sqrt.v{LANES}f32", _FLOATS, builder.fptrunc(values, _FLOATS))
        return builder.fpext(root, _DOUBLES)

    return _NUMBERS(lanes), _lanewise(emit)


@intrinsic
def lane(typing: Any, lanes: Any, number: Any) -> Any:
    """lanes[number]."""
    signature = types.float64(lanes, types.intp)
    return signature, lambda context, builder, signature, arguments: builder.extract_element(*arguments)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of array[index], for the first two arguments. Indices that are left off count as 0."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    typed = [(arguments[1], index_type)]
    if isinstance(index_type, types.BaseTuple):
        typed = list(zip(cgutils.unpack_tuple(builder, arguments[1]), signature.args[1], strict=True))
    indices = [context.cast(builder, value, numba_type, types.intp) for value, numba_type in typed]
    indices += [context.get_constant(types.intp, 0)] * (array_type.ndim - len(indices))
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.bitcast(pointer, (_FLOATS if array_type.dtype == types.float32 else _DOUBLES).as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The `LANES` cells from array[index] on, of a C-ordered array of float32 or float64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_address(context, builder, signature, arguments), align=1)
        return builder.fpext(values, _DOUBLES)

    return _NUMBERS(array, index), generate


@intrinsic
def load_unconverted(typing: Any, array: Any, index: Any) -> Any:
    """`load`, where float32 stays float32. Such lanes serve only `multiply_add` and `store`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return (_SINGLES if array.dtype == types.float32 else _NUMBERS)(array, index), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write the cells that `load` reads."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(builder.fptrunc(arguments[2], address.type.pointee), address, align=1)

    return types.none(array, index, lanes), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for array[index] to be brought into the cache. An index beyond the array does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        for_reading, second_level, of_data = _INT32(0), _INT32(2), _INT32(1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, second_level, of_data)

    return types.none(array, index), generate


@inlined
def store_in_row(matrix: np.ndarray, row: int, column: int, lanes: Any) -> None:
    """`store`, for as many lanes as the row still has room for."""
    room = matrix.shape[1] - column
    if room >= LANES:
        store(matrix, (row, column), lanes)
    else:
        for number in range(room):
            matrix[row, column + number] = lane(lanes, number)


@register_jitable
def aligned(size: int, dtype: type) -> np.ndarray:
    """`np.empty(size, dtype)`, starting on a cache line so that no load straddles two. Also for kernels."""
    spacious: np.ndarray = np.empty(size + CACHE_LINE, dtype)
    start = (-spacious.ctypes.data % CACHE_LINE) // spacious.itemsize
    return spacious[start : start + size]


@inlined
def aligned_zeros(n_rows: int) -> np.ndarray:
    """(n_rows, LANES) zeros, `aligned`."""
    cells = aligned(n_rows * LANES, np.float64)
    cells[:] = 0
    return cells.reshape(n_rows, LANES)
