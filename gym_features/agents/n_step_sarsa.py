"""n-step SARSA (Sutton and Barto, sections 7.2 and 10.2).

G = R1 + gamma R2 + ... + gamma^(n-1) Rn + gamma^n Q(Sn, An)
w <- w + alpha [G - Q(S0, A0)] x(S0, A0)

At an episode's end, the steps that still wait get the shorter returns that are left.
"""

from gym_features.agents.rules import ControlAgent, Learner, Memory, Step, Table, setting
from gym_features.checks import whole_number


class NStepSarsa(ControlAgent, name="n-step-sarsa"):
    """SARSA that waits for several rewards before it updates a value.

    Args:
        n_steps: How many rewards a return sums before it uses an estimated value.
    """

    n_steps: int = setting(8, whole_number, 1, 2**62)

    q = Table()
    memory = Memory()

    @staticmethod
    def rule(agent: Learner, t: Step) -> int:
        q, memory = agent.q, agent.memory
        next_action = agent.next_action(t)
        memory.push(t)
        while memory.length >= (1 if t.ended else agent.n_steps):
            target = q.value(t.next, next_action)
            for later in range(memory.length - 1, -1, -1):
                target = memory.step(later).reward + agent.gamma * target
            first = memory.pop()
            error = target - q.value(first.features, first.action)
            q.add(first.features, first.action, agent.step_size * error)
        return next_action
