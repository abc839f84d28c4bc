"""The Fourier and polynomial bases (Sutton and Barto, sections 9.5.1 and 9.5.2)."""

import itertools
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import flag, whole_number
from gym_features.coders.base import MAX_FIELD_NUMBERS, Coder, check_feature_count
from gym_features.coders.scaling import Ranges, Scaler
from gym_features.jit import compiled, records

_DEFAULT_FEATURES = 4096


@compiled
class Products(NamedTuple):
    """Each term is an earlier one times one dimension's factor. A feature is its real part."""

    scaler: Scaler
    recipes: np.ndarray
    factors: np.ndarray
    terms: np.ndarray

    def activate(self, point: np.ndarray, rows: np.ndarray, values: np.ndarray) -> int:
        for index in range(len(point)):
            self.factors[index] = self.factor(self.scaler.unit(point, index))
        rows[0], values[0] = 0, 1.0
        count = 1
        for feature in range(1, len(self.terms)):
            recipe = self.recipes[feature]
            term = self.terms[feature] = self.terms[recipe.earlier] * self.factors[recipe.dimension]
            value = np.float32(term.real)
            rows[count], values[count] = feature, value
            count += value != 0
        return count

    def factor(self, x: float) -> complex:
        return x


@compiled
class Cosines(Products):
    def factor(self, x: float) -> complex:
        return complex(math.cos(math.pi * x), math.sin(math.pi * x))


class _Basis(Coder):
    """One feature for each vector of whole numbers from 0 to `order`."""

    def __init__(
        self, ranges: Ranges, order: int, coupling: int | None, struct: Any, number: type
    ) -> None:
        self.ranges, size = ranges, ranges.layout.size
        self.order = whole_number("order", order, 0, MAX_FIELD_NUMBERS)
        # Coupling 25 dimensions is over the size limit at any order, so the count can stop there.
        terms = (math.comb(size, k) * self.order**k for k in range(min(size, 25) + 1))
        counts = list(itertools.accumulate(terms))
        if coupling is None:
            coupling = max(1, sum(count <= _DEFAULT_FEATURES for count in counts) - 1)
        self.coupling = min(whole_number("coupling", coupling), len(counts) - 1)
        count = counts[self.coupling]
        check_feature_count(
            count * size, "The basis", "Lower order= or coupling=.", MAX_FIELD_NUMBERS
        )
        self.coefficients, recipes = _basis(size, self.order, self.coupling)

        products = struct(ranges.scaler, recipes, np.ones(size, number), np.ones(count, number))
        arguments = {**ranges.given, "order": self.order, "coupling": self.coupling}
        output = spaces.Box(-1.0, 1.0, (count,), np.float32)
        super().__init__(ranges.layout, products, output, count, arguments)


class FourierCoder(_Basis):
    """Feature i is cos(pi c_i . x), with x scaled to [0, 1] and c_i a vector of whole numbers.

    Args:
        low, high, space: The ranges, as for `TileCoder`.
        order: The largest entry of any c_i. The full basis has (order + 1) ** dimensions features.
        coupling: The most entries of one c_i that are not zero. By default, it is all dimensions,
            or the most that keep to 4,096 features.
        step_scaling: Have agents divide each feature's step size by the length of its c_i
            (Konidaris, Osentoski and Thomas, 2011).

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
        step_scaling: bool = True,
        space: spaces.Space | None = None,
    ) -> None:
        super().__init__(Ranges(space, low, high), order, coupling, Cosines, complex)
        self.arguments["step_scaling"] = flag("step_scaling", step_scaling)
        if step_scaling:
            self.step_scales = 1 / np.maximum(np.linalg.norm(self.coefficients, axis=1), 1)

    @cached_property
    def mean_squared_length(self) -> float:
        """The constant's square is 1, and each cosine's averages a half."""
        total = self.n_features if self.step_scales is None else float(self.step_scales.sum())
        return (total + 1) / 2


class PolynomialCoder(_Basis):
    """Feature i is the product of x_j ** c_ij over the dimensions j, with x scaled to [0, 1].

    The arguments and `coefficients` are as for `FourierCoder`.

    Example:
        >>> PolynomialCoder([0, 0], [4, 4], order=1).features([1, 2])
        array([1.   , 0.5  , 0.25 , 0.125])
    """

    kind = "polynomial"

    def __init__(
        self,
        low: Any = None,
        high: Any = None,
        order: int = 3,
        *,
        coupling: int | None = None,
        space: spaces.Space | None = None,
    ) -> None:
        super().__init__(Ranges(space, low, high), order, coupling, Products, float)

    @cached_property
    def mean_squared_length(self) -> float:
        """Over [0, 1], the square of x ** c averages 1 / (2 c + 1)."""
        return float((1 / (2 * self.coefficients + 1)).prod(axis=1).sum())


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
