"""Measuring what an environment's observations and rewards are really like."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gym_features.checks import number, whole_number
from gym_features.coders.layout import Layout


class Survey(NamedTuple):
    """One row for each step of some rollouts: where it led, and what it paid."""

    points: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray

    def bounds(
        self, layout: Layout, quantile: float, margin: float
    ) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.quantile(self.points, [quantile, 1 - quantile], axis=0)
        rare = low == high
        low[rare], high[rare] = self.points.min(axis=0)[rare], self.points.max(axis=0)[rare]
        room = margin * (high - low)
        # Of a dimension that never moved, or a discrete one, the space knows better than we do.
        room[(low == high) | layout.listed] = np.inf
        unknown = np.isinf(room) & np.isinf(layout.high - layout.low)
        room[unknown] = np.maximum(abs(low[unknown]), 1.0)
        low, high = np.clip([low - room, high + room], layout.low, layout.high)
        return low, high


def survey(
    env: gym.Env,
    layout: Layout | None,
    steps: int,
    seed: int,
    policy: Callable[[Any], Any] | None = None,
) -> Survey:
    """Play `steps` steps by `policy`, or at random among the legal actions.

    Without a `layout`, the observations are not kept.
    """
    size = layout.size if layout else 0
    found = Survey(np.empty((steps, size)), np.empty(steps), np.empty(steps, bool))
    actions = copy.deepcopy(env.action_space)
    actions.seed(seed + 1)
    observation, info = env.reset(seed=seed)
    for step in range(steps):
        if policy is not None:
            action = policy(observation)
        elif "action_mask" in info:
            action = actions.sample(np.asarray(info["action_mask"], np.int8))
        else:
            action = actions.sample()
        observation, reward, terminated, truncated, info = env.step(action)
        if layout:
            found.points[step] = layout.point(observation)
        found.rewards[step], found.terminated[step] = reward, terminated
        if terminated or truncated:
            observation, info = env.reset()
    if layout and not np.isfinite(found.points).all():
        raise layout.explain(found.points)
    return found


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
    steps, seed = whole_number("steps", steps, 2), whole_number("seed", seed, 0)
    layout = Layout(env.observation_space)
    return survey(env, layout, steps, seed, policy).bounds(layout, quantile, margin)
