"""From observations to action values on the compiled network, and a gradient back through it.

A *reader* makes an observation a row of the network's batch. It gives 0; or OUTSIDE for one that is
not in its space; or the number of active features, if the batch has no room for so many.
"""

import functools
from typing import NamedTuple

import numpy as np

from gym_features.agents.linear.choosing import Explorer, Schedule, apply_mask
from gym_features.agents.replay.inputs import ENDLESS, Inputs
from gym_features.agents.replay.network import Adam, Batch, Network
from gym_features.jit import Bound, bind, compiled, kernel

OUTSIDE = -1
# An action changes little beside the state, so advantages move more slowly than its value.
ADVANTAGE_SCALE = 0.3
_NO_MASKS = np.zeros((0, 0), np.int8)


@compiled
class Indices(NamedTuple):
    first_row: np.ndarray
    lowest: np.ndarray
    sizes: np.ndarray

    def put(self, observation: np.ndarray, inputs: Inputs, row: int) -> int:
        for position in range(len(observation)):
            place = observation[position] - self.lowest[position]
            if not 0 <= place < self.sizes[position]:
                return OUTSIDE
            inputs.batch.rows[row, position] = self.first_row[position] + place
            inputs.batch.values[row, position] = inputs.gain
        return 0


@compiled
class Flags(NamedTuple):
    def put(self, observation: np.ndarray, inputs: Inputs, row: int) -> int:
        count, (values, rows) = 0, inputs.batch
        values[row].fill(0)
        for position in range(len(observation)):
            if observation[position]:
                if count < rows.shape[1]:
                    rows[row, count], values[row, count] = position, observation[position]
                count += 1
        return count if count > rows.shape[1] else 0


@compiled
class Amounts(NamedTuple):
    def put(self, observation: np.ndarray, inputs: Inputs, row: int) -> int:
        for position, number in enumerate(observation):
            if np.isnan(number) or (np.isinf(number) and not len(inputs.scales)):
                return OUTSIDE
            inputs.batch.values[row, position] = min(max(number, -ENDLESS), ENDLESS)
        inputs.put(row, inputs.batch.rows[row], inputs.batch.values[row])
        return 0


def evaluate(
    network: Network,
    units: np.ndarray,
    reader: Indices | Flags | Amounts,
    inputs: Inputs,
    observations: np.ndarray,
    plane: int,
    values: np.ndarray,
) -> int:
    """Fill in `values`, or give a reader's complaint. With `units`, this applies `Dueling`."""
    room, actions = len(inputs.batch.values), values.shape[1]
    for start in range(0, len(values), room):
        count = min(room, len(values) - start)
        for row in range(count):
            complaint = reader.put(observations[start + row], inputs, row)
            if complaint:
                return complaint
        inputs.squash(count)
        outputs = network.forward(plane, inputs.batch, count)
        for row in range(count):
            first, base, scale = 0, 0.0, 1.0
            if len(units):
                first, base, scale = (
                    1,
                    units[0] + units[1] * outputs[row, 0],
                    units[1] * ADVANTAGE_SCALE,
                )
                base -= scale * _mean(outputs[row, 1 : actions + 1])
            for action in range(actions):
                values[start + row, action] = base + scale * outputs[row, first + action]
    return 0


def descend(
    network: Network,
    units: np.ndarray,
    batch: Batch,
    gradient: np.ndarray,
    step_size: float,
    first_beta: float,
    second_beta: float,
    eps: float,
    max_norm: float,
) -> None:
    errors, actions = network.errors(), gradient.shape[1]
    for row in range(len(gradient)):
        first, mean, scale = 0, 0.0, 1.0
        if len(units):
            first, mean, scale = 1, _mean(gradient[row]), units[1] * ADVANTAGE_SCALE
            errors[row, 0] = units[1] * mean * actions
        for action in range(actions):
            errors[row, first + action] = scale * (gradient[row, action] - mean)
    network.descend(batch, Adam(step_size, 0.0, 0.0, (first_beta, second_beta), eps, max_norm))


def choose(
    values: np.ndarray, masks: np.ndarray | None, kind: int, amount: float, stream: np.ndarray
) -> np.ndarray:
    """An action for each row of float32 `values`, by an `Explorer` of this kind and amount."""
    actions = np.empty(len(values), np.int64)
    _choosing()(values, _NO_MASKS if masks is None else masks, kind, amount, stream, actions)
    return actions


@functools.cache
def _choosing() -> Bound:
    values, stream = np.zeros((1, 1), np.float32), np.zeros(1, np.uint64)
    return bind(_choose, like=(values, _NO_MASKS, 0, 0.0, stream, np.zeros(1, np.int64)))


def _choose(
    values: np.ndarray,
    masks: np.ndarray,
    kind: int,
    amount: float,
    stream: np.ndarray,
    actions: np.ndarray,
) -> None:
    explorer = Explorer(kind, Schedule(amount, amount, 0))
    for row in range(len(values)):
        if len(masks):
            apply_mask(values[row], masks[row])
        actions[row] = explorer.choose(values[row], 0, stream)


@kernel
def _mean(numbers: np.ndarray) -> float:
    total = 0.0
    for number in numbers:
        total += number
    return total / len(numbers)
