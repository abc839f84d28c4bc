"""What the reproductions share: curves over seeds, and the figure and rows that show them."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gym_features.envs.registration import make_env
from gym_features.experiments.comparison import study
from gym_features.experiments.comparison.search import Search
from gym_features.experiments.plots import draw_band, new_figure
from gym_features.experiments.runner import run_where_quicker
from gym_features.experiments.statistics import estimate

Settings = dict[str, Any]


class Row(NamedTuple):
    label: str
    measured: Any  # an Estimate, a number or text
    reference: Any


class Curves(NamedTuple):
    """Named lines over `x`, each with a row for every run."""

    x: Any
    lines: Mapping[str, Any]


class Reproduction:
    """A figure whose panels are filled in turn, and a table of numbers beside their references.

    Takes the arguments of `plots.new_figure`.
    """

    def __init__(self, rows: int = 1, columns: int = 1, **options: Any) -> None:
        self.figure, self.panels = new_figure(rows, columns, squeeze=False, **options)
        self.rows: list[Row] = []
        self._empty = self.panels.flat

    def add(self, label: str, measured: Any, reference: Any = "") -> None:
        """A row. An array holds a number for each run."""
        is_runs = isinstance(measured, np.ndarray)
        self.rows.append(Row(label, estimate(measured) if is_runs else measured, reference))

    def next_panel(self, **look: Any) -> Any:
        """The axes of the first panel that is still empty. `look` is for `Axes.set`."""
        axes = next(self._empty)
        axes.set(**look)
        return axes

    def plot(
        self,
        curves: Curves,
        read: Mapping[str, Any] | None = None,
        references: Mapping[str, Sequence[Any]] | None = None,
        **look: Any,
    ) -> Self:
        """Draw the next panel, and read rows off each of its lines.

        Args:
            read: For each row's name, where to read it: an x, or the first and last of a stretch.
            references: For a line's name, what its rows should be.
        """
        axes, x = self.next_panel(**look), np.asarray(curves.x)
        for name, runs in curves.lines.items():
            draw_band(axes, x, runs, name)
            known = itertools.chain((references or {}).get(name, ()), itertools.repeat(""))
            for label, place in (read or {}).items():
                stretch = (x >= np.min(place)) & (x <= np.max(place))
                self.add(f"{name}: {label}", runs[:, stretch].mean(axis=1), next(known))
        axes.legend(fontsize=8, ncols=1 + len(curves.lines) // 6)
        return self

    def sensitivity(self, curves: Curves, title: str, **look: Any) -> Self:
        """Draw a cost against the step size, with a row for each line's lowest point."""
        for name, runs in curves.lines.items():
            best = np.nan_to_num(runs.mean(axis=0), nan=np.inf).argmin()
            self.add(f"{title}, {name}: least, at step {curves.x[best]:g}", runs[:, best])
        return self.plot(curves, xlabel="Step size", title=title, **look)


@functools.cache
def task(env_id: str, **arguments: Any) -> Any:
    """An environment that runs share, since each of them seeds it afresh."""
    return make_env(env_id, arguments)


def over_seeds(measure: Callable[[int], Any], seeds: range) -> np.ndarray:
    """`measure(seed)` for each seed, stacked along a first axis."""
    results = dict(run_where_quicker(measure, seeds))
    return np.array([results[seed] for seed in seeds])


def each(measure: Callable[[Any, int], Any], arms: Mapping[str, Any], seeds: range) -> Settings:
    """For each name in `arms`, `measure(arm, seed)` over the seeds."""
    results = over_seeds(lambda seed: [measure(arm, seed) for arm in arms.values()], seeds)
    return dict(zip(arms, results.swapaxes(0, 1), strict=True))


def learning_curves(experiment: Settings, agents: Settings, seeds: range, sign: int = 1) -> Curves:
    """A line for each of `agents`, in an experiment as `gf.compare` takes it."""
    scores = {name: search.best for name, search in _study(experiment, agents, seeds).items()}
    progress = next(iter(scores.values())).progress
    return Curves(progress, {name: sign * score.curves for name, score in scores.items()})


def sweep(
    experiment: Settings, agents: Settings, steps: Sequence[float], seeds: range, sign: int = 1
) -> Curves:
    """A line for each of `agents` over step sizes, with a gap wherever a run diverged."""
    grids = {name: agent | {"learning_rate": list(steps)} for name, agent in agents.items()}
    lines, gap = {}, np.full(len(seeds), np.nan)
    for name, search in _study(experiment, grids, seeds).items():
        scores = [search.at(learning_rate=step) for step in steps]
        lines[name] = sign * np.transpose([gap if s.failures else s.values for s in scores])
    return Curves(steps, lines)


def _study(experiment: Settings, agents: Settings, seeds: range) -> dict[str, Search]:
    found = study(experiment | {"agents": agents, "tuned": False}, seeds)
    for name, search in found.items():
        for _, error in search.best.errors:
            raise ValueError(f"A run of {name} failed: {error}")
    return found
