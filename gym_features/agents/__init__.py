"""Agents. Those that need torch are imported at first use."""

from gym_features.agents.exploration import Boltzmann, EpsilonGreedy, RandomNoise
from gym_features.lazy import lazy_exports

__all__ = ["Boltzmann", "EpsilonGreedy", "RandomNoise"]

__getattr__ = lazy_exports(
    __name__,
    {
        "BehaviorCloning": "deep.cloning",
        "CodedPolicy": "deep.coded_policy",
        "DAgger": "deep.dagger",
        "DQN": "deep.dqn",
    },
)
