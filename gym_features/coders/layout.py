"""Any supported observation space, seen as one flat vector of numbers: a *point*."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from gym_features.coders.spaces import leaves_of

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
        flat_shape: The shape of observations that are points already, or None.
        resolution: The relative rounding error of each dimension's dtype.
    """

    def __init__(self, space: spaces.Space, max_dimensions: int = MAX_DIMENSIONS) -> None:
        leaves = list(leaves_of(space))
        self.space = space
        self.size = sum(math.prod(leaf.shape) for leaf in leaves)
        if not 1 <= self.size <= max_dimensions:
            raise ValueError(
                f"The observation has {self.size:,} dimensions, and a coder takes from 1 to "
                f"{max_dimensions:,}. Select or compute the few that matter first, for example "
                "with gymnasium.wrappers.TransformObservation."
            )
        columns = zip(*map(_dimensions, leaves), strict=True)
        self.low, self.high, self.whole, self.listed, self.resolution = map(np.concatenate, columns)
        self.low, self.high = huge_as_infinite(self.low), huge_as_infinite(self.high)
        # Flat arrays, Discrete observations and tuples of them take short cuts.
        self.flat_shape = space.shape if space.shape == (self.size,) else None
        self._integers = (int, np.int64) if space.shape == () else ()
        parts = space.spaces if isinstance(space, spaces.Tuple) else ()
        self._row_length = len(parts) if parts and all(p.shape == () for p in parts) else -1

    def flat(self, observation: Any, allow_batch: bool = True) -> np.ndarray:
        """One observation as a vector of floats, or a batch as rows of them."""
        kind = type(observation)
        if kind is np.ndarray and (
            observation.shape == self.flat_shape
            or (allow_batch and observation.shape[1:] == self.flat_shape)
        ):
            if observation.dtype is _FLOAT32:
                return observation
            if observation.dtype is _INDEX:
                return observation.astype(float)
        if kind in self._integers or (kind is tuple and self._is_row(observation)):
            return np.array(observation, float, ndmin=1)
        flat = _flatten(self.space, observation)
        if flat.ndim == 2 and not allow_batch:
            raise _shape_error(self.space.shape or flat.shape[1:], flat.shape)
        return flat

    def points(self, observation: Any) -> tuple[np.ndarray, bool]:
        """One observation or a batch as rows of floats, and whether it was a batch."""
        flat = self.flat(observation)
        return (flat, True) if flat.ndim == 2 else (flat[None], False)

    def point(self, observation: Any) -> np.ndarray:
        """Exactly one observation as a vector of floats."""
        return self.flat(observation, allow_batch=False)

    def members(self, batch: Any) -> Iterator[Any]:
        """The single observations in a batch."""
        composite = isinstance(batch, tuple | dict) and self.space.shape is None
        return iterate(batch_space(self.space, 1), batch) if composite else iter(batch)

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
        float(np.finfo(float if whole else leaf.dtype).eps),
    )
    return [np.broadcast_to(column, leaf.shape).ravel() for column in columns]


def _flatten(space: Any, observation: Any) -> np.ndarray:
    """An array of shape (dimensions,), or (batch, dimensions)."""
    if space.shape is not None:
        return _flatten_array(space.shape, observation)
    if isinstance(space, spaces.Dict) and isinstance(observation, Mapping):
        if missing := [key for key in space.spaces if key not in observation]:
            raise ValueError(f"The observation lacks the keys {missing} of its Dict space.")
        parts = [_flatten_part(key, part, observation[key]) for key, part in space.spaces.items()]
    elif isinstance(space, spaces.Tuple) and isinstance(observation, tuple):
        if len(observation) != len(space):
            raise _shape_error((len(space),), (len(observation),))
        parts = [_flatten(*pair) for pair in zip(space.spaces, observation, strict=True)]
    elif isinstance(observation, list) and observation and isinstance(observation[0], dict | tuple):
        members = [_flatten(space, member) for member in observation]
        if any(member.ndim > 1 for member in members):
            raise ValueError("A list must hold single observations, but this one holds batches.")
        return np.stack(members)
    else:
        size = sum(math.prod(leaf.shape) for leaf in leaves_of(space))
        return _flatten_array((size,), observation)
    if len({part.shape[:-1] for part in parts}) > 1:
        raise ValueError("The parts of the observation are batches of different lengths.")
    return np.concatenate(parts, axis=-1)


def _flatten_part(key: str, space: Any, observation: Any) -> np.ndarray:
    try:
        return _flatten(space, observation)
    except (TypeError, ValueError) as error:
        raise type(error)(f"Under {key!r}: {error}") from None


def _flatten_array(shape: tuple[int, ...], observation: Any) -> np.ndarray:
    array = np.asarray(observation)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"An observation must be numbers of shape {shape}, not {observation!r}.")
    if array.dtype != np.float32:
        array = array.astype(np.float64, copy=False)
    if array.shape == shape:
        return array.reshape(-1)
    if array.ndim and array.shape[1:] == shape:
        return array.reshape(len(array), math.prod(shape))
    raise _shape_error(shape, array.shape)


def _shape_error(expected: tuple[int, ...], found: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"Expected an observation of shape {expected}, but got shape {found}. "
        "An agent takes what its wrapped environment emits; a coder takes the raw observation."
    )
