"""Q-learning (Watkins, 1989; Sutton and Barto, sections 6.5 and 12.10).

Q(S, A) <- Q(S, A) + alpha [R + gamma max_a Q(S', a) - Q(S, A)]
"""

from typing import NamedTuple

from gym_features.agents.linear.choosing import largest
from gym_features.agents.linear.control import ControlAgent
from gym_features.agents.linear.learner import Learner, Situation, Step
from gym_features.jit import compiled, kernel


@kernel
def q_update(learner: Learner, step: Step) -> None:
    learner.evaluate(step.next)
    best = 0.0 if step.terminated else largest(step.next.action_values)
    learner.update(step, step.action, best)


@compiled
class QLearningRule(NamedTuple):
    def act(self, learner: Learner, situation: Situation) -> int:
        return learner.act(situation)

    def learn(self, learner: Learner, step: Step) -> int:
        # Watkins: what follows an exploratory action says nothing about the greedy steps before it.
        values_when_chosen = step.next.action_values
        if step.traces.tally[0].count and values_when_chosen[step.action] < largest(
            values_when_chosen
        ):
            step.traces.clear()
        q_update(learner, step)
        return learner.act(step.next) if _may_have_moved(step) else learner.choose(step.next)


@kernel
def _may_have_moved(step: Step) -> bool:
    """Whether the update can have reached the values of S'. In a table it seldom does."""
    rows, next_rows = step.features.rows, step.next.features.rows
    apart = len(rows) == len(next_rows) == 1 and rows[0] != next_rows[0]
    return not apart or step.traces.tally[0].count > 0


class QLearning(ControlAgent, name="q-learning"):
    """Off-policy control: learns the greedy policy's values, however it explores.

    With `trace_decay` above 0 it is Watkins's Q(lambda). See `ControlAgent` for the arguments.
    """

    rule = QLearningRule()
