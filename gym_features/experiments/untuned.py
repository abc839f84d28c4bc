"""Settings for an agent that needs a coding, on a task that nobody has tuned for."""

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

USUAL_STEPS = 100_000
# In a short run DQN trains more often than by default, or it would make too few updates.
_SHORT_FOR_DQN, _FEWEST_TRAININGS = 48_000, 1500
_LONGEST_SURVEY = 5000
_TRUSTED_SURVEY = 1000  # a shorter one does not overrule the bounds that a space declares
_MAX_TABLE = 2**20
_MAX_JOINT_DIMENSIONS, _MAX_DIMENSIONS = 4, 2048
_GROUPS = 64
_LARGEST_STATE = 32
# Where unlike states look alike, a model misleads. Returns under much exploration do not.
_FOR_VIEWS = {
    "steps": USUAL_STEPS,
    "gamma": 0.9,
    "learning_rate": 0.5,
    "trace_decay": 0.5,
    "exploration": {"epsilon": 0.3, "end": 0.0, "fraction": 0.8},
}
_USUAL_WEIGHTS, _MAX_WEIGHTS = 2**22, 2**25


class Untuned:
    """Chooses settings for `env`. Where its spaces do not say enough, it plays there at random.

    Args:
        budget: The steps of the whole run, of which the survey takes at most a tenth.
        surveys: Those made in `env` so far, by their length.

    Attributes:
        steps_taken: The length of the survey, once it has been needed.
    """

    def __init__(
        self, env: gym.Env, budget: int | None = None, surveys: dict[int, Survey] | None = None
    ) -> None:
        self.env, self.surveys, self.steps_taken = env, {} if surveys is None else surveys, 0
        self._budget = budget or USUAL_STEPS
        self._space = numeric_parts(env.observation_space)
        self.is_coded = find_coder(env) is not None
        self._keys = None if self._space is env.observation_space else list(self._space)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self._space)

    @property
    def survey(self) -> Survey:
        steps = self.steps_taken = min(self._budget // 10, _LONGEST_SURVEY)
        if steps not in self.surveys:
            # Of a large observation, such as a feature vector, only the rewards are of use.
            layout = self.layout if self.layout.size <= _MAX_DIMENSIONS else None
            self.surveys[steps] = survey(self.env, layout, steps, seed=0)
        return self.surveys[steps]

    @cached_property
    def is_table(self) -> bool:
        """Whether every state can have a row of its own."""
        small = self._log_states <= math.log2(_MAX_TABLE)
        return bool(self.layout.listed.all() and small and not (self._keys or self.is_coded))

    @cached_property
    def states_recur(self) -> bool:
        """Whether the observations are whole numbers, in few enough combinations to count each."""
        layout = self.layout
        countable = (layout.whole & (layout.high - layout.low < 2**31)).all()
        if self.is_coded or not countable or layout.size > _MAX_DIMENSIONS:
            return False
        if isinstance(self._space, gym.spaces.Discrete) or 2**self._log_states <= self._budget / 10:
            return True
        points = self.survey.points
        return len(np.unique(points, axis=0)) < len(points) / 2

    @property
    def is_view(self) -> bool:
        """Whether an observation is a small picture, which seldom shows all of the state."""
        return self.layout.size > _LARGEST_STATE and self.states_recur

    def agent_settings(self, kind: Any, coder: Any) -> dict[str, Any]:
        """The usual ones of the agent's class. `coder` is the one given, or None."""
        usual = dict(kind.usual_settings)
        if kind.family == "dqn" and self._budget < _SHORT_FOR_DQN:
            interval = max(self._budget // _FEWEST_TRAININGS, 2)
            return usual | {"train_freq": interval, "target_update_interval": 2 * interval}
        if usual.get("trace_decay") and coder is None and self.is_view:
            # Each of its many states wears off its own optimism, which must therefore be slight.
            return usual | _FOR_VIEWS | {"initial_value": self.optimistic_value(0.9, 1.0) / 10}
        return usual

    def coder(self, kind: Any) -> str:
        if kind.needs == "nothing":
            return "none"
        if self.is_table:
            flat = isinstance(self._space, gym.spaces.Discrete)
            return "one-hot" if kind.is_network and not flat else "none"
        if kind.is_network and isinstance(self._space, gym.spaces.Box) and self.layout.size > 2:
            return "none"  # a network scales raw readings itself; tiles help it only in a plane
        return "aggregation" if kind.needs == "table" and not self.states_recur else "tiles"

    def coder_settings(
        self, kind: Any, coder: Any, actions: int, given: dict[str, Any], measured: bool
    ) -> dict[str, Any]:
        """Those that `given` leaves open. Unless `measured`, only those that the agent needs."""
        if coder == "none" or given.get("keys"):
            return {}
        settings: dict[str, Any] = {"keys": self._keys} if self._keys else {}
        layout = self.layout
        shapes_tiles = given.keys() & {"tiles", "groups", "offsets", "periodic", "low", "high"}
        if coder == "tiles" and not (self.is_table or shapes_tiles) and self.states_recur:
            counts = (layout.high - layout.low + 1).astype(int)
            slots = min(_MAX_TABLE, _MAX_WEIGHTS // actions)
            hashing = {"hash_size": slots} if self._log_states > 16 else {}
            return settings | {"tilings": 1, "tiles": counts, **hashing}
        if coder == "one-hot" or not measured:
            return settings
        if layout.size > _MAX_DIMENSIONS:
            raise ValueError(
                f"The observation has {layout.size:,} numbers, and a coding can be chosen for at "
                f"most {_MAX_DIMENSIONS:,}. Compute the few that matter in a wrapper, or train a "
                "network on them as they are: --agent dqn --coder none."
            )
        placed = given.keys() & {"low", "high", "edges", "periodic"} or layout.listed.all()
        if not placed and len(self.survey.points):
            settings["low"], settings["high"] = self._bounds()
        if coder == "coarse" and not (kind.is_network or "radius" in given):
            settings["fields"] = 1024
        if coder == "tiles" and not given.keys() & {"groups", "offsets"}:
            settings["tilings"] = 8 if kind.is_network else 16
            if layout.size > _MAX_JOINT_DIMENSIONS:  # a joint tiling would share too little
                settings |= {"groups": _triples(layout.size), "tilings": 2}
            if "low" in settings and kind.controls and not (kind.is_network or shapes_tiles):
                settings |= self._tiled_further(settings, actions)
        return settings

    def optimistic_value(self, gamma: float, unrewarded: float = 1e-6) -> float:
        """Above what random play suggests, so that untried actions get tried.

        Args:
            unrewarded: For a survey without rewards. Until one is found, any amount explores alike.
        """
        # A wrapper that normalizes rewards needs the first steps to settle.
        settled = slice(len(self.survey.rewards) // 5, None)
        rewards, terminated = self.survey.rewards[settled], self.survey.terminated[settled]
        if not rewards.any():
            return unrewarded
        running = rewards[~terminated] if not terminated.all() else np.zeros(1)
        common, best = np.quantile(running, 0.75), running.max()
        hope = min(max(running.mean(), 0), common) + running.std()
        # Where the best reward comes easily, as by idling, it gives no reason to look further.
        is_easy = best - common <= running.std() / 4
        beyond = (np.median(abs(running)) or np.inf) if is_easy else 0
        hope = min(hope, best + beyond) / max(1 - gamma, 0.01)
        return float(f"{max(hope, rewards[terminated].max(initial=0)):.3g}")

    @cached_property
    def _log_states(self) -> float:
        return min(np.log2(self.layout.high - self.layout.low + 1).sum(), 64)

    @cached_property
    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The space's bounds, without those that the environment was seen to pass."""
        layout, points = self.layout, self.survey.points
        slack = 1e-3 * np.ptp(points, axis=0)
        low = np.where(points.min(axis=0) < layout.low - slack, -np.inf, layout.low)
        return low, np.where(points.max(axis=0) > layout.high + slack, np.inf, layout.high)

    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The space's own, except where random play keeps to a small part of them."""
        least, most = self._limits
        low, high = self.survey.bounds(least, most, self.layout.listed, quantile=0.02, margin=0.1)
        # Random play can miss much of a range. Only in many dimensions is that risk worth taking.
        loose = (10 if len(low) <= _MAX_JOINT_DIMENSIONS else 3) * (high - low) < most - least
        loose &= np.isinf(most - least) | (len(self.survey.points) >= _TRUSTED_SURVEY)
        return np.where(loose, low, least), np.where(loose, high, most)

    def _tiled_further(self, settings: dict[str, Any], actions: int) -> dict[str, Any]:
        """Tiles of the same width far beyond what random play met, since good play goes further."""
        layout, tilings = self.layout, settings["tilings"]
        low, high = settings["low"], settings["high"]
        groups, span = settings.get("groups", [range(layout.size)]), high - low
        low, high = np.clip([low - 100 * span, high + 100 * span], *self._limits)
        growth = np.divide(high - low, span, out=np.ones(layout.size), where=span > 0)
        tiles = np.round(default_tiles(max(map(len, groups))) * growth)
        tiles = np.minimum(tiles, np.where(layout.whole, np.floor(high - low) + 1, np.inf))
        features = tilings * sum(np.prod(tiles[list(group)] + 1) for group in groups)
        # Most of these tiles are never met, so they can share weights.
        room = max(_USUAL_WEIGHTS // actions, 1024 * tilings * len(groups))
        room = min(room, _MAX_WEIGHTS // actions)
        hashing = {"hash_size": room} if features > room else {}
        return {"low": low, "high": high, "tiles": tiles.astype(int), **hashing}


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
