"""Coarse coding (Sutton and Barto, section 9.5.3): overlapping fields that leave no gaps."""

import math
import warnings
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import float_array, one_of, whole_number
from gym_features.coders.base import MAX_FIELD_NUMBERS, Coder, check_feature_count
from gym_features.coders.coarse.covering import (
    TOUCHING,
    covering_grid,
    grid_centers,
    proven_stretch,
)
from gym_features.coders.coarse.ellipse_sieve import EllipseSieve, sieve_ellipses
from gym_features.coders.coarse.field_index import FieldIndex, index_fields
from gym_features.coders.scaling import Ranges, Scaler, spread_points
from gym_features.jit import compiled

_NORMS = {"ellipse": 2.0, "circle": 2.0, "rectangle": np.inf}
_DEFAULT_FIELDS = 256
_DEFAULT_OVERLAP = 12


@compiled
class Fields(NamedTuple):
    scaler: Scaler
    centers: np.ndarray
    inverse_radii: np.ndarray
    rounded: bool
    lookup: FieldIndex | EllipseSieve
    unit: np.ndarray

    def activate(self, point: np.ndarray, rows: np.ndarray, values: np.ndarray) -> int:
        for index in range(len(point)):
            self.unit[index] = self.scaler.unit(point, index)
        near, count = self.lookup.near(self.unit, rows), 0
        for field in rows[:near]:
            rows[count] = field
            count += self.squared_distance(field) <= 1.0
        if count == 0:  # rounding, just where fields touch
            for field in rows[: self.lookup.near(self.unit, rows)]:
                if self.squared_distance(field) < self.squared_distance(rows[0]):
                    rows[0] = field
        return max(count, 1)

    def squared_distance(self, field: int) -> float:
        total = 0.0
        for index in range(len(self.unit)):
            gap = (self.unit[index] - self.centers[field, index]) * self.inverse_radii[field, index]
            total = total + gap * gap if self.rounded else max(total, gap * gap)
        return total


class CoarseCoder(Coder):
    """One binary feature for each field that holds the observation. Every point is in a field.

    Args:
        low, high, space: The ranges, as for `TileCoder`.
        fields: How many to lay out: a grid that covers the space, and the rest spread evenly. By
            default, 256.
        radius: A fraction of the range: one number, one for each dimension or, with `centers`, a
            (fields, dimensions) or (fields, 1) array. By default, about a dozen fields overlap.
        shape: "ellipse" (a circle when there is one radius) or "rectangle".
        centers: The user's own layout: a (fields, dimensions) array, in the observation's units.
            A layout with gaps is refused, and the error gives a radius that closes them.
        seed: Shifts the fields that are spread.

    Example:
        >>> CoarseCoder(0, 10, centers=[2, 5, 8], radius=0.2).encode(3.5)
        array([1, 1, 0], dtype=int8)
    """

    kind = "coarse"

    def __init__(
        self,
        low: Any = None,
        high: Any = None,
        fields: int | None = None,
        radius: Any = None,
        *,
        shape: str = "ellipse",
        centers: Any = None,
        seed: int = 0,
        space: spaces.Space | None = None,
    ) -> None:
        self.ranges = ranges = Ranges(space, low, high)
        size = ranges.layout.size
        self.shape = one_of("shape", shape, _NORMS)
        norm = _NORMS[shape]
        seed = whole_number("seed", seed, 0)
        if centers is not None:
            centers = checked_centers(centers, size)
            if fields not in (None, len(centers)):
                raise ValueError(f"fields={fields}, but there are {len(centers)} centers.")
            fields = len(centers)
        fields = whole_number("fields", _DEFAULT_FIELDS if fields is None else fields)
        check_feature_count(fields * size, "The fields", "Use fewer.", MAX_FIELD_NUMBERS)

        chosen = radius is not None
        radius = _checked_radius(
            radius if chosen else _usual_radius(fields, size, norm), fields, size
        )
        if centers is not None:
            units = ranges.to_units(centers)
            stretch = proven_stretch(units, np.broadcast_to(radius, units.shape), norm)
        elif radius.ndim == 2:
            raise ValueError("A radius for each field needs centers= as well.")
        else:
            stretch = covering_grid(np.broadcast_to(radius, size), norm, fields)[1]
        if stretch > TOUCHING and chosen:
            raise _gap_error(fields, radius, stretch)
        self.radius = radius = radius * stretch if stretch > TOUCHING else radius
        if centers is None:
            grid = grid_centers(covering_grid(np.broadcast_to(radius, size), norm, fields)[0])
            units = np.vstack([grid, spread_points(fields - len(grid), size, seed)])
        self.centers = ranges.from_units(units) if centers is None else centers

        radii = np.broadcast_to(radius, units.shape)
        if not chosen:
            _warn_if_blunt(units, radii, norm)
        lookup = _lookup(units, radii * TOUCHING**2, norm == 2)
        inverse_radii = np.ascontiguousarray(1 / radii)
        kernel = Fields(ranges.scaler, units, inverse_radii, norm == 2, lookup, np.zeros(size))
        arguments = {**ranges.given, "fields": fields, "radius": radius, "shape": shape}
        arguments |= {"centers": centers, "seed": seed}
        most = lookup.longest_list
        super().__init__(ranges.layout, kernel, spaces.MultiBinary(fields), most, arguments)

    @cached_property
    def mean_squared_length(self) -> float:
        """The mean number of active fields, over points spread evenly through the space."""
        return self._measured_squared_length(self.ranges.sample())


