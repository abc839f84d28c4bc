"""What a prediction agent should learn: exact values where there is a table, or else rollouts'."""

import copy
import itertools
import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from gym_features.agents.playing.episodes import episode
from gym_features.agents.playing.policies import Policy
from gym_features.experiments.arguments import seeded_globals
from gym_features.experiments.comparison.plan import Judging
from gym_features.wrappers.masks import MaskReader

_LEAST_DISCOUNT = 1e-3  # a rollout ends where later rewards count for less than this


class TrueValues(NamedTuple):
    observations: Any
    values: np.ndarray
    weights: np.ndarray  # which add up to 1

    def error(self, agent: Any) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return math.sqrt(self.weights @ (agent.value(self.observations) - self.values) ** 2)


def true_values(agent: Any, judging: Judging, longest: int) -> TrueValues:
    """Of the agent's policy in its environment. Episodes are cut off after `longest` steps."""
    from gym_features.envs.exact import on_policy_distribution, policy_values, state_observations

    try:
        observations = state_observations(agent.env)
        values = policy_values(agent.env, agent, agent.gamma)
    except ValueError:  # no table describes it
        return _by_rollouts(agent, judging, longest)
    shares = on_policy_distribution(agent.env, agent.behavior_probabilities(observations))
    met = shares > 0
    if not np.isfinite(values[met]).all():
        raise ValueError("The policy may never end, so its values are infinite. Lower gamma.")
    weights = shares[met] if judging.weighting == "visits" else np.ones(met.sum())
    return TrueValues(observations[met], values[met], weights / weights.sum())


def _by_rollouts(agent: Any, judging: Judging, longest: int) -> TrueValues:
    """One state from each of some episodes, which counts in proportion to that one's length."""
    env, gamma, rng = agent.env, agent.gamma, np.random.default_rng(0)
    horizon = math.log(_LEAST_DISCOUNT, gamma or _LEAST_DISCOUNT) if gamma < 1 else longest
    policy, masks = Policy(agent, env, deterministic=False), MaskReader(env)
    observations, values, lengths, actions = [], [], [], []

    def act(*seen: Any) -> Any:
        actions.append(policy.act(*seen))
        return actions[-1]

    for number in range(judging.episodes):
        actions.clear()
        with seeded_globals(number):
            lengths.append(len([*itertools.islice(episode(env, act, masks, number), longest)]))
        resumed, total = _Resumed(env, number, actions[: rng.integers(len(actions))]), 0.0
        for seed in rng.integers(2**31, size=judging.rollouts).tolist():
            with seeded_globals(seed):
                steps = itertools.islice(
                    episode(resumed, policy.act, masks, seed), math.ceil(horizon)
                )
                total += sum(gamma**time * outcome[1] for time, outcome in enumerate(steps))
        observations.append(resumed.start)
        values.append(total / judging.rollouts)
    space = env.observation_space
    empty: Any = create_empty_array(space, len(observations))
    batch = concatenate(space, observations, empty)
    return TrueValues(batch, np.array(values), np.divide(lengths, sum(lengths)))


class _Resumed(gym.Wrapper):
    """Starts where a seed and some actions lead, and has no time limit, as values have none."""

    def __init__(self, env: gym.Env, seed: int, actions: list[Any]) -> None:
        super().__init__(env)
        self._seed, self._actions = seed, actions

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        with seeded_globals(self._seed):
            observation, info = self.env.reset(seed=self._seed)
            for action in self._actions:
                observation, _, _, _, info = self.env.step(action)
        self.unwrapped.np_random = np.random.default_rng(seed)
        self.start = copy.deepcopy(observation)
        return observation, info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, _, info = self.env.step(action)
        return observation, reward, terminated, False, info
