"""A finite environment as a table of transitions."""

import contextlib
import itertools
import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gym_features.checks import float_array
from gym_features.jit import Record, compiled, kernel, records

# The state of an environment whose dynamics are a table.
TABLE_STATE: dict[str, type] = {"index": int}

Outcome = tuple[float, int, float, bool]  # probability, next state, reward, terminated
Table = dict[int, dict[int, list[Outcome]]]  # `P`: the outcomes, by state and action
_ONE = np.uint64(1)  # unsigned indices spare a test for negative ones
_LAYOUT = (
    "P[state][action] must list (probability, next_state, reward, terminated) for each outcome, "
    "with states and actions numbered from 0: on a grid, row * columns + column."
)


@kernel
def draw(cumulative: np.ndarray, first: int, stop: int, chance: float) -> int:
    """The first index in [first, stop) whose cumulative probability is over `chance`."""
    found, candidates = np.uint64(first), np.uint64(stop - first)
    # Past the end is lost to rounding, and Gymnasium then takes the first too.
    if chance >= cumulative[stop - 1]:
        return first
    while candidates > _ONE:
        half = candidates >> _ONE
        found += half * np.uint64(cumulative[found + half - _ONE] <= chance)
        candidates -= half
    return np.int64(found)  # type: ignore[return-value]


@compiled
class TransitionTable(NamedTuple):
    """Dynamics that draw one number for each reset and step, as Gymnasium's toy-text tasks do."""

    actions: int
    starts: np.ndarray  # where the outcomes of pair `state * actions + action` start
    outcomes: np.ndarray
    cumulative: np.ndarray  # each outcome's probability, summed within its pair
    initial_cumulative: np.ndarray
    initial_guide: np.ndarray  # the first state that each of many equal parts of [0, 1) can give

    def reset(self, state: Record, rng: np.random.Generator) -> int:
        chance, cumulative, guide = rng.random(), self.initial_cumulative, self.initial_guide
        part = int(chance * (len(guide) - 1))
        state.index = 0
        if chance < cumulative[-1]:
            state.index = draw(cumulative, guide[part], guide[part + 1] + 1, chance)
        return state.index

    def step(self, state: Record, action: int, rng: np.random.Generator) -> tuple[int, float, bool]:
        number, chance = np.uint64(state.index * self.actions + action), rng.random()
        if len(self.outcomes) >= len(self.starts):  # so some pair has more than one
            first, stop = self.starts[number], self.starts[number + _ONE]
            number = np.uint64(draw(self.cumulative, first, stop, chance))
        outcome = self.outcomes[number]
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


def table_from_p(
    p: Any, states: int, actions: int, initial: Any, legal: np.ndarray | None = None
) -> TransitionTable:
    """Check and compile `P`. A pair that `legal` rules out need not be listed: it just ends."""
    allowed = np.ones((states, actions), bool) if legal is None else legal
    pairs = [
        _listed(p, state, action) if is_legal else [(1.0, state, 0.0, True)]
        for state, row in enumerate(allowed.tolist())
        for action, is_legal in enumerate(row)
    ]
    lengths = list(map(len, pairs))
    try:
        numbers = np.array(list(itertools.chain.from_iterable(pairs)), float)
    except (TypeError, ValueError):
        raise ValueError(f"P holds outcomes that are not four numbers. {_LAYOUT}") from None
    chances, targets, rewards, ends = numbers.T
    pair_of = np.repeat(np.arange(len(pairs)), lengths)
    sound = (targets >= 0) & (targets < states) & (targets == targets.round())
    sound &= (chances >= 0) & np.isfinite(rewards) & np.isin(ends, (0, 1))
    faulty = ~(abs(np.bincount(pair_of, chances * sound) - 1) < 1e-6)
    faulty[pair_of[~sound]] = True
    if faulty.any():
        state, action = divmod(int(faulty.argmax()), actions)
        raise ValueError(
            f"P[{state}][{action}] is {reprlib.repr(p[state][action])}. It needs probabilities "
            f"that add up to 1, next states from 0 to {states - 1}, and finite rewards. {_LAYOUT}"
        )
    initial = np.asarray(initial, float)
    if initial.shape != (states,) or (initial < 0).any() or not abs(initial.sum() - 1) < 1e-6:
        raise ValueError(f"initial_state_distrib needs {states} probabilities that add up to 1.")
    outcomes = records(
        len(numbers), probability=float, next_state=int, reward=float, terminated=bool
    )
    for name, column in zip(outcomes.dtype.names or (), numbers.T, strict=True):
        outcomes[name] = column
    # Summed pair by pair, to round as Gymnasium does.
    totals = [total for pair in pairs for total in itertools.accumulate(each[0] for each in pair)]
    starts = np.cumsum([0, *lengths])
    summed, parts = np.cumsum(initial), 4 << int(states).bit_length()
    guide = np.minimum(summed.searchsorted(np.arange(parts + 1) / parts, "right"), states - 1)
    return TransitionTable(int(actions), starts, outcomes, np.array(totals, float), summed, guide)


def policy_table(policy: Any, states: int, action_space: Any) -> np.ndarray:
    """A policy given as actions or as probabilities, as checked (states, actions) probabilities."""
    table, count = float_array("policy", policy), action_space.n
    if table.shape == (states,) and (states != count or (table == table.round()).all()):
        table = 1.0 * (table[:, None] == action_space.start + np.arange(count))
    if table.shape not in ((count,), (states, count)):
        raise ValueError(
            f"policy must have shape ({states},) for actions, or ({states}, {count}) or ({count},) "
            f"for probabilities, not {table.shape}."
        )
    table = np.broadcast_to(table, (states, count)).copy()
    if (faulty := (table < 0).any(axis=1) | (abs(table.sum(axis=1) - 1) > 1e-6)).any():
        raise ValueError(
            f"policy[{faulty.argmax()}] must be an action in {action_space}, or probabilities "
            "that add up to 1."
        )
    return table


def _listed(p: Any, state: int, action: int) -> Sequence[Outcome]:
    found: Any = None
    with contextlib.suppress(LookupError, TypeError):
        found = p[state][action]
        if len(found[0]) == 4:
            return found
    shown = "missing" if found is None else reprlib.repr(found)
    raise ValueError(f"P[{state}][{action}] is {shown}. {_LAYOUT}")
