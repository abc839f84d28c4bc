"""Each dimension's range, and the map from it onto [0, 1]."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import one_of, plain, whole_number
from gym_features.coders.layout import BadObservation, Layout, huge_as_infinite
from gym_features.jit import compiled, kernel, records


@kernel
def squash(distance: float) -> float:
    """Map [0, inf] onto [0, 1], smoothly and in order, with 1 half way."""
    return 1.0 - 1.0 / (1.0 + distance)


@compiled
class Scaler(NamedTuple):
    dimensions: np.ndarray

    def checked(self, point: np.ndarray, index: int) -> float:
        """One coordinate of a point, unless it is NaN or outside a discrete space."""
        dimension = self.dimensions[index]
        x = np.float64(point[index])
        if not dimension.least <= x <= dimension.greatest:
            raise BadObservation
        return x

    def unit(self, point: np.ndarray, index: int) -> float:
        """One coordinate of a point, scaled to [0, 1]."""
        dimension = self.dimensions[index]
        x = self.checked(point, index)
        low, high = dimension.low, dimension.high
        if dimension.clipped:
            return min(max((x - low) / (high - low), 0.0), 1.0)
        if dimension.periodic:
            turns = (x - low) / (high - low)
            if not np.isfinite(turns):
                raise BadObservation
            return turns - np.floor(turns)
        if low > -np.inf:
            return squash(max(x - low, 0.0))
        if high < np.inf:
            return 1.0 - squash(max(high - x, 0.0))
        return 0.5 + 0.5 * np.copysign(squash(abs(x)), x)


class Ranges:
    """The bounds that a coder works in: the user's where given, and otherwise the space's.

    Attributes:
        low, high: The resolved bounds. A whole-number dimension reaches half a step past its first
            and last value, so that every value has an equal share of the range.
        counts: How many values each dimension takes; infinite for a continuous one.
        open_ended: Which dimensions lack a bound only because none was given for them.
    """

    def __init__(
        self, space: spaces.Space | None, low: Any, high: Any, periodic: Any = None
    ) -> None:
        self.layout = layout = Layout(_box_from(low, high) if space is None else space)
        low, open_below = self._bound("low", low, layout.low)
        high, open_above = self._bound("high", high, layout.high)
        self.open_ended = open_below | open_above
        if not (ordered := (low <= high) & (low < np.inf) & (high > -np.inf)).all():
            at = int(np.argmin(ordered))
            raise ValueError(
                f"low must be below high, but dimension {at} has low={low[at]:g}, "
                f"high={high[at]:g}."
            )
        self.given = {"low": plain(low), "high": plain(high)}
        self.counts = np.where(layout.whole, np.floor(high - low) + 1, np.inf)
        self.counts[low == high] = 1
        margin = np.where(layout.whole | (low == high), 0.5, 0.0)
        self.low, self.high = low - margin, high + margin
        self.unbounded = np.isinf(self.low) | np.isinf(self.high)
        self.periodic = self._periodic(periodic)

        dimensions = records(
            layout.size,
            low=float,
            high=float,
            least=float,
            greatest=float,
            clipped=bool,
            periodic=bool,
        )
        dimensions["low"], dimensions["high"] = self.low, self.high
        dimensions["least"] = np.where(layout.listed, layout.low, -np.inf)
        dimensions["greatest"] = np.where(layout.listed, layout.high, np.inf)
        dimensions["periodic"] = self.periodic
        dimensions["clipped"] = ~(self.periodic | self.unbounded)
        self.scaler = Scaler(dimensions)

    def from_unit(self, index: int, unit: np.ndarray) -> np.ndarray:
        """The coordinates that `Scaler.unit` maps to `unit`, all strictly inside (0, 1)."""
        low, high = self.low[index], self.high[index]
        if not self.unbounded[index]:
            return low + (high - low) * unit
        if np.isfinite(low):
            return low + unit / (1 - unit)
        if np.isfinite(high):
            return high - (1 - unit) / unit
        return (2 * unit - 1) / (1 - abs(2 * unit - 1))

    def from_units(self, units: np.ndarray) -> np.ndarray:
        """`from_unit` for rows of points."""
        return np.column_stack([self.from_unit(*column) for column in enumerate(units.T)])

    def sample(self, tails: bool = True) -> np.ndarray:
        """The same 1,024 points of the space every time, spread evenly.

        Without `tails`, an unbounded dimension keeps to values of about 1 in size.
        """
        units = spread_points(1024, self.layout.size, seed=0)
        points = self.from_units(np.where(tails | ~self.unbounded, units, 0.25 + units / 2))
        points[:, self.layout.whole] = points[:, self.layout.whole].round()
        dimensions = self.scaler.dimensions
        return np.clip(points, dimensions["least"], dimensions["greatest"])

    def to_units(self, points: np.ndarray) -> np.ndarray:
        """Rows of points in scaled coordinates. Those beyond a finite range are not clipped."""
        bounded = ~self.unbounded
        units = np.empty(points.shape)
        units[:, bounded] = (points - self.low)[:, bounded] / (self.high - self.low)[bounded]
        scaler = Scaler(self.scaler.dimensions.view(np.recarray))
        for index in np.flatnonzero(self.unbounded).tolist():
            units[:, index] = [scaler.unit(point, index) for point in points]
        return units

    def per_dimension(self, name: str, value: Any) -> list[Any]:
        """An argument that is one value for all dimensions or one for each, as a list.

        For a Dict space it may also be a dict of those. Only bounds may leave a part out.
        """
        if isinstance(value, Mapping) and isinstance(space := self.layout.space, spaces.Dict):
            for key in value:
                one_of(f"key in {name}", key, space.spaces)
            if name not in ("low", "high") and (missing := [k for k in space if k not in value]):
                raise ValueError(f"{name} needs a value for each key, and lacks {missing}.")
            return [
                entry
                for key, part in space.items()
                for entry in Ranges(part, None, None).per_dimension(
                    f"{name}[{key!r}]", value.get(key)
                )
            ]
        values = np.asarray(plain(value), dtype=object)
        if values.ndim == 0:
            return [values.item()] * self.layout.size
        if values.size != self.layout.size:
            raise ValueError(
                f"{name} has {values.size} entries, but the observation has {self.layout.size} "
                "dimensions. Give one value for each dimension, or one for all."
            )
        return values.ravel().tolist()

    def indices(self, name: str, value: Any) -> list[int]:
        """An argument that lists dimensions by number."""
        last = self.layout.size - 1
        listed = [
            whole_number(f"A dimension in {name}", d, 0, last) for d in np.ravel(value).tolist()
        ]
        if len(set(listed)) < len(listed):
            raise ValueError(f"{name} names a dimension twice in {listed}: name each one once.")
        return listed

    def _bound(self, name: str, value: Any, fallback: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One side's bounds, and which of them are infinite by default."""
        entries = list(zip(self.per_dimension(name, value), fallback, strict=True))
        try:
            bounds = np.array([own if given is None else given for given, own in entries], float)
        except (TypeError, ValueError):
            raise ValueError(f"{name} must be numbers, not {value!r}.") from None
        return huge_as_infinite(bounds), np.isinf(fallback) & [e[0] is None for e in entries]

    def _periodic(self, value: Any) -> np.ndarray:
        if value is not None and np.asarray(value).dtype == bool:
            periodic = np.array(self.per_dimension("periodic", value))
        else:
            listed = self.indices("periodic", [] if value is None else value)
            periodic = np.isin(np.arange(self.layout.size), listed)
        if (endless := periodic & self.unbounded).any():
            raise ValueError(
                f"Dimension {np.argmax(endless)} is periodic but has no finite range. "
                "Give its period with low= and high=."
            )
        return periodic


def spread_points(count: int, dimensions: int, seed: int) -> np.ndarray:
    """Points that fill the unit cube evenly: a Kronecker sequence from a seeded start."""
    root = 2.0  # becomes the generalized golden ratio, the root of x^(d+1) = x + 1
    for _ in range(60):
        root = (1 + root) ** (1 / (dimensions + 1))
    rng = np.random.default_rng(seed)
    if dimensions > 6:  # here the strides grow so alike that the first points lie along lines
        return rng.random((count, dimensions))
    strides = root ** -np.arange(1.0, dimensions + 1)
    return (rng.random(dimensions) + np.arange(count)[:, None] * strides) % 1


def _box_from(low: Any, high: Any) -> spaces.Box:
    if low is None or high is None:
        raise ValueError("A coder needs its bounds: give low and high, or space=.")
    try:
        shape = np.broadcast_shapes(np.shape(low), np.shape(high))
    except ValueError:
        raise ValueError(
            f"low has shape {np.shape(low)} and high has shape {np.shape(high)}: make them equal."
        ) from None
    return spaces.Box(-np.inf, np.inf, shape, np.float64)
