"""A graph as one C99 file. Each step that needs an array is a loop, and the rest are folded in."""

import collections
import math
import re
import textwrap
from collections.abc import Sequence

import numpy as np

from gym_features.exporting.graph import Array, compact

# Whole numbers are places in arrays, so 32 bits are enough for them.
_TYPES = {
    **{"float64": "double", "float32": "float", "int64": "long", "bool": "unsigned char"},
    **{name: f"{name}_t" for name in ("uint8", "uint16", "int32", "uint64")},
}
_OPERATORS = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "remainder": "%"},
    **{"less": "<", "less_equal": "<=", "greater_equal": ">=", "equal": "=="},
    **{"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^", "right_shift": ">>"},
}
_PREFIXES = {"negative": "-", "invert": "!"}
_FUNCTIONS = {
    **{"absolute": "fabs", "minimum": "fmin", "maximum": "fmax", "power": "pow"},
    **{name: name for name in ("floor", "rint", "sqrt", "exp", "cos", "tanh")},
}
_REDUCTIONS = ("sum", "prod", "max", "argmax", "matmul")
# These read their operands from arrays, and not element by element.
_READING_ARRAYS = ("reshape", "take", "argmax", "matmul")
# Larger working arrays than this, in bytes, could overflow a thread's stack.
_STACK = 2**16

_FILE = """\
/*
{comment}
 */
#include <math.h>
#include <stdint.h>

/* A fused multiply-add rounds differently, which could move a reading to the next tile. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#else
#pragma STDC FP_CONTRACT OFF
#endif

#ifdef __cplusplus
extern "C"
#endif
void policy(const double *observation, double *action);

{tables}
void policy(const double *observation, double *action)
{{
{body}
}}
"""

Index = Sequence[str]


def c_source(steps: list[Array], description: list[str]) -> bytes:
    writer = _Writer(steps)
    place = "static, so call it from one thread at a time" if writer.is_static else "on the stack"
    lines = [
        *description,
        "",
        f"Its constant tables take {writer.table_bytes:,} bytes.",
        f"Its working arrays take up to {writer.working_bytes:,} bytes, and are {place}.",
        "Compile it without -ffast-math, and link it with -lm.",
    ]
    comment = "\n".join(f" * {_inert(line)}".rstrip() for line in lines)
    body = textwrap.indent("\n".join(writer.body).strip(), "    ")
    return _FILE.format(comment=comment, tables="\n".join(writer.tables), body=body).encode()


