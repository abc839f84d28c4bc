"""Sensible settings for a task that nobody has tuned for, from its spaces and random rollouts."""

import itertools
import math
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.coders.layout import Layout
from gym_features.coders.spaces import numeric_parts
from gym_features.coders.tiles import default_tiles
from gym_features.wrappers.bounds import Survey, survey
from gym_features.wrappers.stack import find_coder

_RECORDERS = ("Monitor", "RecordEpisodeStatistics", "RecordVideo", "RenderCollection")
_SURVEY_STEPS = 5000
_SETTLING = 1000
_GAMMA = 0.99
_MAX_TABLE = 2**20
_MAX_JOINT_DIMENSIONS = 4
_MAX_SURVEYED_DIMENSIONS = 2048
_GROUPS = 64
_USUAL_WEIGHTS, _MAX_WEIGHTS = 2**22, 2**25


class Untuned:
    """Chooses settings for `env`. It plays there only if the spaces do not say enough."""

    def __init__(self, env: gym.Env) -> None:
        self.env = env
        self._space = numeric_parts(env.observation_space)
        self.is_coded = find_coder(env) is not None
        self.keys = None if self._space is env.observation_space else list(self._space)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self._space)

    @cached_property
    def survey(self) -> Survey:
        env: Any = self.env
        while is_recorder(env):  # these steps are no part of the training
            env = env.env
        # Of a large observation, such as a feature vector, only the rewards are of use.
        layout = self.layout if self.layout.size <= _MAX_SURVEYED_DIMENSIONS else None
        return survey(env, layout, _SURVEY_STEPS, seed=0)

    @cached_property
    def is_table(self) -> bool:
        layout = self.layout
        small = np.log2(layout.high - layout.low + 1).sum() <= math.log2(_MAX_TABLE)
        return bool(layout.listed.all() and small and not (self.keys or self.is_coded))

    @cached_property
    def is_hashed_table(self) -> bool:
        """Whether the many whole numbers in an observation take few combinations, as in a grid."""
        layout = self.layout
        is_middling = _MAX_JOINT_DIMENSIONS < layout.size <= _MAX_SURVEYED_DIMENSIONS
        if self.is_table or self.is_coded or not is_middling:
            return False
        bounded = (layout.whole & (layout.high - layout.low < 2**31)).all()
        return bool(bounded and len(np.unique(self.survey.points, axis=0)) < _SURVEY_STEPS / 2)

    def agent(self, coder: str | None, given: dict[str, Any]) -> str:
        wants_td = coder not in (None, "none") or given.keys() & {"trace_decay", "features"}
        # A counted model needs no step size, which no fixed one would suit in every table.
        return "prioritized-sweeping" if self.is_table and not wants_td else "sarsa"

    def coder(self, family: str) -> str:
        if family == "imitation":
            return "none"
        if self.is_table:
            flat = isinstance(self.env.observation_space, gym.spaces.Discrete)
            return "one-hot" if family == "dqn" and not flat else "none"
        return "aggregation" if family == "planning" and not self.is_hashed_table else "tiles"

    def steps(self, family: str) -> int:
        return {"dqn": 50_000, "imitation": 20_000}.get(family, 500_000)

    def coder_settings(
        self, family: str, coder: str, actions: int, given: dict[str, Any]
    ) -> dict[str, Any]:
        """Those that the user's own, `given`, leave open."""
        if coder == "none" or given.get("keys"):
            return {}
        settings: dict[str, Any] = {"keys": self.keys} if self.keys else {}
        if coder == "one-hot" or "edges" in given:
            return settings
        if self.layout.size > _MAX_SURVEYED_DIMENSIONS:
            raise ValueError(
                f"The observation has {self.layout.size:,} numbers, and a coding can be chosen for "
                f"at most {_MAX_SURVEYED_DIMENSIONS:,}. Compute the few that matter in a wrapper, "
                "or train a network on them as they are: --agent dqn --coder none."
            )
        if coder == "tiles" and self.is_hashed_table and not given.keys() & {"tiles", "offsets"}:
            counts = self.layout.high - self.layout.low + 1
            slots = min(_MAX_TABLE, _MAX_WEIGHTS // actions)
            return settings | {"tilings": 1, "tiles": counts.astype(int), "hash_size": slots}
        if not ({"low", "high"} & given.keys() or self.layout.listed.all()):
            settings["low"], settings["high"] = self._bounds()
        if coder == "coarse" and family == "td" and not given.keys() & {"centers", "radius"}:
            settings["fields"] = 1024
        if coder == "tiles" and not given.keys() & {"groups", "offsets"}:
            settings |= self._tilings(family)
            if family == "td" and "low" in settings and not given.keys() & {"tiles", "periodic"}:
                settings |= self._tiled_further(settings, actions)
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
        if agent == "prioritized-sweeping":
            scale = float(abs(self.survey.rewards).mean()) or 1e-3
            settings |= {"learning_rate": 1.0, "final_learning_rate": None}
            settings |= {"planning_steps": 5, "threshold": float(f"{scale / 1000:.1g}")}
        if self.is_table and (agent == "q-learning" or family == "planning"):
            settings["exploration"] = {"epsilon": 0.2}  # these are off-policy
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
        low, high = self.survey.bounds(layout, quantile=0.02, margin=0.1)
        # Random play can miss much of a range. Only in many dimensions is that risk worth taking.
        slack = 10 if layout.size <= _MAX_JOINT_DIMENSIONS else 3
        loose = slack * (high - low) < layout.high - layout.low
        return np.where(loose, low, layout.low), np.where(loose, high, layout.high)

    def _tilings(self, family: str) -> dict[str, Any]:
        size = self.layout.size
        if size <= _MAX_JOINT_DIMENSIONS:
            return {"tilings": 16 if family == "td" else 8}
        # A joint tiling of many dimensions shares too little, so tile them in threes.
        return {"groups": _triples(size), "tilings": 2}

    def _tiled_further(self, settings: dict[str, Any], actions: int) -> dict[str, Any]:
        """Tiles of the same width over up to three times the range: good play goes further."""
        layout, tilings = self.layout, settings["tilings"]
        low, high = settings["low"], settings["high"]
        groups, span = settings.get("groups", [range(layout.size)]), high - low
        low, high = np.clip([low - span, high + span], layout.low, layout.high)
        growth = np.divide(high - low, span, out=np.ones(layout.size), where=span > 0)
        tiles = np.round(default_tiles(max(map(len, groups))) * growth)
        tiles = np.minimum(tiles, np.where(layout.whole, np.floor(high - low) + 1, np.inf))
        features = tilings * sum(np.prod(tiles[list(group)] + 1) for group in groups)
        # Most of these tiles are never met, so they can share weights.
        room = max(_USUAL_WEIGHTS // actions, 1024 * tilings * len(groups))
        room = min(room, _MAX_WEIGHTS // actions)
        hashing = {"hash_size": room} if features > room else {}
        return {"low": low, "high": high, "tiles": tiles.astype(int), **hashing}

    def _optimistic_value(self) -> float:
        """Somewhat above what random play suggests, so that untried actions get tried."""
        # A wrapper that normalizes rewards needs the first steps to settle.
        rewards, terminated = self.survey.rewards[_SETTLING:], self.survey.terminated[_SETTLING:]
        running = rewards[~terminated] if not terminated.all() else np.zeros(1)
        # Where most steps cost little, as idling does, 0 would give no reason to look further.
        hope = min(max(running.mean(), 0), np.quantile(running, 0.75)) + running.std()
        if usual := np.median(abs(running)):  # rare large penalties are no ground for hope
            hope = min(hope, running.max() + usual)
        prize = rewards[terminated].max(initial=0) if rewards.any() else 1.0
        return float(f"{max(hope / (1 - _GAMMA), prize):.3g}")


def is_recorder(wrapper: Any) -> bool:
    return type(wrapper).__name__ in _RECORDERS


def _triples(size: int) -> list[tuple[int, ...]]:
    """Every three of so many dimensions or, where those are too many, a fair sample."""
    if math.comb(size, 3) <= _GROUPS:
        return list(itertools.combinations(range(size), 3))
    rng = np.random.default_rng(0)
    groups: set[tuple[int, ...]] = set()
    while len(groups) < _GROUPS:
        dealt = np.resize(rng.permutation(size), (math.ceil(size / 3), 3))
        groups.update(map(tuple, np.sort(dealt).tolist()))
    return sorted(groups)


def dqn_policy(env: gym.Env) -> str:
    space = env.observation_space
    if isinstance(space, gym.spaces.Dict):
        return "MultiInputPolicy"
    is_image = isinstance(space, gym.spaces.Box) and len(space.shape) == 3
    return "MlpPolicy" if is_image else "CodedPolicy"
