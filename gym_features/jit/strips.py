"""A *strip* is 16 float32 numbers of a matrix's row, which kernels keep in vector registers.

LLVM does not keep an array's sums there for a Python loop. Strips' places are not checked.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16


def load(matrix: np.ndarray, row: int, column: int) -> np.ndarray:
    """The strip that starts there, in a matrix of C order."""
    return matrix[row, column : column + WIDTH].copy()


def store(matrix: np.ndarray, row: int, column: int, strip: np.ndarray) -> None:
    matrix[row, column : column + WIDTH] = strip


def zeros() -> np.ndarray:
    return np.zeros(WIDTH, np.float32)


def plus(total: np.ndarray, factor: np.float32, strip: np.ndarray) -> np.ndarray:
    return total + factor * strip


class _StripType(types.Type):
    pass


_STRIP, _VECTOR = _StripType("strip"), ir.VectorType(ir.FloatType(), WIDTH)
_PLACE = types.intp, types.intp
register_model(_StripType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
type_callable(load)(lambda _: lambda matrix, row, column: _STRIP(matrix, *_PLACE))
type_callable(store)(lambda _: lambda matrix, row, at, strip: types.void(matrix, *_PLACE, strip))
type_callable(zeros)(lambda _: lambda: _STRIP)
type_callable(plus)(lambda _: lambda total, factor, strip: _STRIP(total, types.float32, strip))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, kind, matrix, arguments[1:3])
    return builder.bitcast(first, _VECTOR.as_pointer())


@lower_builtin(load, types.Array, *_PLACE)
def _build_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, signature, arguments), align=4)


@lower_builtin(store, types.Array, *_PLACE, _StripType)
def _build_store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)
    return context.get_dummy_value()


@lower_builtin(zeros)
def _build_zeros(*_: Any) -> Any:
    return _VECTOR(None)


@lower_builtin(plus, _StripType, types.float32, _StripType)
def _build_plus(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
    total, factor, strip = arguments
    first = builder.insert_element(_VECTOR(None), factor, ir.IntType(32)(0))
    everywhere = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))
    term = builder.fmul(everywhere, strip, flags=["contract"])
    return builder.fadd(total, term, flags=["contract"])
