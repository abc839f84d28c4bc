"""Figures, made without pyplot so that they need no screen and leave no global state."""

from pathlib import Path
from typing import Any

import numpy as np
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


def learning_curve(agent: Any, title: str, per_step: bool = False) -> Figure:
    """One run's returns against its steps: the mean and the middle 80% of each stretch."""
    figure, axes = new_figure()
    returns, lengths = np.asarray(agent.episode_returns), np.asarray(agent.episode_lengths)
    if len(returns):
        stretches = np.array_split(np.arange(len(returns)), min(len(returns), 100))
        steps = np.cumsum(lengths)[[stretch[-1] for stretch in stretches]]
        if getattr(agent, "num_episodes", 0) > len(returns):  # the log keeps only the latest
            steps += agent.num_timesteps - steps[-1]
        scores = returns / lengths if per_step else returns
        groups = [scores[stretch] for stretch in stretches]
        low, high = np.transpose([np.quantile(group, [0.1, 0.9]) for group in groups])
        axes.plot(steps, [group.mean() for group in groups], label="mean")
        axes.fill_between(steps, low, high, alpha=0.2, linewidth=0, label="middle 80% of episodes")
        axes.legend(loc="lower right")
    else:
        axes.text(0.5, 0.5, "No episode ended", ha="center", transform=axes.transAxes)
    axes.set(xlabel="Steps", ylabel=f"{'Reward per step' if per_step else 'Return'} while learning")
    axes.set_title(title, parse_math=False)
    return figure
