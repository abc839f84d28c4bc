"""Raw experience, in a ring that grows to a limit and then forgets its oldest.

Each *slot* holds one state, and what was done there if anything was. Slots are numbered as they
arrive, and each links to the one before it in its episode, so episodes may be interleaved.
"""

from typing import NamedTuple

import numpy as np

from gym_features.jit import compiled, enlarged, records, view
from gym_features.jit.randomness import below

# What came of a slot's state: nothing that we know of, an action, or the end of the task.
OPEN, ACTED, TERMINAL = range(3)
NO_SLOT = -1
GRIDS = 4  # see novelty.py


class Seen(NamedTuple):
    """A state: its raw readings as `values`, or else its active features."""

    rows: np.ndarray
    values: np.ndarray
    legal: np.ndarray  # empty if there is no mask


@compiled
class Store(NamedTuple):
    tally: np.ndarray
    slots: np.ndarray
    values: np.ndarray  # a raw observation, or the values of the active features in `rows`
    rows: np.ndarray
    blocked: np.ndarray  # the masked levels
    levels: np.ndarray  # the action taken
    cells: np.ndarray

    def size(self) -> int:
        return min(self.tally[0]["added"], len(self.slots))

    def add(self, seen: Seen, previous: int, terminal: bool) -> int:
        """Store a state, which follows the slot numbered `previous`. Gives its own number."""
        tally, (rows, values, legal) = self.tally[0], seen
        place = tally.added % len(self.slots)
        slot = self.slots[place]
        slot.previous, slot.outcome, slot.reward = previous, TERMINAL if terminal else OPEN, 0.0
        self.values[place].fill(0)
        for index in range(len(values)):
            self.values[place, index] = values[index]
        for index in range(min(len(rows), self.rows.shape[1])):
            self.rows[place, index] = rows[index]
        for level in range(self.blocked.shape[1]):
            self.blocked[place, level] = len(legal) > 0 and legal[level] == 0
        tally.episodes += previous == NO_SLOT
        tally.added += 1
        return tally.added - 1

    def complete(self, number: int, reward: float) -> np.ndarray:
        """Note that a slot's state was acted in. Gives the place to put the action's levels."""
        if number < self.tally[0].added - self.size():  # forgotten, in a huge vector
            return view(self.levels[0][:0])
        slot = self.slots[number % len(self.slots)]
        slot.outcome, slot.reward = ACTED, reward
        return view(self.levels[number % len(self.slots)])

    def before(self, place: int) -> int:
        """The place of the previous state in the episode, or NO_SLOT if we have none."""
        number = self.slots[place].previous
        is_kept = number >= self.tally[0].added - self.size()
        return number % len(self.slots) if is_kept else NO_SLOT

    def any_end(self, stream: np.ndarray) -> int:
        """The place of the last state of an episode, drawn uniformly. The newest slot is one."""
        while True:
            place = below(stream, self.size())
            if self.slots[place].outcome != ACTED:
                return place


def new_store(width: int, sparse: bool, mask_width: int, heads: int) -> Store:
    return Store(
        records(1, added=int, episodes=int),
        records(0, previous=int, reward=float, outcome=np.uint8),
        np.zeros((0, width)),
        np.zeros((0, width * sparse), np.uint32),
        np.zeros((0, mask_width), bool),
        np.zeros((0, heads), np.uint16),
        np.zeros((0, GRIDS), np.uint16),
    )


def slot_bytes(store: Store) -> int:
    return sum(array.strides[0] for array in resized(store, 1)[1:])


def resized(store: Store, slots: int) -> Store:
    """`store` with room for so many. It must not have begun to forget."""
    return Store(store.tally, *(enlarged(array[:slots], slots) for array in store[1:]))
