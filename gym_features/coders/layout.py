"""Members of any supported space as flat vectors of numbers, *points*, and back again."""

import math
import reprlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_features.coders.spaces import leaves_of, parts_of

MAX_DIMENSIONS = 65_536
_INDEX, _FLOAT32 = np.dtype(np.int64), np.dtype(np.float32)


class BadObservation(ValueError):
    """Raised by a kernel that refuses a point. `Layout.explain` finds out why."""


class Layout:
    """The dimensions of a space, in the order of `gymnasium.spaces.flatten`.

    Attributes:
        low, high: Each dimension's bounds, infinite where it has none.
        whole: Which dimensions take whole numbers only.
        listed: Which come from a Discrete, MultiDiscrete or MultiBinary space. Outside its bounds
            such a dimension is an error, whereas a Box's is clipped.
        categorical: Those of `listed` that are not from a MultiBinary space.
        flat_shape: The shape of observations that are points already, or None.
        resolution: The relative rounding error of each dimension's dtype.
    """

    def __init__(self, space: spaces.Space, max_dimensions: float = MAX_DIMENSIONS) -> None:
        self.space, self.leaves = space, list(leaves_of(space))
        self.size = sum(math.prod(leaf.shape) for leaf in self.leaves)
        if not 1 <= self.size <= max_dimensions:
            raise ValueError(
                f"The observation has {self.size:,} dimensions, and a coder takes from 1 to "
                f"{max_dimensions:,}. Select or compute the few that matter first, for example "
                "with gymnasium.wrappers.TransformObservation."
            )
        low, high, self.whole, self.listed, self.categorical, self.resolution = map(
            np.concatenate, zip(*map(_dimensions, self.leaves), strict=True)
        )
        self.low, self.high = huge_as_infinite(low), huge_as_infinite(high)
        # Flat arrays, Discrete observations and tuples of them take short cuts.
        self.flat_shape = space.shape if space.shape == (self.size,) else None
        self._integers = (int, np.int64) if space.shape == () else ()
        is_row = isinstance(space, spaces.Tuple) and all(part.shape == () for part in space)
        self._row_length = self.size if is_row else -1

    def flat(self, observation: Any, any_axes: bool = False) -> np.ndarray:
        """One observation as a point, or a batch as a matrix. With `any_axes`, a grid too."""
        kind = type(observation)
        if (
            kind is np.ndarray
            and observation.shape[-1:] == self.flat_shape
            and observation.ndim < 3
        ):
            if observation.dtype is _FLOAT32:
                return observation
            if observation.dtype is _INDEX:
                return observation.astype(float)
        if kind in self._integers or (kind is tuple and self._is_row(observation)):
            return np.array(observation, float, ndmin=1)
        if self._integers and kind is np.ndarray and observation.dtype is _INDEX:
            flat = observation[..., None]
        else:
            flat = flatten(self.space, observation)
        if flat.ndim > 2 and not any_axes:
            if flat.size != len(flat) * self.size:
                raise ValueError(
                    f"A batch has one leading axis, but these observations have {flat.shape[:-1]}. "
                    f"Give grid.reshape(-1, {self.size}), and reshape the result."
                )
            flat = flat.reshape(-1, self.size)
        return flat if flat.dtype is _FLOAT32 else flat.astype(float, copy=False)

    def points(self, observation: Any) -> tuple[np.ndarray, bool]:
        """One observation or a batch as a matrix of points, and whether it was a batch."""
        flat = self.flat(observation)
        return (flat, True) if flat.ndim == 2 else (flat[None], False)

    def point(self, observation: Any) -> np.ndarray:
        """Exactly one observation, which may be a batch of one, as a point."""
        flat = self.flat(observation, True)
        if flat.size != self.size:
            if self.space.shape is None:
                raise _shape_error((self.size,), flat.shape)
            raise _shape_error(self.space.shape, np.shape(observation))
        return flat if flat.ndim == 1 else flat.reshape(-1)

    def writer(self, point: np.ndarray) -> Callable[[Any], None]:
        """The quickest function that checks an observation's shape and copies it into `point`."""
        shape = self.space.shape
        shaped = point if shape is None else point.reshape(shape)

        def write(observation: Any) -> None:
            kind = type(observation)
            if kind is np.ndarray and observation.shape == shape:
                shaped[...] = observation
            elif kind in self._integers:
                point[0] = observation
            else:
                point[:] = self.point(observation)

        return write

    def batch(self, points: np.ndarray) -> Any:
        """Points as the members that they stand for, in the form of a vector environment's."""
        if self.flat_shape:
            return points.astype(self.space.dtype, copy=False)
        return _unflatten(self.space, points, [0])

    def member(self, point: np.ndarray) -> Any:
        """One point as a new member of the space."""
        if self.flat_shape:
            return point.astype(self.space.dtype)
        if isinstance(self.space, spaces.Discrete):
            return np.int64(point[0])
        return _unflatten(self.space, point.copy(), [0])

    def members(self, batch: Any) -> Iterator[Any]:
        """The single observations in a batch."""
        return map(self.member, self.points(batch)[0])

    def _is_row(self, parts: tuple[Any, ...]) -> bool:
        return len(parts) == self._row_length and type(parts[0]) in (int, np.int64)

    def explain(self, points: np.ndarray) -> ValueError:
        """The error to raise after a kernel has refused one of `points`."""
        points = np.atleast_2d(points)
        outside = (points < self.low) | (points > self.high) | (points != np.floor(points))
        suspects = np.isnan(points), self.listed & outside, self.whole & outside, np.isinf(points)
        row, dimension = np.argwhere(next(found for found in suspects if found.any()))[0]
        value = points[row, dimension]
        where = f"Dimension {dimension} of " + (
            "the observation" if len(points) == 1 else f"observation {row}"
        )
        if np.isfinite(value):
            return ValueError(
                f"{where} is {value:g}, but its space holds the whole numbers from "
                f"{self.low[dimension]:.0f} to {self.high[dimension]:.0f}. Check that the "
                "observation comes from the environment that this coder or agent was made for."
            )
        shown = "NaN" if np.isnan(value) else value
        return ValueError(f"{where} is {shown}. Make the environment or sensor give a number.")