def checked_centers(centers: Any, size: int) -> np.ndarray:
    """The user's centres as a (count, size) array."""
    centers = float_array("centers", centers)
    if centers.ndim == 1 and size == 1:
        centers = centers[:, None]
    if centers.shape[1:] != (size,) or len(centers) == 0:
        raise ValueError(f"centers must have shape (count, {size}), not {centers.shape}.")
    return centers


def _checked_radius(radius: Any, fields: int, size: int) -> np.ndarray:
    radius = float_array("radius", radius)
    if radius.shape not in ((), (size,), (fields, 1), (fields, size)):
        raise ValueError(
            f"radius has shape {radius.shape}. Give one number, one for each of the {size} "
            f"dimensions, or an array of shape ({fields}, 1) or ({fields}, {size})."
        )
    if (radius < 1e-12).any():
        raise ValueError(f"radius must be above 0, as a fraction of the range, not {radius}.")
    return radius


def _usual_radius(fields: int, size: int, norm: float) -> float:
    """The radius at which the fields' volumes add up to `_DEFAULT_OVERLAP` cubes."""
    ball = size / 2 * math.log(math.pi) - math.lgamma(size / 2 + 1)
    log_volume = ball if norm == 2 else size * math.log(2)
    overlap = min(_DEFAULT_OVERLAP, math.sqrt(fields))
    return math.exp((math.log(overlap / fields) - log_volume) / size)


def _lookup(centers: np.ndarray, radii: np.ndarray, rounded: bool) -> FieldIndex | EllipseSieve:
    low, high = centers - radii, centers + radii
    share_in_box = (high.clip(0, 1) - low.clip(0, 1)).prod(axis=1).mean()
    # Sieving a field takes about a 25th of the time of testing it.
    if rounded and centers.shape[1] > 5 and share_in_box > 1 / 25:
        return sieve_ellipses(centers, radii)
    return index_fields(low, high)


def _warn_if_blunt(centers: np.ndarray, radii: np.ndarray, norm: float) -> None:
    """In many dimensions, fields that are to reach the corners swallow most of the space."""
    count, size = centers.shape
    points = spread_points(8, size, seed=1)
    held = [np.linalg.norm((point - centers) / radii, norm, axis=1) <= 1 for point in points]
    if (active := np.mean(held) * count) > max(count / 2, 2 * _DEFAULT_OVERLAP):
        warnings.warn(
            f"To cover {size} dimensions, these fields must be so large that about {active:.0f} of "
            f"the {count:,} hold each point, and they tell few states apart. Use "
            'shape="rectangle", or tile coding with groups=.',
            stacklevel=3,
        )


def _gap_error(fields: int, radius: np.ndarray, stretch: float) -> ValueError:
    needed = radius * stretch
    digit = 10.0 ** (np.floor(np.log10(needed)) - 3)
    enough = np.round(np.ceil(needed / digit - 1e-6) * digit, 15).tolist()
    cure = f"radius={enough}" if radius.ndim < 2 else f"radii {stretch + 5e-4:.3f} times as large"
    return ValueError(
        f"These {fields:,} fields are too small to cover the space without gaps. "
        f"Use {cure}, or more fields."
    )
