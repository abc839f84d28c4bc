"""Double Q-learning (van Hasselt, 2010; Sutton and Barto, section 6.7).

A coin picks which of two tables is Q1. It chooses the next action, and the other values it:

delta = R + gamma Q2(S', argmax_a Q1(S', a)) - Q1(S, A)
w1 <- w1 + alpha delta x(S, A)
"""

from gym_features.agents.rules import ControlAgent, Learner, State, Step, Table


class DoubleQLearning(ControlAgent, name="double-q-learning"):
    """Q-learning without its bias towards high values. It acts by the mean of `a` and `b`."""

    a = Table()
    b = Table()

    @staticmethod
    def rule(agent: Learner, t: Step) -> None:
        q, other = (agent.a, agent.b) if agent.random() < 0.5 else (agent.b, agent.a)
        next_value = other.value(t.next, q.best_action(t.next))
        error = t.reward + agent.gamma * next_value - q.value(t.features, t.action)
        q.add(t.features, t.action, agent.step_size * error)

    @staticmethod
    def action_value(agent: Learner, state: State, action: int) -> float:
        return (agent.a.value(state, action) + agent.b.value(state, action)) / 2
