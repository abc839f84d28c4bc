"""Compiling a snapshot, and saying briefly why users' code cannot be compiled."""

import linecache
import re
import textwrap
import traceback
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
from numba.core import errors, ir, types
from numba.core.compiler import CompileResult

from gym_features.jit.kernels import OPTIONS, Compiler, register
from gym_features.jit.linking import compile_lazily
from gym_features.jit.user_code import Copy, Snapshot

_WHAT_COMPILES = (
    "Compiled code keeps to numbers, tuples, arrays, `math` and most of NumPy. To run it as plain "
    "Python, set NUMBA_DISABLE_JIT=1."
)


class _Abandoned(Exception):
    """Ends an attempt at once. After its own errors, Numba tries again at each level of calls."""


def compile_snapshot(take: Callable[[], Snapshot], stamp: str) -> CompileResult:
    """Compile what `take` gives, with `stamp` in each name, as machine code is found by name.

    Counting references is slow, so it is tried only on code that does not compile without.
    """
    allocating: set[int] = set()
    while True:
        attempt = _Attempt(take(), stamp, allocating)
        try:
            return attempt.compile()
        except Exception as error:
            culprit, cause = attempt.failure or (attempt.latest, error)
            if culprit and culprit.root not in allocating:
                allocating.add(culprit.root)
            elif culprit and culprit.is_users and attempt.failure:
                raise TypeError(_explain(culprit, cause, stamp)) from None
            elif attempt.latest:
                raise TypeError(_explain(attempt.latest, cause, stamp, attempt.result)) from None
            else:
                raise cause from None


class _Attempt:
    def __init__(self, snapshot: Snapshot, stamp: str, allocating: set[int]) -> None:
        self.snapshot, self.stamp = snapshot, stamp
        self.depth = 0
        self.failure: tuple[Copy, Exception] | None = None  # the innermost
        self.latest: Copy | None = None  # of the user's functions that compiled
        self.result: Any = None  # the type that it returns
        self.compilers: dict[Any, Compiler] = {}
        for struct in snapshot.structs:
            struct.__name__ += f"_{stamp}"
        for copy in snapshot.copies:
            copy.function.__qualname__ += f"_{stamp}"
            inlined = {"forceinline": True, "no_cpython_wrapper": True, "fastmath": False}
            options = {**OPTIONS, **inlined, "_nrt": copy.root in allocating, **copy.options}
            compiler = _CopyCompiler(copy.function, targetoptions=options)
            compiler.attempt, compiler.copy = self, copy
            register(compiler)
            self.compilers[copy.function] = compiler

    def compile(self) -> CompileResult:
        function = self.snapshot.function
        signature = tuple(self._type_of(each, "An argument") for each in self.snapshot.arguments)
        if function in self.compilers:
            compiler = self.compilers[function]
            compiler.targetoptions["no_cpython_wrapper"] = False
        else:
            entry = FunctionType(function.__code__, function.__globals__, function.__name__)
            entry.__qualname__ += f"_{self.stamp}"
            vars(entry).update(vars(function))
            options = {**OPTIONS, **getattr(function, "long_loop_options", {})}
            compiler = Compiler(entry, targetoptions=options)
        if not self.snapshot.is_recursive:
            return compile_lazily(compiler, signature)
        compiler.compile(signature)
        return compiler.overloads[signature]

    def _type_of(self, value: Any, place: str) -> Any:
        if isinstance(value, FunctionType):
            return types.Dispatcher(self.compilers[value])
        if isinstance(value, tuple):
            owner = type(value).__name__.removesuffix(f"_{self.stamp}")
            places = [f"{owner}.{field}" for field in getattr(value, "_fields", ())]
            members = list(map(self._type_of, value, places or [place] * len(value)))
            return types.BaseTuple.from_types(members, type(value))
        try:
            kind = numba.typeof(value)
        except (ValueError, errors.NumbaError):
            kind = None
        if kind is None or getattr(kind, "reflected", False):
            raise TypeError(
                f"{place} is {textwrap.shorten(repr(value), 60)}, which compiled code cannot take. "
                "Give a number, an array of numbers, a tuple or a function."
            )
        return kind


