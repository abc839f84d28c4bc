"""Expected SARSA(lambda), with true online traces (Sutton and Barto, sections 6.6 and 12.7).

delta = R + gamma sum_a pi(a | S') Q(S', a) - Q(S, A)

With lambda = 0:   w <- w + alpha delta x

Otherwise:         z <- gamma lambda z + (1 - alpha gamma lambda z.x) x
                   w <- w + alpha (delta + drift) z - alpha drift x

x is the feature vector of (S, A), and drift is how far Q(S, A) has moved since the last step. With
accumulating or replacing traces, z gains x in the plain way, and drift is 0.
"""

from gym_features.agents.rules import ControlAgent, Learner, Step, Table, Traced, Traces


class ExpectedSarsa(Traced, ControlAgent, name="expected-sarsa"):
    """SARSA that averages over its next action instead of sampling it."""

    trace_decay: float = 0.9

    q = Table()
    traces = Traces(adds=1)

    @staticmethod
    def rule(agent: Learner, t: Step) -> int:
        q, z, alpha = agent.q, agent.traces, agent.step_size
        next_values, next_action = agent.evaluate(t.next), agent.choose(t)
        value, next_value = q.value(t.features, t.action), agent.expected_value(next_values)
        error = t.reward + agent.gamma * next_value - value
        if agent.trace_decay == 0:
            q.add(t.features, t.action, alpha * error)
        else:
            drift = z.drift(value, next_value)
            z.mark(t.features, t.action, alpha)
            z.sweep(q, alpha * (error + drift))
            q.add(t.features, t.action, -alpha * drift)
        return next_action
