"""Our coders' features as graphs. The arithmetic is in their kernels' order, to round alike."""

import operator
import sys
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from gym_features import coders
from gym_features.coders import radial
from gym_features.coders.layout import Layout
from gym_features.coders.scaling import Ranges, squash
from gym_features.exporting.graph import Array, constant, lookup, required, where
from gym_features.jit.randomness import scramble


class Features(NamedTuple):
    """The `values` of the first features, and the `rows` of any others that are 1."""

    rows: Array | None = None
    values: Array | None = None

    def weighted(self, weights: np.ndarray, baseline: float = 0.0) -> Array:
        """The sum of the features' rows of `weights`, each times its value."""
        if not np.isfinite(weights).all():
            raise ValueError("The weights hold NaN or infinity, so the agent was not exported.")
        sums = []
        if self.rows is not None:
            sums.append(lookup(weights, self.rows, "weights").sum(initial=baseline))
        if self.values is not None:
            values = self.values.astype(weights.dtype)
            table = constant(weights[: values.shape[-1]], "weights")
            is_network = weights.dtype == np.float32  # whose own sums are in no fixed order
            sums.append(
                (values @ table).called("sums")
                if is_network
                else (values[:, None] * table).sum(0, baseline)
            )
        return reduce(operator.add, sums)


def features_of(coder: coders.Coder, point: Array) -> Features:
    if type(coder) not in _CODINGS:
        raise ValueError(
            f"The coder {type(coder).__name__} is your own code, which cannot be exported. Train "
            "with one of the built-in codings, such as gf.TileCoding."
        )
    return _CODINGS[type(coder)](coder, point)


def checked(point: Array, layout: Layout, largest: float, whole: Any = False) -> Array:
    """Require choices to be in their space, and other numbers to be at most `largest` in size."""
    least = np.where(layout.listed, layout.low, -largest)
    greatest = np.where(layout.listed, layout.high, largest)
    is_sound = _within(point, least, greatest)
    if np.any(whole):
        is_sound = is_sound & ((point == np.floor(point)) | ~np.asarray(whole))
    return required(point, is_sound, np.clip(0, least, greatest))


def _within(point: Array, least: np.ndarray, greatest: np.ndarray) -> Array:
    return (point >= constant(least, "least")) & (point <= constant(greatest, "greatest"))


def _unit(ranges: Ranges, point: Array) -> Array:
    """As `Scaler.unit`."""
    x = checked(point, ranges.layout, np.inf)
    low, high = constant(ranges.low, "low"), constant(ranges.high, "high")
    unit = (x - low) / constant(ranges.high - ranges.low, "span")
    if ranges.periodic.any():
        unit = required(unit, (abs(unit) < np.inf) | constant(~ranges.periodic, "clipped"), 0.0)
    has_low, has_high = np.isfinite(ranges.low), np.isfinite(ranges.high)
    kinds = [
        ("periodic", ranges.periodic, unit - np.floor(unit)),
        ("only_low", has_low & ~has_high, squash(np.maximum(x - low, 0.0))),
        ("only_high", has_high & ~has_low, 1.0 - squash(np.maximum(high - x, 0.0))),
        ("unbounded", ~(has_low | has_high), 0.5 + where(x < 0, -0.5, 0.5) * squash(abs(x))),
    ]
    unit = unit.clip(0.0, 1.0)
    for name, dimensions, scaled in kinds:
        unit = where(constant(dimensions, name), scaled, unit)
    return unit.called("unit", "Each number, scaled to the range from 0 to 1.")


def _tiles(coder: coders.TileCoder, point: Array) -> Features:
    tilings, lengths = coder.kernel, np.array([len(group) for group in coder.groups])
    # The axes by group. A short group is filled up with axes whose stride is 0.
    exists = np.arange(lengths.max()) < lengths[:, None]
    places = (np.cumsum(exists) - 1).reshape(exists.shape)
    axes, whole = tilings.axes[places][..., None], np.uint64 if coder.hash_size else np.int64
    scaled = _unit(coder.ranges, point)[axes["dimension"]] * constant(axes["tiles"], "tiles")
    cells = (scaled.called("scaled") + constant(tilings.offsets[places], "offsets")).astype(whole)
    if coder.ranges.periodic.any():
        cells = cells % constant(axes["cells"].astype(whole), "cells")
    strides = constant((axes["stride"] * exists[..., None]).astype(whole), "strides")
    tile = (cells * strides).sum(1).called("tile", "The active tile of each tiling.").reshape(-1)
    starts = constant(tilings.starts.astype(whole), "starts")
    if coder.hash_size:
        hashed = scramble((tile + starts) % 2**32) >> 32
        tile = hashed * constant(tilings.hash_slots.astype(whole), "slots") >> 32
    return Features((tile + starts).astype(int).called("rows", "The active features."))


