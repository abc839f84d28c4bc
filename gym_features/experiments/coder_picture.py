"""A picture of a 1-D or 2-D coder: its fields, and those that a point activates."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gym_features.coders import Coder
from gym_features.coders.scaling import Ranges
from gym_features.experiments.plots import new_figure, save_figure
from gym_features.storage import PathLike

_PIXELS = 400
_MAX_DRAWN = 4096
_MAX_OUTLINES = 64


def plot_coder(
    coder: Any, point: Any = None, *, path: PathLike | None = None, ax: Any = None
) -> Figure:
    """Draw a coder, or a coding wrapper's, from what it really emits.

    In one dimension each feature gets a row. In two, lines mark where the active features change.

    Args:
        point: A raw observation. Its features are highlighted, and in two dimensions the shading
            shows how much every other point shares with it, which is how far learning spreads.
        path: Where to save the picture.
        ax: Matplotlib axes to draw on, instead of a new figure.
    """
    coder = getattr(coder, "coder", coder)
    if not isinstance(coder, Coder):
        raise TypeError(f"plot_coder needs a coder or a coding wrapper, not {coder!r}.")
    size = coder.layout.size
    if size > 2 or coder.n_features > _MAX_DRAWN:
        raise ValueError(
            f"Only a coder of 1 or 2 dimensions and at most {_MAX_DRAWN:,} features can be drawn, "
            f"and this has {size} and {coder.n_features:,}. Draw a smaller one of the same kind."
        )
    ranges = getattr(coder, "ranges", None) or Ranges(coder.input_space, None, None)
    axes = new_figure()[1] if ax is None else ax
    ticks = [_ticks(ranges, index) for index in range(size)]
    own = None if point is None else coder.expand(coder.encode(point, allow_batch=False))
    (_draw_rows if size == 1 else _draw_plane)(axes, coder, ticks, own)
    if point is not None and size == 1:
        axes.axvline(coder.layout.point(point)[0], color="black", linewidth=1)
    elif point is not None:
        axes.plot(*coder.layout.point(point), "o", color="black")
    active = "" if own is None else f", {np.count_nonzero(own)} active"
    axes.set_title(f"{type(coder).__name__}: {coder.n_features:,} features{active}")
    if path is not None:
        save_figure(axes.figure, path)
    return axes.figure


def _ticks(ranges: Ranges, index: int) -> np.ndarray:
    margin = 0.05 if ranges.unbounded[index] else 0.5 / _PIXELS
    ends = ranges.from_unit(index, np.array([margin, 1 - margin]))
    return np.linspace(ends[0], ends[1], _PIXELS)


def _features(coder: Coder, *coordinates: Any) -> np.ndarray:
    points = np.column_stack(np.broadcast_arrays(*coordinates))
    return coder.expand(coder.encode_points(np.where(coder.layout.whole, points.round(), points)))


def _draw_rows(axes: Any, coder: Coder, ticks: list[np.ndarray], own: np.ndarray | None) -> None:
    (x,) = ticks
    features = _features(coder, x).T
    placing = {"extent": (x[0], x[-1], -0.5, len(features) - 0.5), "origin": "lower"}
    style = {
        **placing,
        "aspect": "auto",
        "interpolation": "nearest",
        "vmin": min(features.min(), 0),
    }
    axes.imshow(features, cmap="Greys", vmax=2.5, **style)
    if own is not None:
        features[own == 0] = np.nan
        axes.imshow(np.ma.masked_equal(features, 0), cmap="Oranges", vmax=1.5, **style)
    axes.set(xlabel="Observation", ylabel="Feature")
    axes.yaxis.get_major_locator().set_params(integer=True)


def _draw_plane(axes: Any, coder: Coder, ticks: list[np.ndarray], own: np.ndarray | None) -> None:
    x, y = ticks
    graded = coder.output_space.dtype.kind == "f"
    # A graded field is outlined at half its height. Random labels tell sets of fields apart.
    labels = np.random.default_rng(0).integers(2**40, size=coder.n_features)
    strongest = np.flatnonzero(own > 0.5)[:_MAX_OUTLINES] if own is not None else np.zeros(0, int)
    regions, shared, outlined = [], [], []
    for height in y:
        features = _features(coder, x, height)
        regions.append((features > 0.5) @ labels)
        outlined.append(features[:, strongest])
        if own is not None:
            shared.append(features[:, own != 0] @ own[own != 0])
    extent = (x[0], x[-1], y[0], y[-1])
    style = {"extent": extent, "origin": "lower", "aspect": "auto"}
    if own is not None:
        axes.imshow(shared, cmap="Oranges", vmax=1.4 * np.max(shared), **style)
    edges = sum(
        np.diff(regions, axis=axis, prepend=np.take(regions, [0], axis)) != 0 for axis in (0, 1)
    )
    axes.imshow(
        np.ones_like(edges), cmap="Greys", vmin=0, vmax=1, alpha=0.25 * (edges > 0), **style
    )
    for field in np.moveaxis(np.array(outlined), -1, 0):
        if field.min() < 0.5:
            axes.contour(x, y, field, [0.5], colors="#b34700", linewidths=0.5 if graded else 1.0)
    axes.set(xlabel="Dimension 0", ylabel="Dimension 1")
