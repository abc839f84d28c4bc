"""A policy as a graph of a few array operations, recorded while plain NumPy code runs."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

# A second operand with which an operation changes nothing.
_NEUTRAL = {
    **{"add": 0, "subtract": 0, "multiply": 1, "divide": 1},
    **{"maximum": -np.inf, "minimum": np.inf, "bitwise_and": -1, "bitwise_or": False},
}
# Up to this size, a table is plainer to read in its own type.
_SMALL = 32


class Array(NDArrayOperatorsMixin):
    """Stands for an array that follows from one observation, or for a constant.

    It takes NumPy's operators and ufuncs, and this module's `where` and `concatenate`.

    Attributes:
        operation: A ufunc's name, or one of those that this module gives.
        example: Has the shape and the dtype. Of a constant, it is the value.
        axis, initial: Of a reduction.
        name, note: For the reader of an exported file.
        checks: All that is `required` of the observation. Its steps share this one list.
    """

    __hash__ = object.__hash__

    def __init__(
        self, operation: str, example: Any, *operands: "Array", axis: int = 0, initial: float = 0
    ) -> None:
        self.operation, self.example, self.operands = operation, np.asarray(example), operands
        self.shape, self.dtype = self.example.shape, self.example.dtype
        self.size, self.ndim = self.example.size, self.example.ndim
        self.axis, self.initial = axis, initial
        self.name = self.note = ""
        self.checks: list[Array] = next((e.checks for e in operands if not e.is_constant), [])

    @property
    def is_constant(self) -> bool:
        return self.operation == "constant"

    def called(self, name: str, note: str = "") -> Self:
        """Name it, unless it has a name already."""
        self.name, self.note = self.name or name, self.note or note
        return self

    def __bool__(self) -> bool:
        raise TypeError("A graph cannot branch on a value. Use `where`.")

    def __len__(self) -> int:
        return self.shape[0]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> "Array":  # type: ignore[override]
        dtype = np.result_type(*map(_example_of, operands))
        first, *others = arrays = [_array_of(each, dtype) for each in operands]
        with np.errstate(all="ignore"):
            example = ufunc(*(each.example for each in arrays))
        if ufunc is np.matmul:
            return Array("matmul", example, *arrays)
        if (name := ufunc.__name__) in _NEUTRAL and first.shape == example.shape:
            neutral = np.asarray(_NEUTRAL[name]).astype(dtype if dtype.kind == "b" else float)
            if others[0].is_constant and np.all(others[0].example == neutral):
                return first
        return _elementwise(name, example, arrays)

    def __getitem__(self, key: Any) -> "Array":
        """An `Array` as the key picks along the first axis. Any other key is as in NumPy."""
        if isinstance(key, Array):
            return Array("take", self.example[np.zeros(key.shape, int)], self, key)
        if self.is_constant:
            return constant(self.example[key], self.name)
        places = np.arange(self.size).reshape(self.shape)[key]
        if np.array_equal(places.ravel(), np.arange(self.size)):
            return self.reshape(*places.shape)
        return self.reshape(-1)[constant(places, "places")]

    def reshape(self, *shape: int) -> "Array":
        example = self.example.reshape(shape)
        return self if example.shape == self.shape else self._as("reshape", example)

    def astype(self, dtype: DTypeLike) -> "Array":
        with np.errstate(all="ignore"):
            return self if self.dtype == dtype else self._as("cast", self.example.astype(dtype))

    def sum(self, axis: int = 0, initial: float = 0) -> "Array":
        """The terms are added in order, as in our kernels, so that values round and tie alike."""
        return self._reduced("sum", axis, initial)

    def prod(self, axis: int = 0) -> "Array":
        return self._reduced("prod", axis, 1)

    def max(self, axis: int = 0) -> "Array":
        return self._reduced("max", axis, -np.inf)

    def argmax(self) -> "Array":
        """The first of the largest, along the last axis."""
        return self._reduced("argmax", -1, 0)

    def clip(self, low: Any, high: Any) -> Any:
        return np.minimum(np.maximum(self, low), high)  # type: ignore[call-overload]

    def _reduced(self, operation: str, axis: int, initial: float) -> "Array":
        example = getattr(np.zeros_like(self.example), operation)(axis)
        return Array(operation, example, self, axis=axis % self.ndim, initial=initial)

    def _as(self, operation: str, example: np.ndarray) -> "Array":
        if self.is_constant:
            return constant(example, self.name, self.note)
        return Array(operation, example, self)


def constant(value: ArrayLike, name: str = "", note: str = "") -> Array:
    return Array("constant", value).called(name, note)


def lookup(table: np.ndarray, rows: Array, name: str) -> Array:
    """`table[rows]`. Where that saves room, rows that are alike are kept once."""
    table = np.ascontiguousarray(table)
    whole_rows = table.reshape(len(table), -1).view(f"V{table[0].nbytes}").ravel()
    _, firsts, places = np.unique(whole_rows, return_index=True, return_inverse=True)
    if 2 * (compact(table[firsts]).nbytes + compact(places).nbytes) < compact(table).nbytes:
        note = f"Most rows of {name} are alike, and are kept once. This is each row's place."
        table, rows = table[firsts], constant(places, f"place_in_{name}", note)[rows].called("kept")
    return constant(table, name)[rows]


def required(value: Array, is_sound: Array, stand_in: ArrayLike) -> Array:
    """`value`, but wherever it is not sound the policy's action will be NaN.

    The `stand_in` goes on in its place, so that no later step reads outside a table.
    """
    is_sound.checks.append(is_sound.called("sound", "Which numbers the agent can take."))
    return where(is_sound, value, stand_in).called("checked")


def traced(policy: Callable[[Array], Array], size: int) -> list[Array]:
    """The steps of a policy in an order that works, from the observation to the action."""
    observation = Array("observation", np.zeros(size)).called("observation")
    action = policy(observation).astype(float)
    steps = list(_steps(action, set()))
    faults = concatenate([~each for each in action.checks]).astype(int).sum().called("faults")
    action = where((faults == 0).called("is_sound"), action, np.nan).called("action")
    return [*steps, *_steps(action, set(steps))]


def compact(values: np.ndarray) -> np.ndarray:
    """A constant's values in the smallest dtype that holds them exactly."""
    if values.size > _SMALL and values.dtype != bool:
        for dtype in (np.uint8, np.uint16, np.int32, np.float32):
            with np.errstate(all="ignore"):
                smaller = values.astype(dtype)
            if smaller.itemsize < values.itemsize and np.array_equal(smaller, values):
                return smaller
    return values


