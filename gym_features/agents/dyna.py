"""Dyna-Q and Dyna-Q+ (Sutton, 1990; Sutton and Barto, sections 8.2 and 8.3).

After each real step: a Q-learning update, model learning, and then n times

    S, A   <- a random pair that has been seen
    R, S'  <- Model(S, A)
    Q(S, A) <- Q(S, A) + alpha [R + gamma max_a Q(S', a) - Q(S, A)]
"""

from typing import NamedTuple

from gym_features.agents.approximator import unsigned
from gym_features.agents.learner import Learner, Situation, Step
from gym_features.agents.planning import Planner, PlanningAgent, one_hot
from gym_features.agents.q_learning import QLearningRule
from gym_features.jit import compiled
from gym_features.randomness import below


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
        planner, model = self.planner, self.planner.model
        seen, step_size = model.tally[0].pairs, learner.step_size.at(learner.clock[0].steps)
        updates = remaining = updates if seen else 0
        while remaining:
            number = unsigned(below(learner.stream, seen))
            pair = model.pairs[number]
            if planner.is_in_use(pair):
                reward, next_state = model.sample(number, learner.stream)
                reward += planner.bonus_for(pair, now)
                target = reward + learner.gamma * planner.best_value(learner, next_state)
                change = step_size * planner.error(learner, pair, target)
                learner.function.add(one_hot(pair.state), pair.action, change)
                remaining -= 1
        planner.progress[0].updates += updates
        return updates

    def act(self, learner: Learner, situation: Situation) -> int:
        self.planner.note_mask(situation)
        return learner.act(situation)

    def has_room(self, steps: int) -> bool:
        return self.planner.model.has_room(steps)


class DynaQ(PlanningAgent):
    """Q-learning, with further updates from a learnt model. With `bonus=`, it is Dyna-Q+.

    With `planning_steps=0` it equals `QLearning`. Traces, if any, apply to the real steps alone.
    See `PlanningAgent` for the arguments.
    """

    @property
    def rule(self) -> DynaRule:  # type: ignore[override]
        return DynaRule(QLearningRule(), self.planner)
