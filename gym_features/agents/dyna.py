"""Dyna-Q and Dyna-Q+ (Sutton, 1990; Sutton and Barto, sections 8.2 and 8.3).

After each real step: a Q-learning update, model learning, and then n times

    S, A   <- a random pair that has been seen
    R, S'  <- Model(S, A)
    Q(S, A) <- Q(S, A) + alpha [R + gamma max_a Q(S', a) - Q(S, A)]
"""

from typing import Any, NamedTuple

import numpy as np

from gym_features.agents.linear.approximator import unsigned
from gym_features.agents.linear.learner import Learner, Situation, Step
from gym_features.agents.planning.planner import Planner, PlanningAgent
from gym_features.agents.q_learning import QLearningRule
from gym_features.jit import compiled, kernel
from gym_features.jit.randomness import uniform


@compiled
class DynaRule(NamedTuple):
    direct: QLearningRule
    planner: Planner

    def learn(self, learner: Learner, step: Step) -> int:
        action = self.direct.learn(learner, step)
        self.planner.remember(learner, step)
        if self.plan(learner, self.planner.steps, learner.clock[0].steps + 1):
            action = learner.act(step.next)  # again, by what planning has found
        return action

    def plan(self, learner: Learner, updates: int, now: int) -> int:
        planner, model, q = self.planner, self.planner.model, self.planner.table(learner)
        tally = model.tally[0]
        if updates == 0 or tally.pairs == 0:
            return 0
        bits, seen = unsigned(uniform(learner.stream) * 2**53), unsigned(tally.pairs)
        if planner.bonus or q.masked or (model.by_counts and tally.varied):
            for _ in range(updates):
                bits, number = _next_pick(bits, seen)
                reward, next_state = model.sample(number, learner.stream)
                reward += planner.bonus_for(number, now)
                q.update(model.pairs[number], reward, q.best(next_state))
        else:  # the same loop for a plain deterministic world, without reading any history
            for _ in range(updates):
                bits, number = _next_pick(bits, seen)
                pair = model.pairs[number]
                q.update(pair, pair.reward, q.best_of_all(pair.next_state))
        planner.progress[0].updates += updates
        return updates

    def act(self, learner: Learner, situation: Situation) -> int:
        self.planner.note_mask(situation)
        return learner.act(situation)

    def has_room(self, steps: int) -> bool:
        return self.planner.model.has_room(steps)


@kernel
def _next_pick(bits: np.uint64, count: np.uint64) -> tuple[np.uint64, Any]:
    """A number below `count`, from the top half of Knuth's 64-bit congruential generator.

    The agent's own stream would cost as much as the update, so it only seeds this one, each step.
    """
    bits = bits * unsigned(6364136223846793005) + unsigned(1442695040888963407)
    return bits, (bits >> unsigned(32)) * count >> unsigned(32)


class DynaQ(PlanningAgent, name="dyna-q"):
    """Q-learning, with further updates from a learnt model. With `bonus=`, it is Dyna-Q+.

    With `planning_steps=0` it equals `QLearning`. Traces, if any, apply to the real steps alone.
    See `PlanningAgent` for the arguments.
    """

    @property
    def rule(self) -> DynaRule:  # type: ignore[override]
        return DynaRule(QLearningRule(), self.planner)
