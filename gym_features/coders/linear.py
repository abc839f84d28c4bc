"""The user's own feature vectors, taken as they are."""

import sys
from functools import cached_property
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import flag
from gym_features.coders.base import MAX_FEATURES, Coder
from gym_features.coders.layout import BadObservation, Layout
from gym_features.jit import compiled

_TOO_MANY = (
    "The observation has more active features than the agent's coder ever gives. "
    "Pass what the coding wrapper emits, unchanged."
)


@compiled
class NonZeros(NamedTuple):
    largest: float  # in size

    def activate(self, point: np.ndarray, rows: np.ndarray, values: np.ndarray) -> int:
        count = 0
        for index in range(len(point)):
            if point[index] != 0:
                if not abs(np.float64(point[index])) <= self.largest:
                    raise BadObservation
                if count == len(rows):
                    raise ValueError(_TOO_MANY)
                rows[count], values[count] = index, point[index]
                count += 1
        return count


class LinearCoder(Coder):
    """Each number in the observation is a feature. This is an agent's `features="linear"`.

    Args:
        infinite: Let infinities through, for an agent that takes raw readings. NaN is refused.
    """

    kind = "linear"

    def __init__(self, space: spaces.Space, infinite: bool = False) -> None:
        layout = Layout(space, MAX_FEATURES)
        output = spaces.Box(-np.inf, np.inf, (layout.size,), np.float64)
        kernel = NonZeros(np.inf if flag("infinite", infinite) else sys.float_info.max)
        super().__init__(layout, kernel, output, layout.size, {"infinite": infinite})

    @cached_property
    def mean_squared_length(self) -> float:
        """The vectors' length is unknown, so the step size is used as given."""
        return 1.0
