"""Measuring the range that an environment's observations really take."""

import copy
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.checks import number, whole_number
from gym_features.coders.layout import Layout


def estimate_bounds(
    env: gym.Env,
    steps: int = 10_000,
    *,
    policy: Callable[[Any], Any] | None = None,
    quantile: float = 0.001,
    margin: float = 0.1,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """`low` and `high` for a coder, from rollouts. They never pass the space's own bounds.

    A random policy may not reach all that a good one does. Coders clip what lies beyond.

    Args:
        policy: A function from observation to action. Left out, actions are random.
        quantile: The share of observations that is ignored at each end, as outliers.
        margin: How much of the measured range is added at each end.
    """
    quantile, margin = number("quantile", quantile, 0, 0.49), number("margin", margin, 0)
    layout = Layout(env.observation_space)
    points = np.empty((whole_number("steps", steps, 2), layout.size))
    actions = copy.deepcopy(env.action_space)
    actions.seed(whole_number("seed", seed, 0) + 1)
    observation, info = env.reset(seed=seed)
    ended = False
    for point in points:
        point[:] = layout.point(observation)
        if ended:
            (observation, info), ended = env.reset(), False
            continue
        if policy is not None:
            action = policy(observation)
        elif "action_mask" in info:
            action = actions.sample(np.asarray(info["action_mask"], np.int8))
        else:
            action = actions.sample()
        observation, _, terminated, truncated, info = env.step(action)
        ended = terminated or truncated
    if not np.isfinite(points).all():
        raise layout.explain(points)

    low, high = np.quantile(points, [quantile, 1 - quantile], axis=0)
    room = margin * (high - low)
    # Of a dimension that never moved, or a discrete one, the space knows better than we do.
    room[(low == high) | layout.listed] = np.inf
    unknown = np.isinf(room) & np.isinf(layout.high - layout.low)
    room[unknown] = np.maximum(abs(low[unknown]), 1.0)
    return np.clip(low - room, layout.low, layout.high), np.clip(
        high + room, layout.low, layout.high
    )
