"""Coders for finite spaces: one-hot for each dimension, or one joint table."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.coders.base import Coder, check_feature_count
from gym_features.coders.layout import BadObservation, Layout
from gym_features.jit import Record, compiled, kernel, records


@kernel
def _position(dimension: Record, x: Any) -> int:
    if not (dimension.first <= x <= dimension.last and int(x) == x):
        raise BadObservation
    return int(x) - dimension.first


@compiled
class OneHots(NamedTuple):
    dimensions: np.ndarray

    def activate(self, point: np.ndarray, rows: np.ndarray, values: np.ndarray) -> int:
        start = 0
        for index in range(len(self.dimensions)):
            dimension = self.dimensions[index]
            rows[index] = start + _position(dimension, point[index])
            start += dimension.last - dimension.first + 1
        return len(self.dimensions)

    def is_binary(self) -> bool:
        return True


@compiled
class JointIndex(NamedTuple):
    dimensions: np.ndarray

    def activate(self, point: np.ndarray, rows: np.ndarray, values: np.ndarray) -> int:
        row = _position(self.dimensions[0], point[0])
        for index in range(1, len(self.dimensions)):
            dimension = self.dimensions[index]
            row = row * (dimension.last - dimension.first + 1) + _position(dimension, point[index])
        rows[0] = row
        return 1

    def active_count(self, count: int) -> int:
        return 1

    def is_binary(self) -> bool:
        return True


class OneHotCoder(Coder):
    """One feature for each value of each dimension of a finite space.

    Example:
        >>> OneHotCoder(spaces.MultiDiscrete([2, 3])).encode([1, 0])
        array([0, 1, 1, 0, 0], dtype=int8)
    """

    kind = "one-hot"
    evenly_active = True

    def __init__(self, space: spaces.Space) -> None:
        layout = Layout(space)
        dimensions, sizes = _finite_dimensions(layout)
        check_feature_count(sum(sizes), "A one-hot vector", "Use gf.TileCoding instead.")
        output = spaces.MultiBinary(sum(sizes))
        super().__init__(layout, OneHots(dimensions), output, layout.size, {})


class TableCoder(Coder):
    """One feature for each state of a finite space, numbered row-major. Tabular agents use it.

    Example:
        >>> int(TableCoder(spaces.MultiDiscrete([2, 3])).encode([1, 2]))
        5
    """

    kind = "table"
    evenly_active = True

    def __init__(self, space: spaces.Space) -> None:
        layout = Layout(space)
        dimensions, sizes = _finite_dimensions(layout)
        cure = "Wrap the environment in gf.TileCoding or gf.OneHot, which share between states."
        check_feature_count(math.prod(sizes), "A table of every state", cure)
        super().__init__(layout, JointIndex(dimensions), spaces.Discrete(math.prod(sizes)), 1, {})


def _finite_dimensions(layout: Layout) -> tuple[np.ndarray, list[int]]:
    finite = layout.whole & np.isfinite(layout.high - layout.low)
    if not finite.all():
        raise ValueError(
            f"Dimension {np.argmin(finite)} of {layout.space} is not a finite set of values. "
            "Use gf.TileCoding(env), or make it finite with gf.StateAggregation(env, bins=10)."
        )
    dimensions = records(layout.size, first=int, last=int)
    dimensions["first"], dimensions["last"] = layout.low, layout.high
    return dimensions, (dimensions["last"] - dimensions["first"] + 1).tolist()
