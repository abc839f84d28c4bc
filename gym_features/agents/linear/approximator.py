"""The linear function that every TD and planning agent learns. A table is the one-hot case."""

from collections.abc import Sized
from typing import NamedTuple

import numpy as np

from gym_features.jit import compiled

# Unsigned indices spare Numba's test for negative ones, which would double the cost of these loops.
unsigned = np.uint64


class Features(NamedTuple):
    """The non-zero entries of a feature vector."""

    rows: np.ndarray
    values: np.ndarray


@compiled
class LinearFunction(NamedTuple):
    """One weight for each feature and output. A feature's outputs lie together in memory."""

    weights: np.ndarray  # flat
    outputs: Sized  # a `fixed_length`
    baseline: float

    def locate(self, row: int, output: int) -> np.uint64:
        return unsigned(row * len(self.outputs) + output)

    def value(self, features: Features, output: int) -> float:
        total = self.baseline
        for active in range(len(features.rows)):
            weight = self.weights[self.locate(features.rows[active], output)]
            total += weight * features.values[active]
        return total

    def all_values(self, features: Features, values: np.ndarray) -> None:
        for output in range(len(self.outputs)):
            values[output] = self.value(features, output)

    def add(self, features: Features, output: int, amount: float) -> None:
        """Move one output's weights by `amount` times the feature vector."""
        for active in range(len(features.rows)):
            index = self.locate(features.rows[active], output)
            self.weights[index] += amount * features.values[active]
