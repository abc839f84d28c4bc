"""Least-squares TD(lambda) (Boyan, 2002; Sutton and Barto, section 9.8).

z <- rho (gamma lambda z + x)
A <- A + z (x - gamma x')^T
b <- b + R z

The weights solve (A + epsilon I) w = b. They are worked out only when they are asked for.
"""

import numpy as np

from gym_features.agents.rules import (
    Agent,
    Learner,
    PredictionAgent,
    Step,
    Stored,
    Table,
    Traced,
    Traces,
    fixed,
    setting,
)
from gym_features.checks import positive
from gym_features.coders.base import check_feature_count


class LSTD(Traced, PredictionAgent, name="lstd"):
    """The weights that TD would settle on, given all its steps so far. It has no learning rate.

    Args:
        regularization: Added to the matrix's diagonal, to keep rare features' weights near 0.
    """

    regularization: float = setting(0.01, positive, compiled=False)

    v = Table(per_action=False)
    A = Stored(lambda agent: _square(agent))
    b = Stored(lambda agent: np.zeros(agent.coder.n_features))
    traces = Traces(per_action=False, adds=1)

    @staticmethod
    def rule(agent: Learner, t: Step) -> None:
        z = agent.traces
        z.add(t.features)
        z.scale(t.ratio)
        for entry, strength in enumerate(z.non_zero.values):
            weight = z.non_zero.rows[entry]
            row = agent.A[weight]
            for active, x in enumerate(t.features.values):
                row[t.features.rows[active]] += strength * x
            for active, x in enumerate(t.next.values):
                row[t.next.rows[active]] -= strength * agent.gamma * x
            agent.b[weight] += strength * t.reward
        z.fade()

    def settle(self) -> None:
        self.v = np.linalg.solve(self.A + self.regularization * np.eye(len(self.b)), self.b)

    learning_rate, final_learning_rate, learning_rate_steps = fixed(1.0), fixed(None), fixed(None)
    initial_value, trace = fixed(0.0), fixed("accumulating")


def _square(agent: Agent) -> np.ndarray:
    size = agent.coder.n_features
    check_feature_count(size**2, "LSTD's matrix", "Use fewer features, or LinearTD.", 2**26)
    return np.zeros((size, size))
