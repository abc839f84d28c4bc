"""Tile coding (Sutton and Barto, section 9.5.4)."""

import itertools
import math
from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features.checks import flag, float_array, whole_number
from gym_features.coders.base import (
    MAX_FEATURES,
    MAX_FIELD_NUMBERS,
    ROW,
    Coder,
    check_feature_count,
)
from gym_features.coders.scaling import Ranges, Scaler
from gym_features.jit import compiled, fixed_length, records, tail
from gym_features.jit.lanes import LANES, add_cells
from gym_features.jit.randomness import scramble

# With `tiles` left out, a tiling keeps to this many slots, so that a dense network stays usable.
DEFAULT_TILING_SLOTS = 4096
# A tiling that the user sizes is stored whole up to here. Beyond, all share this many features.
MAX_WHOLE_TILING = 2**20


def default_tiles(dimensions: int) -> int:
    """How many tile widths span the range, when so many dimensions are tiled together."""
    return {1: 8, 2: 8, 3: 6, 4: 4, 5: 4, 6: 3}.get(dimensions, 2)


@compiled
class Tilings(NamedTuple):
    scaler: Scaler
    axes: np.ndarray  # one for each dimension of each group
    offsets: np.ndarray  # by axis and tiling
    starts: np.ndarray  # each tiling's first feature
    hash_slots: np.ndarray  # each tiling's number of slots if hashed, else empty
    dimensions: Sized = ()  # only `_OneBlock` needs them

    def activate(self, point: np.ndarray, rows: np.ndarray, values: np.ndarray) -> int:
        for index in range(len(self.axes)):
            axis, offsets = self.axes[index], self.offsets[index]
            scaled = self.scaler.unit(point, axis.dimension) * axis.tiles
            cells, stride = axis.cells, axis.stride
            own = tail(rows, axis.first_tiling)
            base = tail(self.starts, axis.first_tiling) if axis.is_first else own
            for start in range(0, axis.in_blocks, LANES):
                add_cells(own, base, offsets, start, scaled, cells, stride)
            for tiling in range(axis.in_blocks, ROW(len(offsets))):
                cell = int(scaled + offsets[tiling])
                # In a periodic dimension, the cell past the end is the first one.
                own[tiling] = ROW(base[tiling] + (cell if cell < cells else 0) * stride)
        for tiling in range(len(self.hash_slots)):
            hashed = np.int64(scramble(np.uint64(rows[tiling])) >> np.uint64(32))
            rows[tiling] = self.starts[tiling] + (hashed * self.hash_slots[tiling] >> 32)
        return len(self.starts)

    def is_binary(self) -> bool:
        return True


@compiled
class _OneBlock(Tilings):
    """The default: 8 tilings of all dimensions, unhashed. With constant counts, no loop is left."""

    def activate(self, point: np.ndarray, rows: np.ndarray, values: np.ndarray) -> int:
        for index in range(len(self.dimensions)):
            axis, base = self.axes[index], rows if index else self.starts
            scaled = self.scaler.unit(point, index) * axis.tiles
            add_cells(rows, base, self.offsets[index], 0, scaled, axis.cells, axis.stride)
        return LANES

    def active_count(self, count: int) -> int:
        return LANES


