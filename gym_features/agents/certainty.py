"""Certainty equivalence (Sutton and Barto, section 6.3): plan as if the counted model were true.

    Q(s, a) = sum over the outcomes seen of their share times [R + gamma max_a' Q(S', a')]

The policy that is kept solves this, and takes no action that was never tried. To explore, it solves
the same equation with a hope in place of all that is unknown, as R-max does (Brafman and
Tennenholtz, 2002). The hope is measured in the task's own rewards, and grows with experience.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from gym_features.agents.exploration import EpsilonGreedy, Exploration
from gym_features.agents.linear.choosing import apply_mask
from gym_features.agents.planning.model import TERMINAL
from gym_features.agents.planning.model_file import checked_column
from gym_features.agents.planning.planner import MAX_PLANNING_STEPS, PlanningAgent
from gym_features.agents.planning.solver import (
    HOPEFUL,
    KEPT,
    PLAIN,
    Solver,
    back_up_in_turn,
    count,
    new_totals,
    sweep,
    values_to_act_on,
)
from gym_features.agents.rules import Derived, Learner, Number, State, Step, Stored, fixed, setting
from gym_features.checks import whole_number
from gym_features.jit import bind

# Exploring gets so many steps for each pair that it has found, and half of all steps besides.
_STEPS_PER_PAIR = 5
_LONGEST_TURN = 100
_MAX_SWEEPS = 5000


class CertaintyEquivalence(PlanningAgent, name="certainty-equivalence"):
    """Keeps the best policy that its counted model supports.

    It takes turns at exploring and at following its plan. `weights` and `predict` are always those
    of the model's full solution, in which an untried action ranks last. It has no learning rate or
    initial value to set.

    Args:
        planning_steps: How many states are backed up after each real step.
    """

    @staticmethod
    def rule(agent: Learner, t: Step) -> None:
        next_state = TERMINAL if t.terminated else t.next.rows[0]
        count(agent.solver, np.int64(t.features.rows[0]), t.action, t.reward, np.int64(next_state))
        agent.planner.updates[0] += back_up_in_turn(agent.solver, agent.planner.steps)
        agent.exploring_steps += agent.is_exploring
        if agent.member == 0 and (t.ended or (t.number + 1) % _LONGEST_TURN == 0):
            allowed = agent.steps // 2 + _STEPS_PER_PAIR * agent.planner.model.tally[0].pairs
            agent.is_exploring = agent.exploring_steps <= allowed

    @staticmethod
    def act(agent: Learner, state: State) -> int:
        q = state.action_values
        if agent.core.history is None:  # playing, not learning
            agent.action_values(state, q)
        else:
            values_to_act_on(agent.solver, np.int64(state.rows[0]), agent.is_exploring, q)
        apply_mask(q, state.legal)
        return agent.explore(q)

    def settle(self) -> None:
        estimates = self._estimates[: self.totals["known"][0]]
        estimates[:, KEPT] = estimates[:, PLAIN]
        has_settled = bind(sweep, self.solver, self.weights)
        for _ in range(_MAX_SWEEPS):
            if has_settled():
                break

    def plan(self, updates: int) -> Self:
        """There is nothing to add: what can be read of this agent is always planned in full."""
        return self

    planning_steps: int = setting(32, whole_number, 1, MAX_PLANNING_STEPS, compiled=False)
    exploration: Exploration = EpsilonGreedy(0.0)
    learning_rate, final_learning_rate, learning_rate_steps = fixed(1.0), fixed(None), fixed(None)
    initial_value, bonus, model = fixed(0.0), fixed(0.0), fixed("counts")

    solver = Derived(lambda agent: agent._solver())
    totals = Stored(lambda _: new_totals())
    is_exploring, exploring_steps = Number(True), Number(0)

    family = "counting"
    usual_settings: ClassVar[Mapping[str, Any]] = {}

    def set_up(self) -> None:
        super().set_up()
        self._states, self._places = np.zeros((2, self.coder.n_features), np.int32)
        self._estimates = np.zeros((self.coder.n_features, 3))

    def state(self) -> dict[str, np.ndarray]:
        plain, hopeful, _ = self._estimates[: self.totals["known"][0]].T
        return {**super().state(), "state_value": plain, "state_hope": hopeful}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().restore(arrays)
        states = list(dict.fromkeys(arrays["pair_state"].tolist()))
        self.totals["known"] = known = len(states)
        self._states[:known], self._places[states] = states, np.arange(1, known + 1)
        self._estimates[:known, PLAIN] = checked_column(arrays, "state_value", known)
        self._estimates[:known, HOPEFUL] = checked_column(arrays, "state_hope", known)

    def _solver(self) -> Solver:
        arrays = self._states, self._places, self._estimates, np.zeros(self.n_actions)
        return Solver(self._model, self._blocked, self.gamma, self.totals, *arrays)
