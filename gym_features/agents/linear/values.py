"""States and steps as a rule sees them, and values that are linear in their features."""

from collections.abc import Callable, Sized
from typing import Any, NamedTuple

import numpy as np

from gym_features.jit import compiled, kernel

# Unsigned indices spare Numba's test for negative ones, which would double the cost of these loops.
unsigned: Callable[[Any], Any] = np.uint64
signed: Callable[[Any], Any] = np.int64
_CEILINGS = np.array([-np.inf, np.inf])


class Diverged(FloatingPointError, ValueError):
    """The weights are growing without bound."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "The weights diverged. Lower learning_rate; with features, a lower gamma or "
            "trace_decay, or Sarsa in place of QLearning, also helps."
        )


class Features(NamedTuple):
    """The non-zero entries of a feature vector. A table's state has one, of value 1.

    Attributes:
        rows: The features' numbers.
        values: Their values.
    """

    rows: np.ndarray
    values: np.ndarray

    @property
    def terminal(self) -> bool:
        return False

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def binary(self) -> bool:
        return False


class State(NamedTuple):
    """Features, and what else is known of a state.

    Attributes:
        rows: The numbers of the active features.
        values: Their values.
        size: How many there are, unless the state is terminal. Many codings make it a constant.
        binary: Whether the coding promises that every value is 1.
        terminal: Whether the episode terminated here. Such a state has no features, and value 0.
        legal: The action mask, which is empty if there is none.
        point: The flat observation, which is empty unless the agent `keeps_points`.
        action_values: What `agent.evaluate` last found, with -inf for the masked actions.
    """

    rows: np.ndarray
    values: np.ndarray
    size: int
    binary: bool
    terminal: bool
    legal: np.ndarray
    point: np.ndarray
    action_values: np.ndarray


class Step(NamedTuple):
    """One step of an episode.

    Attributes:
        features: The state S.
        action: The action A, counted from 0.
        reward: The reward R.
        next: The state S'.
        terminated: Whether S' is terminal.
        truncated: Whether the episode was cut off in S'.
        ended: Whether it terminated or was cut off.
        number: How many steps of the episode came before.
        ratio: pi(A | S) / b(A | S), which is 1 unless a predictor was given `behavior=`.
    """

    features: State
    action: int
    reward: float
    next: State
    terminated: bool
    truncated: bool
    ended: bool
    number: int
    ratio: float


@compiled
class ActionValues(NamedTuple):
    """One weight for each feature and action. A feature's weights lie together in memory."""

    weights: np.ndarray  # flat
    outputs: Sized  # a `fixed_length`
    baseline: float
    step_scales: np.ndarray | None  # each feature's share of the step size
    limit: float  # no sound update is larger

    def value(self, state: State | Features, action: int) -> float:
        return value_of(self, state, checked_output(self.outputs, action))

    def add(self, state: State | Features, action: int, amount: float) -> None:
        """w <- w + amount x(state, action)"""
        _add(self, state, checked_output(self.outputs, action), amount)

    def best_value(self, state: State) -> float:
        """The largest value of a legal action."""
        return _best(self, state)[1]

    def best_action(self, state: State) -> int:
        """The first legal action that has the largest value."""
        return _best(self, state)[0]


@compiled
class StateValues(NamedTuple):
    """One weight for each feature. The fields are those of `ActionValues`."""

    weights: np.ndarray
    outputs: Sized
    baseline: float
    step_scales: np.ndarray | None
    limit: float

    def value(self, state: State | Features) -> float:
        return value_of(self, state, 0)

    def add(self, state: State | Features, amount: float) -> None:
        """w <- w + amount x(state)"""
        _add(self, state, 0, amount)


Values = ActionValues | StateValues


@kernel
def checked_output(outputs: Sized, action: int) -> int:
    if not 0 <= action < len(outputs):
        raise IndexError("The rule used an action that is not from 0 to n_actions - 1.")
    return action


@kernel
def check_amount(table: Values, amount: float) -> None:
    if not abs(amount) <= table.limit:
        raise Diverged


@kernel
def step_scale(scales: np.ndarray | None, row: int) -> float:
    if scales is None:
        return 1.0
    return scales[row]


@kernel
def value_of(table: Values, state: State | Features, output: int) -> float:
    if state.terminal:
        return 0.0
    total = table.baseline
    for active in range(state.size):
        index = unsigned(signed(state.rows[active]) * len(table.outputs) + output)
        total += table.weights[index] * (1.0 if state.binary else state.values[active])
    return total


@kernel
def _add(table: Values, state: State | Features, output: int, amount: float) -> None:
    check_amount(table, amount)
    for active in range(len(state.rows)):
        row, x = state.rows[active], 1.0 if state.binary else state.values[active]
        change = amount * x * step_scale(table.step_scales, row)
        table.weights[unsigned(signed(row) * len(table.outputs) + output)] += change


@kernel
def _best(table: ActionValues, state: State) -> tuple[int, float]:
    best, top = 0, -np.inf
    for action in range(len(table.outputs)):
        value = value_of(table, state, action)
        if len(state.legal):
            value = min(value, ceiling(state.legal[action]))
        best, top = action if value > top else best, max(top, value)
    return best, top


@kernel
def ceiling(legal: int) -> float:
    """Plus or minus infinity, to mask a value with: a branch would often be mispredicted."""
    return _CEILINGS[unsigned(legal != 0)]
