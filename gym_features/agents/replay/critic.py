"""Action values from the network, and the actions that they lead to."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from gym_features.agents.linear.choosing import NoLegalAction
from gym_features.agents.replay.heads import Heads
from gym_features.agents.replay.inputs import Inputs
from gym_features.agents.replay.network import AVERAGE, LIVE, Network
from gym_features.agents.replay.store import Seen
from gym_features.jit import Record, compiled, kernel, long_loops, records, view
from gym_features.jit.addresses import addressed

# Advantages are small numbers, and the logarithms of a policy's probabilities are not.
HABIT_GAIN = 5


@compiled
class Critic(NamedTuple):
    """The network's outputs are in `units`: a value is their mean plus so many of their spread."""

    network: Network
    habits: Network  # what a log did in each state; it has no weights unless there was one
    inputs: Inputs
    heads: Heads
    units: np.ndarray
    blocked: np.ndarray  # for each row of the batch, the levels not to choose

    def has_habits(self) -> bool:
        return self.habits.parameters.size > 0

    def evaluate(self, plane: int, count: int) -> np.ndarray:
        """The outputs for the batch. This also blocks what a log does not support."""
        self.inputs.squash(count)
        if self.has_habits():
            _block_unsupported(self, count)
        return view(self.network.forward(plane, self.inputs.batch, count))

    def habit_probabilities(self, span: Record, blocked: np.ndarray) -> np.ndarray:
        """How likely a head's levels are, after `heads.evaluate` on the outputs of `habits`."""
        numbers = self.heads.advantages[span.first : span.first + span.count]
        top, total = numbers[self.heads.best(span, blocked)], float32(0)
        for level in range(span.count):
            odds = math.exp(min(HABIT_GAIN * (numbers[level] - top), 0))
            numbers[level] = 0 if blocked[span.first + level] else odds
            total += numbers[level]
        for level in range(span.count):
            numbers[level] /= max(total, 1)
        return view(numbers)

    def start_values_at(self, value: float) -> None:
        """Make every value the same. What the hidden layers have learnt stays."""
        self.units[0] = value, 0.0, value, 0, 0.0
        for plane in (LIVE, AVERAGE):
            self.network.weights(plane, len(self.network.layers) - 1).fill(0)

    def best_value(self) -> float:
        """After `choose`: the value of the best action that is not blocked."""
        total = np.float64(self.network.outputs()[0, 0])
        for span in self.heads.spans:
            total += self.heads.advantages[span.first + self.heads.best(span, self.blocked[0])]
        return self.units[0].mean + self.units[0].spread * total

    def value_levels(self, values: np.ndarray) -> None:
        """After `choose` with a single head: each action's value, or -inf if it is blocked."""
        units, shared = self.units[0], np.float64(self.network.outputs()[0, 0])
        for level in range(len(values)):
            value = units.mean + units.spread * (shared + self.heads.advantages[level])
            values[level] = -np.inf if self.blocked[0, level] else value


def new_units() -> np.ndarray:
    return records(1, mean=float, spread=float, start=float, rounds=int, caution=float)


@kernel
def _block_unsupported(critic: Critic, count: int) -> None:
    """Block each level that is far less likely in the log than in a random policy."""
    outputs = critic.habits.forward(AVERAGE, critic.inputs.batch, count)
    for row in range(count):
        critic.heads.evaluate(outputs[row])
        for span in critic.heads.spans:
            probabilities = critic.habit_probabilities(span, critic.blocked[row])
            for level in range(span.count):
                is_rare = probabilities[level] * span.count < critic.units[0].caution
                critic.blocked[row, span.first + level] |= is_rare


@long_loops(fastmath=True)
def choose(
    critic: Critic, plane: int, seen: Seen, epsilon: float, noise: float, stream: np.ndarray
) -> int:
    """An action for a state. With no `epsilon` and no `noise` it is the best, and draws nothing."""
    heads, legal, action = critic.heads, seen.legal, 0
    critic.inputs.put(0, seen.rows, seen.values)
    for level in range(critic.blocked.shape[1]):
        critic.blocked[0, level] = len(legal) > 0 and legal[level] == 0
    heads.evaluate(critic.evaluate(plane, 1)[0])
    for span in heads.spans:
        level = heads.best(span, critic.blocked[0])
        if len(legal) and not legal[span.first + level]:
            raise NoLegalAction
        action += span.place * heads.explore(span, level, legal, epsilon, noise, stream)
    return action


find_choose = addressed(choose)
