"""The user's own feature vectors, taken as they are."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.coders.base import MAX_FEATURES, Coder
from gym_features.coders.layout import BadObservation, Layout
from gym_features.jit import compiled

_TOO_MANY = (
    "The observation has more active features than the agent's coder ever gives. "
    "Pass what the coding wrapper emits, unchanged."
)


@compiled
class NonZeros(NamedTuple):
    def activate(self, point: np.ndarray, rows: np.ndarray, values: np.ndarray) -> int:
        count = 0
        for index in range(len(point)):
            if point[index] != 0:
                if not np.isfinite(point[index]):
                    raise BadObservation
                if count == len(rows):
                    raise ValueError(_TOO_MANY)
                rows[count], values[count] = index, point[index]
                count += 1
        return count


class LinearCoder(Coder):
    """Each number in the observation is a feature. This is an agent's `features="linear"`."""

    kind = "linear"

    def __init__(self, space: spaces.Space) -> None:
        layout = Layout(space, MAX_FEATURES)
        output = spaces.Box(-np.inf, np.inf, (layout.size,), np.float64)
        super().__init__(layout, NonZeros(), output, layout.size, {})

    @cached_property
    def mean_squared_length(self) -> float:
        """The vectors' length is unknown, so the step size is used as given."""
        return 1.0
