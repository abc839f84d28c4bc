"""How kernels are written, compiled and called.

A *kernel* is a function compiled by Numba that allocates nothing. A *struct* is a NamedTuple of
numbers, arrays and other structs whose methods are kernels. Structs with the same methods are
interchangeable, and `bind` compiles one piece of machine code for each combination in use.
"""

import contextlib
import functools
import inspect
import logging
from collections.abc import Callable, Hashable, Iterator, Sized
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_builtin, overload, register_jitable

from gym_features.jit.cache import LoadingContext, stamped_copy

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

# One element of a structured array, as kernels see it: its fields are attributes.
Record = Any

# Without the runtime there is no reference counting, which would cost more than the arithmetic.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
# Callees inherit the other options.
_INLINED = {"forceinline": True, "no_cfunc_wrapper": True}
_kernels: set[Callable[..., Any]] = set()
_methods: dict[tuple[type, str], Callable[..., Any]] = {}
_entry_points: dict[Hashable, Callable[..., Any]] = {}


def kernel(function: F) -> F:
    """Let other kernels call `function`. Called from Python, it stays plain Python."""
    if function not in _kernels:
        _kernels.add(register_jitable(**_INLINED)(function))
        function._is_kernel = True  # type: ignore[attr-defined]
    return function


def is_kernel(function_or_struct: Any) -> bool:
    """Whether it was decorated, here or in a process from which cloudpickle brought it."""
    return "_is_kernel" in vars(function_or_struct)


def allocating_kernel(function: F) -> F:
    """A kernel in which a user's struct, its first argument, may make arrays.

    It must not return one, which would leak. Our own structs make none, and skip the bookkeeping.
    """
    for foreign in (True, False):

        @overload(function, jit_options={"_nrt": foreign, **_INLINED}, strict=False)
        def choose(struct: Any, *_: Any, foreign: bool = foreign) -> Any:
            return function if is_ours(struct.instance_class.__module__) != foreign else None

    return function


def is_ours(module: str) -> bool:
    return module.startswith("gym_features.")


def long_loops(function: F) -> F:
    """Have `bind` use vector instructions in `function`, as pays for loops over dozens of items."""
    function.has_long_loops = True  # type: ignore[attr-defined]
    return function


def compiled(struct: C) -> C:
    """Make the methods of a NamedTuple callable from kernels."""
    if not issubclass(struct, tuple) or not hasattr(struct, "_fields"):
        raise TypeError(
            f"@compiled needs a NamedTuple: write `class {struct.__name__}(NamedTuple)`."
        )
    for name, method in methods_of(struct).items():
        _methods[struct, name] = kernel(method)
    struct._is_kernel = True  # type: ignore[attr-defined]
    return struct


def methods_of(struct: type) -> dict[str, Any]:
    return {
        name: member
        for name, member in vars(struct).items()
        if inspect.isfunction(member) and member.__module__ != "collections"
    }


@infer_getattr
class _StructMethods(AttributeTemplate):
    """Tells Numba that `struct.method(*arguments)` is the kernel `method(struct, *arguments)`."""

    key = types.BaseNamedTuple

    def generic_resolve(self, struct: Any, name: str) -> Any:
        method = _methods.get((struct.instance_class, name))
        return method and types.BoundFunction(_call_template(struct, method), struct)


@functools.cache
def _call_template(struct: Any, method: Any) -> type:
    class Call(AbstractTemplate):
        key = (struct, method)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            function = self.context.resolve_value_type(method)
            return function.get_call_type(self.context, (struct, *arguments), keywords).as_method()

    @lower_builtin(Call.key, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = context.typing_context.resolve_value_type(method)
        signature = function.get_call_type(context.typing_context, signature.args, {})
        implementation = context.get_function(function, signature)
        context.add_linking_libs(getattr(implementation, "libs", ()))
        if len(arguments) < len(signature.args):  # Numba leaves out a receiver that has no fields
            arguments = [context.make_tuple(builder, struct, []), *arguments]
        return implementation(builder, arguments)

    return Call


def optional_method(default: F) -> F:
    """A kernel that calls its first argument's method of the same name, or else `default`."""

    @overload(default, jit_options=_INLINED, strict=False)
    def find_method(self: Any, *_: Any) -> Any:
        return getattr(self.instance_class, default.__name__, default)

    return default


@intrinsic
def head(_: Any, array: Any, count: Any) -> Any:
    """In a kernel: `array[:count]` for a count known to fit. A constant count stays one."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.nitems, view.shape = arguments[1], cgutils.pack_array(builder, [arguments[1]])
        return view._getvalue()

    return array(array, types.intp), build


def fixed_length(count: int) -> Sized:
    """Something whose `len` is `count`. Kernels unroll loops over a small one, as it is a tuple."""
    return (0,) * count if count <= 8 else np.zeros(count, bool)


def records(count: int, /, **fields: Any) -> np.ndarray:
    """Zeroed mutable state with named fields, such as `records(1, steps=int, total=float)`."""
    return np.zeros(count, np.dtype(list(fields.items()), align=True))


def enlarged(array: np.ndarray, length: int, axis: int = 0) -> np.ndarray:
    """A copy of `array` padded with zeros to `length` along `axis`. Kernels cannot do this."""
    shape = (*array.shape[:axis], length, *array.shape[axis + 1 :])
    larger = np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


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
    """
    arguments = (*fixed, *like)
    key = (function, _type_key(arguments))
    if key not in _entry_points:
        _entry_points[key] = _compile(function, arguments)
    bound = Bound(_entry_points[key], *fixed)
    bound.recipe = (function, fixed, like)
    return bound


def _rebind(function: Callable[..., Any], fixed: tuple[Any, ...], like: tuple[Any, ...]) -> Bound:
    return bind(function, *fixed, like=like)


def _type_key(value: Any) -> Any:
    """What decides a value's Numba type, many times cheaper to find than the type."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.c_contiguous, value.flags.writeable
    if isinstance(value, tuple):
        return type(value), *map(_type_key, value)
    return type(value)


@global_compiler_lock
def _compile(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Callable[..., Any]:
    signature = tuple(map(numba.typeof, arguments))
    modules = {function.__module__, *(struct.__module__ for struct in structs_in(arguments))}
    cache = None
    # We cannot tell when a user's own code has changed, so that is compiled in each process.
    if all(map(is_ours, modules)):
        stamped = stamped_copy(function, signature, modules)
        with contextlib.suppress(RuntimeError):  # no folder can be written to
            cache = FunctionCache(stamped)
    if cache and (stored := cache.load_overload(signature, LoadingContext())):
        return stored.entry_point
    _announce_compiling()
    options = {"cache": cache is not None, "no_cfunc_wrapper": True, **_OPTIONS}
    dispatcher = numba.njit(stamped if cache else function, **options)
    # Most of our loops are a few items long, where vector instructions only stall.
    vectorizing = numba.config.LOOP_VECTORIZE
    numba.config.LOOP_VECTORIZE = vectorizing and hasattr(function, "has_long_loops")
    try:
        return dispatcher.compile(signature)
    finally:
        numba.config.LOOP_VECTORIZE = vectorizing


def structs_in(value: Any) -> Iterator[type]:
    if isinstance(value, tuple):
        if type(value) is not tuple:
            yield type(value)
        for member in value:
            yield from structs_in(member)


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("gym_features").warning(
        "gym-features is compiling its kernels for their first use; this takes a few seconds."
    )
