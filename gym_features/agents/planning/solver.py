"""Value iteration on a counted model: plainly, with hope of what is unknown, and with caution."""

import math
from typing import NamedTuple

import numpy as np

from gym_features.agents.linear.choosing import largest
from gym_features.agents.planning.model import TERMINAL, Model
from gym_features.jit import compiled, long_loops, records

# The columns of `estimates`: a state's value by the counts, with hope, and for the policy kept.
PLAIN, HOPEFUL, KEPT = range(3)
# A novelty is worth a detour of this many typical rewards, for each try that the average pair has.
_DETOUR = 10
# Where every pair is random, the policy kept gives each so many tries at its state's mean value.
_PRIOR_TRIES = 3
_TOLERANCE = 1e-10


def new_totals() -> np.ndarray:
    counts = dict.fromkeys(("steps", "known", "turn", "repeated_pairs", "random_pairs"), int)
    return records(1, **counts, squared_rewards=float, lowest=float, highest=float)


@compiled
class Solver(NamedTuple):
    model: Model
    blocked: np.ndarray
    gamma: float
    totals: np.ndarray
    states: np.ndarray  # the `known` ones, in which an action was tried, in the order found
    places: np.ndarray  # each state's place among those, plus 1
    estimates: np.ndarray  # a row for each place
    q: np.ndarray  # room for one state's action values

    def look_ahead(self, state: int, column: int, unknown: float, q: np.ndarray) -> None:
        """Fill in Q(state, .). An action that is masked or untried gets -inf."""
        # Without a discount, a near novelty would be no better than a far one.
        model, gamma = self.model, min(self.gamma, 0.999) if column == HOPEFUL else self.gamma
        for action in range(len(q)):
            q[action] = -np.inf
            if model.slots[state, action] and not self.blocked[state, action]:
                history, total = model.histories[model.slots[state, action] - 1], 0.0
                for offset in range(history.width):
                    outcome, future = model.outcome(history, offset), 0.0
                    if outcome.next_state != TERMINAL:
                        place = self.places[outcome.next_state]
                        future = self.estimates[place - 1, column] if place else unknown
                    total += model.times_seen(history, offset) * (outcome.reward + gamma * future)
                q[action] = total / model.tries(history)

    def hopeful_values(self, state: int, q: np.ndarray) -> None:
        """Each action may yet lead to the hope, the less likely the more it was tried."""
        totals, pairs = self.totals[0], self.model.tally[0].pairs
        # Until there is a reward, any unit explores alike.
        unit = max(math.sqrt(totals.squared_rewards / (totals.steps + 1)), 1e-100)
        hope = totals.highest + _DETOUR * unit * (1 + totals.steps / (pairs + 1))
        doubt = (totals.random_pairs + 0.5) / (totals.repeated_pairs + 1)
        self.look_ahead(state, HOPEFUL, hope, q)
        for action in range(len(q)):
            if q[action] > -np.inf:
                shortfall = max(hope - q[action], 0.0)
                q[action] = hope - shortfall / (1 + doubt / self.tries(state, action))
            elif not self.blocked[state, action]:
                q[action] = hope

    def cautious_values(self, state: int, unknown: float, q: np.ndarray) -> None:
        """In a random world, a value that rests on few tries is drawn towards its state's mean."""
        self.look_ahead(state, KEPT, unknown, q)
        prior = _PRIOR_TRIES * self.totals[0].random_pairs / (self.totals[0].repeated_pairs + 1)
        total = visits = 0.0
        for action in range(len(q)):
            if q[action] > -np.inf:
                total += self.tries(state, action) * q[action]
                visits += self.tries(state, action)
        for action in range(len(q)):
            if q[action] > -np.inf:
                share = prior / (prior + self.tries(state, action))
                q[action] += share * (total / visits - q[action])

    def tries(self, state: int, action: int) -> int:
        return self.model.tries(self.model.histories[self.model.slots[state, action] - 1])

    def value_range(self, column: int) -> tuple[float, float]:
        lowest = highest = self.estimates[0, column]
        for place in range(self.totals[0].known):
            lowest = min(lowest, self.estimates[place, column])
            highest = max(highest, self.estimates[place, column])
        return lowest, highest


# These are compiled apart from the agent's step, which would take several times as long with them.


@long_loops
def count(solver: Solver, state: int, action: int, reward: float, next_state: int) -> None:
    """Take in a real step, and back up the state that it left."""
    model, totals = solver.model, solver.totals[0]
    number = model.pair_for(state, action)
    history = model.histories[number]
    was_random = history.varied
    totals.steps += 1
    model.record(number, reward, next_state, totals.steps)
    totals.random_pairs += history.varied and not was_random
    totals.repeated_pairs += model.tries(history) == 2
    totals.squared_rewards += reward**2
    if solver.places[state] == 0:
        solver.states[totals.known], solver.estimates[totals.known, PLAIN] = state, totals.highest
        totals.known += 1
        solver.places[state] = totals.known
    _back_up(solver, solver.places[state] - 1)


@long_loops
def back_up_in_turn(solver: Solver, updates: int) -> int:
    """Go on through the known states, the latest found first."""
    totals = solver.totals[0]
    for _ in range(updates):
        if not 0 < totals.turn <= totals.known:
            totals.turn, (totals.lowest, totals.highest) = totals.known, solver.value_range(PLAIN)
        totals.turn -= 1
        _back_up(solver, totals.turn)
    return updates


@long_loops
def _back_up(solver: Solver, place: int) -> None:
    state, q, lowest = solver.states[place], solver.q, solver.totals[0].lowest
    solver.hopeful_values(state, q)
    solver.estimates[place, HOPEFUL] = largest(q)
    solver.look_ahead(state, PLAIN, lowest, q)
    solver.estimates[place, PLAIN] = largest(q) if largest(q) > -np.inf else lowest


@long_loops
def values_to_act_on(solver: Solver, state: int, is_exploring: bool, q: np.ndarray) -> None:
    if not is_exploring:
        solver.look_ahead(state, PLAIN, solver.totals[0].lowest, q)
    if is_exploring or largest(q) == -np.inf:
        solver.hopeful_values(state, q)


def sweep(solver: Solver, weights: np.ndarray) -> bool:
    """One round of value iteration for the policy kept. Gives whether its values have settled."""
    (lowest, highest), q, change = solver.value_range(KEPT), solver.q, 0.0
    for place in range(solver.totals[0].known - 1, -1, -1):
        state = solver.states[place]
        solver.cautious_values(state, lowest, q)
        best = worst = largest(q) if largest(q) > -np.inf else lowest
        for value in q:
            worst = value if -np.inf < value < worst else worst
        for action in range(len(q)):
            weights[state, action] = max(q[action], worst - 1e-9 * abs(worst) - 1e-200)
        change = max(change, abs(best - solver.estimates[place, KEPT]))
        solver.estimates[place, KEPT] = best
    return change <= _TOLERANCE * max(abs(lowest), abs(highest))
