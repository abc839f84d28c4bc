"""Semi-gradient TD(lambda), with true online traces (Sutton and Barto, sections 9.3 and 12.5).

delta = R + gamma V(S') - V(S)

With lambda = 0:   w <- w + alpha rho delta x

Otherwise:         z <- rho (gamma lambda z + (1 - alpha rho gamma lambda z.x) x)
                   w <- w + alpha (delta + drift) z - alpha rho drift x

x is the feature vector of S, rho is pi(A | S) / b(A | S), and drift is how far V(S) has moved since
the last step. With accumulating or replacing traces, z gains x in the plain way, and drift is 0.
"""

from gym_features.agents.rules import Learner, PredictionAgent, Step, Table, Traced, Traces


class LinearTD(Traced, PredictionAgent, name="linear-td"):
    """Learns the state values of a fixed policy: TD(0) at `trace_decay=0`, Monte Carlo at 1."""

    v = Table(per_action=False)
    traces = Traces(per_action=False, adds=1)

    @staticmethod
    def rule(agent: Learner, t: Step) -> None:
        v, z, alpha = agent.v, agent.traces, agent.step_size
        value, next_value = v.value(t.features), v.value(t.next)
        error = t.reward + agent.gamma * next_value - value
        if agent.trace_decay == 0:
            v.add(t.features, alpha * t.ratio * error)
        else:
            drift = z.drift(value, next_value)
            z.scale(t.ratio)
            z.mark(t.features, 0, alpha, t.ratio)
            z.sweep(v, alpha * (error + drift))
            v.add(t.features, -alpha * t.ratio * drift)
