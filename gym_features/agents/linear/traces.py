"""Eligibility traces (Sutton and Barto, chapter 12), stored only where they are not zero."""

import functools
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
from gym_features.jit import compiled, head, kernel, records
from gym_features.jit.guessing import rarely
from gym_features.jit.lanes import LANES, aligned_zeros, scale_block
from gym_features.jit.randomness import GOLDEN_STEP

TRACES = ("true_online", "accumulating", "replacing")
TRUE_ONLINE, ACCUMULATING, REPLACING = range(3)
NOT_BINARY = (
    "Replacing traces need sparse features: on dense ones each step would replace every trace, "
    'whatever trace_decay is. Use trace="true_online" or "accumulating".'
)
_SLOT = records(0, key=np.uint32, entry=np.uint32).dtype
_TALLY = records(
    0,
    **dict.fromkeys(("count", "age", "room", "features", "kind", "pruning_interval"), int),
    **dict.fromkeys(("old_value", "rate", "tolerance"), float),
    spread=np.uint64,  # the hash's multiplier
    has_new_table=bool,
).dtype


@compiled
class Trace(NamedTuple):
    """One episode's vector z: a dense list of entries to sweep, and a hash table to find one.

    Past the last entry all strengths are 0, so that loops can run in whole blocks.
    """

    tallies: np.ndarray  # one record
    indices: np.ndarray  # each entry's weight
    strengths: np.ndarray
    places: np.ndarray  # where each entry is in the table
    table: np.ndarray  # a `key`, which is a weight's index plus 1 or else 0, and its entry
    found: np.ndarray  # the entries of the active features, while `mark` runs
    outputs: Sized
    step_scales: np.ndarray | None

    @property
    def non_zero(self) -> Features:
        """The traces that are kept: the indices of their weights, and their strengths."""
        count = self.tallies[0].count
        return Features(head(self.indices, count), head(self.strengths, count))

    def add(self, state: State | Features, action: int = 0, amount: float = 1.0) -> None:
        """z <- z + amount x(state, action)"""
        self.reserve(len(state.rows), action)
        for active in range(len(state.rows)):
            x = 1.0 if state.binary else state.values[active]
            self.strengths[self.entry(state.rows[active], action)] += amount * x

    def mark(self, state: State, action: int, step_size: float, ratio: float = 1.0) -> None:
        """Add ratio x(state, action) in the way that the setting `trace` names.

        accumulating:  z <- z + x
        replacing:     z <- x where x is not zero
        true_online:   z <- z + (1 - alpha z.x) x   (van Seijen and others, 2016)
        """
        tally, z, count, overlap = self.tallies[0], self.strengths, len(state.rows), 0.0
        self.reserve(count, action)
        if rarely(count > len(self.found)):
            raise IndexError("The rule marked more features than one step may add. Raise `adds=`.")
        for active in range(count):
            row, x = state.rows[active], 1.0 if state.binary else state.values[active]
            if x != 1 and tally.kind == REPLACING and count == tally.features:
                raise ValueError(NOT_BINARY)
            self.found[active] = entry = self.entry(row, action)
            overlap += z[entry] * x * step_scale(self.step_scales, row)
        amount = ratio * (1 - step_size * overlap) if tally.kind == TRUE_ONLINE else ratio
        kept = 0.0 if tally.kind == REPLACING else 1.0
        for active in range(count):
            entry, x = self.found[active], 1.0 if state.binary else state.values[active]
            z[entry] = kept * z[entry] + amount * x

    def drift(self, value: float, next_value: float) -> float:
        """How far `value` has moved since it was the next value, for true online traces; or 0."""
        tally = self.tallies[0]
        drift = value - tally.old_value if tally.count and tally.kind == TRUE_ONLINE else 0.0
        tally.old_value = next_value
        return drift

    def sweep(self, table: Values, amount: float) -> None:
        """`add_to` and then `fade`, in one pass."""
        self.add_and_scale(table, amount, self.tallies[0].rate)
        self.grow_older()

    def add_to(self, table: Values, amount: float) -> None:
        """w <- w + amount z"""
        self.add_and_scale(table, amount, 1.0)

    def fade(self) -> None:
        """z <- gamma lambda z, for the next step."""
        self.scale(self.tallies[0].rate)
        self.grow_older()

    def scale(self, factor: float) -> None:
        """z <- factor z"""
        if factor != 1:
            for start in range(0, self.tallies[0].count, LANES):
                scale_block(self.strengths, start, factor)

    def dot(self, table: Values) -> float:
        """z . w"""
        self.check(table, 0.0)
        total = 0.0
        for entry in range(self.tallies[0].count):
            total += table.weights[self.indices[entry]] * self.strengths[entry]
        return total

    def clear(self) -> None:
        """z <- 0"""
        self.prune(np.nan)  # which nothing reaches

    # The rest keeps the books.

    def check(self, table: Values, amount: float) -> None:
        if len(table.outputs) != len(self.outputs):
            raise IndexError("These traces were declared for a table of another shape.")
        check_amount(table, amount)

    def add_and_scale(self, table: Values, amount: float, factor: float) -> None:
        self.check(table, amount)
        for start in range(0, self.tallies[0].count, LANES):
            for lane in range(LANES):
                entry = unsigned(start + lane)
                index = self.indices[entry]
                share = step_scale(self.step_scales, index // unsigned(len(self.outputs)))
                table.weights[index] += amount * self.strengths[entry] * share
            scale_block(self.strengths, start, factor)

    def reserve(self, entries: int, action: int) -> None:
        checked_output(self.outputs, action)
        if self.tallies[0].count + entries > len(self.indices):
            raise IndexError("The rule added to its traces too often in one step. Raise `adds=`.")

    def entry(self, row: int, action: int) -> int:
        """The entry for a weight, begun at zero if there is none.

        Whether there is one cannot be predicted, so nothing branches on that.
        """
        index, tally = unsigned(signed(row) * len(self.outputs) + action), self.tallies[0]
        place = self.place_of(index)
        slot, count = self.table[place], tally.count
        is_new = slot.key == 0
        entry: Any = np.uint32(slot.entry + is_new * count)
        slot.key, slot.entry, tally.count = index + unsigned(1), entry, count + is_new
        self.indices[entry], self.places[entry] = index, place
        return entry

    def place_of(self, index: int) -> int:
        """Where the table has a weight, or else is free."""
        last, key = unsigned(len(self.table) - LANES - 1), index + unsigned(1)
        place = (index * self.tallies[0].spread >> unsigned(32)) & last
        while self.table[place].key * (self.table[place].key ^ key):
            place = (place + unsigned(1)) & last
        return place

    def grow_older(self) -> None:
        tally = self.tallies[0]
        tally.age += 1
        if rarely(tally.age >= tally.pruning_interval):
            self.prune(tally.tolerance)
            self.rehash()

    def prune(self, tolerance: float) -> None:
        """Drop the traces that are below `tolerance`, and empty the table."""
        tally, kept = self.tallies[0], unsigned(0)
        for entry in range(tally.count):
            slot, strength = self.table[self.places[entry]], self.strengths[entry]
            stays = abs(strength) >= tolerance
            slot.key, slot.entry, self.strengths[entry] = 0, 0, 0.0
            self.indices[kept] = self.indices[entry]
            self.strengths[kept] = strength if stays else 0.0  # a product would keep NaN
            kept += unsigned(stays)
        tally.count, tally.age = kept, 0

    def rehash(self) -> None:
        """Fill an empty table."""
        for entry in range(self.tallies[0].count):
            index = unsigned(self.indices[entry])
            self.places[entry] = place = self.place_of(index)
            self.table[place].key, self.table[place].entry = index + unsigned(1), entry


class _Store(NamedTuple):
    """The arrays of a `Trace`. All but `found` have a row for each member."""

    tallies: np.ndarray
    indices: np.ndarray
    strengths: np.ndarray
    places: np.ndarray
    tables: np.ndarray
    found: np.ndarray


def _new_store(tallies: np.ndarray, capacity: int, found: np.ndarray) -> _Store:
    # One more block keeps the members' rows from meeting in the processor's cache.
    members, length = len(tallies), capacity + LANES
    indices, places = (np.zeros((members, length), np.uint32) for _ in range(2))
    tables = np.zeros((members, (4 if members == 1 else 2) * capacity + LANES), _SLOT)
    return _Store(tallies, indices, aligned_zeros(members, length), places, tables, found)


class Traces(Declared):
    """A `Trace` for each running episode, which fades by `gamma * trace_decay`.

    Args:
        per_action: False makes it fit a table of state values.
        adds: The most feature vectors that one step adds. By default, one for each action, and one.
    """

    per_episode = True

    def __init__(self, per_action: bool = True, adds: int | None = None) -> None:
        self.per_action, self.adds = per_action, adds

    def new(self, agent: Any, members: int) -> _Store:
        room = agent.coder.max_active * (self.adds or agent.n_actions + 1)
        # Room grows as needed. Many members start small, so that they fit the processor's cache.
        steps = 1 if not agent.trace_decay or room > 256 else 32 if members == 1 else 4
        capacity = max(1 << (room * steps).bit_length(), 2 * LANES)
        tallies = np.zeros((members, 1), _TALLY)
        tallies["room"], tallies["features"] = room, agent.coder.n_features
        return _new_store(tallies, capacity, np.zeros(room, np.uint32))

    def fitted(self, agent: Any, stored: _Store) -> _Store:
        tallies = stored.tallies
        rate, tolerance = agent.gamma * agent.trace_decay, agent.trace_tolerance
        fades = rate < 1 and tolerance > 0
        lifetime = 0 if rate == 0 else math.log(tolerance, rate) if fades else math.inf
        # Pruning costs a few sweeps, so it pays to carry spent traces for part of a lifetime.
        tallies["pruning_interval"] = int(min(max(lifetime / 2, 4), 2**62)) if rate else 1
        tallies["rate"], tallies["tolerance"] = rate, tolerance if rate else np.inf
        tallies["kind"] = TRACES.index(agent.trace)
        capacity, used = stored.indices.shape[1] - LANES, tallies["count"].max()
        if used + tallies["room"][0, 0] > capacity:
            old, stored = stored, _new_store(tallies, 2 * capacity, stored.found)
            stored.indices[:, :used] = old.indices[:, :used]
            stored.strengths[:, :used] = old.strengths[:, :used]
            tallies["age"], tallies["has_new_table"] = 0, True
        # If there is a place for each weight, none need share one.
        weights = agent.coder.n_features * (agent.n_actions if self.per_action else 1)
        tallies["spread"] = 2**32 if weights <= stored.tables.shape[1] - LANES else GOLDEN_STEP
        return stored

    def form(self) -> Hashable:
        return "action_traces" if self.per_action else "state_traces"

    def accessors(self, field: int) -> property:
        return property(_reader(field, self.per_action))

    def upkeep(self, field: int) -> dict[str, Callable[[Any], bool]]:
        trace = _reader(field, self.per_action)

        def begin(agent: Any) -> bool:
            trace(agent).clear()
            return True

        def fits(agent: Any) -> bool:
            z = trace(agent)
            tally = z.tallies[0]
            if rarely(tally.has_new_table):
                z.rehash()
                tally.has_new_table = False
            return tally.count + tally.room <= len(z.indices) - LANES

        return {"begin": begin, "fits": fits}


@functools.cache
def _reader(field: int, per_action: bool) -> Callable[[Any], Trace]:
    def of_actions(agent: Any) -> Trace:
        return _trace(agent[field], agent.member, agent.core.actions, agent.core.step_scales)

    def of_states(agent: Any) -> Trace:
        return _trace(agent[field], agent.member, (0,), agent.core.step_scales)

    return kernel(of_actions if per_action else of_states)


@kernel
def _trace(store: _Store, member: int, outputs: Sized, scales: np.ndarray | None) -> Trace:
    return Trace(
        store.tallies[member],
        store.indices[member],
        store.strengths[member],
        store.places[member],
        store.tables[member],
        store.found,
        outputs,
        scales,
    )
