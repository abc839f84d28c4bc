"""A sum tree: draws leaves in proportion to their masses, in logarithmic time."""

import numpy as np

from gym_features.jit import bind, kernel
from gym_features.jit.randomness import uniform
from gym_features.pickling import Rebinding

# A node's children fill one cache line, so a million leaves cost 7 memory reads instead of 20.
_BRANCH_BITS = 3
BRANCHES = 2**_BRANCH_BITS
_JUST_UNDER_ONE = 1.0 - 2.0**-52


class SumTree(Rebinding):
    """`size` non-negative masses, all zero at first."""

    def __init__(self, size: int) -> None:
        widths = [size]
        while len(widths) == 1 or widths[0] > 1:
            widths.insert(0, -(-widths[0] // BRANCHES))
        # The levels lie end to end, root first, each padded with zeros to whole families.
        self._starts = np.cumsum([0, *(width + -width % BRANCHES for width in widths)])
        # Start on a cache line, so that no family straddles two.
        spare = np.zeros(self._starts[-1] + BRANCHES)
        self._sums = spare[-spare.ctypes.data // spare.itemsize % BRANCHES :][: self._starts[-1]]
        self.size = size
        self._bind()

    def _bind(self) -> None:
        leaves, numbers, stream = np.zeros(1, np.int64), np.zeros(1), np.zeros(1, np.uint64)
        self._assign = bind(_assign, self._sums, self._starts, self.size, like=(leaves, numbers))
        self._draw = bind(_draw, self._sums, self._starts, like=(stream, leaves, numbers))

    @property
    def total(self) -> float:
        return float(self._sums[0])

    @property
    def masses(self) -> np.ndarray:
        """A view of the leaves. Change them with `assign`."""
        return self._sums[self._starts[-2] :][: self.size]

    def assign(self, leaves: np.ndarray, masses: np.ndarray) -> None:
        """Set `masses[i]` at `leaves[i]`. Where a leaf repeats, the last one counts."""
        leaves = np.ascontiguousarray(leaves, np.int64)
        masses = np.ascontiguousarray(masses, np.float64)
        if leaves.ndim != 1 or leaves.shape != masses.shape or not self._assign(leaves, masses):
            raise ValueError(
                f"Give one finite, non-negative priority for each slot, and slots from 0 to "
                f"{self.size - 1}, not slots {leaves} with priorities {masses}."
            )

    def draw(self, count: int, stream: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Leaves and their masses: one from each of `count` equal shares of the total mass."""
        if not self.total > 0:
            raise ValueError("There is nothing to draw: add a transition first.")
        leaves, masses = np.zeros(count, np.int64), np.empty(count)
        self._draw(stream, leaves, masses)
        return leaves, masses


@kernel
def _child(level: np.ndarray, parent: int, child: int) -> float:
    # An unsigned index spares Numba its test for counting from the end.
    return level[np.uint64(parent * BRANCHES + child)]


@kernel
def _assign(
    sums: np.ndarray, starts: np.ndarray, size: int, leaves: np.ndarray, masses: np.ndarray
) -> bool:
    for i in range(len(leaves)):
        if not (0 <= leaves[i] < size and 0 <= masses[i] < np.inf):
            return False
    bottom = len(starts) - 2
    for i in range(len(leaves)):
        sums[starts[bottom] + leaves[i]] = masses[i]
    for level in range(bottom - 1, -1, -1):
        nodes, children = sums[starts[level] :], sums[starts[level + 1] :]
        for leaf in leaves:
            # Summed afresh: adding differences would drift, until an empty leaf could be drawn.
            node = leaf >> (_BRANCH_BITS * (bottom - level))
            total = 0.0
            for child in range(BRANCHES):
                total += _child(children, node, child)
            nodes[node] = total
    return True


@kernel
def _draw(
    sums: np.ndarray, starts: np.ndarray, stream: np.ndarray, nodes: np.ndarray, points: np.ndarray
) -> None:
    """Walk `nodes` from the root to the leaves, and leave the leaves' masses in `points`."""
    count = len(nodes)
    for i in range(count):
        points[i] = (i + uniform(stream)) / count * sums[0]
    bottom = len(starts) - 2
    # Level by level and without branches, so that the processor overlaps the cache misses.
    for level in range(bottom):
        parents, children = sums[starts[level] :], sums[starts[level + 1] :]
        for i in range(count):
            node = nodes[i]
            point = min(points[i], parents[node] * _JUST_UNDER_ONE)
            passed, passed_mass, running = 0, 0.0, 0.0
            for child in range(BRANCHES - 1):
                mass = _child(children, node, child)
                running += mass
                passed += running <= point
                passed_mass += mass * (running <= point)
            nodes[i] = node * BRANCHES + passed
            points[i] = point - passed_mass
    for i in range(count):
        points[i] = sums[starts[bottom] + nodes[i]]
