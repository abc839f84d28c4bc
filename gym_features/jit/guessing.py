"""Hints at what is likely, which change no result."""

from typing import Any

from llvmlite import binding, ir
from numba.core import types
from numba.extending import lower_builtin, type_callable


def rarely(condition: bool) -> bool:
    """`condition`. The code that it leads to is kept out of the way of the rest."""
    return condition


@type_callable(rarely)
def _type_rarely(_: Any) -> Any:
    return lambda condition: types.boolean(types.boolean)


@lower_builtin(rarely, types.boolean)
def _build_rarely(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    bit = ir.IntType(1)
    expect = builder.module.declare_intrinsic("llvm.expect", [bit], ir.FunctionType(bit, [bit] * 2))
    return builder.call(expect, [arguments[0], bit(0)])


def guessed(number: int, likely: int) -> int:
    """`number`. What follows in a kernel starts at once with `likely`, and is redone if need be."""
    return number


@type_callable(guessed)
def _type_guessed(_: Any) -> Any:
    return lambda number, likely: types.int64(types.int64, types.int64)


@lower_builtin(guessed, types.int64, types.int64)
def _build_guessed(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    (number, likely), before = arguments, builder.block
    binding.initialize_native_asmparser()
    # The processor predicts a branch. LLVM must keep it, since it cannot see through assembly code.
    hide = ir.InlineAsm(ir.FunctionType(number.type, [number.type]), "", "=r,0", True)
    copy = builder.call(hide, [likely])
    with builder.if_then(builder.icmp_signed("==", number, likely)):
        hit, block = builder.call(hide, [copy]), builder.block
    result = builder.phi(number.type)
    result.add_incoming(number, before)
    result.add_incoming(hit, block)
    return result
