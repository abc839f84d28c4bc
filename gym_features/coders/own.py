"""Coders that users write as one function of a point."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import plain, whole_number
from gym_features.coders.base import MAX_FEATURES, Coder
from gym_features.coders.scaling import Ranges, Scaler
from gym_features.jit import allocating_kernel, compiled, copy_into

_UNEVEN = "A coder's function must return equally many numbers for every observation."
_NOT_FINITE = "A coder's function returned a feature that is NaN or infinite."
_NO_SUCH_FEATURE = "A coder's function must return whole numbers from 0 to n_features - 1."


@compiled
class Call(NamedTuple):
    """The user's function, with room for its argument and its result."""

    function: Callable[..., Any]
    settings: tuple[Any, ...]
    scaler: Scaler
    scaled: bool
    x: np.ndarray
    result: np.ndarray

    def at(self, point: np.ndarray) -> None:
        scaler = self.scaler
        for index in range(len(self.x)):
            self.x[index] = (
                scaler.unit(point, index) if self.scaled else scaler.checked(point, index)
            )
        if not _call(self):
            raise ValueError(_UNEVEN)


@allocating_kernel
def _call(call: Call) -> bool:
    return copy_into(call.result, call.function(call.x, *call.settings))


@compiled
class OwnValues(NamedTuple):
    call: Call

    def activate(self, point: np.ndarray, rows: np.ndarray, values: np.ndarray) -> int:
        self.call.at(point)
        count = 0
        for feature in range(len(self.call.result)):
            value = np.float32(self.call.result[feature])
            if not np.isfinite(value):
                raise ValueError(_NOT_FINITE)
            rows[count], values[count] = feature, value
            count += value != 0
        return count


@compiled
class OwnIndices(NamedTuple):
    call: Call
    n_features: int

    def activate(self, point: np.ndarray, rows: np.ndarray, values: np.ndarray) -> int:
        """Sorts the indices by insertion, and counts one that is given twice once."""
        self.call.at(point)
        count = 0
        for index in self.call.result:
            if not (0 <= index < self.n_features and index == int(index)):
                raise IndexError(_NO_SUCH_FEATURE)
            place = count
            while place and rows[place - 1] > index:
                place -= 1
            if place == 0 or rows[place - 1] != index:
                for later in range(count, place, -1):
                    rows[later] = rows[later - 1]
                rows[place] = index
                count += 1
        return count


class OwnCoder(Coder):
    """The base of the classes that `gf.rules.coder` makes, which describes their attributes."""

    function: ClassVar[Any]
    count_features: ClassVar[Any]
    scaled: ClassVar[bool]

    def __init__(self, *, space: spaces.Space | None = None, **settings: Any) -> None:
        bounds = [settings.pop(side, None) if self.scaled else None for side in ("low", "high")]
        self._ranges = ranges = Ranges(space, bounds[0], bounds[1])
        given = inspect.signature(self.function).bind(None, **settings)
        given.apply_defaults()
        _, *named = given.arguments.items()
        settings = {name: _checked_setting(name, value) for name, value in named}
        width = np.size(self.function(self._sample()[0], *settings.values()))
        x, result = np.zeros(ranges.layout.size), np.zeros(width)
        call = Call(self.function, (*settings.values(),), ranges.scaler, self.scaled, x, result)

        kernel: Any = OwnValues(call)
        output: spaces.Space = spaces.Box(-np.inf, np.inf, (width,), np.float32)
        if (count := self.count_features) is not None:
            count = count(len(x), **settings) if callable(count) else count
            count = whole_number("n_features", count, high=MAX_FEATURES)
            kernel, self.evenly_active = OwnIndices(call, count), width == 1
            output = spaces.Discrete(count) if width == 1 else spaces.MultiBinary(count)
        if self.scaled:
            self.ranges, settings = ranges, ranges.given | settings
        super().__init__(ranges.layout, kernel, output, width, settings)

    @cached_property
    def mean_squared_length(self) -> float:
        """The mean over points spread through the space."""
        return self._measured_squared_length(self._ranges.sample(tails=self.scaled)) or 1.0

    def _sample(self) -> np.ndarray:
        """Arguments that the function must be able to take."""
        points = self._ranges.sample(tails=False)[:1]
        return self._ranges.to_units(points) if self.scaled else points


def _checked_setting(name: str, value: Any) -> Any:
    """`value` as it will be after the coder has been saved and loaded."""
    array = np.array(plain(value))
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a number, a flag or an array of numbers, not {value!r}.")
    return array if array.ndim else array.item()
