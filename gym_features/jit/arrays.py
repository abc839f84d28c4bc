"""The arrays that structs hold, and what kernels do with them beyond NumPy's own means."""

from collections.abc import Sized
from typing import Any

import numpy as np
from numba.core import cgutils, errors, types
from numba.core.imputils import impl_ret_borrowed
from numba.extending import lower_builtin, overload, type_callable

from gym_features.jit.indexing import COUNT, DATA, SHAPE

# One element of a structured array, as kernels see it: its fields are attributes.
Record = Any


def records(count: int, /, **fields: Any) -> np.ndarray:
    """Zeroed mutable state with named fields, such as `records(1, steps=int, total=float)`."""
    return np.zeros(count, np.dtype(list(fields.items()), align=True))


def fixed_length(count: int) -> Sized:
    """Something whose `len` is `count`. Kernels unroll loops over a small one, as it is a tuple."""
    return (0,) * count if count <= 8 else np.zeros(count, bool)


def enlarged(array: np.ndarray, length: int) -> np.ndarray:
    """A copy of `array` padded with zeros to `length` rows. Kernels cannot do this."""
    larger = np.zeros((length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def head(array: np.ndarray, count: int) -> np.ndarray:
    """`array[:count]`, for a count known to fit. In a kernel, a constant count stays one."""
    return array[:count]


@type_callable(head)
def _type_head(_: Any) -> Any:
    return lambda array, count: array(array, types.intp)


@lower_builtin(head, types.Array, types.intp)
def _build_head(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, count = arguments
    array = builder.insert_value(builder.insert_value(array, count, COUNT), count, [SHAPE, 0])
    return impl_ret_borrowed(context, builder, signature.return_type, array)


def tail(array: np.ndarray, start: int) -> np.ndarray:
    """`array[start:]`, for a start known to fit."""
    return array[start:]


@type_callable(tail)
def _type_tail(_: Any) -> Any:
    return lambda array, start: array(array, types.intp)


@lower_builtin(tail, types.Array, types.intp)
def _build_tail(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, start = arguments
    data, count = (builder.extract_value(array, field) for field in (DATA, COUNT))
    array = builder.insert_value(array, builder.gep(data, [start]), DATA)
    return _build_head(context, builder, signature, (array, builder.sub(count, start)))


def trailing_zeros(bits: np.uint64) -> np.uint64:
    """The place of the lowest bit that is set."""
    return np.uint64((int(bits) & -int(bits)).bit_length() - 1)


@type_callable(trailing_zeros)
def _type_trailing_zeros(_: Any) -> Any:
    return lambda bits: types.uint64(types.uint64)


@lower_builtin(trailing_zeros, types.uint64)
def _build_trailing_zeros(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    return builder.cttz(arguments[0], cgutils.false_bit)


def copy_into(target: np.ndarray, source: Any) -> bool:
    """Fill `target` from a number, or a tuple, list or array of numbers, if it has as many."""
    if np.size(source) != len(target):
        return False
    target[:] = np.ravel(source)
    return True


@overload(copy_into, jit_options={"forceinline": True}, strict=False)
def _copy_for(target: Any, source: Any) -> Any:
    def copy_number(target: np.ndarray, source: Any) -> bool:
        return copy_into(target, (source,))

    def copy_grid(target: np.ndarray, source: Any) -> bool:
        return copy_into(target, source.flat)

    def copy_sequence(target: np.ndarray, source: Any) -> bool:
        if len(source) != len(target):
            return False
        for index in range(len(source)):
            target[index] = source[index]
        return True

    def copy_mixed(target: np.ndarray, source: Any) -> bool:
        if len(source) != len(target):
            return False
        target[0] = source[0]
        return copy_into(target[1:], source[1:])

    if isinstance(source, types.Number | types.Boolean):
        return copy_number
    if isinstance(source, types.Array) and source.ndim != 1:
        return copy_grid
    if isinstance(source, types.Tuple | types.NamedTuple):
        return copy_mixed
    if isinstance(source, types.Sequence | types.Array | types.NumpyFlatType):
        return copy_sequence
    raise errors.TypingError(f"A number, or a tuple or array of numbers, is needed, not {source}.")
