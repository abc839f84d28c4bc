"""What the agents that plan with a learnt model share (Sutton and Barto, chapter 8)."""

import math
from collections.abc import Sized
from typing import Any, NamedTuple, Self

import numpy as np

from gym_features.agents.linear.approximator import unsigned
from gym_features.agents.linear.control import ControlAgent
from gym_features.agents.linear.learner import Diverged, Learner, Situation, Step
from gym_features.agents.linear.setting import Setting
from gym_features.agents.linear.stepping import Stepper
from gym_features.agents.planning.model import TERMINAL, Model, new_model, with_room
from gym_features.agents.planning.model_file import (
    checked_column,
    model_columns,
    model_from_columns,
    model_table,
)
from gym_features.checks import number, one_of, whole_number
from gym_features.envs.compiled.simulation import NO_LIMIT
from gym_features.jit import Record, compiled, records

MAX_PLANNING_STEPS = 10**6
_FAR_BEYOND_ANY_RETURN = 1e100
# `plan` comes up for Ctrl-C this often. It is fixed, since it decides the random numbers.
_STRETCH = 2**16


@compiled
class Table(NamedTuple):
    """The agent's action values as planning uses them: by state, with no features in between."""

    values: np.ndarray  # flat
    actions: Sized
    blocked: np.ndarray
    masked: bool
    gamma: float
    step_size: float

    def update(self, pair: Record, reward: float, next_value: float) -> None:
        self.correct(pair, self.error(pair, reward + self.gamma * next_value))

    def best(self, state: int) -> float:
        """max_a Q(state, a), over the actions that were last seen to be legal there."""
        if not self.masked or state == TERMINAL:
            return self.best_of_all(state)
        row, best = unsigned(state), -np.inf
        for action in range(len(self.actions)):
            value = self.values[row * unsigned(len(self.actions)) + unsigned(action)]
            value = -np.inf if self.blocked[row, action] else value
            best = value if value > best else best
        return best if best > -np.inf else 0.0

    def best_of_all(self, state: int) -> float:
        if state == TERMINAL:
            return 0.0
        first = unsigned(state * len(self.actions))
        best = self.values[first]
        for action in range(1, len(self.actions)):
            value = self.values[first + unsigned(action)]
            best = value if value > best else best
        return best

    def error(self, pair: Record, target: float) -> float:
        error = target - self.values[pair.weight]
        if not abs(error) < _FAR_BEYOND_ANY_RETURN:
            raise Diverged
        return error

    def correct(self, pair: Record, error: float) -> None:
        self.values[pair.weight] += self.step_size * error


@compiled
class Planner(NamedTuple):
    """A model, and how much to plan with it."""

    model: Model
    steps: int
    bonus: float
    progress: np.ndarray  # one record: the updates planned, and whether a mask has been seen

    def remember(self, learner: Learner, step: Step) -> int:
        """Model learning: take in a real step, and give its pair's number."""
        model, state = self.model, step.features.rows[0]
        number = model.pair_for(state, step.action)
        next_state = TERMINAL if step.terminated else step.next.features.rows[0]
        model.record(number, step.reward, next_state, learner.clock[0].steps + 1)
        self.note_mask(step.next)
        if self.bonus:  # Dyna-Q+ also plans with the actions that it has never tried here
            for action in range(len(learner.actions)):
                if not learner.blocked[state, action]:
                    model.pair_for(state, action)
        return number

    def note_mask(self, situation: Situation) -> None:
        self.progress[0].masked |= len(situation.legal) > 0

    def bonus_for(self, number: int, now: int) -> float:
        """kappa * sqrt(steps since the pair was last tried)"""
        return self.bonus * math.sqrt(now - self.model.histories[number].tried_at)

    def table(self, learner: Learner) -> Table:
        weights, actions = learner.function.weights, learner.actions
        masked, step_size = self.progress[0].masked, learner.step_size.at(learner.clock[0].steps)
        return Table(weights, actions, learner.blocked, masked, learner.gamma, step_size)


class PlanningAgent(ControlAgent):
    """Learns a table model, and plans with it. Takes the arguments of `ControlAgent`, and:

    Args:
        env: One with a finite observation space, or under `gf.StateAggregation`.
        planning_steps: The planning updates after each real step.
        bonus: Dyna-Q+'s kappa. In planning, a pair pays `bonus * sqrt(steps since it was tried)`
            more, and an action that was never tried counts as staying put for no reward.
        model: "counts" expects each outcome as often as it was seen, which is right in a random
            world. "last" expects the last one again, which follows a changing world. Left out, it
            is "last" if there is a bonus, and otherwise "counts".
    """

    family = "planning"
    needs = "table"

    planning_steps = Setting(whole_number, 0, MAX_PLANNING_STEPS)
    bonus = Setting(number, 0)
    model = Setting(one_of, ("counts", "last"))

    def __init__(
        self,
        env: Any,
        *arguments: Any,
        planning_steps: int = 10,
        bonus: float = 0.0,
        model: str | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(env, *arguments, **settings)
        self.planning_steps, self.bonus = planning_steps, bonus
        self.model = ("last" if self.bonus else "counts") if model is None else model
        self._model = new_model(self.coder.n_features, self.n_actions)
        self._progress = records(1, updates=int, masked=bool)

    @property
    def planning_updates(self) -> int:
        """How many updates have been made from the model."""
        return self._progress.item()[0]

    @property
    def P(self) -> dict[int, dict[int, list[tuple]]]:
        """A copy of the model: `P[state][action]` lists (probability, next, reward, terminated).

        It holds the pairs that have been tried. States are rows of `weights`; the end is -1.
        """
        return model_table(self.planner.model, self.first_action)

    def plan(self, updates: int) -> Self:
        """Make up to so many planning updates now, without acting."""
        last = self.planning_updates + whole_number("updates", updates, 0, NO_LIMIT)
        while count := min(_STRETCH, last - self.planning_updates):
            if self.call(_plan, (), count) < count:
                break
        return self

    @property
    def planner(self) -> Planner:
        model = self._model._replace(by_counts=self.model == "counts")
        return Planner(model, self.planning_steps, self.bonus, self._progress)

    def make_room(self) -> None:
        self._model = with_room(self._model, len(self._lanes.episodes))
        super().make_room()

    def state(self) -> dict[str, np.ndarray]:
        updates = self._progress["updates"]
        return {**super().state(), **model_columns(self._model), "planning_updates": updates}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        super().restore(arrays)
        size = self.coder.n_features, self.n_actions
        self._model = model_from_columns(arrays, *size, self.num_timesteps)
        self._progress["updates"] = checked_column(arrays, "planning_updates", 1, 0, NO_LIMIT)
        self._progress["masked"] = self._blocked.any()

    def _outputs(self) -> int:
        if not self.interface.is_table:
            raise ValueError(
                f"{type(self).__name__} learns a table model, so it needs finite states, not the "
                f"features of {self.coder}. Use the raw environment if it is finite, or else:\n"
                "    env = gf.StateAggregation(env, bins=10)"
            )
        return super()._outputs()


def _plan(stepper: Stepper, updates: int) -> int:
    return stepper.rule.plan(stepper.learner, updates, stepper.learner.clock[0].steps)
