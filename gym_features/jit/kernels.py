"""The decorators that make kernels and structs."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import types
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import infer_global
from numba.extending import overload, register_jitable

from gym_features.jit.lowering import Pipeline

F = TypeVar("F", bound=Callable[..., Any])

# Kernels do without reference counting (`_nrt`), which would cost more than their arithmetic.
OPTIONS = {"nopython": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# Callees inherit the other options.
_INLINED = {"forceinline": True, "no_cfunc_wrapper": True, "pipeline_class": Pipeline}
# Each function that kernels can call, with its own compiler if it takes no options from its caller.
KERNELS: dict[Callable[..., Any], CPUDispatcher | None] = {}


def kernel(function: F | None = None, *, boundscheck: bool = True) -> F:
    """Let the package's kernels call `function`. Called from Python, it stays plain Python.

    Users' functions need this only for `boundscheck=False`, which leaves their indices unchecked.
    """
    if function is None:
        return cast(F, functools.partial(kernel, boundscheck=boundscheck))
    vars(function)["boundscheck"] = boundscheck
    if function not in KERNELS:
        KERNELS[register_jitable(**_INLINED)(function)] = None
    return function


def compiled(struct: Any = None, *, boundscheck: bool = True) -> Any:
    """Make the methods of a NamedTuple callable from kernels.

    In users' classes an index out of range raises IndexError, unless `boundscheck` is False.
    """
    if struct is None:
        return functools.partial(compiled, boundscheck=boundscheck)
    if not is_struct(struct):
        raise TypeError(
            f"@compiled needs a NamedTuple: write `class {struct.__name__}(NamedTuple)`."
        )
    for method in filter(inspect.isfunction, methods_of(struct).values()):
        kernel(method, boundscheck=boundscheck)
    return struct


def is_struct(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields")


def methods_of(struct: type) -> dict[str, Any]:
    """The methods and properties that were written for a struct, or for its bases."""
    return {
        name: member
        for base in reversed(struct.__mro__)
        for name, member in vars(base).items()
        if isinstance(member, property)
        or (inspect.isfunction(member) and member.__module__ != "collections")
    }


def register(compiler: CPUDispatcher) -> None:
    """Have kernels that call the compiler's function call what it compiles."""
    KERNELS[compiler.py_func] = compiler
    infer_global(compiler.py_func, types.Dispatcher(compiler))


def optional_method(default: F) -> F:
    """A kernel that calls its first argument's method of the same name, or else `default`."""

    @functools.wraps(default)
    def either(self: Any, *arguments: Any) -> Any:
        return getattr(type(self), default.__name__, default)(self, *arguments)

    @overload(either, jit_options=_INLINED, strict=False)
    def find_method(self: Any, *_: Any) -> Any:
        method = getattr(self.instance_class, default.__name__, default)
        has_own_options = KERNELS.get(method)
        return (lambda self, *arguments: method(self, *arguments)) if has_own_options else method

    return cast(F, either)


def allocating_kernel(function: F) -> F:
    """A kernel that may be handed new arrays by users' code in its first argument, a struct.

    It frees them, and must not return one. Where that code makes none, it skips the bookkeeping.
    """
    for counting in (True, False):

        @overload(function, jit_options={"_nrt": counting, **_INLINED}, strict=False)
        def choose(struct: Any, *_: Any, counting: bool = counting) -> Any:
            return function if _allocates(struct) == counting else None

    return function


def _allocates(kind: Any) -> bool:
    if isinstance(kind, types.Dispatcher):
        return kind.dispatcher.targetoptions["_nrt"]
    if not isinstance(kind, types.BaseTuple):
        return False
    compilers = map(KERNELS.get, methods_of(getattr(kind, "instance_class", tuple)).values())
    return any(map(_allocates, [*kind, *map(types.Dispatcher, filter(None, compilers))]))


def long_loops(function: Any = None, *, fastmath: bool = False) -> Any:
    """A kernel that is compiled by itself with vector instructions, as suits loops over many items.

    `fastmath` also lets it reorder sums, and assume that no number is NaN or infinite.
    """
    if function is None:
        return functools.partial(long_loops, fastmath=fastmath)
    function.long_loop_options = {"fastmath": fastmath, "forceinline": False}
    options = {**OPTIONS, **function.long_loop_options, "no_cpython_wrapper": True}
    register(Compiler(function, targetoptions=options))
    return function


class Compiler(CPUDispatcher):
    """Numba's compiler for one function, with vector instructions only where they are asked for.

    Most of our loops are a few items long, and there they only stall.
    """

    def __init__(self, function: Callable[..., Any], targetoptions: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=targetoptions, pipeline_class=Pipeline)

    def compile(self, signature: Any) -> Any:
        before = numba.config.LOOP_VECTORIZE
        numba.config.LOOP_VECTORIZE = hasattr(self.py_func, "long_loop_options")
        try:
            return super().compile(signature)
        finally:
            numba.config.LOOP_VECTORIZE = before
