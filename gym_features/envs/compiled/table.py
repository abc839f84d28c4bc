"""A finite environment as a table of transitions."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from gym_features.jit import Record, compiled, kernel, records

# The state of an environment whose dynamics are a table.
TABLE_STATE: dict[str, type] = {"index": int}

Outcome = tuple[float, int, float, bool]  # probability, next state, reward, terminated
Table = dict[int, dict[int, list[Outcome]]]  # `P`: the outcomes, by state and action


@kernel
def draw(cumulative: np.ndarray, first: int, stop: int, chance: float) -> int:
    """The first index in [first, stop) whose cumulative probability is over `chance`."""
    if chance >= cumulative[stop - 1]:  # lost to rounding; Gymnasium then takes the first too
        return first
    candidates = stop - first
    while candidates > 1:
        half = candidates >> 1
        first += half * (cumulative[first + half - 1] <= chance)
        candidates -= half
    return first


@compiled
class TransitionTable(NamedTuple):
    """Dynamics that draw one number for each reset and step, as Gymnasium's toy-text tasks do."""

    actions: int
    starts: np.ndarray  # where the outcomes of pair `state * actions + action` start
    outcomes: np.ndarray
    cumulative: np.ndarray  # each outcome's probability, summed within its pair
    initial_cumulative: np.ndarray

    def reset(self, state: Record, rng: np.random.Generator) -> int:
        state.index = draw(self.initial_cumulative, 0, len(self.initial_cumulative), rng.random())
        return state.index

    def step(self, state: Record, action: int, rng: np.random.Generator) -> tuple[int, float, bool]:
        pair = state.index * self.actions + action
        first, stop = self.starts[pair], self.starts[pair + 1]
        outcome = self.outcomes[draw(self.cumulative, first, stop, rng.random())]
        state.index = outcome.next_state
        return state.index, outcome.reward, outcome.terminated


@compiled
class MaskedTable(NamedTuple):
    """A table with an action mask for each state."""

    table: TransitionTable
    masks: np.ndarray  # flat, state after state

    def reset(self, state: Record, rng: np.random.Generator) -> int:
        return self.table.reset(state, rng)

    def step(self, state: Record, action: int, rng: np.random.Generator) -> tuple[int, float, bool]:
        return self.table.step(state, action, rng)

    def action_mask(self, state: Record, legal: np.ndarray) -> None:
        first = np.uint64(state.index * len(legal))
        for action in range(len(legal)):
            legal[action] = self.masks[first + np.uint64(action)]


def table_from_p(p: Any, states: int, actions: int, initial: Any) -> TransitionTable:
    """Check and compile `p[state][action] = [(probability, next, reward, terminated), ...]`."""
    try:
        pairs = [p[state][action] for state in range(states) for action in range(actions)]
    except LookupError:
        raise ValueError(f"P must list all of {states} states and {actions} actions.") from None
    lengths = list(map(len, pairs))
    outcomes = records(
        sum(lengths), probability=float, next_state=int, reward=float, terminated=bool
    )
    outcomes[:] = list(map(tuple, itertools.chain.from_iterable(pairs)))
    cumulative = np.array(
        [total for pair in pairs for total in itertools.accumulate(each[0] for each in pair)], float
    )
    starts = np.cumsum([0, *lengths])
    pair_of = np.repeat(np.arange(len(pairs)), lengths)
    sound = (outcomes["next_state"] >= 0) & (outcomes["next_state"] < states)
    sound &= (outcomes["probability"] >= 0) & np.isfinite(outcomes["reward"])
    totals = np.bincount(pair_of, outcomes["probability"] * sound, len(pairs))
    faulty = ~(abs(totals - 1) < 1e-6)
    faulty[pair_of[~sound]] = True
    if faulty.any():
        state, action = divmod(int(faulty.argmax()), actions)
        raise ValueError(
            f"P[{state}][{action}] is {p[state][action]}. It needs probabilities that add up to 1, "
            f"next states from 0 to {states - 1}, and finite rewards."
        )
    initial = np.asarray(initial, float)
    if initial.shape != (states,) or (initial < 0).any() or not math.isclose(initial.sum(), 1):
        raise ValueError(f"The start distribution needs {states} probabilities that add up to 1.")
    return TransitionTable(int(actions), starts, outcomes, cumulative, np.cumsum(initial))
