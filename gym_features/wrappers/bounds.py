"""Bounds that a space leaves out: measured for observations, and given for actions."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gym_features.checks import float_array, number, plain, whole_number
from gym_features.coders.layout import Layout
from gym_features.wrappers.boundary import reset_env, step_env
from gym_features.wrappers.masks import MaskReader


class BoundedActions(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Narrows a Box of actions to `low` and `high`: one number each, or one for each dimension."""

    def __init__(self, env: gym.Env, low: Any, high: Any) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, low=plain(low), high=plain(high))
        gym.Wrapper.__init__(self, env)
        space: Any = env.action_space
        if not isinstance(space, gym.spaces.Box):
            raise ValueError(f"action_bounds are for a Box of actions, not for {space}.")
        low, high = float_array("action_bounds", low), float_array("action_bounds", high)
        if not {low.shape, high.shape} <= {(), space.shape}:
            raise ValueError(f"Each of the action_bounds is one number, or of shape {space.shape}.")
        low, high = np.maximum(low, space.low), np.minimum(high, space.high)
        if (low >= high).any():
            raise ValueError(f"The action_bounds leave no range of actions within {space}.")
        kind = space.dtype
        self.action_space = gym.spaces.Box(low.astype(kind), high.astype(kind), dtype=kind)


class Survey(NamedTuple):
    """One row for each step of some rollouts: where it led, and what it paid."""

    points: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray

    def bounds(
        self,
        least: np.ndarray,
        most: np.ndarray,
        listed: np.ndarray,
        quantile: float,
        margin: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The range of the points, with a margin, and between `least` and `most`."""
        low, high = np.quantile(self.points, [quantile, 1 - quantile], axis=0)
        rare = low == high
        low[rare], high[rare] = self.points.min(axis=0)[rare], self.points.max(axis=0)[rare]
        room = margin * (high - low)
        # Of a dimension that never moved, or a discrete one, the space knows better than we do.
        room[(low == high) | listed] = np.inf
        unknown = np.isinf(room) & np.isinf(most - least)
        room[unknown] = np.maximum(abs(low[unknown]), 1.0)
        low, high = np.clip([low - room, high + room], least, most)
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
    actions, masks = copy.deepcopy(env.action_space), MaskReader(env)
    actions.seed(seed + 1)
    observation, info = reset_env(env, seed=seed)
    for step in range(steps):
        if policy is not None:
            action = policy(observation)
        elif (mask := masks.read(info)) is not None:
            action = masks.sample(mask, actions.np_random)
        else:
            action = actions.sample()
        observation, reward, terminated, truncated, info = step_env(env, action)
        if layout:
            found.points[step] = layout.point(observation)
        found.rewards[step], found.terminated[step] = reward, terminated
        if terminated or truncated:
            observation, info = reset_env(env)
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
        policy: A function from observation to action. By default, actions are random.
        quantile: The share of observations that is ignored at each end, as outliers.
        margin: How much of the measured range is added at each end.
    """
    quantile, margin = number("quantile", quantile, 0, 0.49), number("margin", margin, 0)
    steps, seed = whole_number("steps", steps, 2), whole_number("seed", seed, 0)
    layout = Layout(env.observation_space)
    found = survey(env, layout, steps, seed, policy)
    return found.bounds(layout.low, layout.high, layout.listed, quantile, margin)
