"""Sensible settings for a task that nobody has tuned for, from its spaces and random rollouts."""

import itertools
import math
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.coders.layout import Layout, is_codable
from gym_features.wrappers.bounds import Survey, survey
from gym_features.wrappers.coding import chosen_space

_SURVEY_STEPS = 5000
_SETTLING = 1000
_GAMMA = 0.99
_MAX_TABLE = 2**20
_MAX_JOINT_DIMENSIONS = 4
_MAX_GROUPS = 64


class Untuned:
    """Chooses settings for `env`. It plays there only if the spaces do not say enough."""

    def __init__(self, env: gym.Env) -> None:
        self.env = env
        space = env.observation_space
        self.keys = None
        if isinstance(space, gym.spaces.Dict) and not is_codable(space):
            self.keys = [key for key, part in space.items() if is_codable(part)] or None

    @cached_property
    def layout(self) -> Layout:
        return Layout(chosen_space(self.env.observation_space, self.keys))

    @cached_property
    def survey(self) -> Survey:
        return survey(self.env, self.layout, _SURVEY_STEPS, seed=0)

    @cached_property
    def is_table(self) -> bool:
        layout = self.layout
        small = np.log2(layout.high - layout.low + 1).sum() <= math.log2(_MAX_TABLE)
        return bool(layout.listed.all() and small and not self.keys)

    @cached_property
    def is_hashed_table(self) -> bool:
        """Whether the many whole numbers in an observation take few combinations, as in a grid."""
        layout = self.layout
        if self.is_table or not layout.whole.all() or layout.size <= _MAX_JOINT_DIMENSIONS:
            return False
        bounded = (layout.high - layout.low < 2**31).all()
        return bool(bounded and len(np.unique(self.survey.points, axis=0)) < _SURVEY_STEPS / 2)

    def agent(self) -> str:
        return "q-learning" if self.is_table else "sarsa"

    def coder(self, family: str) -> str:
        if family == "imitation":
            return "none"
        if self.is_table:
            flat = isinstance(self.env.observation_space, gym.spaces.Discrete)
            return "one-hot" if family == "dqn" and not flat else "none"
        return "aggregation" if family == "planning" and not self.is_hashed_table else "tiles"

    def steps(self, family: str) -> int:
        return {"dqn": 50_000, "imitation": 20_000, "planning": 100_000}.get(family, 500_000)

    def coder_settings(self, family: str, coder: str, given: dict[str, Any]) -> dict[str, Any]:
        """Those that the user's own, `given`, leave open."""
        if coder == "none" or given.get("keys"):
            return {}
        settings: dict[str, Any] = {"keys": self.keys} if self.keys else {}
        if coder == "one-hot" or "edges" in given:
            return settings
        if coder == "tiles" and self.is_hashed_table and not given.keys() & {"tiles", "offsets"}:
            counts = self.layout.high - self.layout.low + 1
            return settings | {"tilings": 1, "tiles": counts.astype(int), "hash_size": _MAX_TABLE}
        if not ({"low", "high"} & given.keys() or self.layout.listed.all()):
            settings["low"], settings["high"] = self._bounds()
        if coder == "tiles" and not given.keys() & {"groups", "offsets"}:
            settings |= self._tilings(family)
        return settings

    def agent_settings(self, family: str, agent: str) -> dict[str, Any]:
        if family == "dqn":
            return {"final_learning_rate": 0.0}
        if family not in ("td", "planning"):
            return {}
        settings: dict[str, Any] = {
            "gamma": _GAMMA,
            "initial_value": self._optimistic_value(),
            "learning_rate": 0.2,
            "final_learning_rate": 0.0,
            "exploration": {"epsilon": 0.1, "end": 0.0, "fraction": 0.8},
        }
        if agent == "q-learning" and self.is_table:
            settings |= {"learning_rate": 0.05, "exploration": {"epsilon": 0.2}}
        elif family == "td" and self.is_hashed_table:
            # Each of its many states wears off its own optimism, which must therefore be slight.
            settings |= {"gamma": 0.9, "learning_rate": 0.5, "trace_decay": 0.5}
            settings["initial_value"] /= 10
        elif family == "td":
            settings |= {"trace_decay": 0.9, "trace_tolerance": 0.01}
        return settings

    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The space's own, except where random play keeps to a small part of them."""
        layout = self.layout
        low, high = self.survey.bounds(quantile=0.02, margin=0.1)
        # Random play can miss much of a range. Only in many dimensions is that risk worth taking.
        slack = 10 if layout.size <= _MAX_JOINT_DIMENSIONS else 3
        loose = slack * (high - low) < layout.high - layout.low
        return np.where(loose, low, layout.low), np.where(loose, high, layout.high)

    def _tilings(self, family: str) -> dict[str, Any]:
        size = self.layout.size
        if size <= _MAX_JOINT_DIMENSIONS:
            return {"tilings": 16 if family == "td" else 8}
        # A joint tiling of many dimensions shares too little, so tile every few of them together.
        width = next((k for k in (3, 2) if math.comb(size, k) <= _MAX_GROUPS), 1)
        groups = list(itertools.combinations(range(size), width))
        return {"groups": groups, "tilings": 2 if width > 1 else 4, "tiles": 6}

    def _optimistic_value(self) -> float:
        """Somewhat above what random play suggests, so that untried actions get tried."""
        # A wrapper that normalizes rewards needs the first steps to settle.
        rewards, terminated = self.survey.rewards[_SETTLING:], self.survey.terminated[_SETTLING:]
        running = rewards[~terminated] if not terminated.all() else np.zeros(1)
        level = (max(running.mean(), 0) + running.std()) / (1 - _GAMMA)
        prize = rewards[terminated].max(initial=0) if rewards.any() else 1.0
        return float(f"{max(level, prize):.3g}")


def dqn_policy(env: gym.Env) -> str:
    space = env.observation_space
    if isinstance(space, gym.spaces.Dict):
        return "MultiInputPolicy"
    is_image = isinstance(space, gym.spaces.Box) and len(space.shape) == 3
    return "MlpPolicy" if is_image else "CodedPolicy"
