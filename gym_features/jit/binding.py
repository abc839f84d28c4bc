"""`bind`, through which all compiled code is called."""

import functools
import logging
import re
from collections.abc import Callable, Hashable
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from gym_features.jit.cache import load, save, stamp_of
from gym_features.jit.compiling import compile_snapshot
from gym_features.jit.plain import run_plainly
from gym_features.jit.user_code import Snapshot, Watch

_log = logging.getLogger("gym_features")


class _Entry(NamedTuple):
    call: Callable[..., Any]
    watches: list[Watch]


_by_types: dict[Hashable, _Entry] = {}
# Each entry keeps what its stamp mentions by identity, so that no address is used twice.
_by_stamp: dict[str, _Entry] = {}


class Bound(functools.partial):
    """A compiled kernel with its leading arguments filled in. It can be pickled and copied."""

    recipe: tuple[Callable[..., Any], tuple[Any, ...], tuple[Any, ...]]

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebind, self.recipe


def bind(function: Callable[..., Any], *fixed: Any, like: tuple[Any, ...] = ()) -> Bound:
    """Compile `function(*fixed, *like)` and return it with `fixed` filled in.

    The call skips Numba's type dispatch, which costs more than most kernels. So each later argument
    **must** have the type of its example in `like`: for an array, the same dtype and number of
    dimensions, and C order if the example has it.

    Users' code among the arguments is compiled with all that it calls, and again after any edit.

    Raises:
        TypeError: Users' code cannot be compiled. The message names the line.
    """
    if numba.config.DISABLE_JIT:
        bound = Bound(run_plainly, function, *fixed)
    else:
        arguments = (*fixed, *like)
        call, watches = _entry(function, arguments)
        bound = Bound(_following(function, arguments) if watches else call, *fixed)
    bound.recipe = (function, fixed, like)
    return bound


def _rebind(function: Callable[..., Any], fixed: tuple[Any, ...], like: tuple[Any, ...]) -> Bound:
    return bind(function, *fixed, like=like)


def _following(function: Callable[..., Any], examples: tuple[Any, ...]) -> Callable[..., Any]:
    """The compiled function, behind a look at whether users' code is as it was."""
    call, watches = _entry(function, examples)

    def follow(*arguments: Any) -> Any:
        nonlocal call, watches
        for read, value, _ in watches:
            if read() is not value:
                call, watches = _entry(function, examples)
                break
        try:
            return call(*arguments)
        except IndexError as error:
            error.add_note("This was in compiled code. Set NUMBA_DISABLE_JIT=1 to see the line.")
            raise

    return follow


def _entry(function: Callable[..., Any], arguments: tuple[Any, ...]) -> _Entry:
    key = (function, _type_key(arguments))
    known = _by_types.get(key)
    edited = [name for read, value, name in known.watches if read() is not value] if known else []
    if known is None or edited:
        known = _by_types[key] = _load_or_compile(function, arguments, edited)
    return known


def _type_key(value: Any) -> Any:
    """What decides a value's Numba type, many times cheaper to find than the type."""
    if (kind := type(value)) is int or kind is float:
        return kind
    if isinstance(value, np.ndarray):
        flags = value.flags
        order = "C" if flags.c_contiguous else flags.f_contiguous
        return value.dtype, value.ndim, order, flags.writeable
    if isinstance(value, tuple):
        return kind, *map(_type_key, value)
    return value if kind is FunctionType or kind is CPUDispatcher else kind


@global_compiler_lock
def _load_or_compile(function: Any, arguments: tuple[Any, ...], edited: list[str]) -> _Entry:
    take = functools.partial(Snapshot, function, arguments)
    snapshot = take()
    # The snapshot says which class or function each is, so only their places matter here.
    layout = re.sub(r" at 0x\w+", "", repr(_type_key(arguments)))
    stamp = stamp_of(f"{layout} {snapshot.description}", snapshot.modules)
    if stamp not in _by_stamp:
        call = load(stamp) if snapshot.is_portable else None
        if call is None:
            _announce_compiling()
            if edited:
                _log.warning("%s has changed, so the code is compiled again.", edited[0])
            result = compile_snapshot(take, stamp)
            if snapshot.is_portable:
                save(stamp, result)
            call = result.entry_point
        _by_stamp[stamp] = _Entry(call, snapshot.watches)
    return _Entry(_by_stamp[stamp].call, snapshot.watches)


@functools.cache
def _announce_compiling() -> None:
    _log.warning(
        "gym-features is compiling its kernels for their first use; this takes a few seconds."
    )
