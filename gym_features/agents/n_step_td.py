"""n-step TD prediction (Sutton and Barto, sections 7.1, 7.4 and 9.4).

G = R1 + gamma R2 + ... + gamma^(n-1) Rn + gamma^n V(Sn)
w <- w + alpha [G - V(S0)] x(S0)

Off-policy, each step's return is G = rho (R + gamma G') + (1 - rho) V(S), which is the same when
rho is 1. At an episode's end, the steps that still wait get the shorter returns that are left.
"""

from gym_features.agents.rules import Learner, Memory, PredictionAgent, Step, Table, setting
from gym_features.checks import whole_number


class NStepTD(PredictionAgent, name="n-step-td"):
    """TD that waits for several rewards before it updates a value.

    Args:
        n_steps: How many rewards a return sums before it uses an estimated value.
    """

    n_steps: int = setting(4, whole_number, 1, 2**62)

    v = Table(per_action=False)
    memory = Memory()

    @staticmethod
    def rule(agent: Learner, t: Step) -> None:
        v, memory = agent.v, agent.memory
        memory.push(t)
        while memory.length >= (1 if t.ended else agent.n_steps):
            target = v.value(t.next)
            for later in range(memory.length - 1, -1, -1):
                step = memory.step(later)
                target = step.reward + agent.gamma * target
                if step.ratio != 1:
                    target = step.ratio * target + (1 - step.ratio) * v.value(step.features)
            first = memory.pop()
            v.add(first.features, agent.step_size * (target - v.value(first.features)))
