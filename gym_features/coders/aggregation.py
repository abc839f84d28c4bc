"""State aggregation (Sutton and Barto, section 9.3): one grid, one active cell."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import float_array, plain, whole_number
from gym_features.coders.base import Coder, check_feature_count
from gym_features.coders.scaling import Ranges, Scaler
from gym_features.jit import compiled


@compiled
class Bins(NamedTuple):
    scaler: Scaler
    edges: np.ndarray  # the inner edges of all dimensions, end to end
    starts: np.ndarray  # where each dimension's edges start, and where the last ones end

    def activate(self, point: np.ndarray, rows: np.ndarray, values: np.ndarray) -> int:
        row = 0
        for index in range(len(point)):
            x = self.scaler.checked(point, index)
            first = self.starts[index]
            bins = self.starts[index + 1] - first + 1
            cell, candidates = 0, bins
            while candidates > 1:  # a binary search with no branch to mispredict
                half = candidates >> 1
                cell += half * (self.edges[first + cell + half - 1] <= x)
                candidates -= half
            row = row * bins + cell
        rows[0] = row
        return 1

    def active_count(self, count: int) -> int:
        return 1

    def is_binary(self) -> bool:
        return True


class AggregationCoder(Coder):
    """Groups observations into the cells of a grid, numbered row-major.

    Args:
        low, high, space: The ranges, as for `TileCoder`.
        bins: How many even bins: one number, or one for each dimension. By default, it is 10, or
            fewer in more than four dimensions.
        edges: Instead of `bins`, a rising list of inner edges for each dimension: k edges make
            k + 1 bins, and a value on an edge falls in the bin above it.

    Example:
        >>> AggregationCoder(21, 24, bins=3).encode([19, 22.5, 30])
        array([0, 1, 2])
    """

    kind = "aggregation"
    evenly_active = True

    def __init__(
        self,
        low: Any = None,
        high: Any = None,
        bins: Any = None,
        *,
        edges: Any = None,
        space: spaces.Space | None = None,
    ) -> None:
        if edges is not None and bins is not None:
            raise ValueError("Give bins or edges, not both.")
        self.ranges = ranges = Ranges(space, low, high)
        size = ranges.layout.size
        if edges is None:
            if bins is None:
                bins = np.minimum(np.clip(int(10_001 ** (1 / size)), 2, 10), ranges.counts)
            self.bins = [whole_number("bins", n) for n in ranges.per_dimension("bins", bins)]
        else:
            edges = _checked_edges(edges, size)
            self.bins = [len(inner) + 1 for inner in edges]
        cells = math.prod(self.bins)
        cure = "Use fewer bins, or tile coding (gf.TileCoding), which hashes large spaces."
        check_feature_count(cells, f"State aggregation in {size} dimensions", cure)
        self.edges = edges or [
            ranges.from_unit(index, np.arange(1, count) / count)
            for index, count in enumerate(self.bins)
        ]
        lowered = map(_lowered, self.edges, ranges.layout.resolution)
        starts = np.cumsum([0, *map(len, self.edges)])
        kernel = Bins(ranges.scaler, np.concatenate(list(lowered)), starts)
        arguments = {**ranges.given, **({"edges": edges} if edges else {"bins": self.bins})}
        super().__init__(ranges.layout, kernel, spaces.Discrete(cells), 1, arguments)


def _lowered(edges: np.ndarray, resolution: float) -> np.ndarray:
    """Edges moved down by a rounding error, so that float32(0.7) counts as on the edge 0.7."""
    return edges - np.minimum(resolution * abs(edges), np.diff(edges).min(initial=np.inf) / 1000)


def _checked_edges(edges: Any, size: int) -> list[np.ndarray]:
    edges = plain(edges)
    if size == 1 and isinstance(edges, list) and not any(isinstance(e, list) for e in edges):
        edges = [edges]
    if not isinstance(edges, list) or len(edges) != size:
        raise ValueError(f"edges must hold one list of edges for each of the {size} dimensions.")
    checked = [float_array("edges", inner) for inner in edges]
    for index, inner in enumerate(checked):
        if inner.ndim != 1 or (np.diff(inner) <= 0).any():
            raise ValueError(f"edges of dimension {index} must be a rising list, not {inner}.")
    return checked