def _steps(array: Array, seen: set[Array]) -> Iterator[Array]:
    if array not in seen:
        seen.add(array)
        for operand in array.operands:
            yield from _steps(operand, seen)
        yield array


def _example_of(operand: Any) -> Any:
    return operand.example if isinstance(operand, Array) else operand


def _array_of(operand: Any, dtype: DTypeLike) -> Array:
    return (operand if isinstance(operand, Array) else constant(operand)).astype(dtype)


def _elementwise(operation: str, example: np.ndarray, operands: list[Array]) -> Array:
    """The operands get the result's number of axes, and constants drop what they only repeat."""
    operands = [each.reshape(*(1,) * (example.ndim - each.ndim), *each.shape) for each in operands]
    spanned = np.broadcast_shapes(*(each.shape for each in operands if not each.is_constant))
    for place, operand in enumerate(operands):
        if operand.is_constant:
            values = operand.example
            for axis, length in enumerate(spanned):
                if length > 1 and (values == (first := values.take([0], axis))).all():
                    values = first
            operands[place] = constant(values, operand.name, operand.note)
    return Array(operation, example, *operands)


def where(condition: Any, *choices: Any) -> Array:
    dtype = np.result_type(*map(_example_of, choices))
    operands = [_array_of(condition, bool), *(_array_of(each, dtype) for each in choices)]
    if operands[0].is_constant and len(outcomes := np.unique(operands[0].example)) == 1:
        return operands[1 if outcomes[0] else 2]
    return _elementwise("where", np.where(*(each.example for each in operands)), operands)


def concatenate(parts: list[Array]) -> Array:
    example = np.concatenate([part.example for part in parts])
    return parts[0] if len(parts) == 1 else Array("concatenate", example, *parts)
