"""Agents. Those that need torch are imported at first use."""

from gym_features.agents.dyna import DynaQ
from gym_features.agents.exploration import Boltzmann, EpsilonGreedy, RandomNoise
from gym_features.agents.linear_td import LinearTD
from gym_features.agents.q_learning import QLearning
from gym_features.agents.sarsa import ExpectedSarsa, Sarsa
from gym_features.agents.sweeping import PrioritizedSweeping
from gym_features.lazy import lazy_exports

__all__ = [
    "Boltzmann",
    "DynaQ",
    "EpsilonGreedy",
    "ExpectedSarsa",
    "LinearTD",
    "PrioritizedSweeping",
    "QLearning",
    "RandomNoise",
    "Sarsa",
]

# `dir` leaves these out, as tools would get each name in it, and fail without torch.
__getattr__, _ = lazy_exports(
    __name__,
    {
        "BehaviorCloning": "deep.imitation.cloning",
        "CodedPolicy": "deep.coded_policy",
        "DAgger": "deep.imitation.dagger",
        "DQN": "deep.dqn",
        "Demonstrations": "demonstrations.data",
        "ExpertPolicy": "deep.imitation.expert_policy",
        "StateExpert": "demonstrations.experts",
        "record_demonstrations": "demonstrations.data",
    },
)
