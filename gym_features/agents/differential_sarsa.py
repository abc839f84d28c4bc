"""Differential SARSA, for tasks that never end (Sutton and Barto, section 10.3).

delta = R - average + Q(S', A') - Q(S, A)
average <- average + beta delta
w <- w + alpha delta x(S, A)
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from gym_features.agents.rules import ControlAgent, Learner, Number, Step, Table, fixed, setting
from gym_features.checks import number


class DifferentialSarsa(ControlAgent, name="differential-sarsa"):
    """Seeks the most reward per step, with no discount. `average_reward` is its estimate of that.

    Args:
        average_reward_rate: The step size of the estimate `average_reward`, beta.
    """

    learning_rate: float = 0.02
    gamma = fixed(1.0)
    average_reward_rate: float = setting(0.002, number, 0, 1)

    q = Table()
    average_reward = Number(0.0)

    @staticmethod
    def rule(agent: Learner, t: Step) -> int:
        next_action = agent.next_action(t)
        next_value = agent.q.value(t.next, next_action)
        error = t.reward - agent.average_reward + next_value - agent.q.value(t.features, t.action)
        agent.average_reward += agent.average_reward_rate * error
        agent.q.add(t.features, t.action, agent.step_size * error)
        return next_action

    family = "average-reward"
    usual_settings: ClassVar[Mapping[str, Any]] = {
        "steps": 500_000,
        "learning_rate": 0.1,
        "final_learning_rate": 0.0,
        "exploration": {"epsilon": 0.1, "end": 0.0, "fraction": 0.8},
    }
