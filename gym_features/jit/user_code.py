"""A copy of all the code that a kernel reaches outside the package's own fixed definitions.

Numba compiles a function once, with the globals that it then finds, and never looks again. So it
is only ever given copies. The walk that makes them also describes them, which names the compiled
code, and notes what it read, so that an edit is noticed.
"""

import dis
import enum
import functools
import inspect
import numbers
import sys
import sysconfig
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import is_jitted

from gym_features.jit.kernels import is_struct, methods_of
from gym_features.jit.lowering import is_ours

_PYTHONS_OWN = (sysconfig.get_path("stdlib"), "built-in", "frozen", "<frozen")
# A larger global array would take too long to compare at each call, so it is read where it lies.
_LARGEST_COPIED = 2**14
_MISSING = object()


class Watch(NamedTuple):
    """The compiled code holds as long as `read()` is `value`."""

    read: Callable[[], Any]
    value: Any
    name: str


class Copy(NamedTuple):
    function: Any
    root: int  # which struct or function among the arguments led to it
    is_users: bool
    options: dict[str, Any]


class _ReadInPlace(np.ndarray):
    nbytes = 2**62  # Numba takes the address of a huge constant, and a copy of any other


class Snapshot:
    """The copies for one call.

    Attributes:
        function, arguments: Those given, with copies in the place of functions and classes.
        description: Equal for two snapshots only if they compile to the same code.
        is_portable: Whether that also holds between processes.
        is_recursive: Whether a function can call itself, which it does by its address.
        modules: The package's own modules that are reached, whose source is not described.
    """

    def __init__(self, function: Any, arguments: tuple[Any, ...]) -> None:
        self.copies: list[Copy] = []
        self.structs: list[type] = []
        self.watches: list[Watch] = []
        self.description: list[Any] = []
        self.modules: set[str] = set()
        self.is_portable, self.is_recursive = True, False
        self._unfinished: set[FunctionType] = set()
        self._root = 0
        self._seen: dict[tuple[int, int], tuple[int, Any]] = {}
        self._packages: set[str] = set()
        self.function = self._method(function)
        self.arguments = self._argument(arguments, is_root=True)

    def _argument(self, value: Any, is_root: bool) -> Any:
        """Numbers and arrays are left alone here, since they are handed over at each call."""
        if inspect.isfunction(value) or is_jitted(value):
            self._root += is_root
            return self._function(value, checked=True)
        if not isinstance(value, tuple):
            return value
        if not is_struct(kind := type(value)) or self._library(kind):
            return tuple.__new__(kind, [self._argument(member, is_root) for member in value])
        self._root += is_root
        return tuple.__new__(self._struct(kind), [self._argument(each, False) for each in value])

    def _constant(self, value: Any, checked: bool) -> Any:
        if self._library(value):
            return value
        if is_jitted(value) or (inspect.isfunction(value) and self._is_helper(value)):
            return self._function(value, checked)
        if is_struct(value):
            return self._struct(value)
        if isinstance(value, tuple):
            self.description.append(len(value))
            kind = self._constant(type(value), checked)
            return tuple.__new__(kind, [self._constant(member, checked) for member in value])
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, enum.EnumMeta):
            self.description.append(list(value))
        elif value is None or isinstance(value, numbers.Number | str | np.generic | np.dtype):
            self.description.append((type(value), value))
        elif name := _installed_name(value):
            self.description.append(name)
        else:
            self._by_identity(value)
        return value

    def _library(self, value: Any) -> Any:
        """`value` if it is defined at the top of one of our modules, or in a class there."""
        if not (inspect.isfunction(value) or isinstance(value, type)):
            return None
        module = str(value.__module__)
        if not (is_ours(module) and _look_up(module, value.__qualname__) is value):
            return None
        self.modules.add(module)
        self.description.append((module, value.__qualname__))
        return value

    def _is_helper(self, function: FunctionType) -> bool:
        """Other installed packages' functions are left to Numba, which knows many of NumPy's."""
        return (
            not _is_installed(function.__code__.co_filename)
            or hasattr(function, "boundscheck")
            or _module_of(function).partition(".")[0] in self._packages
        )

    def _earlier_copy(self, original: Any) -> Any:
        place, copy = self._seen.get((self._root, id(original)), (None, None))
        self.description.append(place)
        return copy

    def _keep(self, original: Any, copy: Any) -> None:
        self._seen[self._root, id(original)] = len(self._seen), copy

    def _struct(self, struct: Any) -> type:
        if copy := self._earlier_copy(struct):
            return copy
        methods = methods_of(struct)
        self.description.append((struct.__name__, struct._fields, struct._field_defaults, *methods))
        if not methods:
            return struct
        copy = type(struct.__name__, (struct,), {"__slots__": ()})
        self._keep(struct, copy)
        self.structs.append(copy)
        for name, method in methods.items():
            if isinstance(method, property):
                accessors = (self._method(each) for each in (method.fget, method.fset) if each)
                setattr(copy, name, property(*accessors))
            else:
                setattr(copy, name, self._method(method))
            if not is_ours(_module_of(getattr(method, "fget", method))):
                self._watch(name, getattr, struct, name, None)
        return copy

    def _method(self, function: Any) -> Any:
        return self._library(function) or self._function(function, checked=True)

    def _function(self, given: Any, checked: bool) -> FunctionType:
        if copy := self._earlier_copy(given):
            if copy in self._unfinished:
                self.is_portable, self.is_recursive = False, True
            return copy
        function = getattr(given, "py_func", given)
        code, is_users = function.__code__, not is_ours(_module_of(function))
        self._packages.add(_module_of(function).partition(".")[0])
        checked = getattr(function, "boundscheck", checked)
        options = {"boundscheck": checked and is_users} | getattr(function, "long_loop_options", {})
        jit_options = getattr(given, "targetoptions", {})
        options |= {name: on for name, on in jit_options.items() if on and name != "nopython"}
        self.description += [code.co_name, _outline(code), options]

        cells = {name: CellType() for name in code.co_freevars}
        namespace = {"__name__": __name__}
        copy = FunctionType(code, namespace, code.co_name, closure=tuple(cells.values()))
        vars(copy).update(vars(function))
        vars(copy).pop("__wrapped__", None)
        self._keep(given, copy)
        self._unfinished.add(copy)
        self.copies.append(Copy(copy, self._root, is_users, options))

        read = self._watch if is_users else lambda _, getter, *where: getter(*where)
        read(code.co_name, getattr, function, "__code__")
        if function.__defaults__:
            defaults = read(code.co_name, getattr, function, "__defaults__")
            copy.__defaults__ = self._constant(defaults, checked)
        copy.__kwdefaults__ = function.__kwdefaults__ and {
            name: self._constant(value, checked) for name, value in function.__kwdefaults__.items()
        }
        closure = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for name, attributes in _names_read(code, code.co_freevars).items():
            if name in closure:
                value = read(name, getattr, closure[name], "cell_contents")
                cells[name].cell_contents = self._reached(name, value, attributes, checked)
            elif name in function.__globals__:
                value = read(name, function.__globals__.get, name)
                namespace[name] = self._reached(name, value, attributes, checked)
        self._unfinished.remove(copy)
        return copy

    def _reached(self, name: str, value: Any, attributes: dict[str, Any], checked: bool) -> Any:
        """A global's copy. That of a module holds only the attributes that are read."""
        self.description.append(name)
        if not (inspect.ismodule(value) and attributes):
            return self._constant(value, checked)
        copy, differs = ModuleType(value.__name__), False
        for attribute, further in attributes.items():
            if (found := getattr(value, attribute, _MISSING)) is not _MISSING:
                if not _installed_name(found):
                    self._watch(f"{name}.{attribute}", getattr, value, attribute, None)
                setattr(copy, attribute, self._reached(attribute, found, further, checked))
                differs |= getattr(copy, attribute) is not found
        return copy if differs else value

    def _array(self, array: np.ndarray) -> np.ndarray:
        if array.nbytes > _LARGEST_COPIED:
            self._by_identity(array)
            return array.view(_ReadInPlace)
        content = array.tobytes()
        self.description.append((array.dtype, array.shape, content))
        self._watch("A global array", lambda: array.tobytes() == content)
        return array.copy()

    def _by_identity(self, value: Any) -> None:
        self.description.append(id(value))
        self.is_portable = False

    def _watch(self, name: str, getter: Callable[..., Any], *where: Any) -> Any:
        value = getter(*where)
        self.watches.append(Watch(functools.partial(getter, *where), value, name))
        return value


