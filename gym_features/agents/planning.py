"""What the agents that plan with a learnt model share (Sutton and Barto, chapter 8)."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from gym_features.agents.approximator import Features
from gym_features.agents.control import ControlAgent
from gym_features.agents.learner import Diverged, Learner, Situation, Step
from gym_features.agents.model import TERMINAL, Model, new_model, with_room
from gym_features.agents.model_file import (
    checked_column,
    model_columns,
    model_from_columns,
    model_table,
)
from gym_features.agents.pacing import Pace
from gym_features.agents.setting import Setting
from gym_features.agents.stepping import Stepper
from gym_features.checks import number, one_of, whole_number
from gym_features.envs.simulation import NO_LIMIT
from gym_features.jit import Record, compiled, kernel, records

MAX_PLANNING_STEPS = 10**6
_FAR_BEYOND_ANY_RETURN = 1e100


@kernel
def one_hot(state: int) -> Any:
    """A table state's features. As tuples, they leave no loop behind in the machine code."""
    return Features((state,), (1.0,))  # type: ignore[arg-type]


@compiled
class Planner(NamedTuple):
    """A model, and the parts of a Q-learning update that is made from it."""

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
            for action in range(model.slots.shape[1]):
                if not learner.blocked[state, action]:
                    model.pair_for(state, action)
        return number

    def note_mask(self, situation: Situation) -> None:
        self.progress[0].masked |= len(situation.legal) > 0

    def is_in_use(self, pair: Record) -> bool:
        return pair.tried_at > 0 or self.bonus > 0

    def bonus_for(self, pair: Record, now: int) -> float:
        """kappa * sqrt(steps since the pair was last tried)"""
        return self.bonus * math.sqrt(now - pair.tried_at) if self.bonus else 0.0

    def best_value(self, learner: Learner, state: int) -> float:
        """max_a Q(state, a), over the actions that were last seen to be legal there."""
        if state == TERMINAL:
            return 0.0
        function, best = learner.function, -np.inf
        if self.progress[0].masked:
            for action in range(function.outputs):
                if not learner.blocked[state, action]:
                    best = max(best, function.value(one_hot(state), action))
            return best if best > -np.inf else 0.0
        for action in range(function.outputs):
            value = function.value(one_hot(state), action)
            best = value if value > best else best
        return best

    def error(self, learner: Learner, pair: Record, target: float) -> float:
        error = target - learner.function.value(one_hot(pair.state), pair.action)
        if not abs(error) < _FAR_BEYOND_ANY_RETURN:
            raise Diverged
        return error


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
        pace = Pace()
        while count := min(pace.steps, last - self.planning_updates):
            with pace.timing(count):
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
        self._model = model_from_columns(arrays, *self._model.slots.shape, self.num_timesteps)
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
