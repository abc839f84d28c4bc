"""Coders as wrappers for vector environments, in any autoreset mode. This is `gf.vector`."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from gym_features import coders
from gym_features.checks import plain
from gym_features.wrappers.actions import MenuMasks, action_menu
from gym_features.wrappers.coding import constructor, make_coder

if not hasattr(gym.vector, "AutoresetMode"):
    raise ImportError(
        f"gf.vector needs gymnasium 1.1 or later, and this is {gym.__version__}. "
        "Upgrade it, or wrap each member: gym.make_vec(id, wrappers=[gf.TileCoding])."
    )


class Coding(gym.vector.VectorWrapper):
    """Codes a whole batch of observations in one call. All else is as for one environment."""

    coder_class: type[coders.Coder]

    def __init__(self, env: gym.vector.VectorEnv, own: Any = None, /, **settings: Any) -> None:
        super().__init__(env)
        self.coder = make_coder(own or self.coder_class, env.single_observation_space, settings)
        self.raw_observation: Any = None
        self.single_observation_space = self.coder.output_space
        self.observation_space = batch_space(self.coder.output_space, env.num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        observations, info = self.env.reset(seed=seed, options=options)
        self.raw_observation = observations
        return self.coder.encode(observations), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Any]:
        info: Any
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self.raw_observation = observations
        if isinstance(info, list):  # beneath DictInfoToList
            info = [self._with_final_coded(each) for each in info]
        elif "final_obs" in info:
            final = np.full(self.num_envs, None, object)
            for member in np.flatnonzero(info["_final_obs"]):
                final[member] = self.coder.encode(info["final_obs"][member], allow_batch=False)
            info = {**info, "final_obs": final}
        return self.coder.encode(observations), rewards, terminated, truncated, info

    def _with_final_coded(self, info: dict[str, Any]) -> dict[str, Any]:
        if "final_obs" not in info:
            return info
        return {**info, "final_obs": self.coder.encode(info["final_obs"], allow_batch=False)}


class DiscreteActions(gym.vector.VectorActionWrapper):
    """`gf.DiscreteActions` for a vector environment. `menu` holds what the actions stand for."""

    def __init__(self, env: gym.vector.VectorEnv, levels: Any = 3) -> None:
        super().__init__(env)
        self.levels, self.raw_actions = plain(levels), env.single_action_space
        self.menu = action_menu(self.raw_actions, levels)
        self.single_action_space = gym.spaces.Discrete(len(self.menu))
        self.action_space = batch_space(self.single_action_space, env.num_envs)
        self._masks = MenuMasks(env, self.menu)
        if self._masks.method:
            self.action_masks = self._masks.offered

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        observations, info = self.env.reset(seed=seed, options=options)
        return observations, self._masks.converted(info)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Any]:
        observations, rewards, terminated, truncated, info = self.env.step(self.actions(actions))
        return observations, rewards, terminated, truncated, self._masks.converted(info)

    def actions(self, actions: Any) -> Any:
        actions = np.asarray(actions)
        if actions.min() < 0 or actions.max() >= len(self.menu):
            raise ValueError(f"Actions must be from 0 to {len(self.menu) - 1}, not {actions}.")
        return self.menu[actions]


class TileCoding(Coding):
    """`gf.TileCoding` for a vector environment."""

    coder_class = coders.TileCoder
    __init__ = constructor(coders.TileCoder, Coding)


class CoarseCoding(Coding):
    """`gf.CoarseCoding` for a vector environment."""

    coder_class = coders.CoarseCoder
    __init__ = constructor(coders.CoarseCoder, Coding)


class StateAggregation(Coding):
    """`gf.StateAggregation` for a vector environment."""

    coder_class = coders.AggregationCoder
    __init__ = constructor(coders.AggregationCoder, Coding)


class OneHot(Coding):
    """`gf.OneHot` for a vector environment."""

    coder_class = coders.OneHotCoder
    __init__ = constructor(coders.OneHotCoder, Coding)


class RadialBasis(Coding):
    """`gf.RadialBasis` for a vector environment."""

    coder_class = coders.RadialCoder
    __init__ = constructor(coders.RadialCoder, Coding)


class FourierBasis(Coding):
    """`gf.FourierBasis` for a vector environment."""

    coder_class = coders.FourierCoder
    __init__ = constructor(coders.FourierCoder, Coding)


class PolynomialBasis(Coding):
    """`gf.PolynomialBasis` for a vector environment."""

    coder_class = coders.PolynomialCoder
    __init__ = constructor(coders.PolynomialCoder, Coding)


def coded(env: gym.vector.VectorEnv, coder_class: type[coders.Coder], **settings: Any) -> Coding:
    """`env` in the vector wrapper of any coder, a user's own too."""
    for coding in Coding.__subclasses__():
        if coding.coder_class is coder_class:
            return coding(env, **settings)
    return Coding(env, coder_class, **settings)
