"""Users' compiled code that has moved to another process, or has been edited in a notebook."""

import dis
import inspect
import weakref
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np
from numba.extending import is_jitted

from gym_features.jit import compiled, is_kernel, is_ours, kernel, methods_of, structs_in

# By struct or helper: what each name stood for when it was compiled.
Snapshot = dict[Any, dict[str, Any]]
_compiled_from: weakref.WeakKeyDictionary = weakref.WeakKeyDictionary()


def prepare(dynamics: Any) -> Snapshot:
    """Make `dynamics` known to Numba, or raise if Numba would run an older form of them.

    Give the result to `remember` once they have compiled.
    """
    snapshot: Snapshot = {}
    for struct in structs_in(dynamics):
        if is_kernel(struct) and not is_ours(struct.__module__):
            compiled(struct)  # a worker gets a script's classes and functions undecorated
            _take(snapshot, struct, methods_of(struct))
    for owner, now in reversed(snapshot.items()):
        for name, then in _compiled_from.get(owner, {}).items():
            if now.get(name, then) != then:
                raise RuntimeError(
                    f"{name} has changed since {owner.__name__} was compiled, and compiled code "
                    f"would not notice. Run the definitions of {owner.__name__} and of all that "
                    "uses it again, or importlib.reload their module. Keep a number that varies "
                    "in a field of the dynamics."
                )
    return snapshot


def remember(snapshot: Snapshot) -> None:
    _compiled_from.update(snapshot)


def _take(snapshot: Snapshot, owner: Any, functions: dict[str, Any]) -> dict[str, Any]:
    """Note the code of `functions`, the constants that they read, and the same of their helpers."""
    if owner in snapshot:
        return snapshot[owner]
    found = snapshot[owner] = {}
    for title, function in functions.items():
        found[title] = _outline(function.__code__)
        for name in _global_names(function.__code__):
            value: Any = function.__globals__.get(name)
            if inspect.isfunction(value) and is_kernel(value) and not is_ours(value.__module__):
                found |= _take(snapshot, kernel(value), {name: value})
            elif is_jitted(value):
                found |= _take(snapshot, value.py_func, {name: value.py_func})
            elif isinstance(value, np.ndarray):
                found[name] = value.shape, hash(value.tobytes())
            elif isinstance(value, int | float | np.generic | tuple):
                found[name] = repr(value)
    return found


def _outline(code: Any) -> Any:
    """What a function does, wherever in its file it stands."""
    if not isinstance(code, CodeType):
        return repr(code)
    return code.co_code, code.co_names, *map(_outline, code.co_consts)


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _global_names(instruction.argval)
