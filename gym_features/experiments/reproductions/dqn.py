"""What each of DQN's parts does on MountainCar. Each arm changes one thing in the defaults."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.agents import Sarsa
from gym_features.agents.deep.dqn import DQN
from gym_features.agents.exploration import Boltzmann
from gym_features.experiments.plots import draw_band, new_figure
from gym_features.experiments.reproductions import Reproduction, Row
from gym_features.experiments.reproductions.dqn_curves import first_reaching, greedy_curve
from gym_features.experiments.runner import run_each
from gym_features.experiments.statistics import estimate
from gym_features.wrappers.coding import TileCoding

TASK, THRESHOLD = "MountainCar-v0", -110
STEPS = 20_000
_POINTS = 10
# SARSA's steps are so cheap that it gets this many times as many.
_SARSA_STEPS_PER_STEP = 20


def inputs(runs: int = 5, seed: int = 0, steps: int = STEPS) -> Reproduction:
    """Raw observations against tiles, and what multi-step returns and Double DQN add."""
    arms: dict[str, dict[str, Any]] = {
        "tiles": {},
        "raw": {"coded": False, "policy_kwargs": {"net_arch": [64, 64]}},
        "tiles, 1-step returns": {"n_steps": 1},
        "tiles, double=False": {"double": False},
    }
    return _compare({"Input and targets": arms}, runs, seed, steps)


def exploration(runs: int = 5, seed: int = 0, steps: int = STEPS) -> Reproduction:
    """Epsilon-greedy against Boltzmann, hot and cooling."""
    arms: dict[str, dict[str, Any]] = {
        "epsilon 1 to 0.02": {},
        "temperature 1": {"exploration": Boltzmann(1.0)},
        "temperature 1 to 0.01": {"exploration": Boltzmann(1.0, end=0.01, steps=steps // 2)},
    }
    return _compare({"Exploration": arms}, runs, seed, steps)


def replay(runs: int = 5, seed: int = 0, steps: int = STEPS) -> Reproduction:
    """Uniform against prioritized replay, from a buffer that keeps little to one that keeps all."""
    panels = {
        f"{size:,} transitions": {
            f"uniform, {size:,}": {"buffer_size": size},
            f"prioritized, {size:,}": {"buffer_size": size, "prioritized": True},
        }
        for size in (steps // 100, steps // 10, steps)
    }
    return _compare(panels, runs, seed, steps)


def beside_sarsa(runs: int = 5, seed: int = 0, steps: int = STEPS) -> Reproduction:
    """DQN and linear SARSA(lambda) on the same tiles, both with their defaults."""
    seeds = range(seed, seed + runs)
    figure, (by_steps, by_time) = new_figure(columns=2, sharey=True)
    rows = []
    for label, job in (("DQN", partial(_dqn_curve, {})), ("SARSA", _sarsa_curve)):
        curves = np.array(list(run_each(partial(job, steps), seeds)))
        draw_band(by_steps, curves[0, :, 0], curves[..., 2], label)
        draw_band(by_time, curves[..., 1].mean(axis=0), curves[..., 2], label)
        seconds = np.median([first_reaching(curve, THRESHOLD)[1] for curve in curves])
        rows += [*_rows(label, curves), Row(f"{label}: median seconds to {THRESHOLD}", seconds)]
    by_steps.set(xlabel="Steps", ylabel="Greedy return", xscale="log")
    by_time.set(xlabel="CPU seconds", xscale="log")
    by_steps.legend()
    return Reproduction(rows, figure)


def _compare(
    panels: dict[str, dict[str, dict[str, Any]]], runs: int, seed: int, steps: int
) -> Reproduction:
    figure, grid = new_figure(columns=len(panels), sharey=True, squeeze=False)
    rows = []
    for axes, (title, arms) in zip(grid[0], panels.items(), strict=True):
        for label, settings in arms.items():
            job = partial(_dqn_curve, settings, steps)
            curves = np.array(list(run_each(job, range(seed, seed + runs))))
            draw_band(axes, curves[0, :, 0], curves[..., 2], label)
            rows += _rows(label, curves)
        axes.set(title=title, xlabel="Steps", ylim=(-205, -90))
        axes.locator_params(axis="x", nbins=5)
        axes.legend(loc="lower right")
    grid[0, 0].set_ylabel("Greedy return")
    return Reproduction(rows, figure)


def _rows(label: str, curves: np.ndarray) -> list[Row]:
    needed = np.median([first_reaching(curve, THRESHOLD)[0] for curve in curves])
    second_half = curves[:, curves.shape[1] // 2 :, 2].mean(axis=1)
    return [
        Row(f"{label}: return in the second half", estimate(second_half)),
        Row(
            f"{label}: median steps to {THRESHOLD}",
            f"{needed:,.0f}" if np.isfinite(needed) else "not reached",
        ),
    ]


def _dqn_curve(settings: dict[str, Any], steps: int, seed: int) -> np.ndarray:
    settings, raw = dict(settings), gym.make(TASK)
    env = TileCoding(raw) if settings.pop("coded", True) else raw
    model = DQN("CodedPolicy", env, seed=seed, **settings)
    return greedy_curve(model, TASK, steps, steps // _POINTS)


def _sarsa_curve(steps: int, seed: int) -> np.ndarray:
    env = TileCoding(gym.make(TASK))
    Sarsa(env).learn(1)  # loads the kernels, off the clock
    interval = steps // 4
    total = steps * _SARSA_STEPS_PER_STEP
    return greedy_curve(Sarsa(env, seed=seed), TASK, total, interval, callback_interval=interval)
