"""Points that are to be stored as data: checked at once, and kept in their space's dtype."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_features.coders.layout import Layout, flatten
from gym_features.coders.spaces import numeric_parts
from gym_features.jit import bind, records

_LARGEST = float(np.finfo(np.float32).max)
# Long arrays are worked through in pieces of about this many numbers.
CHUNK = 2**18
# Points that are as they should be, and ones that need only clipping.
_SOUND, _BEYOND = -1, -2


class CheckedLayout(Layout):
    """The layout of recorded observations or actions, as `role` says: "observation" or "action".

    Either may lie outside a Box, and an action is then clipped, as environments do. Text in a Dict
    observation is left out.
    """

    def __init__(self, space: spaces.Space, role: str) -> None:
        super().__init__(numeric_parts(space) if role == "observation" else space, math.inf)
        self.role, self.continuous = role, ~self.listed
        self.dtype = np.result_type(*(leaf.dtype for leaf in self.leaves))
        self._shape = self.space.shape
        self._choices = range(0)
        if isinstance(space, spaces.Discrete):
            self._choices = range(space.start, space.start + space.n)
        sizes = [math.prod(leaf.shape) for leaf in self.leaves]
        least, most = np.repeat([_range_of(leaf.dtype) for leaf in self.leaves], sizes, axis=0).T
        rules = self._rules = records(
            self.size, least=float, most=float, whole=bool, low=float, high=float
        )
        rules["least"] = np.where(self.listed, self.low, least)
        rules["most"] = np.where(self.listed, self.high, most)
        rules["whole"] = self.whole
        rules["low"], rules["high"] = (self.low, self.high) if role == "action" else (least, most)
        self._inspect = bind(_inspect, rules, like=(np.zeros((1, 1)),))

    def checked(self, batch: Any, first_row: int = 0, source: str = "") -> np.ndarray:
        """A batch of the space's members as a matrix of points. It may be a view.

        Errors count rows from `first_row`, and say that they are from `source`.
        """
        is_plain = type(batch) is np.ndarray and batch.shape[1:] == self.flat_shape
        is_plain = is_plain and batch.dtype.kind in "biuf"
        points = batch if is_plain else self._flattened(batch, first_row, source)
        is_beyond = False
        step = 1 + CHUNK // self.size
        for start in range(0, len(points), step):
            place = self._inspect(points[start : start + step].astype(float, "C"))
            is_beyond |= place == _BEYOND
            if place >= 0:
                row, column = divmod(start * self.size + place, self.size)
                least, most, whole, *_ = self._rules[column].item()
                needed = (
                    f"whole number from {least:.0f} to {most:.0f}" if whole else "finite number"
                )
                raise ValueError(
                    f"Row {first_row + row} of the {self.role}s{source} holds {points[row, column]}"
                    f" in column {column}, where {self.space} needs a {needed}."
                )
        points = points.clip(self.low, self.high) if is_beyond else points
        return points.astype(self.dtype, copy=False)

    def checked_one(self, member: Any, row: int = 0, source: str = "") -> np.ndarray:
        """`checked` for one member of the space: a new matrix of one point."""
        # The two short cuts are for recording and `predict`, which call this at every step.
        kind = type(member)
        if (kind is int or kind is np.int64) and int(member) in self._choices:
            return np.array(member, self.dtype, ndmin=2)
        if kind is np.ndarray and member.shape == self._shape and member.dtype.kind in "biuf":
            point = member.reshape(1, -1)
            if self._inspect(point.astype(float, "C")) == _SOUND:
                return point.astype(self.dtype)
        return self.checked([member], row, source)

    def is_batch(self, value: Any) -> bool:
        """Whether `value` has a leading axis that a member of the space lacks."""
        if type(value) is np.ndarray and value.shape == self._shape:
            return False
        return flatten(self.space, value).ndim > 1

    def _flattened(self, batch: Any, first_row: int, source: str) -> np.ndarray:
        try:
            points = flatten(self.space, batch)
        except (TypeError, ValueError) as error:
            raise self._misfit(batch, error, first_row, source) from None
        if points.size != len(points) * self.size:
            raise ValueError(
                f"Each of the {self.role}s{source} has shape {points.shape[1:-1]}, but "
                f"{self.space} needs shape {self._shape}. Give one row for each step."
            )
        return points.reshape(-1, self.size)

    def _misfit(self, batch: Any, error: Exception, first_row: int, source: str) -> ValueError:
        is_by_step = isinstance(batch, list) or getattr(batch, "ndim", 0) > 0
        where = f"The {self.role}s{source} do"
        for row, member in enumerate(batch if is_by_step else ()):
            try:
                self.point(member)
            except (TypeError, ValueError) as own:
                where, error = f"Row {first_row + row} of the {self.role}s{source} does", own
                break
        return ValueError(f"{where} not fit {self.space}. {str(error).partition(' An agent')[0]}")


def _inspect(rules: np.ndarray, points: np.ndarray) -> int:
    """The flat place of the first number that breaks its rule, or else `_BEYOND` or `_SOUND`."""
    verdict = _SOUND
    for row in range(len(points)):
        for column in range(len(rules)):
            number, rule = points[row, column], rules[column]
            if not rule.least <= number <= rule.most or (rule.whole and number != np.floor(number)):
                return row * len(rules) + column
            if not rule.low <= number <= rule.high:
                verdict = _BEYOND
    return verdict


def _range_of(dtype: np.dtype) -> tuple[float, float]:
    """The numbers that survive being stored as `dtype`, and then as float32."""
    if dtype.kind == "b":
        return 0, 1
    info = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return max(float(info.min), -_LARGEST), min(float(info.max), _LARGEST)
