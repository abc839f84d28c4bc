"""Observations and actions of any fixed-size space as checked, flat rows of numbers."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.coders.layout import Layout
from gym_features.coders.spaces import is_numeric, numeric_parts, paths_and_leaves
from gym_features.jit import bind, records

_LARGEST = float(np.finfo(np.float32).max)
# A float64 action on a float32 bound may miss it by rounding.
_ROUNDING = 1e-6
# Long arrays are worked through in pieces of about this many numbers.
CHUNK = 2**18


class _Leaf(NamedTuple):
    path: tuple[Any, ...]
    space: Any
    columns: slice


class RowFormat:
    """The columns of a space: one for each number in it, with Tuple and Dict members side by side.

    Unlike a coder's points, rows keep the space's dtype and can be turned back. `role` is
    "observation" or "action". An observation may lie outside a Box, as many environments'
    do, but an action may not. Text in a Dict observation is left out.
    """

    def __init__(self, space: spaces.Space, role: str) -> None:
        space = numeric_parts(space) if role == "observation" else space
        self.space, self.role = space, role
        self._leaves: list[_Leaf] = []
        self.width = 0
        for path, leaf in paths_and_leaves(space):
            if not is_numeric(leaf):
                raise TypeError(
                    f"The {role} space holds {leaf}, which has no fixed size. Use Box, Discrete, "
                    "MultiDiscrete, MultiBinary, or a Tuple or Dict of those."
                )
            size = int(np.prod(leaf.shape))
            self._leaves.append(_Leaf(path, leaf, slice(self.width, self.width + size)))
            self.width += size
        self._is_nested = isinstance(space, spaces.Tuple | spaces.Dict)
        self.dtype = np.result_type(*(leaf.space.dtype for leaf in self._leaves))
        layout = Layout(space, max_dimensions=self.width)
        self.low, self.high, self.continuous = layout.low, layout.high, ~layout.listed
        self.categorical = np.zeros(self.width, bool)
        for _, leaf, columns in self._leaves:
            self.categorical[columns] = isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete)
        self._shape = space.shape
        self._choices = range(0)
        if isinstance(space, spaces.Discrete):
            self._choices = range(space.start, space.start + space.n)

        limits = np.clip([self.low, self.high], -_LARGEST, _LARGEST)
        slack = _ROUNDING * np.abs(limits) if role == "action" else np.inf
        widened = limits + np.array([[-1], [1]]) * slack
        for _, leaf, columns in self._leaves:
            widened[:, columns] = widened[:, columns].clip(*_range_of(leaf.dtype))
        self._rules = records(self.width, least=float, most=float, whole=bool)
        self._rules["least"], self._rules["most"] = np.where(self.continuous, widened, limits)
        self._rules["whole"] = layout.whole
        self._first_invalid = bind(_first_invalid, self._rules, like=(np.zeros((1, 1)),))

    def rows(self, batch: Any, first_row: int = 0, source: str = "") -> np.ndarray:
        """A batch of the space's members as an array of shape (rows, width). It may be a view.

        Errors count rows from `first_row`, and say that they are from `source`.
        """
        if self._is_nested:
            parts = [self._part(leaf, batch, source) for leaf in self._leaves]
            if len({len(part) for part in parts}) > 1:
                raise ValueError(
                    f"The members of the {self.role}s{source} have different lengths: "
                    f"{[len(part) for part in parts]}. Give each one row for each step."
                )
            rows = np.concatenate(parts, axis=1)
        else:
            rows = self._part(self._leaves[0], batch, source)
        step = 1 + CHUNK // self.width
        for start in range(0, len(rows), step):
            if (place := self._first_invalid(rows[start : start + step].astype(float, "C"))) >= 0:
                row, column = divmod(start * self.width + place, self.width)
                raise ValueError(
                    f"Row {first_row + row} of the {self.role}s{source} holds {rows[row, column]} "
                    f"in column {column}, where {self.space} needs {self._allowed(column)}."
                )
        return rows.astype(self.dtype, copy=False)

    def row(self, member: Any, number: int = 0, source: str = "") -> np.ndarray:
        """`rows` for one member of the space: a new array of shape (1, width)."""
        # The two short cuts are for recording and `predict`, which call this at every step.
        kind = type(member)
        if (kind is int or kind is np.int64) and int(member) in self._choices:
            return np.array(member, self.dtype, ndmin=2)
        if kind is np.ndarray and member.shape == self._shape and member.dtype.kind in "biuf":
            row = member.reshape(1, -1)
            if self._first_invalid(row.astype(float, "C")) < 0:
                return row.astype(self.dtype)
        batch = self._nest([self._pick(leaf, member)] for leaf in self._leaves)
        return self.rows(batch, number, source)

    def is_batch(self, value: Any) -> bool:
        """Whether `value` has a leading axis that a member of the space lacks."""
        leaf = self._leaves[0]
        return np.ndim(self._pick(leaf, value)) > len(leaf.space.shape)

    def batch(self, rows: np.ndarray) -> Any:
        """The inverse of `rows`."""
        return self._nest(
            rows[:, columns].reshape(len(rows), *space.shape).astype(space.dtype, copy=False)
            for _, space, columns in self._leaves
        )

    def member(self, row: np.ndarray) -> Any:
        """One of `rows` as the member of the space that it stands for."""
        if self._choices:
            return row[0]
        if not self._is_nested:
            return row.reshape(self._shape).copy()
        return self._nest(
            row[columns.start].astype(space.dtype)
            if isinstance(space, spaces.Discrete)
            else row[columns].reshape(space.shape).astype(space.dtype)
            for _, space, columns in self._leaves
        )

    def _part(self, leaf: _Leaf, batch: Any, source: str) -> np.ndarray:
        shape, values = leaf.space.shape, self._pick(leaf, batch)
        try:
            part = np.asarray(values)
            if part.dtype.kind in "US":
                raise TypeError
            if part.dtype.kind not in "biuf":
                part = part.astype(np.float64)
        except (TypeError, ValueError):
            raise ValueError(
                f"Row {_first_misfit(values, shape)} of the {self.role}s{source} is not "
                f"numbers of shape {shape}, as {leaf.space} needs."
            ) from None
        width = leaf.columns.stop - leaf.columns.start
        lone_numbers = width == 1 and part.shape[1:] in ((), (1,))
        if part.ndim == 0 or not (part.shape[1:] == shape or lone_numbers):
            raise ValueError(
                f"Each of the {self.role}s{source} has shape {part.shape[1:]}, but "
                f"{leaf.space} needs shape {shape}. Give one row for each step."
            )
        return part.reshape(len(part), width)

    def _pick(self, leaf: _Leaf, value: Any) -> Any:
        try:
            for key in leaf.path:
                # A list would be taken for the Tuple's members, when it holds steps.
                if not isinstance(value, tuple | Mapping):
                    raise TypeError
                value = value[key]
        except (LookupError, TypeError):
            raise ValueError(
                f"The {self.role}s lack member {list(leaf.path)} of {self.space}. Give a tuple or "
                "dict like the space's, with an array of steps in each place."
            ) from None
        return value

    def _nest(self, parts: Iterator[Any]) -> Any:
        return _nested(self.space, parts) if self._is_nested else next(parts)

    def _allowed(self, column: int) -> str:
        low, high = self.low[column], self.high[column]
        if self._rules["whole"][column]:
            return f"a whole number from {low:.0f} to {high:.0f}"
        if self.role == "action":
            return f"a finite number from {low:g} to {high:g}"
        return "a finite number"


def _first_invalid(rules: np.ndarray, rows: np.ndarray) -> int:
    """The place in the flattened `rows` of the first number that breaks its rule, or -1."""
    for row in range(len(rows)):
        for column in range(len(rules)):
            number, rule = rows[row, column], rules[column]
            if not rule.least <= number <= rule.most or (rule.whole and number != np.floor(number)):
                return row * len(rules) + column
    return -1


def _range_of(dtype: np.dtype) -> tuple[float, float]:
    """The numbers that survive being stored as `dtype`, and then as float32."""
    if dtype.kind == "b":
        return 0, 1
    info = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return max(float(info.min), -_LARGEST), min(float(info.max), _LARGEST)


def _nested(space: spaces.Space, parts: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _nested(member, parts) for key, member in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_nested(member, parts) for member in space)
    return next(parts)


def _first_misfit(values: Any, shape: tuple[int, ...]) -> int:
    for row, value in enumerate(values if np.iterable(values) else ()):
        try:
            if np.asarray(value, dtype=np.float64).shape != shape:
                return row
        except (TypeError, ValueError):
            return row
    return 0