def huge_as_infinite(bounds: np.ndarray) -> np.ndarray:
    """Many environments write "no bound" as the largest number of their dtype."""
    return np.where(abs(bounds) >= 1e18, np.copysign(np.inf, bounds), bounds)


def _dimensions(leaf: Any) -> list[np.ndarray]:
    low: Any
    high: Any
    if isinstance(leaf, spaces.Box):
        low, high = leaf.low, leaf.high
    elif isinstance(leaf, spaces.MultiBinary):
        low, high = 0, 1
    else:
        low = np.asarray(leaf.start, float)
        high = low + (leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec) - 1
    whole = leaf.dtype.kind != "f"
    columns = (
        *(np.asarray(bound, float) for bound in (low, high)),
        whole,
        not isinstance(leaf, spaces.Box),
        isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete),
        float(np.finfo(float if whole else leaf.dtype).eps),
    )
    return [np.broadcast_to(column, leaf.shape).ravel() for column in columns]


def flatten(space: Any, value: Any) -> np.ndarray:
    """Members of `space` as an array of shape (..., dimensions), in whatever dtype they have."""
    if (shape := space.shape) is not None:
        return _flatten_array(shape, value)
    keys = parts_of(space)
    if hasattr(value, "dtype") and value.dtype.kind == "O":  # a pandas column of dicts, say
        value = value.tolist()
    if isinstance(value, list) and value and isinstance(value[0], dict | tuple):
        values = list(map(list, zip(*(_parts(keys, member) for member in value), strict=True)))
    elif isinstance(value, tuple) or hasattr(value, "keys"):
        values = _parts(keys, value)
    else:
        return _flatten_array((sum(math.prod(leaf.shape) for leaf in leaves_of(space)),), value)
    parts: list[np.ndarray] = []
    try:
        for part in keys.values():
            parts.append(flatten(part, values[len(parts)]))
    except (TypeError, ValueError) as error:
        raise type(error)(f"Under {list(keys)[len(parts)]!r}: {error}") from None
    try:
        return np.concatenate(parts, axis=-1)
    except ValueError:  # plain numbers leave it open whether an axis of length 1 is a batch's
        leading = [part.shape[:-1] for part in parts]
    if len(set(map(math.prod, leading))) > 1:
        raise ValueError(f"The parts are batches of different lengths: {leading}.")
    shape = max(leading, key=len)
    return np.concatenate([part.reshape(*shape, part.shape[-1]) for part in parts], axis=-1)


def _parts(keys: Mapping[Any, Any], value: Any) -> list[Any]:
    if isinstance(value, tuple) and len(value) != len(keys):
        raise _shape_error((len(keys),), (len(value),))
    try:
        return [value[key] for key in keys]
    except (LookupError, TypeError):
        missing = [key for key in keys if not (hasattr(value, "keys") and key in value)]
        raise ValueError(f"The observation lacks the keys {missing} of its space.") from None


def _flatten_array(shape: tuple[int, ...], value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O":  # a pandas column of arrays, say
            array = np.array(array.tolist())
    except ValueError:
        raise ValueError(f"Expected numbers of shape {shape}, but their lengths differ.") from None
    if array.dtype.kind not in "fiub":
        raise TypeError(f"Expected numbers of shape {shape}, not {reprlib.repr(value)}.")
    if array.shape == shape:
        return array.reshape(-1)
    size, leading = math.prod(shape), array.ndim - len(shape)
    if leading > 0 and array.shape[leading:] == shape:
        return array.reshape(*array.shape[:leading], size)
    if size == 1:  # plain numbers
        return array[..., None]
    raise _shape_error(shape, array.shape)


def _unflatten(space: Any, points: np.ndarray, used: list[int]) -> Any:
    """`used` holds how many dimensions earlier parts have taken."""
    if space.shape is None:
        parts = {key: _unflatten(part, points, used) for key, part in parts_of(space).items()}
        return parts if isinstance(space, spaces.Dict) else tuple(parts.values())
    start, used[0] = used[0], used[0] + math.prod(space.shape)
    part = points[..., start : used[0]].reshape(points.shape[:-1] + space.shape)
    part = part.astype(space.dtype, copy=False)
    return part[()] if isinstance(space, spaces.Discrete) else part


def _shape_error(expected: tuple[int, ...], found: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"Expected an observation of shape {expected}, but got shape {found}. "
        "An agent takes what its wrapped environment emits; a coder takes the raw observation."
    )
