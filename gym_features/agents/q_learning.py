"""Q-learning, and Watkins's Q(lambda) (Watkins, 1989; Sutton and Barto, sections 6.5 and 12.10).

delta = R + gamma max_a Q(S', a) - Q(S, A)

With lambda = 0:   w <- w + alpha delta x

Otherwise:         z <- gamma lambda z + (1 - alpha gamma lambda z.x) x
                   w <- w + alpha (delta + drift) z - alpha drift x

x is the feature vector of (S, A), and drift is how far Q(S, A) has moved since the last step. With
accumulating or replacing traces, z gains x in the plain way, and drift is 0.
An exploratory action first sets z to 0: what follows it says nothing about the greedy steps before.
"""

from gym_features.agents.rules import ControlAgent, Learner, Step, Table, Traced, Traces, largest


class QLearning(Traced, ControlAgent, name="q-learning"):
    """Off-policy control: learns the greedy policy's values, however it explores."""

    q = Table()
    traces = Traces(adds=1)

    @staticmethod
    def rule(agent: Learner, t: Step) -> int:
        q, z, alpha = agent.q, agent.traces, agent.step_size
        value, next_value = q.value(t.features, t.action), largest(agent.evaluate(t.next))
        error = t.reward + agent.gamma * next_value - value
        if agent.trace_decay == 0:
            q.add(t.features, t.action, alpha * error)
            rows, next_rows = t.features.rows, t.next.rows
            if len(rows) == len(next_rows) == 1 and rows[0] != next_rows[0]:
                return agent.choose(t)  # in a table, the values of S' have not moved
        else:
            if t.features.action_values[t.action] < largest(t.features.action_values):
                z.clear()
            drift = z.drift(value, next_value)
            z.mark(t.features, t.action, alpha)
            z.sweep(q, alpha * (error + drift))
            q.add(t.features, t.action, -alpha * drift)
        return agent.next_action(t)
