"""Prioritized sweeping (Moore and Atkeson, 1993; Sutton and Barto, section 8.4).

After each real step: model learning, the pair joins a queue by the size of its error, and n times

    S, A   <- the first in the queue
    Q(S, A) <- Q(S, A) + alpha [E(R + gamma max_a Q(S', a)) - Q(S, A)]
    each pair that leads to S joins the queue, if its error is now over a threshold
"""

from typing import Any, NamedTuple, Self

import numpy as np

from gym_features.agents.linear.learner import Learner, Situation, Step
from gym_features.agents.linear.setting import Setting
from gym_features.agents.linear.stepping import Stepper
from gym_features.agents.planning.model_file import checked_column
from gym_features.agents.planning.planner import MAX_PLANNING_STEPS, Planner, PlanningAgent, Table
from gym_features.agents.planning.priority_queue import ErrorQueue, new_queue
from gym_features.checks import number, whole_number
from gym_features.envs.compiled.simulation import NO_LIMIT
from gym_features.jit import compiled
from gym_features.jit.randomness import below


@compiled
class SweepingRule(NamedTuple):
    planner: Planner
    queue: ErrorQueue
    threshold: float

    def learn(self, learner: Learner, step: Step) -> int:
        planner, now = self.planner, learner.clock[0].steps + 1
        number = planner.remember(learner, step)
        q = planner.table(learner)
        self.measure(q, number, now)
        if planner.bonus:  # which grows while nothing happens to its pair, so look at some others
            for _ in range(planner.steps):
                self.measure(q, below(learner.stream, planner.model.tally[0].pairs), now)
        self.plan(learner, planner.steps, now)
        return learner.act(step.next)

    def plan(self, learner: Learner, updates: int, now: int) -> int:
        planner, queue, q = self.planner, self.queue, self.planner.table(learner)
        made = 0
        while made < updates and queue.top_priority() > self.threshold:
            number = queue.pop()
            pair, error = planner.model.pairs[number], self.error(q, number, now)
            state = pair.weight // len(q.actions)
            before = q.best(state)
            q.correct(pair, error)
            queue.entries[number].error = (1 - q.step_size) * error
            self.pass_back(state, q.gamma * (q.best(state) - before))
            made += 1
        planner.progress[0].updates += made
        return made

    def pass_back(self, state: int, change: float) -> None:
        """Add to the error of each pair that leads to `state` its share of a change there.

        That gives the error which `measure` would, without a sum over all of the pair's outcomes.
        """
        model, queue = self.planner.model, self.queue
        link, offset = model.entrances[state].link_pair, model.entrances[state].link_offset
        while link:
            number = link - 1
            share = model.probability(number, offset)
            if share:
                error = queue.entries[number].error + share * change
                queue.set_error(number, error, self.threshold)
            outcome = model.outcome(model.histories[number], offset)
            link, offset = outcome.link_pair, outcome.link_offset

    def measure(self, q: Table, number: int, now: int) -> None:
        self.queue.set_error(number, self.error(q, number, now), self.threshold)

    def error(self, q: Table, number: int, now: int) -> float:
        """The pair's TD error, averaged over its outcomes."""
        planner, model = self.planner, self.planner.model
        pair, history, target = model.pairs[number], model.histories[number], 0.0
        if model.is_random(number):
            for offset in range(history.width):
                outcome = model.outcome(history, offset)
                future = q.gamma * q.best(outcome.next_state)
                target += model.times_seen(history, offset) * (outcome.reward + future)
            target /= model.tries(history)
        else:
            target = pair.reward + q.gamma * q.best(pair.next_state)
        return q.error(pair, target + planner.bonus_for(number, now))

    def act(self, learner: Learner, situation: Situation) -> int:
        self.planner.note_mask(situation)
        return learner.act(situation)

    def has_room(self, steps: int) -> bool:
        return self.planner.model.has_room(steps)


def _no_traces(name: str, value: Any) -> float:
    if number(name, value):
        raise ValueError(f"{name} must be 0: PrioritizedSweeping makes all updates from its model.")
    return 0.0


class PrioritizedSweeping(PlanningAgent, name="prioritized-sweeping"):
    """Plans backwards from where values have changed. Takes the arguments of `PlanningAgent`, and:

    Args:
        learning_rate: Updates average over the outcomes, so 1 is right in a random world too.
        planning_steps: The most updates after each real step. There is no direct update.
        threshold: Theta. A smaller error than this is left alone.
    """

    planning_steps = Setting(whole_number, 1, MAX_PLANNING_STEPS)
    threshold = Setting(number, 0)
    trace_decay = Setting(_no_traces)

    def __init__(
        self,
        env: Any,
        learning_rate: float = 1.0,
        *arguments: Any,
        threshold: float = 1e-8,
        **settings: Any,
    ) -> None:
        super().__init__(env, learning_rate, *arguments, **settings)
        self.threshold = threshold
        self._set_queue(np.zeros(0), np.zeros(0, bool))

    @property
    def rule(self) -> SweepingRule:  # type: ignore[override]
        return SweepingRule(self.planner, self._queue, self.threshold)

    def plan(self, updates: int) -> Self:
        """Sweep for so many updates, or until no pair's error is over the threshold."""
        remaining = whole_number("updates", updates, 0, NO_LIMIT)
        while remaining:
            before = self.planning_updates
            self.call(_measure_all, ())  # the settings or the weights may have been changed
            made = super().plan(remaining).planning_updates - before
            remaining = remaining - made if made else 0
        return self

    def make_room(self) -> None:
        super().make_room()
        if len(self._queue.entries) < len(self._model.pairs):
            self._set_queue(self._queue.entries["error"], self._queue.entries["place"] > 0)

    def state(self) -> dict[str, np.ndarray]:
        entries = self._queue.entries[: self._model.tally["pairs"][0]]
        queue = {"pair_error": entries["error"], "pair_waiting": entries["place"] > 0}
        return {**super().state(), **queue}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        super().restore(arrays)
        count = self._model.tally["pairs"][0]
        errors = checked_column(arrays, "pair_error", count)
        self._set_queue(errors, checked_column(arrays, "pair_waiting", count, 0, 1))

    def _set_queue(self, errors: np.ndarray, waiting: np.ndarray) -> None:
        self._queue = new_queue(len(self._model.pairs), errors, waiting)


def _measure_all(stepper: Stepper) -> None:
    rule, learner = stepper.rule, stepper.learner
    for pair in range(rule.planner.model.tally[0].pairs):
        rule.measure(rule.planner.table(learner), pair, learner.clock[0].steps)
