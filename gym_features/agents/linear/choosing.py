"""Kernels that choose an action from its values. A masked action has the value -inf."""

import math
from typing import NamedTuple

import numpy as np

from gym_features.agents.linear.values import ceiling
from gym_features.jit import compiled, kernel
from gym_features.jit.guessing import rarely
from gym_features.jit.randomness import below, standard_normal, uniform

EPSILON_GREEDY, BOLTZMANN, RANDOM_NOISE = range(3)


class NoLegalAction(ValueError):
    def __init__(self, *_: object) -> None:
        super().__init__(
            "The action mask allows no action, though the episode has not terminated. "
            "A mask has 1 for each legal action, and needs at least one."
        )


@kernel
def apply_mask(values: np.ndarray, legal: np.ndarray) -> None:
    """Give masked actions the value -inf. An empty `legal` masks nothing."""
    allowed = len(legal) == 0
    for action in range(len(legal)):
        values[action] = min(values[action], ceiling(legal[action]))
        allowed |= legal[action] != 0
    if not allowed:
        raise NoLegalAction


@kernel
def first_best(values: np.ndarray) -> int:
    """The index of the first largest value."""
    best, top = 0, values[0]
    for action in range(1, len(values)):
        if values[action] > top:
            best, top = action, values[action]
    return best


@kernel
def largest(values: np.ndarray) -> float:
    """The largest value."""
    top = values[0]
    for action in range(1, len(values)):
        top = max(top, values[action])
    return top


@kernel
def any_reaching(values: np.ndarray, floor: float, stream: np.ndarray) -> int:
    """A uniform choice among the actions whose value is at least `floor`."""
    count = last = 0
    for action in range(len(values)):
        reaches = values[action] >= floor
        count += reaches
        last = action if reaches else last
    if rarely(count > 1):
        remaining = below(stream, count)
        for action in range(len(values)):
            remaining -= values[action] >= floor
            if remaining < 0:
                return action
    return last


@kernel
def any_legal(values: np.ndarray, stream: np.ndarray) -> int:
    return any_reaching(values, -1.7e308, stream)


@kernel
def _boltzmann_choice(values: np.ndarray, temperature: float, stream: np.ndarray) -> int:
    top, total = largest(values), 0.0
    for value in values:
        total += math.exp((value - top) / temperature)
    remaining = uniform(stream) * total
    for action in range(len(values)):
        remaining -= math.exp((values[action] - top) / temperature)
        if remaining < 0:
            return action
    return first_best(values)


@kernel
def _noisy_choice(values: np.ndarray, scale: float, stream: np.ndarray) -> int:
    best, top = 0, -np.inf
    for action in range(len(values)):
        noisy = values[action] + scale * standard_normal(stream)
        if noisy > top:
            best, top = action, noisy
    return best


@compiled
class Schedule(NamedTuple):
    """A number that moves in a straight line over its first steps."""

    start: float
    end: float
    steps: int

    def at(self, step: int) -> float:
        if rarely(step < self.steps):  # or else a constant would be divided at each step too
            return self.start + (self.end - self.start) * (step / self.steps)
        return self.end


@compiled
class Explorer(NamedTuple):
    """The compiled form of every `Exploration`. With an amount of 0, each is greedy."""

    kind: int
    amount: Schedule

    def choose(self, values: np.ndarray, step: int, stream: np.ndarray) -> int:
        amount = self.amount.at(step)
        if amount > 0:
            if rarely(self.kind == BOLTZMANN):
                return _boltzmann_choice(values, amount, stream)
            if rarely(self.kind == RANDOM_NOISE):
                return _noisy_choice(values, amount, stream)
            if rarely(uniform(stream) < amount):
                return any_legal(values, stream)
        return any_reaching(values, largest(values), stream)

    def expected_value(self, values: np.ndarray, step: int, stream: np.ndarray) -> float:
        """The mean value of the action that `choose` gives."""
        amount, top = self.amount.at(step), largest(values)
        if amount == 0:
            return top
        if self.kind == RANDOM_NOISE:  # this has no closed form, so one unbiased draw stands in
            return values[_noisy_choice(values, amount, stream)]
        total = weights = 0.0
        for value in values:
            if value > -np.inf:
                weight = math.exp((value - top) / amount) if self.kind == BOLTZMANN else 1.0
                total += weight * value
                weights += weight
        mean = total / weights
        return mean if self.kind == BOLTZMANN else (1 - amount) * top + amount * mean

    def probabilities(self, values: np.ndarray, step: int, chances: np.ndarray) -> None:
        """Fill in how likely `choose` is to give each action. `chances` may be `values`."""
        amount, top = self.amount.at(step), largest(values)
        if amount > 0 and self.kind == RANDOM_NOISE:
            raise ValueError("RandomNoise has no probabilities. Use EpsilonGreedy or Boltzmann.")
        soft = amount > 0 and self.kind == BOLTZMANN
        total = legal = 0.0
        for value in values:
            total += math.exp((value - top) / amount) if soft else 1.0 * (value == top)
            legal += value > -np.inf
        for action, value in enumerate(values):
            if soft:
                chances[action] = math.exp((value - top) / amount) / total
            else:
                greedy, uniformly = (value == top) / total, (value > -np.inf) / legal
                chances[action] = (1 - amount) * greedy + amount * uniformly