def _module_of(function: Any) -> str:
    return function.__globals__.get("__name__", "")


def _look_up(module: str, path: str) -> Any:
    found = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def _installed_name(value: Any) -> str | None:
    """The name of a function, class or module that Python or an installed package provides."""
    name = getattr(value, "__name__", None)
    if inspect.ismodule(value):
        home = value
    else:
        module = getattr(value, "__module__", None) or type(value).__module__
        if not (isinstance(name, str) and _look_up(module, name) is value):
            return None
        home = sys.modules[module]
    origin = getattr(home.__spec__, "origin", None) or ""
    return f"{home.__name__}:{name}" if _is_installed(origin) else None


def _is_installed(path: str) -> bool:
    folders = (*_PYTHONS_OWN, *np.__path__, *numba.__path__)
    return "site-packages" in path or "dist-packages" in path or path.startswith(folders)


def _outline(code: Any) -> Any:
    """What a function does, wherever in its file it stands."""
    if not isinstance(code, CodeType):
        return repr(code)
    signature = code.co_argcount, code.co_kwonlyargcount, code.co_flags, code.co_varnames
    body = code.co_code, code.co_exceptiontable, code.co_names, code.co_freevars
    return signature, body, *map(_outline, code.co_consts)


def _names_read(code: CodeType, free: tuple[str, ...], tree: Any = None) -> dict[str, Any]:
    """The globals and `free` variables that are read, each with a tree of the attributes after."""
    tree = {} if tree is None else tree
    branch: dict[str, Any] = {}
    for instruction in dis.get_instructions(code):
        operation, name = instruction.opname, instruction.argval
        if operation in ("LOAD_ATTR", "LOAD_METHOD"):
            branch = branch.setdefault(name, {})
        elif operation == "LOAD_GLOBAL" or (operation == "LOAD_DEREF" and name in free):
            branch = tree.setdefault(name, {})
        elif operation != "EXTENDED_ARG":
            branch = {}
            if isinstance(name, CodeType):
                _names_read(name, free, tree)
    return tree
