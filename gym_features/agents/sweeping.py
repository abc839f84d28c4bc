"""Prioritized sweeping (Moore and Atkeson, 1993; Sutton and Barto, section 8.4).

After each real step: model learning, the pair joins a queue by the size of its error, and n times

    S, A   <- the first in the queue
    Q(S, A) <- Q(S, A) + alpha [E(R + gamma max_a Q(S', a)) - Q(S, A)]
    each pair that leads to S joins the queue, if its error is now over a threshold
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from gym_features.agents.planning.model_file import checked_column
from gym_features.agents.planning.planner import (
    MAX_PLANNING_STEPS,
    Planner,
    PlanningAgent,
    StateTable,
)
from gym_features.agents.planning.priority_queue import new_queue
from gym_features.agents.rules import Derived, Learner, Step, kernel, setting
from gym_features.checks import number, whole_number
from gym_features.envs.compiled.simulation import NO_LIMIT


@kernel
def prioritized_sweeping(agent: Learner, t: Step) -> int:
    planner, now = agent.planner, agent.steps + 1
    measure(agent, planner.remember(agent, t), now)
    if planner.bonus:  # which grows while nothing happens to its pair, so look at some others
        for _ in range(planner.steps):
            measure(agent, int(agent.random() * planner.model.tally[0].pairs), now)
    sweep(agent, planner.steps, now)
    return agent.act(t.next)


@kernel
def sweep(agent: Learner, updates: int, now: int) -> int:
    planner, queue, q = agent.planner, agent.queue, agent.planner.table(agent)
    made = 0
    while made < updates and queue.top_priority() > agent.threshold:
        number = queue.pop()
        pair, error = planner.model.pairs[number], expected_error(planner, q, number, now)
        state = pair.weight // len(q.actions)
        before = q.best(state)
        q.correct(pair, error)
        queue.entries[number].error = (1 - q.step_size) * error
        pass_back(agent, state, q.gamma * (q.best(state) - before))
        made += 1
    planner.updates[0] += made
    return made


@kernel
def pass_back(agent: Learner, state: int, change: float) -> None:
    """Add to the error of each pair that leads to `state` its share of a change there.

    That gives the error which `measure` would, without a sum over all of the pair's outcomes.
    """
    model, queue = agent.planner.model, agent.queue
    link, offset = model.entrances[state].link_pair, model.entrances[state].link_offset
    while link:
        number = link - 1
        share = model.probability(number, offset)
        if share:
            queue.set_error(number, queue.entries[number].error + share * change, agent.threshold)
        outcome = model.outcome(model.histories[number], offset)
        link, offset = outcome.link_pair, outcome.link_offset


@kernel
def measure(agent: Learner, number: int, now: int) -> None:
    error = expected_error(agent.planner, agent.planner.table(agent), number, now)
    agent.queue.set_error(number, error, agent.threshold)


@kernel
def expected_error(planner: Planner, q: StateTable, number: int, now: int) -> float:
    """The pair's TD error, averaged over its outcomes."""
    model = planner.model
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


class PrioritizedSweeping(PlanningAgent, name="prioritized-sweeping"):
    """Plans backwards from where values have changed. Takes the arguments of `PlanningAgent`, and:

    Args:
        learning_rate: Updates average over the outcomes, so 1 is right in a random world too.
        planning_steps: The most updates after each real step. There is no direct update.
        threshold: A pair whose error is smaller than this is not updated.
    """

    learning_rate: float = 1.0
    planning_steps: int = setting(10, whole_number, 1, MAX_PLANNING_STEPS, compiled=False)
    threshold: float = setting(1e-8, number, 0)

    queue = Derived(lambda agent: agent._queue)
    rule, planning = staticmethod(prioritized_sweeping), staticmethod(sweep)

    usual_settings: ClassVar[Mapping[str, Any]] = {
        "steps": 500_000,
        "planning_steps": 5,
        "threshold": 0.0,
        "exploration": {"epsilon": 0.2},
        "initial_value": "optimistic",
    }

    def set_up(self) -> None:
        super().set_up()
        self._set_queue(np.zeros(0), np.zeros(0, bool))

    def plan(self, updates: int) -> Self:
        """Sweep for so many updates, or until no pair's error is over the threshold."""
        remaining = whole_number("updates", updates, 0, NO_LIMIT)
        while remaining:
            before = self.planning_updates
            self.call(_measure_all)  # the settings or the weights may have been changed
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

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().restore(arrays)
        count = self._model.tally["pairs"][0]
        errors = checked_column(arrays, "pair_error", count)
        self._set_queue(errors, checked_column(arrays, "pair_waiting", count, 0, 1))

    def _set_queue(self, errors: np.ndarray, waiting: np.ndarray) -> None:
        self._queue = new_queue(len(self._model.pairs), errors, waiting)


def _measure_all(agent: Learner) -> None:
    for pair in range(agent.planner.model.tally[0].pairs):
        measure(agent, pair, agent.steps)
