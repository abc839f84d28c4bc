"""Calling a large kernel by its address, so that it is compiled only once.

Numba optimizes a callee again inside each function above it, and for each combination of structs.
For a network's kernels that would take a minute.
"""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
from numba.core import types
from numba.extending import lower_builtin, type_callable

from gym_features.jit.binding import bind


class Address(NamedTuple):
    """Where a compiled kernel is in this process. Never save one."""

    code: Any = 0
    signature: int = 0  # a checksum of its arguments' types


def addressed(function: Callable[..., int | None]) -> Callable[..., Address]:
    """What finds a `long_loops` kernel for example arguments. That returns an int or None."""

    def find(arguments: tuple[Any, ...]) -> tuple[int, int]:
        return _address(function, arguments)

    def locate(*examples: Any) -> Address:
        if numba.config.DISABLE_JIT:
            return Address(function)
        return Address(*bind(find, examples)())

    return locate


def call_at(address: Address, arguments: tuple[Any, ...]) -> int:
    """Call the kernel. Its arguments must have the types of the examples."""
    return address.code(*arguments)


def _types_of(arguments: Any) -> tuple[tuple[Any, ...], int]:
    kinds = tuple(map(types.unliteral, arguments))
    return kinds, zlib.crc32(str(kinds).encode())


def _address(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[int, int]:
    raise NotImplementedError("Only kernels have addresses.")


@type_callable(_address)
def _type_address(_: Any) -> Any:
    return lambda function, arguments: types.UniTuple(types.intp, 2)(function, arguments)


@lower_builtin(_address, types.Dispatcher, types.BaseTuple)
def _build_address(context: Any, builder: Any, signature: Any, _: Any) -> Any:
    compiler, (kinds, checksum) = signature.args[0].dispatcher, _types_of(signature.args[1])
    compiler.compile(kinds)
    result, word = compiler.overloads[kinds], context.get_value_type(types.intp)
    context.add_linking_libs([result.library])
    code = builder.ptrtoint(context.declare_function(builder.module, result.fndesc), word)
    return context.make_tuple(builder, signature.return_type, [code, word(checksum)])


@type_callable(call_at)
def _type_call(_: Any) -> Any:
    return lambda address, arguments: types.int64(address, types.unliteral(arguments))


@lower_builtin(call_at, types.BaseNamedTuple, types.BaseTuple)
def _build_call(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    kinds, checksum = _types_of(signature.args[1])
    convention = context.call_conv
    code, expected = (builder.extract_value(given[0], index) for index in range(2))
    with builder.if_then(builder.icmp_signed("!=", expected, expected.type(checksum)), False):
        convention.return_user_exc(builder, TypeError, ("The kernel there takes other types.",))
    function = builder.inttoptr(code, convention.get_function_type(types.int64, kinds).as_pointer())
    arguments = [builder.extract_value(given[1], index) for index in range(len(kinds))]
    status, result = convention.call_function(builder, function, types.int64, kinds, arguments)
    with builder.if_then(status.is_error, False):
        convention.return_status_propagate(builder, status)
    return result
