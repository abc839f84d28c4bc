"""What the agents that plan with a learnt model share (Sutton and Barto, chapter 8)."""

import math
from collections.abc import Mapping, Sized
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gym_features.agents.linear.values import unsigned
from gym_features.agents.planning.model import TERMINAL, Model, new_model, with_room
from gym_features.agents.planning.model_file import (
    checked_column,
    model_columns,
    model_from_columns,
    model_table,
)
from gym_features.agents.rules import ControlAgent, Derived, Diverged, Learner, Step, Table, setting
from gym_features.checks import number, one_of, whole_number
from gym_features.envs.compiled.simulation import NO_LIMIT
from gym_features.jit import Record, compiled

MAX_PLANNING_STEPS = 10**6
_FAR_BEYOND_ANY_RETURN = 1e100
# `plan` comes up for Ctrl-C this often. It is fixed, since it decides the random numbers.
_STRETCH = 2**16


@compiled
class StateTable(NamedTuple):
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
    updates: np.ndarray  # one number: how many have been planned

    def remember(self, agent: Learner, t: Step) -> int:
        """Model learning: take in a real step, and give its pair's number."""
        model, state = self.model, t.features.rows[0]
        number = model.pair_for(state, t.action)
        next_state = TERMINAL if t.terminated else t.next.rows[0]
        model.record(number, t.reward, next_state, agent.steps + 1)
        if self.bonus:  # Dyna-Q+ also plans with the actions that it has never tried here
            for action in range(agent.n_actions):
                if not agent.core.blocked[state, action]:
                    model.pair_for(state, action)
        return number

    def bonus_for(self, number: int, now: int) -> float:
        """kappa * sqrt(steps since the pair was last tried)"""
        return self.bonus * math.sqrt(now - self.model.histories[number].tried_at)

    def table(self, agent: Learner) -> StateTable:
        core, masked = agent.core, agent.clock[0].masked
        weights = agent.q.weights
        return StateTable(weights, core.actions, core.blocked, masked, agent.gamma, agent.step_size)


class PlanningAgent(ControlAgent):
    """Learns a table model, and plans with it. Takes the arguments of `ControlAgent`, and:

    Args:
        env: One with a finite observation space, or under `gf.StateAggregation`.
        planning_steps: The planning updates after each real step.
        bonus: Dyna-Q+'s kappa. In planning, a pair pays `bonus * sqrt(steps since it was tried)`
            more, and an action that was never tried counts as staying put for no reward.
        model: "counts" expects each outcome as often as it was seen, which is right in a random
            world. "last" expects the last one again, which follows a changing world. By default, it
            is "last" if there is a bonus, and otherwise "counts".
    """

    planning_steps: int = setting(10, whole_number, 0, MAX_PLANNING_STEPS, compiled=False)
    bonus: float = setting(0.0, number, 0, compiled=False)
    model: str | None = setting(
        None, one_of, ("counts", "last"), usual=lambda agent: "last" if agent.bonus else "counts"
    )

    q = Table()
    planner = Derived(lambda agent: agent._planner())

    family = "planning"
    needs = "table"
    # A static method: makes up to `updates` from the model at the time `now`, and gives how many.
    planning: ClassVar[Any]

    @staticmethod
    def has_room(agent: Learner, steps: int) -> bool:
        return agent.planner.model.has_room(steps)

    def set_up(self) -> None:
        self._model = new_model(self.coder.n_features, self.n_actions)
        self._updates = np.zeros(1, np.int64)

    @property
    def planning_updates(self) -> int:
        """How many updates have been made from the model."""
        return self._updates.item()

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
            if self.call(type(self).planning, count, self.num_timesteps) < count:
                break
        return self

    def make_room(self) -> None:
        self._model = with_room(self._model, len(self._members.episodes))
        super().make_room()

    def state(self) -> dict[str, np.ndarray]:
        return {**super().state(), **model_columns(self._model), "planning_updates": self._updates}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        size = self.coder.n_features, self.n_actions
        super().restore(arrays)
        self._model = model_from_columns(arrays, *size, self.num_timesteps)
        self._updates = checked_column(arrays, "planning_updates", 1, 0, NO_LIMIT)

    def _planner(self) -> Planner:
        model = self._model._replace(by_counts=self.model == "counts")
        return Planner(model, self.planning_steps, self.bonus, self._updates)
