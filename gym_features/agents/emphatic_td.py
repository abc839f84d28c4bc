"""Emphatic TD(lambda) (Sutton, Mahmood and White, 2016; Sutton and Barto, 11.8 and 12.11).

delta = R + gamma V(S') - V(S)
F <- gamma rho_before F + 1
M = lambda + (1 - lambda) F
z <- rho (gamma lambda z + M x)
w <- w + alpha delta z
"""

from gym_features.agents.rules import (
    Learner,
    PerEpisode,
    PredictionAgent,
    Step,
    Table,
    Traced,
    Traces,
    fixed,
)


class EmphaticTD(Traced, PredictionAgent, name="emphatic-td"):
    """TD that stays stable off-policy, by stressing the states that `policy` would have reached.

    The emphasis M grows along an episode, on-policy to 1 / (1 - gamma), so its rate is small.
    """

    learning_rate: float = 0.002
    trace = fixed("accumulating")

    v = Table(per_action=False)
    traces = Traces(per_action=False, adds=1)
    carried = PerEpisode()  # gamma rho F, from the step before

    @staticmethod
    def rule(agent: Learner, t: Step) -> None:
        v, z = agent.v, agent.traces
        error = t.reward + agent.gamma * v.value(t.next) - v.value(t.features)
        followon = agent.carried + 1
        z.add(t.features, amount=agent.trace_decay + (1 - agent.trace_decay) * followon)
        z.scale(t.ratio)
        z.sweep(v, agent.step_size * error)
        agent.carried = agent.gamma * t.ratio * followon

    family = "emphatic-td"
