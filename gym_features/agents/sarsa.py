"""SARSA and Expected SARSA (Sutton and Barto, sections 6.4, 6.6 and 12.7).

Q(S, A) <- Q(S, A) + alpha [R + gamma Q(S', A') - Q(S, A)]
Q(S, A) <- Q(S, A) + alpha [R + gamma sum_a pi(a | S') Q(S', a) - Q(S, A)]
"""

from typing import NamedTuple

from gym_features.agents.linear.control import ControlAgent
from gym_features.agents.linear.learner import Learner, Situation, Step
from gym_features.jit import compiled


@compiled
class SarsaRule(NamedTuple):
    def act(self, learner: Learner, situation: Situation) -> int:
        return learner.act(situation)

    def learn(self, learner: Learner, step: Step) -> int:
        next_action = learner.act(step.next)
        if step.next_action >= 0:
            next_action = step.next_action
        next_value = 0.0 if step.terminated else step.next.action_values[next_action]
        learner.update(step, step.action, next_value)
        return next_action


@compiled
class ExpectedSarsaRule(NamedTuple):
    def act(self, learner: Learner, situation: Situation) -> int:
        return learner.act(situation)

    def learn(self, learner: Learner, step: Step) -> int:
        next_action = learner.act(step.next)
        values, now = step.next.action_values, learner.clock[0].steps
        expected = learner.explorer.expected_value(values, now, learner.stream)
        learner.update(step, step.action, 0.0 if step.terminated else expected)
        return next_action


class Sarsa(ControlAgent, name="sarsa"):
    """On-policy control: learns the values of the policy that it follows, exploration included.

    See `ControlAgent` for the arguments.
    """

    rule = SarsaRule()
    default_trace_decay = 0.9


class ExpectedSarsa(ControlAgent, name="expected-sarsa"):
    """SARSA that averages over its next action instead of sampling it.

    See `ControlAgent` for the arguments.
    """

    rule = ExpectedSarsaRule()
    default_trace_decay = 0.9
