"""Figures, made without pyplot so that they need no screen and leave no global state."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from gym_features.experiments.statistics import Estimate, estimate
from gym_features.storage import PathLike, atomic_write


def new_figure(rows: int = 1, columns: int = 1, **options: Any) -> tuple[Figure, Any]:
    """A figure and its axes; `options` go to `Figure.subplots`."""
    figure = Figure(figsize=(1.2 + 4.4 * columns, 0.4 + 3.4 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def draw_band(axes: Any, x: Any, runs: Any, label: str | None = None, **style: Any) -> None:
    """The mean of `runs`, one curve in each row, inside its confidence band."""
    draw_estimate(axes, x, estimate(runs), label, **style)


def draw_estimate(
    axes: Any, x: Any, curve: Estimate, label: str | None = None, **style: Any
) -> None:
    mean, low, high = curve
    (line,) = axes.plot(x, mean, label=label, **style)
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)


def save_figure(figure: Figure, path: PathLike) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:] or "png", dpi=100)
