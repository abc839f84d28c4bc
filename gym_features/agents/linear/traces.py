"""Eligibility traces (Sutton and Barto, chapter 12), stored only where they are not zero."""

import math
from typing import Any, NamedTuple

import numpy as np

from gym_features.agents.linear.approximator import Features, LinearFunction, unsigned
from gym_features.jit import compiled, kernel
from gym_features.jit.randomness import GOLDEN_STEP

# The fields of `Traces.tally`. `age` is the steps since the last pruning.
TALLY = {"count": int, "age": int, "old_value": float}


@compiled
class Traces(NamedTuple):
    """One episode's traces: a dense list to sweep, and a hash table to find a weight's entry."""

    tally: np.ndarray  # one record
    indices: np.ndarray  # the weight of each entry
    strengths: np.ndarray
    places: np.ndarray  # where each entry is in the table
    table: np.ndarray  # an entry's number plus 1, or 0 for a free place

    def entry(self, index: np.uint64) -> int:
        """The entry for a weight, begun at zero if there is none."""
        last = len(self.table) - 1
        place = np.int64(index * GOLDEN_STEP >> unsigned(32)) & last
        while self.table[place]:
            if self.indices[self.table[place] - 1] == index:
                return self.table[place] - 1
            place = (place + 1) & last
        entry = self.tally[0].count
        self.indices[entry], self.strengths[entry], self.places[entry] = index, 0.0, place
        self.table[place] = self.tally[0].count = entry + 1
        return entry

    def clear(self) -> None:
        for entry in range(self.tally[0].count):
            self.table[self.places[entry]] = 0
        self.tally[0].count = self.tally[0].age = 0

    def prune(self, tolerance: float) -> None:
        """Drop the traces that are below `tolerance`, and rebuild the table."""
        count = self.tally[0].count
        self.clear()
        for entry in range(count):
            strength = self.strengths[entry]
            if abs(strength) >= tolerance:
                self.strengths[self.entry(self.indices[entry])] = strength

    def sweep(self, weights: np.ndarray, amount: float, fading: "Fading") -> None:
        """Move each weight by `amount` times its trace, and fade the traces for the next step."""
        for entry in range(self.tally[0].count):
            weights[self.indices[entry]] += amount * self.strengths[entry]
            self.strengths[entry] *= fading.rate
        self.tally[0].age += 1
        if self.tally[0].age >= fading.pruning_interval:
            self.prune(fading.tolerance)


class Fading(NamedTuple):
    rate: float  # gamma * lambda
    tolerance: float
    pruning_interval: int


class Update(NamedTuple):
    """One TD error, for the traces to spread over the weights."""

    features: Features
    output: int
    value: float
    next_value: float
    error: float
    step_size: float


@compiled
class OneStep(NamedTuple):
    """No traces: lambda = 0."""

    def apply(self, function: LinearFunction, traces: Traces, update: Update) -> None:
        function.add(update.features, update.output, update.step_size * update.error)


@kernel
def _entry(function: LinearFunction, traces: Traces, update: Update, active: int) -> int:
    return traces.entry(function.locate(update.features.rows[active], update.output))


@compiled
class Accumulating(NamedTuple):
    """z <- gamma lambda z + x"""

    fading: Fading

    def apply(self, function: LinearFunction, traces: Traces, update: Update) -> None:
        for active, x in enumerate(update.features.values):
            traces.strengths[_entry(function, traces, update, active)] += x
        traces.sweep(function.weights, update.step_size * update.error, self.fading)


@compiled
class Replacing(NamedTuple):
    """z <- x where x is not zero, and gamma lambda z elsewhere"""

    fading: Fading

    def apply(self, function: LinearFunction, traces: Traces, update: Update) -> None:
        for active, x in enumerate(update.features.values):
            traces.strengths[_entry(function, traces, update, active)] = x
        traces.sweep(function.weights, update.step_size * update.error, self.fading)


@compiled
class TrueOnline(NamedTuple):
    """Dutch traces, which match the online lambda-return exactly (van Seijen and others, 2016).

    z <- gamma lambda z + (1 - alpha gamma lambda z.x) x
    w <- w + alpha (error + value - old value) z - alpha (value - old value) x
    """

    fading: Fading

    def apply(self, function: LinearFunction, traces: Traces, update: Update) -> None:
        features, alpha = update.features, update.step_size
        drift = update.value - traces.tally[0].old_value if traces.tally[0].count else 0.0
        overlap = 0.0
        for active, x in enumerate(features.values):
            overlap += traces.strengths[_entry(function, traces, update, active)] * x
        for active, x in enumerate(features.values):
            traces.strengths[_entry(function, traces, update, active)] += (1 - alpha * overlap) * x
        traces.sweep(function.weights, alpha * (update.error + drift), self.fading)
        function.add(features, update.output, -alpha * drift)
        traces.tally[0].old_value = update.next_value


TRACES: dict[str, Any] = {
    "true_online": TrueOnline,
    "accumulating": Accumulating,
    "replacing": Replacing,
}


def credit_assignment(kind: str, rate: float, tolerance: float) -> Any:
    """The struct that applies updates, for traces that fade by `rate` each step."""
    if rate == 0:
        return OneStep()
    fades = rate < 1 and tolerance > 0
    lifetime = math.log(tolerance) / math.log(rate) if fades else math.inf
    # Pruning costs a few sweeps, so it pays to carry spent traces for part of a lifetime.
    return TRACES[kind](Fading(rate, tolerance, int(min(max(lifetime / 2, 4), 2**62))))
