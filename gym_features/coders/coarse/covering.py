"""Geometry that guarantees a coarse coding has no gaps, in the unit cube.

A field holds the points within distance 1 of its centre, where each coordinate is measured in that
field's radius. `norm` is 2 for ellipses and infinity for rectangles. The *stretch* of a layout is
the factor on all radii that it needs to cover the cube; it covers if that is at most 1.
"""

import heapq
import math

import numpy as np

# Fields that just touch do cover. The coder gives a point lost to rounding to the nearest field.
TOUCHING = 1 + 1e-6
_SEARCH_BUDGET = 200_000


def covering_grid(radius: np.ndarray, norm: float, most: int) -> tuple[list[int], float]:
    """Fields along each dimension of a small grid that covers, and that grid's stretch.

    If none of at most `most` fields is found to cover, this is the best one found.
    """
    counts = np.ones(len(radius), int)
    # No covering grid has fewer along a dimension; starting there saves most of the search.
    needed = np.ceil(np.minimum(0.5 / (radius * TOUCHING), most + 1)).astype(int)
    if math.prod(needed.tolist()) <= most and norm == np.inf:
        counts = needed
    while (stretch := float(np.linalg.norm(0.5 / (counts * radius), norm))) > TOUCHING:
        size = math.prod(counts.tolist())
        room = most // (size // counts) - counts
        if not room.any():
            break
        widest = np.argmax(np.where(room > 0, 1 / (counts * radius), 0))
        counts[widest] += min(room[widest], 1 + counts[widest] // 100)
    return counts.tolist(), stretch


def grid_centers(counts: list[int]) -> np.ndarray:
    """The middles of a grid's cells, row-major."""
    centers = np.empty((math.prod(counts), len(counts)))
    cells = np.arange(len(centers))
    for dimension in reversed(range(len(counts))):
        cells, cell = np.divmod(cells, counts[dimension])
        centers[:, dimension] = (cell + 0.5) / counts[dimension]
    return centers


def proven_stretch(centers: np.ndarray, radii: np.ndarray, norm: float) -> float:
    """A stretch at which any layout is proven to cover: `TOUCHING` if it covers as it is.

    The cube is split until each piece lies inside one field. Otherwise the result is within 1% of
    the least stretch, unless the search runs out of budget, as it can in many dimensions.
    """
    stretch = TOUCHING
    size = centers.shape[1]
    # The piece that may hold the widest gap comes first, so the answer is found early.
    pieces = [(0.0, 0, np.zeros(size), np.ones(size), np.arange(len(centers)))]
    budget = _SEARCH_BUDGET
    while pieces:
        _, _, low, high, near = heapq.heappop(pieces)
        budget -= 1
        half = (high - low) / 2
        gaps, reach = abs(centers[near] - (low + half)) / radii[near], half / radii[near]
        enclosing = np.linalg.norm(gaps + reach, norm, axis=1).min()
        if enclosing <= stretch:
            continue
        if budget < 0:
            stretch = enclosing
            continue
        distances = np.linalg.norm(gaps, norm, axis=1)
        if distances.min() > stretch:
            stretch = 1.01 * distances.min()
        nearest = near[distances.argmin()]
        if norm == np.inf:  # cut along a face, so that fields which only touch are proven to cover
            extent = radii[nearest] * stretch * (1 - 1e-9)
            faces = np.array([centers[nearest] - extent, centers[nearest] + extent])
            overhang = np.array([faces[0] - low, high - faces[1]])
            side, dimension = np.unravel_index(overhang.argmax(), overhang.shape)
            cut = np.clip(faces[side, dimension], low[dimension], high[dimension])
        else:
            dimension = (half / radii[nearest]).argmax()
            cut = low[dimension] + half[dimension]
        near = near[np.linalg.norm(np.maximum(gaps - reach, 0), norm, axis=1) <= enclosing]
        below, above = high.copy(), low.copy()
        below[dimension] = above[dimension] = cut
        heapq.heappush(pieces, (-enclosing, 2 * budget, low, below, near))
        heapq.heappush(pieces, (-enclosing, 2 * budget + 1, above, high, near))
    return float(stretch)
