"""What each of DQN's parts does on MountainCar. Each arm changes one thing in the defaults."""

from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.agents.deep.dqn.model import DQN
from gym_features.agents.exploration import Boltzmann
from gym_features.agents.sarsa import Sarsa
from gym_features.experiments.plots import draw_band
from gym_features.experiments.reproductions.dqn_curves import first_reaching, greedy_curve
from gym_features.experiments.reproductions.reproduction import (
    Reproduction,
    Settings,
    each,
    over_seeds,
)
from gym_features.wrappers.coding import TileCoding

TASK, THRESHOLD = "MountainCar-v0", -110
STEPS, POINTS = 20_000, 10
SARSA_STEPS = 400_000  # they are so much cheaper


def dqn_input(seeds: range) -> Reproduction:
    """Raw observations against tiles, and what multi-step returns and Double DQN add."""
    arms = {
        "tiles": {},
        "raw": {"coded": False},
        "tiles, 1-step returns": {"n_steps": 1},
        "tiles, double=False": {"double": False},
    }
    return _plot(Reproduction(), each(_dqn_curve, arms, seeds), title="Input and targets")


def dqn_exploration(seeds: range) -> Reproduction:
    """Epsilon-greedy against Boltzmann, hot and cooling."""
    arms = {
        "epsilon 1 to 0.02": {},
        "temperature 1": {"exploration": Boltzmann(1.0)},
        "temperature 1 to 0.01": {"exploration": Boltzmann(1.0, end=0.01, steps=STEPS // 2)},
    }
    return _plot(Reproduction(), each(_dqn_curve, arms, seeds), title="Exploration")


def dqn_replay(seeds: range) -> Reproduction:
    """Uniform against prioritized replay, from a buffer that keeps little to one that keeps all."""
    result = Reproduction(1, 3, sharey=True)
    for size in (STEPS // 100, STEPS // 10, STEPS):
        arms = {
            f"uniform, {size:,}": {"buffer_size": size},
            f"prioritized, {size:,}": {"buffer_size": size, "prioritized": True},
        }
        _plot(result, each(_dqn_curve, arms, seeds), title=f"{size:,} transitions")
    return result


def dqn_sarsa(seeds: range) -> Reproduction:
    """DQN and linear SARSA(lambda) on the same tiles, both with their defaults."""
    arms = each(_dqn_curve, {"DQN": {}}, seeds) | {"SARSA": over_seeds(_sarsa_curve, seeds)}
    result = _plot(Reproduction(1, 2, sharey=True, subplot_kw={"xscale": "log"}), arms)
    by_time = result.next_panel(xlabel="CPU seconds")
    for name, curves in arms.items():
        draw_band(by_time, curves[..., 1].mean(axis=0), curves[..., 2])
        seconds = np.median([first_reaching(curve, THRESHOLD)[1] for curve in curves])
        result.add(f"{name}: median seconds to {THRESHOLD}", seconds)
    return result


def _plot(result: Reproduction, arms: Settings, **look: Any) -> Reproduction:
    axes = result.next_panel(xlabel="Steps", ylabel="Greedy return", ylim=(-205, -90), **look)
    for name, curves in arms.items():
        draw_band(axes, curves[0, :, 0], curves[..., 2], name)
        later = curves[:, curves.shape[1] // 2 :, 2]
        result.add(f"{name}: return in the second half", later.mean(axis=1))
        needed = np.median([first_reaching(curve, THRESHOLD)[0] for curve in curves])
        shown = f"{needed:,.0f}" if np.isfinite(needed) else "not reached"
        result.add(f"{name}: median steps to {THRESHOLD}", shown)
    axes.legend(loc="lower right")
    axes.tick_params("x", labelsize=8)
    return result


def _dqn_curve(settings: Settings, seed: int) -> np.ndarray:
    settings, raw = dict(settings), gym.make(TASK)
    env = TileCoding(raw) if settings.pop("coded", True) else raw
    return greedy_curve(
        DQN("CodedPolicy", env, seed=seed, **settings), TASK, STEPS, STEPS // POINTS
    )


def _sarsa_curve(seed: int) -> np.ndarray:
    env, interval = TileCoding(gym.make(TASK)), STEPS // 4
    Sarsa(env).learn(1)  # loads the kernels, off the clock
    agent = Sarsa(env, seed=seed)
    return greedy_curve(agent, TASK, SARSA_STEPS, interval, callback_interval=interval)
