"""Users' compiled code that has moved to another process, or has been edited in a notebook."""

import dis
import functools
import inspect
import numbers
import weakref
from types import CodeType
from typing import Any

import numpy as np
from numba.extending import is_jitted

from gym_features.jit import compiled, is_kernel, is_ours, kernel, methods_of, structs_in

# Numba copies a global array of up to so many bytes, and reads a larger one where it lies.
_LARGEST_COPIED = 10**6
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
        for path in _global_paths(function.__code__):
            name, value = _look_up(function.__globals__, path)
            is_helper = inspect.isfunction(value) and is_kernel(value)
            if is_helper and not is_ours(str(value.__module__)):
                found |= _take(snapshot, kernel(value), {name: value})
            elif is_jitted(value):
                found |= _take(snapshot, value.py_func, {name: value.py_func})
            else:
                found[name] = _content(value)
    return found


def _look_up(namespace: dict[str, Any], path: list[str]) -> tuple[str, Any]:
    """A global, or what is read from it if it is a module, with its dotted name."""
    name, value = path[0], namespace.get(path[0])
    for attribute in path[1:]:
        if not inspect.ismodule(value):
            break
        name, value = f"{name}.{attribute}", getattr(value, attribute, None)
    return name, value


def _content(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        is_copied = value.nbytes <= _LARGEST_COPIED
        return value.shape, hash(value.tobytes()) if is_copied else value.ctypes.data
    if isinstance(value, tuple):
        return tuple(map(_content, value))
    return repr(float(value)) if isinstance(value, numbers.Real | np.bool_) else None


def _outline(code: Any) -> Any:
    """What a function does, wherever in its file it stands."""
    if not isinstance(code, CodeType):
        return repr(code)
    return code.co_code, code.co_names, *map(_outline, code.co_consts)


@functools.cache
def _global_paths(code: CodeType) -> list[list[str]]:
    """Each global that is read, with the attributes that follow it."""
    paths: list[list[str]] = []
    path: list[str] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            path = [instruction.argval]
            if instruction.opname == "LOAD_GLOBAL":
                paths.append(path)
            elif isinstance(instruction.argval, CodeType):
                paths += _global_paths(instruction.argval)
    return paths