class TileCoder(Coder):
    """Several shifted grids (tilings), with one active tile in each.

    Args:
        low, high: The range of each dimension. With `space`, they override its bounds, and None
            keeps a bound. Values beyond them are clipped; an infinite range is squashed.
        space: The observation space, instead of or beside the bounds.
        tilings: How many grids, for each group. By default, 8.
        tiles: How many tile widths span the range: one number, or one for each dimension. A
            shifted grid holds `tiles + 1`. By default it is 8 in one or two dimensions, 6 in three,
            4 in four or five, 3 in six, and 2 in more.
        periodic: The dimensions whose two ends meet, by number or as one bool for each.
        groups: Lists of dimensions, each tiled by itself. By default, all are tiled together.
        offsets: A (tilings, dimensions) array of shifts in tile widths, taken modulo 1. By default,
            tiling t is shifted by t * (1, 3, 5, ...) / tilings, without the odd numbers that share
            a factor with `tilings`.
        hash_size: Hash the tiles into this many features in all. By default, a tiling of over 4,096
            tiles is hashed into 4,096. If `tiles` is given, tilings of over 2^20 share 2^20.
        dense: Emit the binary feature vector, instead of one index for each tiling.

    Example:
        >>> coder = TileCoder([0, 0], [1, 1], tiles=1, offsets=[[0.75, 0.75], [0.25, 0.25]])
        >>> coder.encode([0.1, 0.5])
        array([1, 0])
    """

    kind = "tiles"
    evenly_active = True

    def __init__(
        self,
        low: Any = None,
        high: Any = None,
        tilings: int | None = None,
        tiles: Any = None,
        *,
        space: spaces.Space | None = None,
        periodic: Any = None,
        groups: Any = None,
        offsets: Any = None,
        hash_size: int | None = None,
        dense: bool = False,
    ) -> None:
        self.ranges = ranges = Ranges(space, low, high, periodic)
        self.groups = _checked_groups(ranges, groups)
        if offsets is not None:
            offsets = float_array("offsets", offsets)
        if tilings is None:
            tilings = 8 if offsets is None or offsets.ndim == 0 else len(offsets)
        self.tilings = whole_number("tilings", tilings)
        axis_count = sum(map(len, self.groups))
        check_feature_count(
            self.tilings * axis_count, "The offsets", "Use fewer tilings.", MAX_FIELD_NUMBERS
        )
        self.tiles = self._checked_tiles(tiles)
        cells = [
            count + (not wraps) for count, wraps in zip(self.tiles, ranges.periodic, strict=True)
        ]
        group_slots = [math.prod(int(cells[d]) for d in group) for group in self.groups]
        count = self.tilings * len(self.groups)
        self.hash_size = self._checked_hash_size(hash_size, group_slots, tiles is None)
        if self.hash_size is None:
            slots = np.repeat(group_slots, self.tilings)
        else:
            slots = self.hash_size // count + (np.arange(count) < self.hash_size % count)

        kernel = Tilings(
            ranges.scaler,
            self._axes(cells),
            self._axis_offsets(offsets),
            starts=(np.cumsum(slots) - slots).astype(ROW),
            hash_slots=slots if self.hash_size else slots[:0],
        )
        is_whole = self.groups == _checked_groups(ranges, None)
        if count == LANES and is_whole and not self.hash_size:
            kernel = _OneBlock(*kernel[:-1], fixed_length(ranges.layout.size))
        arguments = {
            **ranges.given,
            "tilings": self.tilings,
            "tiles": self.tiles,
            "periodic": np.flatnonzero(ranges.periodic),
            "groups": self.groups,
            "offsets": offsets,
            "hash_size": self.hash_size,
            "dense": flag("dense", dense),
        }
        output = spaces.MultiBinary(int(slots.sum())) if dense else spaces.MultiDiscrete(slots)
        super().__init__(ranges.layout, kernel, output, count, arguments)

    def _checked_tiles(self, tiles: Any) -> list[int]:
        if tiles is None:
            tiles = default_tiles(max(map(len, self.groups)))
            tiles = np.minimum(tiles, self.ranges.counts)
        counts = self.ranges.per_dimension("tiles", tiles)
        return [whole_number("tiles", count, high=2**31) for count in counts]

    def _checked_hash_size(
        self, hash_size: int | None, group_slots: list[int], tiles_left_out: bool
    ) -> int | None:
        count = self.tilings * len(self.groups)
        if hash_size is not None:
            return whole_number("hash_size", hash_size, count, MAX_FEATURES)
        if tiles_left_out and max(group_slots) > DEFAULT_TILING_SLOTS:
            return min(count * DEFAULT_TILING_SLOTS, MAX_FEATURES)
        if max(group_slots) > MAX_WHOLE_TILING or sum(group_slots) * self.tilings > MAX_FEATURES:
            return min(max(MAX_WHOLE_TILING, count * DEFAULT_TILING_SLOTS), MAX_FEATURES)
        return None

    def _axes(self, cells: list[int]) -> np.ndarray:
        rows = []
        for number, group in enumerate(self.groups):
            strides = [1] * len(group)
            if self.hash_size is None:
                for place in range(len(group) - 1, 0, -1):
                    strides[place - 1] = strides[place] * cells[group[place]]
            else:  # odd multipliers that look random, which give each cell a 32-bit key
                numbers = np.arange(1, len(group) + 1, dtype=np.uint64)
                strides = (scramble(numbers).view(np.int64) | 1).tolist()  # type: ignore
            for d, stride in zip(group, strides, strict=True):
                in_blocks = self.tilings // LANES * LANES if cells[d] < 2**30 else 0
                tilings = number * self.tilings, d == group[0], in_blocks
                rows.append((d, self.tiles[d], cells[d], stride, *tilings))
        axes = records(
            len(rows),
            dimension=ROW,
            tiles=float,
            cells=int,
            stride=int,
            first_tiling=ROW,
            is_first=bool,  # of its group
            in_blocks=ROW,  # how many tilings are coded by vector instructions
        )
        axes[:] = rows
        return axes

    def _axis_offsets(self, offsets: np.ndarray | None) -> np.ndarray:
        tilings = self.tilings
        if offsets is None:
            # An odd step that shares a factor with `tilings` would repeat the same shifts.
            odd = (step for step in itertools.count(1, 2) if math.gcd(step, tilings) == 1)
            steps = list(itertools.islice(odd, max(map(len, self.groups))))
            steps = [step for group in self.groups for step in steps[: len(group)]]
            return np.outer(steps, np.arange(tilings)) % tilings / tilings
        expected = (tilings, self.ranges.layout.size)
        if offsets.shape != expected and (*offsets.shape, 1) != expected:
            raise ValueError(
                f"offsets must have shape (tilings, dimensions) = {expected}, not {offsets.shape}."
            )
        by_axis = offsets.reshape(expected).T[np.concatenate(self.groups)] % 1
        # Any nearer to 1, and the sum with a point on the upper bound could round up a cell.
        return np.ascontiguousarray(np.minimum(by_axis, 1 - 2.0**-20))


def _checked_groups(ranges: Ranges, groups: Any) -> list[list[int]]:
    if groups is None:
        return [list(range(ranges.layout.size))]
    checked = [ranges.indices("groups", group) for group in groups] if np.iterable(groups) else []
    if not checked or not all(checked):
        raise ValueError(f"groups must be lists of dimensions, like [[0, 1], [2]], not {groups!r}.")
    return checked
