"""Radial basis functions (Sutton and Barto, section 9.5.5)."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import flag, positive, whole_number
from gym_features.coders.base import MAX_FIELD_NUMBERS, Coder, check_feature_count
from gym_features.coders.coarse.coder import checked_centers
from gym_features.coders.coarse.covering import grid_centers
from gym_features.coders.scaling import Ranges, Scaler, spread_points
from gym_features.jit import compiled

_DEFAULT_CENTERS = 256
# Below exp(-16), about 1e-7 of the peak, a feature is zero: float32 would lose it in any sum.
CUTOFF = 16.0


@compiled
class Gaussians(NamedTuple):
    scaler: Scaler
    centers: np.ndarray  # by dimension, then feature, so that no sum waits for another
    sharpness: np.ndarray  # 1 / (2 width^2) for each dimension
    normalize: bool

    def activate(self, point: np.ndarray, rows: np.ndarray, values: np.ndarray) -> int:
        exponents = values
        exponents[:] = 0.0
        for index in range(len(point)):
            unit, sharpness = self.scaler.unit(point, index), self.sharpness[index]
            centers = self.centers[index]
            for feature in range(len(centers)):
                exponents[feature] += (unit - centers[feature]) ** 2 * sharpness
        # Measuring from the nearest centre changes no share, and keeps the total from vanishing.
        nearest = 0.0
        if self.normalize:
            nearest = np.inf
            for exponent in exponents:
                nearest = min(nearest, exponent)
        count, total = 0, 0.0
        for feature in range(len(exponents)):
            if exponents[feature] - nearest < CUTOFF:
                rows[count], values[count] = feature, math.exp(nearest - exponents[feature])
                total += values[count]
                count += 1
        scale = 1 / total if self.normalize else 1.0
        for active in range(count):
            values[active] = np.float32(values[active] * scale)
        return count


class RadialCoder(Coder):
    """Gaussian bumps: feature i is exp(-|x - c_i|^2 / (2 width^2)), in fractions of the range.

    A feature below exp(-16) is 0.

    Args:
        low, high, space: The ranges, as for `TileCoder`.
        centers: How many along each dimension (one number, or a list with one for each) of a grid,
            or a (count, dimensions) array in the observation's units. By default, a grid of at most
            256, or 256 spread evenly in over five dimensions.
        width: The standard deviation as a fraction of the range: one number, or one for each
            dimension. By default, it follows the spacing of the centres.
        normalize: Divide by the sum, so that the features add up to 1.

    Example:
        >>> RadialCoder(0, 1, centers=[[0.0], [0.5]], width=0.5).encode(0.5).round(3)
        array([0.607, 1.   ], dtype=float32)
    """

    kind = "radial"

    def __init__(
        self,
        low: Any = None,
        high: Any = None,
        centers: Any = None,
        width: Any = None,
        *,
        normalize: bool = False,
        space: spaces.Space | None = None,
    ) -> None:
        self.ranges = ranges = Ranges(space, low, high)
        size = ranges.layout.size
        if centers is None and size > 5:
            centers = ranges.from_units(spread_points(_DEFAULT_CENTERS, size, seed=0))
        elif centers is None:
            centers = min(int((_DEFAULT_CENTERS + 1) ** (1 / size)), 10)
        if np.ndim(centers) == 2 or (size == 1 and np.size(centers) > 1):
            self.centers = centers = checked_centers(centers, size)
            units = ranges.to_units(centers)
            spacing = len(centers) ** (-1 / size)
            # Among scattered centres in many dimensions, that spacing overstates the width needed.
            usual_width: Any = 0.7 * spacing if size <= 5 else 0.5 * spacing
        else:
            centers = [whole_number("centers", n) for n in ranges.per_dimension("centers", centers)]
            numbers = math.prod(centers) * size
            check_feature_count(numbers, "The centres", "Use fewer.", MAX_FIELD_NUMBERS)
            units = grid_centers(centers)
            self.centers, usual_width = ranges.from_units(units), 0.7 / np.array(centers)
        widths = ranges.per_dimension("width", usual_width if width is None else width)
        self.width = np.array([positive("width", each) for each in widths])

        normalize = flag("normalize", normalize)
        sharpness = 0.5 / np.maximum(self.width, 1e-100) ** 2
        kernel = Gaussians(ranges.scaler, np.ascontiguousarray(units.T), sharpness, normalize)
        arguments = {
            **ranges.given,
            "centers": centers,
            "width": self.width,
            "normalize": normalize,
        }
        output = spaces.Box(0.0, 1.0, (len(units),), np.float32)
        super().__init__(ranges.layout, kernel, output, len(units), arguments)

    @cached_property
    def mean_squared_length(self) -> float:
        """The mean over points spread evenly through the space, but at least one peak's worth."""
        length = self._measured_squared_length(self.ranges.sample())
        return length if self.kernel.normalize else max(length, 1.0)
