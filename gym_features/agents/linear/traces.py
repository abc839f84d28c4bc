"""Eligibility traces (Sutton and Barto, chapter 12), stored only where they are not zero."""

import math
from collections.abc import Callable, Hashable, Sized
from typing import Any, NamedTuple

import numpy as np

from gym_features.agents.linear.declaring import Declared
from gym_features.agents.linear.values import (
    Features,
    State,
    Values,
    check_amount,
    checked_output,
    signed,
    step_scale,
    unsigned,
)
from gym_features.jit import Record, bind, compiled, enlarged, head, kernel, records, view
from gym_features.jit.randomness import GOLDEN_STEP

TRACES = ("true_online", "accumulating", "replacing")
TRUE_ONLINE, ACCUMULATING, REPLACING = range(3)
NOT_BINARY = (
    "Replacing traces need sparse features: on dense ones each step would replace every trace, "
    'whatever trace_decay is. Use trace="true_online" or "accumulating".'
)


@compiled
class Trace(NamedTuple):
    """One episode's vector z: a dense list to sweep, and a hash table to find a weight's entry."""

    tallies: np.ndarray  # one record
    entries: np.ndarray  # a weight's index, its strength, and its place in the table
    table: np.ndarray  # an entry's number plus 1, or 0 for a free place
    outputs: Sized
    step_scales: np.ndarray | None

    @property
    def non_zero(self) -> np.ndarray:
        """A record for each trace that is kept: the index of its `weight`, and its `strength`."""
        return view(head(self.entries, self.tally.count))

    def add(self, state: State | Features, action: int = 0, amount: float = 1.0) -> None:
        """z <- z + amount x(state, action)"""
        for active, x in enumerate(state.values):
            self.entry(self.locate(state.rows[active], action)).strength += amount * x

    def mark(self, state: State, action: int, step_size: float, ratio: float = 1.0) -> None:
        """Add ratio x(state, action) in the way that the setting `trace` names.

        accumulating:  z <- z + x
        replacing:     z <- x where x is not zero
        true_online:   z <- z + (1 - alpha z.x) x   (van Seijen and others, 2016)
        """
        kind, overlap = self.tally.kind, 0.0
        if kind != ACCUMULATING:
            for active, x in enumerate(state.values):
                row = state.rows[active]
                entry = self.entry(self.locate(row, action))
                if kind == TRUE_ONLINE:
                    overlap += entry.strength * x * step_scale(self.step_scales, row)
                elif x != 1 and len(state.rows) == self.tally.features:
                    raise ValueError(NOT_BINARY)
                else:
                    entry.strength = ratio * x
        if kind != REPLACING:
            self.add(state, action, ratio * (1 - step_size * overlap))

    def drift(self, value: float, next_value: float) -> float:
        """How far `value` has moved since it was the next value, for true online traces; or 0."""
        tally = self.tally
        drift = value - tally.old_value if tally.count and tally.kind == TRUE_ONLINE else 0.0
        tally.old_value = next_value
        return drift

    def sweep(self, table: Values, amount: float) -> None:
        """`add_to` and then `fade`, in one pass."""
        self.check(table, amount)
        tally, rate = self.tally, self.tally.rate
        for number in range(tally.count):
            entry = self.entries[unsigned(number)]
            strength = entry.strength
            table.weights[entry.weight] += amount * strength * self.scale_of(entry.weight)
            entry.strength = strength * rate
        self.grow_older()

    def add_to(self, table: Values, amount: float) -> None:
        """w <- w + amount z"""
        self.check(table, amount)
        for entry in self.non_zero:
            table.weights[entry.weight] += amount * entry.strength * self.scale_of(entry.weight)

    def fade(self) -> None:
        """z <- gamma lambda z, for the next step."""
        self.scale(self.tally.rate)
        self.grow_older()

    def scale(self, factor: float) -> None:
        """z <- factor z"""
        if factor != 1:
            for entry in self.non_zero:
                entry.strength *= factor

    def dot(self, table: Values) -> float:
        """z . w"""
        self.check(table, 0.0)
        total = 0.0
        for entry in self.non_zero:
            total += table.weights[entry.weight] * entry.strength
        return total

    def clear(self) -> None:
        for entry in self.non_zero:
            self.table[entry.place] = 0
        self.tally.count = self.tally.age = 0

    # The rest keeps the books.

    @property
    def tally(self) -> Record:
        return self.tallies[0]

    def locate(self, row: int, action: int) -> int:
        return signed(row) * len(self.outputs) + checked_output(self.outputs, action)

    def scale_of(self, index: int) -> float:
        return step_scale(self.step_scales, unsigned(index) // unsigned(len(self.outputs)))

    def check(self, table: Values, amount: float) -> None:
        if len(table.outputs) != len(self.outputs):
            raise IndexError("These traces were declared for a table of another shape.")
        check_amount(table, amount)

    def entry(self, index: int) -> Record:
        """The entry for a weight, begun at zero if there is none."""
        last = unsigned(len(self.table) - 1)
        place = (unsigned(index) * GOLDEN_STEP >> unsigned(32)) & last
        while self.table[place]:
            entry = self.entries[unsigned(self.table[place] - 1)]
            if entry.weight == index:
                return entry
            place = (place + unsigned(1)) & last
        count = self.tally.count
        if count == len(self.entries):
            raise IndexError("The rule added to its traces too often in one step. Raise `adds=`.")
        entry = self.entries[unsigned(count)]
        entry.weight, entry.strength, entry.place = index, 0.0, place
        self.table[place] = self.tally.count = count + 1
        return entry

    def grow_older(self) -> None:
        self.tally.age += 1
        if self.tally.age >= self.tally.pruning_interval:
            self.prune(self.tally.tolerance)

    def prune(self, tolerance: float) -> None:
        """Drop the traces that are below `tolerance`, and rebuild the table."""
        entries = self.non_zero
        self.clear()
        for entry in entries:
            strength = entry.strength
            if abs(strength) >= tolerance:
                self.entry(entry.weight).strength = strength


class _Store(NamedTuple):
    """A row for each member."""

    tallies: np.ndarray
    entries: np.ndarray
    tables: np.ndarray


class Traces(Declared):
    """A `Trace` for each running episode, which fades by `gamma * trace_decay`.

    Args:
        per_action: False makes it fit a table of state values.
        adds: The most feature vectors that one step adds. Left out, one for each action, and one.
    """

    per_episode = True

    def __init__(self, per_action: bool = True, adds: int | None = None) -> None:
        self.per_action, self.adds = per_action, adds

    def new(self, agent: Any, members: int) -> _Store:
        room = agent.coder.max_active * (self.adds or agent.n_actions + 1)
        # Room grows as needed. Many members start small, so that they fit the processor's cache.
        steps = 1 if not agent.trace_decay or room > 256 else 32 if members == 1 else 4
        capacity = 1 << (room * steps).bit_length()
        whole = dict.fromkeys(("count", "age", "room", "features", "kind", "pruning_interval"), int)
        tallies = records(members, **whole, old_value=float, rate=float, tolerance=float)
        tallies["room"], tallies["features"] = room, agent.coder.n_features
        entries = records(members * capacity, weight=np.uint32, place=np.uint32, strength=float)
        tables = np.zeros((members, 4 * capacity), np.int32)
        return _Store(tallies.reshape(members, 1), entries.reshape(members, capacity), tables)

    def fitted(self, agent: Any, stored: _Store) -> _Store:
        tallies, entries, tables = stored
        rate, tolerance = agent.gamma * agent.trace_decay, agent.trace_tolerance
        fades = rate < 1 and tolerance > 0
        lifetime = 0 if rate == 0 else math.log(tolerance, rate) if fades else math.inf
        # Pruning costs a few sweeps, so it pays to carry spent traces for part of a lifetime.
        tallies["pruning_interval"] = int(min(max(lifetime / 2, 4), 2**62)) if rate else 1
        tallies["rate"], tallies["tolerance"] = rate, tolerance if rate else np.inf
        tallies["kind"] = TRACES.index(agent.trace)
        if tallies["count"].max() + tallies["room"][0, 0] > entries.shape[1]:
            doubled = (enlarged(each, 2 * each.shape[1], axis=1) for each in (entries, tables))
            stored = _Store(tallies, *doubled)
            bind(_rehash, stored)()
        return stored

    def form(self) -> Hashable:
        return "action_traces" if self.per_action else "state_traces"

    def accessors(self, field: int) -> property:
        def of_actions(agent: Any) -> Trace:
            return _trace(agent[field], agent.member, agent.core.actions, agent.core.step_scales)

        def of_states(agent: Any) -> Trace:
            return _trace(agent[field], agent.member, (0,), agent.core.step_scales)

        return property(of_actions if self.per_action else of_states)

    def upkeep(self, field: int) -> dict[str, Callable[[Any], bool]]:
        def begin(agent: Any) -> bool:
            _trace(agent[field], agent.member, (0,), None).clear()
            return True

        def fits(agent: Any) -> bool:
            tally = agent[field].tallies[agent.member, 0]
            return tally.count + tally.room <= agent[field].entries.shape[1]

        return {"begin": begin, "fits": fits}


@kernel
def _trace(store: _Store, member: int, outputs: Sized, scales: np.ndarray | None) -> Trace:
    return Trace(
        store.tallies[member], store.entries[member], store.tables[member], outputs, scales
    )


def _rehash(store: _Store) -> None:
    for member in range(len(store.tallies)):
        _trace(store, member, (0,), None).prune(0.0)
