"""Judging a policy on fresh, seeded episodes."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.agents.linear.single_path import find_simulation
from gym_features.agents.playing.player import blank_scores, compiled_player
from gym_features.checks import whole_number
from gym_features.experiments.stage import Stage
from gym_features.experiments.statistics import estimate

MAX_EPISODES = 10**7


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Each episode's undiscounted return and length, and whether it terminated or was cut off."""

    returns: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def std(self) -> float:
        return float(self.returns.std())

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the mean."""
        _, low, high = estimate(self.returns)
        return float(low), float(high)

    def __float__(self) -> float:
        return self.mean

    def __repr__(self) -> str:
        if len(self.returns) == 1:
            return f"Return {self.mean:.5g} in 1 episode"
        low, high = self.interval
        return (
            f"Mean return {self.mean:.5g} (95% interval {low:.5g} to {high:.5g}) "
            f"over {len(self.returns):,} episodes"
        )


def evaluate(
    agent: Any,
    env: gym.Env | str | None = None,
    episodes: int = 100,
    seed: int = 0,
    *,
    deterministic: bool = True,
    max_steps: int | None = None,
    compiled: bool = True,
) -> Evaluation:
    """Play `episodes` without learning, with action masks passed on.

    Args:
        agent: Anything with SB3's `predict`, or a function from observation to action.
        env: One environment or its id. A raw one gets the agent's coding. By default, its own.
        max_steps: Cuts an episode off. Left out, the environment's time limit, or else 10,000.
        compiled: False forces the Gym path, which gives the same result more slowly.
    """
    episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
    with Stage(agent, env, seed, deterministic, max_steps) as stage:
        if compiled and stage.is_stock and (simulation := find_simulation(stage.env, agent.coder)):
            stage.reset()
            rules = (stage.max_steps, stage.deterministic, stage.first_state)
            with compiled_player(stage.agent, simulation, *rules) as play:
                scores = play(episodes, int(seed))
        else:
            scores = blank_scores(episodes)
            for episode in range(episodes):
                scores[episode] = stage.play()
    return Evaluation(*(scores[name].copy() for name in ("total_reward", "length", "terminated")))
