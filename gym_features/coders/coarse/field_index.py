"""Finding the few fields whose bounding boxes hold a point of the unit cube.

A grid lists the fields that reach each of its cells. In many dimensions it has to be coarse, and
its lists are long. So each dimension is also cut into slabs, with a bit for each list entry that
says whether the field reaches the slab. Joining a point's slabs rules out 64 entries at a time.
"""

from typing import NamedTuple

import numpy as np

from gym_features.jit import compiled, kernel, trailing_zeros

_GRID_DIMENSIONS = 4
SLABS = 32
_ALL = ~np.uint64(0)


@kernel
def slab_of(unit: np.ndarray, index: int) -> int:
    """The slab that a point lies in along one dimension, numbered through all dimensions."""
    return index * SLABS + min(int(unit[index] * SLABS), SLABS - 1)


@compiled
class FieldIndex(NamedTuple):
    cells: np.ndarray  # how many along each dimension
    starts: np.ndarray  # where each cell's list starts in `entries`, and where the last one ends
    entries: np.ndarray  # fields, in rising order within each list
    reaches: np.ndarray  # bits, by word of 64 entries, and then by dimension and slab
    slabs: np.ndarray  # scratch: the point's columns of `reaches`

    def near(self, unit: np.ndarray, fields: np.ndarray) -> int:
        """Write the fields that may hold a point, in rising order, and give their number."""
        cell = 0
        for index in range(len(unit)):
            cells = self.cells[index]
            cell = cell * cells + min(int(unit[index] * cells), cells - 1)
            self.slabs[index] = slab_of(unit, index)
        start, stop, count = self.starts[cell], self.starts[cell + 1], 0
        for first in range(start & -64, stop, 64):
            bits = _ALL << np.uint64(max(start - first, 0))
            bits &= _ALL >> np.uint64(max(first + 64 - stop, 0))
            reaches = self.reaches[first >> 6]
            for slab in self.slabs:
                bits &= reaches[slab]
            while bits:
                fields[count] = self.entries[np.uint64(first) + trailing_zeros(bits)]
                bits &= bits - np.uint64(1)
                count += 1
        return count

    @property
    def longest_list(self) -> int:
        return int(np.diff(self.starts).max())


def index_fields(low: np.ndarray, high: np.ndarray) -> FieldIndex:
    """The index of boxes with these corners, each a (fields, dimensions) array."""
    cells, starts, entries = _grid(low, high)
    first, last = (_cell_of(corner, SLABS).astype(np.int8).T for corner in (low, high))
    # The padding is never read, as it lies past the last list's end.
    padded = np.resize(entries, -(-len(entries) // 64) * 64)
    reaches = np.empty((len(padded) // 64, len(cells), SLABS), np.uint64)
    slabs = np.arange(SLABS, dtype=np.int8)[:, None]
    for dimension in range(len(cells)):
        inside = (first[dimension, padded] <= slabs) & (slabs <= last[dimension, padded])
        reaches[:, dimension] = np.packbits(inside, axis=1, bitorder="little").view("<u8").T
    scratch = np.zeros(len(cells), np.uint32)
    return FieldIndex(cells, starts, entries, reaches.reshape(len(reaches), -1), scratch)


def _cell_of(units: np.ndarray, cells: np.ndarray | int) -> np.ndarray:
    return np.clip(units * cells, 0, cells - 1).astype(int)


def _grid(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, size = low.shape
    width = (high - low).mean(axis=0)
    cells = np.ones(size, int)
    narrowest = np.sort(np.argsort(width)[:_GRID_DIMENSIONS])
    # Cells a quarter of a field wide waste few tests; coarser ones keep the index to its size.
    fineness = np.minimum(4 / width[narrowest], 4 * count)
    while True:
        cells[narrowest] = np.maximum(fineness, 1)
        first = _cell_of(low, cells)
        spans = _cell_of(high, cells) - first + 1
        entries = spans.prod(axis=1, dtype=float).sum()
        if max(entries, cells.prod(dtype=float)) <= 2**21 / size + 8 * count:
            break
        fineness /= 1.25
    field, cell = np.arange(count, dtype=np.uint32), np.zeros(count, int)
    for dimension in narrowest:
        repeats = spans[field, dimension]
        within = np.arange(repeats.sum()) - np.repeat(np.cumsum(repeats) - repeats, repeats)
        field = np.repeat(field, repeats)
        cell = np.repeat(cell, repeats) * cells[dimension] + first[field, dimension] + within
    starts = np.concatenate([[0], np.cumsum(np.bincount(cell, minlength=cells.prod()))])
    return cells, starts, field[np.argsort(cell, kind="stable")]
