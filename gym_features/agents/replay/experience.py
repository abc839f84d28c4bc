"""The store together with what is measured from it, which is measured again as it grows."""

from typing import NamedTuple

import numpy as np

from gym_features.agents.replay import inputs as scaling
from gym_features.agents.replay.heads import Heads
from gym_features.agents.replay.inputs import Inputs, Reading
from gym_features.agents.replay.novelty import Novelty, age, bonus_size, has_news, new_novelty
from gym_features.agents.replay.store import (
    ACTED,
    TERMINAL,
    Seen,
    Store,
    new_store,
    resized,
    slot_bytes,
)
from gym_features.jit import bind, compiled, kernel, long_loops, records
from gym_features.jit.addresses import addressed

_WARM_UP = 200  # states, before the first measurement
_GROWTH = 1.1  # of the experience, from one measurement to the next
_MEASURED_STATES = 10_000
_USUAL_SLOTS, _FEWEST_SLOTS, _USUAL_BYTES = 1_000_000, 4096, 2**29


@compiled
class Experience(NamedTuple):
    store: Store
    novelty: Novelty
    notes: np.ndarray

    def is_measured(self) -> bool:
        return self.notes[0]["measured_at"] > 0

    def is_lost(self) -> bool:
        """Whether it has looked for news, as `has_news` tells, and found none."""
        return self.is_measured() and self.notes[0]["news_at"] < 0

    def is_due(self) -> bool:
        due = max(_WARM_UP, self.notes[0]["measured_at"] * _GROWTH)
        return self.store.tally[0]["added"] >= due

    def has_room(self, states: int) -> bool:
        slots = len(self.store.slots)
        fits = self.store.tally[0].added + states <= slots or slots >= self.notes[0].limit
        return fits and not self.is_due()


@long_loops
def remember(experience: Experience, inputs: Inputs, seen: Seen, previous: int, ends: bool) -> int:
    """Store and count a state, which follows the slot numbered `previous`. Gives its number."""
    store = experience.store
    place = store.tally[0].added % len(store.slots)
    if store.tally[0].added >= len(store.slots):
        experience.novelty.tally(store, place, -1)
    number = store.add(seen, previous, ends)
    _count(experience, inputs, place)
    return number


find_remember = addressed(remember)


@kernel
def _count(experience: Experience, inputs: Inputs, place: int) -> None:
    store = experience.store
    inputs.put(0, store.rows[place], store.values[place])
    inputs.squash(1)
    experience.novelty.locate(inputs.batch, 0, store.cells[place])
    experience.novelty.tally(store, place, 1)


def _count_all(experience: Experience, inputs: Inputs) -> None:
    experience.novelty.counts.fill(0)
    for place in range(experience.store.size()):
        _count(experience, inputs, place)


def new(
    reading: Reading, mask_width: int, heads: int, limit: int | None, rng: np.random.Generator
) -> Experience:
    store = new_store(reading.active or reading.inputs, bool(reading.active), mask_width, heads)
    notes = records(1, limit=int, measured_at=int, news_at=float, bonus=float)
    usual = np.clip(_USUAL_BYTES // slot_bytes(store), _FEWEST_SLOTS, _USUAL_SLOTS)
    notes["limit"], notes["news_at"] = limit or usual, -1
    return Experience(store, new_novelty(reading, rng), notes)


def with_room(experience: Experience, states: int) -> Experience:
    """`experience`, able to take so many more states without forgetting, if its limit allows."""
    store, limit = experience.store, experience.notes["limit"][0]
    needed = store.tally["added"][0] + states
    if len(store.slots) >= min(needed, limit):
        return experience
    return experience._replace(store=resized(store, min(needed * 3 // 2 + _WARM_UP, limit)))


def measure(experience: Experience, inputs: Inputs) -> float:
    """Renew the inputs' scales, the counts and the size of the bonus. Gives the mean reward."""
    store, notes = experience.store, experience.notes[0]
    slots = store.slots[: store.size()]
    places = np.flatnonzero(slots["outcome"] != TERMINAL)
    # At random, since a stride could fall in step with the task.
    sample = np.random.default_rng(0).choice(places, min(len(places), _MEASURED_STATES), False)
    scaling.measure(inputs.scales, store.values[sample, : len(inputs.scales)])
    bind(_count_all, experience, inputs)()
    if notes["news_at"] < 0 and has_news(store):
        notes["news_at"] = age(store) if experience.is_measured() else 0
    rewards = slots["reward"][slots["outcome"] == ACTED]
    since_news = age(store) - notes["news_at"] if notes["news_at"] >= 0 else 0
    notes["bonus"], notes["measured_at"] = bonus_size(rewards, since_news), store.tally["added"][0]
    return float(rewards.mean())


def check(found: Experience, empty: Experience, inputs: int, heads: Heads) -> None:
    """Raise ValueError unless kernels can trust what was `found` in a file."""

    def outline(experience: Experience) -> list[tuple[int, ...]]:
        tally, *columns = experience.store
        fixed = tally, experience.notes, *experience.novelty
        return [each.shape for each in fixed] + [each.shape[1:] for each in columns]

    store = found.store
    if outline(found) != outline(empty) or len(set(map(len, store[1:]))) > 1:
        raise ValueError("its experience has the wrong shape")
    added, limit = store.tally["added"][0], empty.notes["limit"][0]
    if not (
        found.notes["limit"][0] == limit
        and 0 <= min(added, limit) <= len(store.slots) <= limit
        and (store.slots["previous"] < max(added, 1)).all()
        and (store.rows < inputs).all()
        and (store.levels < heads.spans["count"]).all()
    ):
        raise ValueError("its experience is impossible")
