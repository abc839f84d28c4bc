"""Actor-critic with a softmax policy and eligibility traces (Sutton and Barto, section 13.5).

pi(a | S) is in proportion to exp(theta . x(S, a)), and V(S) = w . x(S).

delta = R + gamma V(S') - V(S)
z_w     <- gamma lambda z_w + x(S)                    w     <- w + beta delta z_w
z_theta <- gamma lambda z_theta + grad ln pi(A | S)   theta <- theta + alpha delta z_theta

The book also weighs the gradient by gamma^t, under which a long episode soon stops teaching.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from gym_features.agents.exploration import Boltzmann
from gym_features.agents.rules import (
    ControlAgent,
    Learner,
    State,
    Step,
    Table,
    Traced,
    Traces,
    fixed,
    setting,
)
from gym_features.checks import positive


class ActorCritic(Traced, ControlAgent, name="actor-critic"):
    """Learns a random policy, whose preferences are what `weights` and `q_values` hold.

    Args:
        learning_rate: The actor's step size, alpha.
        critic_learning_rate: The critic's step size, beta.
    """

    learning_rate: float = 0.02
    critic_learning_rate: float = setting(0.1, positive)
    trace_decay: float = 0.8
    trace = fixed("accumulating")
    exploration = fixed(Boltzmann(1.0))

    preferences, traces = Table(at_zero=True), Traces()
    v, critic_traces = Table(per_action=False), Traces(per_action=False, adds=1)

    @staticmethod
    def rule(agent: Learner, t: Step) -> None:
        error = t.reward + agent.gamma * agent.v.value(t.next) - agent.v.value(t.features)
        agent.critic_traces.add(t.features)
        for action, chance in enumerate(agent.probabilities(t.features)):
            agent.traces.add(t.features, action, (action == t.action) - chance)
        agent.critic_traces.sweep(agent.v, agent.step_size_of(agent.critic_learning_rate) * error)
        agent.traces.sweep(agent.preferences, agent.step_size * error)

    @staticmethod
    def state_value(agent: Learner, state: State) -> float:
        return agent.v.value(state)

    def value(self, observation: Any) -> Any:
        """The critic's value of one emitted observation, or of each in a batch."""
        return self.state_values(observation)

    family = "actor-critic"
    usual_settings: ClassVar[Mapping[str, Any]] = {"steps": 500_000}
