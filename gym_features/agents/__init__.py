"""Agents. Those that need torch are imported at first use."""

from gym_features.agents.actor_critic import ActorCritic
from gym_features.agents.certainty import CertaintyEquivalence
from gym_features.agents.demonstrations.data import Demonstrations
from gym_features.agents.demonstrations.experts import StateExpert
from gym_features.agents.demonstrations.keyboard import Keyboard
from gym_features.agents.demonstrations.recording import record_demonstrations
from gym_features.agents.differential_sarsa import DifferentialSarsa
from gym_features.agents.double_q_learning import DoubleQLearning
from gym_features.agents.dyna import DynaQ
from gym_features.agents.emphatic_td import EmphaticTD
from gym_features.agents.expected_sarsa import ExpectedSarsa
from gym_features.agents.exploration import Boltzmann, EpsilonGreedy, RandomNoise
from gym_features.agents.gradient_td import GradientTD
from gym_features.agents.imitation.cloning import BehaviorCloning
from gym_features.agents.imitation.dagger import DAgger
from gym_features.agents.linear.values import Diverged
from gym_features.agents.linear_td import LinearTD
from gym_features.agents.lstd import LSTD
from gym_features.agents.n_step_sarsa import NStepSarsa
from gym_features.agents.n_step_td import NStepTD
from gym_features.agents.q_learning import QLearning
from gym_features.agents.replay_q import ReplayQ
from gym_features.agents.sarsa import Sarsa
from gym_features.agents.sweeping import PrioritizedSweeping
from gym_features.lazy import lazy_exports

__all__ = [
    "LSTD",
    "ActorCritic",
    "BehaviorCloning",
    "Boltzmann",
    "CertaintyEquivalence",
    "DAgger",
    "Demonstrations",
    "DifferentialSarsa",
    "Diverged",
    "DoubleQLearning",
    "DynaQ",
    "EmphaticTD",
    "EpsilonGreedy",
    "ExpectedSarsa",
    "GradientTD",
    "Keyboard",
    "LinearTD",
    "NStepSarsa",
    "NStepTD",
    "PrioritizedSweeping",
    "QLearning",
    "RandomNoise",
    "ReplayQ",
    "Sarsa",
    "StateExpert",
    "record_demonstrations",
]

# `dir` leaves these out, as tools would get each name in it, and fail without torch.
__getattr__, _ = lazy_exports(
    __name__,
    {
        "CodedPolicy": "deep.dqn.coded_policy",
        "DQN": "deep.dqn.model",
        "ExpertPolicy": "deep.imitation.expert_policy",
    },
)
