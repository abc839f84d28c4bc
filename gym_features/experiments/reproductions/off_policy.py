"""Off-policy prediction on Baird's counterexample (Sutton and Barto, chapter 11)."""

from typing import Any

import numpy as np

from gym_features.agents import GradientTD, LinearTD
from gym_features.experiments.reproductions.reproduction import (
    Curves,
    Reproduction,
    over_seeds,
    task,
)

GAMMA, FIRST_WEIGHTS = 0.99, (1, 1, 1, 1, 1, 1, 10, 1)
ALWAYS_SOLID, MOSTLY_DASHED = (0, 1), (6 / 7, 1 / 7)
INTERVAL, STEPS = 10, 1000
FEATURES = task("Baird-v0").unwrapped.features
# Times the weights, this is each state's expected TD error: the solid action leads to the last.
TD_ERRORS = GAMMA * FEATURES[-1] - FEATURES


def baird(seeds: range) -> Reproduction:
    """Figure 11.2: the weights grow without bound, also when each update is the expected one."""
    sampled = over_seeds(lambda seed: _weights(LinearTD, seed, learning_rate=0.01), seeds)
    result = Reproduction(1, 2, sharey=True)
    _plot(result, sampled, xlabel="Steps", title="Semi-gradient off-policy TD")
    return _plot(result, _expected(0.01, 0), xlabel="Sweeps", title="Semi-gradient DP")


def baird_tdc(seeds: range) -> Reproduction:
    """Figure 11.5: TDC takes the projected Bellman error to 0, and the true error hardly moves."""
    steps = {"learning_rate": 0.005, "correction_learning_rate": 0.05}
    sampled = over_seeds(lambda seed: _weights(GradientTD, seed, **steps), seeds)
    result = Reproduction(1, 2, sharey=True)
    _plot(result, sampled, xlabel="Steps", title="TDC")
    return _plot(result, _expected(*steps.values()), xlabel="Sweeps", title="Expected TDC")


def _weights(kind: Any, seed: int, **steps: float) -> list[np.ndarray]:
    policies = {"policy": ALWAYS_SOLID, "behavior": MOSTLY_DASHED}
    agent = kind(task("Baird-v0"), gamma=GAMMA, features="linear", seed=seed, **policies, **steps)
    agent.weights = FIRST_WEIGHTS
    history = [agent.weights.copy()]
    agent.learn(STEPS, lambda _: history.append(agent.weights.copy()), callback_interval=INTERVAL)
    return history


def _expected(step: float, correction_step: float) -> np.ndarray:
    """The weights, as one run, under TDC's mean update. With no correction, it is TD's."""
    history, correction = [np.array(FIRST_WEIGHTS, float)], np.zeros(len(FIRST_WEIGHTS))
    for _ in range(STEPS):
        errors, foreseen = TD_ERRORS @ history[-1], FEATURES @ correction
        direction = errors @ FEATURES - GAMMA * foreseen.sum() * FEATURES[-1]
        history.append(history[-1] + step * direction / len(FEATURES))
        correction += correction_step * (errors - foreseen) @ FEATURES / len(FEATURES)
    return np.array([history[::INTERVAL]])


def _plot(result: Reproduction, weights: np.ndarray, title: str, xlabel: str) -> Reproduction:
    # The features can express any values, so the projected Bellman error (PBE) is the plain one.
    value_error, bellman_error = (
        np.sqrt(np.mean((weights @ rows.T) ** 2, axis=-1)) for rows in (FEATURES, TD_ERRORS)
    )
    lines = {
        "w1 to w6": weights[..., :6].mean(axis=-1),
        "w7": weights[..., 6],
        "w8": weights[..., 7],
        "RMS error": value_error,
        "RMS PBE": bellman_error,
    }
    curves = Curves(np.arange(0, STEPS + 1, INTERVAL), lines)
    return result.plot(curves, {f"{title}, at the end": STEPS}, title=title, xlabel=xlabel)
