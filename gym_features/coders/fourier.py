"""The Fourier cosine basis (Konidaris, Osentoski and Thomas, 2011)."""

import itertools
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import whole_number
from gym_features.coders.base import MAX_FIELD_NUMBERS, Coder, check_feature_count
from gym_features.coders.scaling import Ranges, Scaler
from gym_features.jit import compiled, records

_DEFAULT_FEATURES = 4096


@compiled
class Cosines(NamedTuple):
    """Each wave is an earlier wave turned by one dimension's angle: a product, not a cosine."""

    scaler: Scaler
    recipes: np.ndarray
    turns: np.ndarray
    waves: np.ndarray

    def activate(self, point: np.ndarray, rows: np.ndarray, values: np.ndarray) -> int:
        for index in range(len(point)):
            angle = math.pi * self.scaler.unit(point, index)
            self.turns[index] = complex(math.cos(angle), math.sin(angle))
        rows[0], values[0] = 0, 1.0
        count = 1
        for feature in range(1, len(self.waves)):
            recipe = self.recipes[feature]
            wave = self.waves[feature] = self.waves[recipe.earlier] * self.turns[recipe.dimension]
            value = np.float32(wave.real)
            rows[count], values[count] = feature, value
            count += value != 0
        return count


class FourierCoder(Coder):
    """Feature i is cos(pi c_i . x), with x scaled to [0, 1] and c_i a vector of whole numbers.

    Args:
        low, high, space: The ranges, as for `TileCoder`.
        order: The largest entry of any c_i. The full basis has (order + 1) ** dimensions features.
        coupling: The most entries of one c_i that are not zero. Left out, it is all dimensions, or
            the most that keep to 4,096 features.

    Attributes:
        coefficients: The vectors c_i, in rising order.

    Example:
        >>> FourierCoder(0, 3, order=2).encode(1.0).round(3)
        array([ 1. ,  0.5, -0.5], dtype=float32)
    """

    kind = "fourier"

    def __init__(
        self,
        low: Any = None,
        high: Any = None,
        order: int = 3,
        *,
        coupling: int | None = None,
        space: spaces.Space | None = None,
    ) -> None:
        self.ranges = ranges = Ranges(space, low, high)
        size = ranges.layout.size
        self.order = whole_number("order", order, 0, MAX_FIELD_NUMBERS)
        # Coupling 25 dimensions is over the size limit at any order, so the count can stop there.
        terms = (math.comb(size, k) * self.order**k for k in range(min(size, 25) + 1))
        counts = list(itertools.accumulate(terms))
        if coupling is None:
            coupling = max(1, sum(count <= _DEFAULT_FEATURES for count in counts) - 1)
        self.coupling = min(whole_number("coupling", coupling), len(counts) - 1)
        count = counts[self.coupling]
        cure = "Lower order= or coupling=."
        check_feature_count(count * size, "The Fourier basis", cure, MAX_FIELD_NUMBERS)
        self.coefficients, recipes = _basis(size, self.order, self.coupling)

        kernel = Cosines(ranges.scaler, recipes, np.ones(size, complex), np.ones(count, complex))
        arguments = {**ranges.given, "order": self.order, "coupling": self.coupling}
        output = spaces.Box(-1.0, 1.0, (count,), np.float32)
        super().__init__(ranges.layout, kernel, output, count, arguments)

    @cached_property
    def mean_squared_length(self) -> float:
        """The constant's square is 1, and each cosine's averages a half."""
        return (self.n_features + 1) / 2


def _basis(size: int, order: int, coupling: int) -> tuple[np.ndarray, np.ndarray]:
    """The coefficient vectors, and for each the earlier one that is less by 1 in one dimension."""
    vectors = np.zeros((1, size), np.int32)
    recipes = records(1, earlier=int, dimension=int)
    for dimension in reversed(range(size)):
        previous = np.flatnonzero(np.count_nonzero(vectors, axis=1) < coupling)
        added = np.tile(vectors[previous], (order, 1))
        added[:, dimension] = np.repeat(np.arange(1, order + 1), len(previous))
        more = np.zeros(len(added), recipes.dtype)
        more["earlier"] = np.concatenate([previous, len(vectors) + np.arange(len(added))])[
            : len(added)
        ]
        more["dimension"] = dimension
        vectors, recipes = np.vstack([vectors, added]), np.concatenate([recipes, more])
    return vectors, recipes
