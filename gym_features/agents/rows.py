"""Observations and actions of any fixed-size space as checked, flat rows of numbers."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.coders.layout import Layout

_LARGEST = float(np.finfo(np.float32).max)
# A float64 action on a float32 bound may miss it by rounding.
_ROUNDING = 1e-6


class _Leaf(NamedTuple):
    path: tuple[Any, ...]
    space: Any
    columns: slice


class RowFormat:
    """The columns of a space: one for each number in it, with Tuple and Dict members side by side.

    Unlike a coder's points, rows keep the space's dtype and can be turned back. `role` is
    "observation" or "action". An observation may lie outside a Box, as many environments'
    do, but an action may not.
    """

    def __init__(self, space: spaces.Space, role: str) -> None:
        self.space, self.role = space, role
        self._leaves: list[_Leaf] = []
        self.width = 0
        for path, leaf in _leaves_of(space, role):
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
        self._whole = np.flatnonzero(layout.whole)

        limits = np.clip([self.low, self.high], -_LARGEST, _LARGEST)
        slack = _ROUNDING * np.abs(limits) if role == "action" else np.inf
        widened = np.clip(limits + np.array([[-1], [1]]) * slack, -_LARGEST, _LARGEST)
        self._least, self._most = np.where(self.continuous, widened, limits)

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
        valid = (rows >= self._least) & (rows <= self._most)
        if len(self._whole) and rows.dtype.kind == "f":
            valid[:, self._whole] &= rows[:, self._whole] == np.floor(rows[:, self._whole])
        if np.count_nonzero(valid) < valid.size:
            row, column = np.unravel_index(valid.argmin(), valid.shape)
            raise ValueError(
                f"Row {first_row + row} of the {self.role}s{source} holds {rows[row, column]} in "
                f"column {column}, where {self.space} needs {self._allowed(int(column))}."
            )
        return rows.astype(self.dtype, copy=False)

    def as_batch(self, member: Any) -> Any:
        """One member of the space as a batch of one."""
        if not self._is_nested:
            return np.asarray(member)[None]
        return self._nest(np.asarray(self._pick(leaf, member))[None] for leaf in self._leaves)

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
        """One row as the member of the space that it stands for."""
        if not self._is_nested:
            member = row.reshape(self._leaves[0].space.shape).astype(self.dtype)
            return member[()] if isinstance(self.space, spaces.Discrete) else member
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
        if column in self._whole:
            return f"a whole number from {low:.0f} to {high:.0f}"
        if self.role == "action":
            return f"a finite number from {low:g} to {high:g}"
        return "a finite number"


def _leaves_of(space: spaces.Space, role: str) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield (), space
    elif isinstance(space, spaces.Tuple | spaces.Dict):
        members = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, member in members:
            for path, leaf in _leaves_of(member, role):
                yield (key, *path), leaf
    else:
        raise TypeError(
            f"The {role} space holds {space}, which has no fixed size. Use Box, Discrete, "
            "MultiDiscrete, MultiBinary, or a Tuple or Dict of those."
        )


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
