"""TD with gradient correction: TDC, and GTD(lambda) (Sutton and Barto, sections 11.7 and 12.11).

delta = R + gamma V(S') - V(S)
z <- rho (gamma lambda z + x)
w <- w + alpha [delta z - gamma (1 - lambda) (z . h) x']
h <- h + beta [delta z - rho (x . h) x]
"""

from gym_features.agents.rules import (
    Learner,
    PredictionAgent,
    Step,
    Table,
    Traced,
    Traces,
    fixed,
    setting,
)
from gym_features.checks import positive


class GradientTD(Traced, PredictionAgent, name="gradient-td"):
    """TD that stays stable off-policy. The second vector, h, is `correction`.

    Args:
        correction_learning_rate: The step size of the second vector, beta.
    """

    learning_rate: float = 0.01
    correction_learning_rate: float = setting(0.02, positive)
    trace = fixed("accumulating")

    v = Table(per_action=False)
    correction = Table(per_action=False, at_zero=True)
    traces = Traces(per_action=False, adds=1)

    @staticmethod
    def rule(agent: Learner, t: Step) -> None:
        v, h, z = agent.v, agent.correction, agent.traces
        alpha, beta = agent.step_size, agent.step_size_of(agent.correction_learning_rate)
        error = t.reward + agent.gamma * v.value(t.next) - v.value(t.features)
        expected = h.value(t.features)
        z.add(t.features)
        z.scale(t.ratio)
        v.add(t.next, -alpha * agent.gamma * (1 - agent.trace_decay) * z.dot(h))
        z.add_to(v, alpha * error)
        z.sweep(h, beta * error)
        h.add(t.features, -beta * t.ratio * expected)

    family = "gradient-td"
