"""Finding the ellipses that may hold a point where, in many dimensions, their boxes nearly all do.

Each dimension is cut into slabs, with a byte for each field: how much of its squared radius it
spends, at the least, to reach that slab. Adding a point's slabs rules out 8 fields at a time.
"""

from typing import NamedTuple

import numpy as np

from gym_features.coders.coarse.field_index import SLABS, slab_of
from gym_features.jit import compiled, trailing_zeros

# A whole squared radius. One more sets a byte's top bit, and no single addition can pass that bit.
_WHOLE = 127
_TOP_BITS = np.uint64(0x8080808080808080)


@compiled
class EllipseSieve(NamedTuple):
    spent: np.ndarray  # by dimension and slab, and then by word of 8 fields
    slabs: np.ndarray  # scratch: the point's rows of `spent`
    longest_list: int

    def near(self, unit: np.ndarray, fields: np.ndarray) -> int:
        """Write the fields that may hold a point, in rising order, and give their number."""
        for index in range(len(unit)):
            self.slabs[index] = slab_of(unit, index)
        count = 0
        for word in range(self.spent.shape[1]):
            totals, within = np.uint64(0), _TOP_BITS
            for slab in self.slabs:
                totals = (totals & ~_TOP_BITS) + self.spent[slab, word]
                within &= ~totals
            while within:
                fields[count] = 8 * word + np.int64(trailing_zeros(within)) // 8
                within &= within - np.uint64(1)
                count += 1
        return count


def sieve_ellipses(centers: np.ndarray, radii: np.ndarray) -> EllipseSieve:
    """The sieve of ellipses in the unit cube, given as two (fields, dimensions) arrays."""
    count, size = centers.shape
    spent = np.full((size, SLABS, -(-count // 8) * 8), _WHOLE + 1, np.uint8)  # padding is far away
    middles = (np.arange(SLABS)[:, None] + 0.5) / SLABS
    for dimension in range(size):
        gaps = np.maximum(abs(centers[:, dimension] - middles) - 0.5 / SLABS, 0)
        shares = _WHOLE * (gaps / radii[:, dimension]) ** 2
        spent[dimension, :, :count] = np.minimum(shares, _WHOLE + 1)  # rounds down
    words = spent.reshape(size * SLABS, -1).view("<u8")
    return EllipseSieve(words, np.zeros(size, np.uint32), count)