class _Writer:
    def __init__(self, steps: list[Array]) -> None:
        self.tables: list[str] = []
        self.body: list[str] = []
        self._names: dict[Array, str] = {}  # of the steps that are kept in arrays
        self._storage: dict[Array, np.dtype] = {}  # of the constants among them
        self._counts: collections.Counter[str] = collections.Counter()
        kept, self._roundings = _kept(steps), _roundings(steps)
        working = [step for step in kept[:-1] if step.operands]
        self.working_bytes = sum(step.example.nbytes for step in working)
        self.table_bytes = 0
        self.is_static = self.working_bytes > _STACK
        for step in kept:
            name = step.name or ("table" if step.is_constant else "step")
            self._counts[name] += 1
            self._names[step] = f"{name}_{self._counts[name]}" if self._counts[name] > 1 else name
            if step.is_constant:
                self._write_table(step)
            elif step.operands:
                self._write_step(step, is_argument=step is kept[-1])

    def _write_table(self, table: Array) -> None:
        values = compact(table.example)
        self._storage[table] = values.dtype
        self.table_bytes += values.nbytes
        words = _literals(values)
        count = max(96 // (max(map(len, words)) + 2), 1)
        lines = (", ".join(words[start : start + count]) for start in range(0, len(words), count))
        numbers = ",\n    ".join(lines)
        numbers = f"\n    {numbers}\n" if len(numbers) > 50 else numbers
        self.tables += [f"/* {table.note} */"] * bool(table.note)
        self.tables += [f"static const {self._declaration(table, values.dtype)} = {{{numbers}}};\n"]

    def _write_step(self, step: Array, is_argument: bool) -> None:
        self.body += ["", *[f"/* {step.note} */"] * bool(step.note)]
        if not is_argument:
            qualifiers = "static " * self.is_static + "volatile " * (step in self._roundings)
            self.body.append(f"{qualifiers}{self._declaration(step, step.dtype)};")
        if step.operation == "concatenate":
            start = 0
            for part in step.operands:
                index = _index(part.shape)
                place = _place(index, part.shape) + f" + {start}" * bool(start)
                self._assign(part.shape, f"{self._names[step]}[{place}]", self._at(part, index))
                start += part.size
        elif step.operation in _REDUCTIONS:
            initial = _literals(np.array(step.initial, step.dtype))[0]
            self._assign(step.shape, self._at(step, _index(step.shape)), initial)
            self._write_reduction(step)
        else:
            index = _index(step.shape)
            self._assign(step.shape, self._at(step, index), self._formula(step, index))

    def _write_reduction(self, step: Array) -> None:
        source, axis = step.operands[0], step.axis
        if step.operation == "matmul":
            matrix = step.operands[1]
            *rows, inner, column = index = _index(shape := (*source.shape, matrix.shape[1]))
            term = f"{self._at(source, index[:-1])} * {self._at(matrix, [inner, column])}"
            return self._assign(shape, self._at(step, [*rows, column]), term, "+=")
        index = _index(source.shape)
        total, term = self._at(step, index[:axis] + index[axis + 1 :]), self._at(source, index)
        if step.operation == "argmax":
            best = self._at(source, [*index[:-1], total])
            term = f"{term} > {best} ? {index[-1]} : {total}"
        elif step.operation == "max":
            term = _call("fmax", step.dtype, [total, term])
        operator = {"sum": "+=", "prod": "*="}.get(step.operation, "=")
        return self._assign(source.shape, total, term, operator)

    def _assign(self, shape: Sequence[int], target: str, value: str, operator: str = "=") -> None:
        loops = [
            f"for (long {letter} = 0; {letter} < {length}; {letter}++)"
            for letter, length in zip(_index(shape), shape, strict=True)
            if length > 1
        ]
        for depth, line in enumerate([*loops, f"{target} {operator} {value};"]):
            self.body += textwrap.wrap(
                line,
                96,
                initial_indent="    " * depth,
                subsequent_indent="    " * (depth + 1),
                break_long_words=False,
                break_on_hyphens=False,
            )

    def _declaration(self, array: Array, dtype: np.dtype) -> str:
        lengths = " * ".join(str(length) for length in array.shape if length > 1)
        return f"{_TYPES[dtype.name]} {self._names[array]}[{lengths or 1}]"

    def _at(self, array: Array, index: Index) -> str:
        """An expression for one element. Along an axis of length 1, the index does not count."""
        stored = _behind(array)
        if stored not in self._names:
            return self._formula(array, index)
        element = f"{self._names[stored]}[{_place(index, array.shape)}]"
        is_compact = self._storage.get(stored, array.dtype) != array.dtype
        return f"({_TYPES[array.dtype.name]})" * is_compact + element

    def _formula(self, array: Array, index: Index) -> str:
        operation, operands = array.operation, array.operands
        if array.is_constant:
            return _literals(array.example)[0]
        if operation == "take":
            table, rows = operands
            return self._at(table, [self._at(rows, index[: rows.ndim]), *index[rows.ndim :]])
        terms = [self._at(operand, index) for operand in operands]
        if operation in _FUNCTIONS:
            return _call(_FUNCTIONS[operation], array.dtype, terms)
        terms = list(map(_enclosed, terms))
        if operation in _OPERATORS:
            return f" {_OPERATORS[operation]} ".join(terms)
        if operation in _PREFIXES:
            return f"({_PREFIXES[operation]}{terms[0]})"
        if operation == "square":
            return f"{terms[0]} * {terms[0]}"
        if operation == "cast":
            return f"({_TYPES[array.dtype.name]}){terms[0]}"
        return "{} ? {} : {}".format(*terms)


def _kept(steps: list[Array]) -> list[Array]:
    """The steps that get an array: those with a name, and those that would be worked out twice."""
    needed, used = _roundings(steps), set()
    for step in steps:
        for place, operand in enumerate(step.operands):
            is_read = step.operation in _READING_ARRAYS and (step.operation, place) != ("take", 1)
            is_spread = operand.size < step.size and step.operation != "concatenate"
            if is_read or (operand.is_constant and operand.size > 1):
                needed.add(operand)
            elif (is_spread or operand in used) and not operand.is_constant:
                needed.add(operand.operands[0] if operand.operation == "cast" else operand)
            used.add(operand)
        if step.operation in (*_REDUCTIONS, "concatenate") or (step.name and not step.is_constant):
            needed.add(step)
    return [step for step in steps if step in needed and step.operation != "reshape"]


def _roundings(steps: list[Array]) -> set[Array]:
    """Casts to float that are cast back. GCC 12 drops such a pair unless the float is volatile."""
    casts = [step for step in steps if step.operation == "cast"]
    widened = {_behind(step.operands[0]) for step in casts if step.dtype == float}
    return {step for step in casts if step in widened and step.dtype == np.float32}


def _behind(array: Array) -> Array:
    """Arrays are flat, so a reshaped one is the same one."""
    return _behind(array.operands[0]) if array.operation == "reshape" else array


def _index(shape: Sequence[int]) -> list[str]:
    letters = iter("ijklmn")
    return [next(letters) if length > 1 else "0" for length in shape]


def _place(index: Index, shape: Sequence[int]) -> str:
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    terms = (
        _enclosed(each) + f" * {stride}" * (stride > 1)
        for each, stride, length in zip(index, strides, shape, strict=True)
        # A row that was looked up is read even from a table of one, or it would go unused.
        if length > 1 or "[" in each
    )
    return " + ".join(terms) or "0"


def _enclosed(expression: str) -> str:
    """In brackets, if it has an operator outside all of its own."""
    outside, count = expression, 1
    while count:
        outside, count = re.subn(r"[(\[][^()\[\]]*[)\]]", "", outside)
    return f"({expression})" if " " in outside else expression


def _call(function: str, dtype: np.dtype, arguments: list[str]) -> str:
    return f"{function}{'f' * (dtype == np.float32)}({', '.join(arguments)})"


def _literals(values: np.ndarray) -> list[str]:
    """The shortest texts that give back exactly these numbers."""
    values = values.ravel()
    if values.dtype.kind != "f":
        suffix = "u" * (values.dtype == np.uint64)
        return [f"{number:d}{suffix}" for number in values.tolist()]
    is_single = values.dtype == np.float32
    with np.printoptions(legacy=False):
        words = [f"{each!s}f" for each in values] if is_single else list(map(repr, values.tolist()))
    for place in np.flatnonzero(~np.isfinite(values)):
        words[place] = {np.inf: "INFINITY", -np.inf: "-INFINITY"}.get(values[place], "NAN")
    return words


def _inert(text: str) -> str:
    """Printable ASCII with no way out of a comment: no star, and no question mark of a trigraph."""
    return re.sub(r"[^ -~]|[*?]", lambda match: f"<U+{ord(match[0]):04X}>", text)
