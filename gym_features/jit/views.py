"""Methods and properties that return an array, which Numba allows only with reference counting.

It does allow a tuple of arrays. So the array travels in one, and is taken out at the call.
"""

from typing import Any, NamedTuple, TypeVar

from numba.core import types
from numba.core.imputils import impl_ret_borrowed
from numba.extending import lower_builtin, type_callable

A = TypeVar("A")


class _Packed(NamedTuple):
    array: Any


def view(array: A) -> A:
    """For a struct's method or property to return: an array that it did not allocate."""
    return array


@type_callable(view)
def _type_view(_: Any) -> Any:
    return lambda array: types.BaseTuple.from_types([array], _Packed)


@lower_builtin(view, types.Any)
def _build_view(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    packed = context.make_tuple(builder, signature.return_type, arguments)
    return impl_ret_borrowed(context, builder, signature.return_type, packed)


def given_type(signature: Any) -> Any:
    """The type that the caller of a method gets."""
    is_packed = getattr(signature.return_type, "instance_class", None) is _Packed
    return signature.return_type[0] if is_packed else signature.return_type


def given_value(builder: Any, signature: Any, result: Any) -> Any:
    is_packed = given_type(signature) != signature.return_type
    return builder.extract_value(result, 0) if is_packed else result