class _CopyCompiler(Compiler):
    """Tells its attempt how each call of one copied function fared."""

    attempt: _Attempt
    copy: Copy

    def compile(self, signature: Any) -> Any:
        return self._reporting(super().compile, signature)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        found = self._reporting(super().get_call_template, arguments, keywords)
        if self.copy.is_users:
            self.attempt.latest = self.copy
            self.attempt.result = self.nopython_signatures[-1].return_type
        return found

    def _reporting(self, work: Callable[..., Any], *arguments: Any) -> Any:
        attempt = self.attempt
        attempt.depth += 1
        try:
            found = work(*arguments)
        except errors.ForceLiteralArg:
            raise
        except Exception as error:
            attempt.failure = attempt.failure or (self.copy, error)
            if attempt.depth == 1:
                raise _Abandoned from None
            raise
        finally:
            attempt.depth -= 1
        attempt.failure = None
        return found


def _explain(copy: Copy, error: Exception, stamp: str, result: Any = None) -> str:
    """With a `result`, the function itself compiled, and the error arose where it is used."""
    code = copy.function.__code__
    line = (not result and _line_of(error, code.co_filename)) or code.co_firstlineno
    while (source := linecache.getline(code.co_filename, line).strip()).startswith("@"):
        line += 1
    cause = _cause(error, innermost=bool(result))
    if result:
        cause = f"It returns {result}, which is not what its caller needs: {cause}"
    cause = _without_fields(cause.replace(f"_{stamp}", ""))
    lines = [
        f"{code.co_qualname.rpartition('<locals>.')[2]} could not be compiled.",
        f'  File "{code.co_filename}", line {line}',
        source and f"    {source}",
        textwrap.shorten(cause, 400),
        _WHAT_COMPILES,
    ]
    return "\n".join(filter(None, lines))


def _line_of(error: Exception, file: str) -> int | None:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    places = [getattr(error, "loc", None), *(each.f_locals.get("loc") for each in frames[::-1])]
    for place in places:
        if isinstance(place, ir.Loc) and place.filename == file:
            return place.line
    mention = re.search(rf"{re.escape(file)} \((\d+)", str(error))
    return int(mention[1]) if mention else None


def _cause(error: Exception, innermost: bool) -> str:
    """The first sentences of Numba's report, which is often hundreds of lines long."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    record = frame.f_locals.get("self")
    if isinstance(error, KeyError) and isinstance(record, types.Record):
        return f"There is no field {error}. The fields are: {', '.join(record.fields)}."
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    if assigned := re.search(r"No definition for lowering .*\.(\w+) = ", text):
        return (
            f"{assigned[1]} cannot be set in compiled code. Keep a number that changes among a "
            "rule's numbers=, or in an environment's state."
        )
    if innermost:
        text = re.split(r"Failed in nopython mode pipeline.*|TypingError: ", text)[-1]
    text = re.sub(r"Failed in nopython mode pipeline.*|- Resolution failure for .*", "", text)
    text = re.split(r'During: |\n\s*File "|There are \d+ candidate|[Rr]aised from', text)[0]
    return re.sub(
        r"No implementation of function .* signature:\s*>>>", "These types do not fit:", text
    )


def _without_fields(text: str) -> str:
    """`text` with only the names of structs and records left, where Numba lists all they hold."""
    while start := re.search(r"\b(?!Tuple|UniTuple|Literal)[A-Z]\w+(\()", text):
        depth, end = 1, start.end()
        while depth and end < len(text):
            depth, end = depth + {"(": 1, ")": -1}.get(text[end], 0), end + 1
        text = text[: start.start(1)] + text[end:]
    return text
