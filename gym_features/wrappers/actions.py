"""A finite menu of actions, for agents that need a Discrete action space."""

import itertools
import math
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.checks import plain, whole_number
from gym_features.coders.scaling import Ranges
from gym_features.wrappers.boundary import reset_env
from gym_features.wrappers.coding import check_single
from gym_features.wrappers.masks import KEY, MaskFormat, MaskReader
from gym_features.wrappers.stack import is_vector

MAX_ACTIONS = 4096


class DiscreteActions(gym.ActionWrapper, gym.utils.RecordConstructorArgs):
    """Turns a Box, MultiDiscrete or MultiBinary action space into a Discrete one.

    The actions are all combinations of each dimension's levels, numbered row-major. Action masks
    of the space beneath become masks of this menu.

    Args:
        levels: How many evenly spaced values a continuous dimension takes, both bounds included:
            one number, or one for each dimension. A whole-number dimension takes all its values.

    Example:
        >>> DiscreteActions(gym.make("Pendulum-v1"), levels=5).actions.ravel()
        array([-2., -1.,  0.,  1.,  2.], dtype=float32)
    """

    def __init__(self, env: gym.Env, levels: Any = 3) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, levels=plain(levels))
        check_single(self, env)
        gym.ActionWrapper.__init__(self, env)
        self.levels, self.raw_actions = plain(levels), env.action_space
        self.actions = action_menu(env.action_space, levels)
        self.action_space = gym.spaces.Discrete(len(self.actions))
        self._masks = MenuMasks(env, self.actions)
        if self._masks.method:
            self.action_masks = self._masks.offered

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        observation, info = reset_env(self.env, seed=seed, options=options)
        return observation, self._masks.converted(info) if KEY in info else info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(self.action(action))
        info = self._masks.converted(info) if info and KEY in info else info
        return observation, reward, terminated, truncated, info

    def action(self, action: Any) -> Any:
        if not 0 <= action < len(self.actions):
            raise ValueError(f"The action must be from 0 to {len(self.actions) - 1}, not {action}.")
        return self.actions[action].copy()


class MenuMasks(MaskReader):
    """Turns the masks of an environment, single or vector, into those of a menu of its actions."""

    def __init__(self, env: Any, menu: np.ndarray) -> None:
        super().__init__(env)
        self._menu, self._is_vector = menu, is_vector(env)

    def offered(self) -> np.ndarray:
        """What the environment's `action_masks()` says of the menu."""
        masks: Any = self.method() if self.method else None
        return np.array([*map(self._of_menu, masks)]) if self._is_vector else self._of_menu(masks)

    def converted(self, info: Any) -> Any:
        """`info`, with any masks in it as those of the menu."""
        if not isinstance(info, dict):  # a vector's list of infos
            return [self._converted(each, False) for each in info]
        return self._converted(info, self._is_vector)

    def _converted(self, info: dict[str, Any], is_batch: bool) -> dict[str, Any]:
        if self._is_vector and "final_info" in info:
            info = {**info, "final_info": self._converted(info["final_info"], is_batch)}
        if (masks := info.get(KEY)) is None or not self.width:
            return info
        masks = np.array([*map(self._of_menu, masks)]) if is_batch else self._of_menu(masks)
        return {**info, KEY: masks}

    def _of_menu(self, mask: Any) -> np.ndarray:
        return menu_mask(self, self._menu, mask)


def menu_mask(masks: MaskFormat, menu: np.ndarray, mask: Any) -> np.ndarray:
    """The mask of a menu, from one of the space that the menu was made from."""
    if mask is None:
        return np.ones(len(menu), np.int8)
    is_flat = isinstance(mask, list | tuple | np.ndarray) and all(map(np.isscalar, mask[:1]))
    if not masks.width or (is_flat and len(mask) == len(menu) != masks.width):
        return np.asarray(mask)  # it was written for the menu
    return masks.allows(masks.row(mask), menu).view(np.int8)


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
