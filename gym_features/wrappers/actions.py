"""A finite menu of actions, for agents that need a Discrete action space."""

import itertools
import math
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.checks import plain, whole_number
from gym_features.coders.scaling import Ranges
from gym_features.wrappers.coding import check_single

MAX_ACTIONS = 4096


class DiscreteActions(gym.ActionWrapper, gym.utils.RecordConstructorArgs):
    """Turns a Box, MultiDiscrete or MultiBinary action space into a Discrete one.

    The actions are all combinations of each dimension's levels, numbered row-major.

    Args:
        levels: How many evenly spaced values a continuous dimension takes, both bounds included:
            one number, or one for each dimension. A whole-number dimension takes all its values.

    Example:
        >>> DiscreteActions(gym.make("Pendulum-v1"), levels=5).actions.ravel()
        array([-2., -1.,  0.,  1.,  2.], dtype=float32)
    """

    def __init__(self, env: gym.Env, levels: Any = 3) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, levels=plain(levels))
        check_single(type(self).__name__, env)
        gym.ActionWrapper.__init__(self, env)
        self.levels, self.raw_actions = plain(levels), env.action_space
        self.actions = action_menu(env.action_space, levels)
        self.action_space = gym.spaces.Discrete(len(self.actions))

    def action(self, action: Any) -> Any:
        if not 0 <= action < len(self.actions):
            raise ValueError(f"The action must be from 0 to {len(self.actions) - 1}, not {action}.")
        return self.actions[action].copy()


def action_menu(space: Any, levels: Any) -> np.ndarray:
    """The actions that `DiscreteActions` offers."""
    if space.shape is None or (ranges := Ranges(space, None, None)).unbounded.any():
        raise ValueError(
            f"DiscreteActions needs a bounded Box, MultiDiscrete or MultiBinary, not {space}."
        )
    layout = ranges.layout
    wanted = [whole_number("levels", n, 2) for n in ranges.per_dimension("levels", levels)]
    counts = [int(n) for n in np.where(np.isfinite(ranges.counts), ranges.counts, wanted)]
    if math.prod(counts) > MAX_ACTIONS:
        raise ValueError(
            f"That makes {math.prod(counts):,} actions, over the limit of {MAX_ACTIONS:,}. "
            "Use fewer levels, or an agent for continuous actions, such as SB3's PPO."
        )
    menu = itertools.product(*map(np.linspace, layout.low, layout.high, counts))
    return np.array(list(menu), space.dtype).reshape(-1, *space.shape)