def _bins(coder: coders.AggregationCoder, point: Array) -> Features:
    x, starts = checked(point, coder.layout, np.inf), coder.kernel.starts[:-1]
    # A binary search, in which `place` is that of the highest edge known to be at or below x.
    edges = constant(np.append(-np.inf, coder.kernel.edges), "edges")
    place, candidates = starts, np.array(coder.bins)
    for _ in range(max(int(candidates.max() - 1).bit_length(), 1)):
        half = candidates >> 1
        further, candidates = place + half, candidates - half
        place = where(edges[further] <= x, further, place).called("bin")
    return _joint(place - starts, coder.bins)


def _joint(positions: Array, sizes: Any) -> Features:
    strides = constant(np.cumprod([1, *sizes[:0:-1]])[::-1], "strides")
    return Features((positions * strides).sum().called("state", "The state's number.")[None])


def _positions(layout: Layout, point: Array) -> tuple[Array, np.ndarray]:
    """Of each whole number among those that its dimension takes, and how many it takes."""
    is_sound = _within(point, layout.low, layout.high) & (point == np.floor(point))
    positions = required(point - constant(layout.low, "first"), is_sound, 0.0).astype(int)
    return positions, (layout.high - layout.low + 1).astype(int)


def _table(coder: coders.TableCoder, point: Array) -> Features:
    return _joint(*_positions(coder.layout, point))


def _one_hot(coder: coders.OneHotCoder, point: Array) -> Features:
    positions, sizes = _positions(coder.layout, point)
    rows = positions + constant(np.cumsum(sizes) - sizes, "starts")
    return Features(rows.called("rows", "The active features."))


def _linear(coder: coders.LinearCoder, point: Array) -> Features:
    largest = np.inf if coder.arguments["infinite"] else sys.float_info.max
    return Features(values=required(point, abs(point) <= largest, 0.0))


def _fourier(coder: coders.FourierCoder, point: Array) -> Features:
    phases = (_unit(coder.ranges, point) * constant(coder.coefficients, "coefficients")).sum(1)
    return _graded(np.cos(np.pi * phases.called("phases")))


def _polynomial(coder: coders.PolynomialCoder, point: Array) -> Features:
    powers = _unit(coder.ranges, point) ** constant(coder.coefficients, "exponents")
    return _graded(powers.prod(1).called("products"))


def _radial(coder: coders.RadialCoder, point: Array) -> Features:
    bumps = coder.kernel
    gaps = _unit(coder.ranges, point) - constant(bumps.centers.T, "centers")
    distances = (
        (np.square(gaps) * constant(bumps.sharpness, "sharpness")).sum(1).called("distances")
    )
    if bumps.normalize:
        distances = distances + (-distances).max()
    heights = where(distances < radial.CUTOFF, np.exp(-distances), 0.0)
    return _graded(heights * (1 / heights.sum()) if bumps.normalize else heights)


def _coarse(coder: coders.CoarseCoder, point: Array) -> Features:
    fields = coder.kernel
    gaps = _unit(coder.ranges, point) - constant(fields.centers, "centers")
    squares = np.square(gaps * constant(fields.inverse_radii, "inverse_radii"))
    distances = (squares.sum(1) if fields.rounded else squares.max(1)).called("distances")
    # The nearest field is active even if rounding leaves the point just outside it.
    is_nearest = (-distances).argmax().called("nearest") == np.arange(len(distances))
    return _graded((distances <= 1.0) | is_nearest)


def _graded(values: Array) -> Features:
    return Features(values=values.astype(np.float32).called("features", "Each feature's value."))


_CODINGS: dict[type, Callable[[Any, Array], Features]] = {
    coders.TileCoder: _tiles,
    coders.AggregationCoder: _bins,
    coders.TableCoder: _table,
    coders.OneHotCoder: _one_hot,
    coders.LinearCoder: _linear,
    coders.FourierCoder: _fourier,
    coders.PolynomialCoder: _polynomial,
    coders.RadialCoder: _radial,
    coders.CoarseCoder: _coarse,
}
