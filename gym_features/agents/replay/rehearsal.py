"""One round of learning from the store: targets for some stretches of it, then a pass over them.

All targets are found before any weight moves (Daley and Amato, 2019), so one forward pass serves
every λ-return in a stretch, and no target network is needed.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from gym_features.agents.replay.critic import Critic
from gym_features.agents.replay.network import BATCH, LIVE, Adam, Network
from gym_features.agents.replay.novelty import Novelty
from gym_features.agents.replay.store import ACTED, NO_SLOT, TERMINAL, Store
from gym_features.jit import kernel, long_loops, records
from gym_features.jit.randomness import below

ROUND = 32 * BATCH
_STRETCH = 32
_WEIGHT_DECAY = 0.1
# The least share of the way that the units move towards those of a round's targets.
_UNITS_RATE = 0.05
_START_RATE = 0.01
_TINY = 1e-100


class Lesson(NamedTuple):
    """The settings of a round.

    Attributes:
        gap: The share of its shortfall from the best action that an action's target loses again.
            That widens the gaps and leaves the best value alone (Bellemare and others, 2016).
        focus: A state that is 1 / focus spreads worse than both the mean and an episode's start
            counts a quarter. Otherwise runaway episodes would take all the network's precision.
    """

    gamma: float
    trace_decay: float
    step_size: float
    averaging: float
    bonus: float
    gap: float
    focus: float


def new_plan() -> np.ndarray:
    """Room for a round: the slots' places, which of them have a target, and that target."""
    return records(ROUND, place=int, follows=bool, rarity=float, target=float, weight=float)


@long_loops(fastmath=True)
def rehearse(
    critic: Critic,
    store: Store,
    novelty: Novelty,
    plan: np.ndarray,
    stream: np.ndarray,
    lesson: Lesson,
) -> None:
    _draw_stretches(store, novelty, plan, stream)
    _find_targets(critic, store, plan, lesson)
    count = _shuffle_targets(plan, stream)
    if count == 0:
        return
    _follow_units(critic, plan[:count])
    for start in range(0, count - BATCH + 1, BATCH):
        # The average forgets the first, random weights as fast as they go out of date.
        averaging = max(lesson.averaging, 5 / (6 + critic.network.updates[0]))
        adam = Adam(lesson.step_size, _WEIGHT_DECAY, averaging, (0.9, 0.99), 1e-7, 0.0)
        chosen = plan[start : start + BATCH]
        _load(critic, store, chosen)
        critic.inputs.squash(BATCH)
        _fit_values(critic, store, chosen, adam)
        if critic.has_habits():
            _fit_habits(critic, store, chosen, adam)
    critic.inputs.glide(min(averaging * ROUND / BATCH / 2, 1.0))


@kernel
def _draw_stretches(store: Store, novelty: Novelty, plan: np.ndarray, stream: np.ndarray) -> None:
    """Walk backwards from random slots. Going on from another episode's end keeps them uniform."""
    place, total = 0, 0.0
    for index in range(ROUND):
        place = store.before(place) if index % _STRETCH else NO_SLOT
        entry = plan[index]
        entry.follows = place != NO_SLOT and store.slots[place].outcome == ACTED
        if place == NO_SLOT:
            place = store.any_end(stream) if index % _STRETCH else below(stream, store.size())
        entry.place, entry.rarity = place, novelty.rarity(store.cells[place])
        total += entry.rarity
    for entry in plan:
        is_terminal = store.slots[entry.place].outcome == TERMINAL
        entry.rarity = 0.0 if is_terminal else entry.rarity * ROUND / total - 1


@kernel
def _find_targets(critic: Critic, store: Store, plan: np.ndarray, lesson: Lesson) -> None:
    """Peng's Q(λ): G = R + gamma [(1 - λ) max Q(S', .) + λ G'], less a share of the gap."""
    units, heads = critic.units[0], critic.heads
    onward = 0.0  # what the step before this one can expect to follow, with this state's bonus
    for start in range(0, ROUND, BATCH):
        _load(critic, store, plan[start : start + BATCH])
        outputs = critic.evaluate(LIVE, BATCH)
        for row in range(BATCH):
            entry = plan[start + row]
            slot = store.slots[entry.place]
            heads.evaluate(outputs[row])
            best = taken = outputs[row, 0]
            for head in range(len(heads.spans)):
                span = heads.spans[head]
                best += heads.advantages[span.first + heads.best(span, critic.blocked[row])]
                taken += heads.advantages[span.first + store.levels[entry.place, head]]
            value = 0.0 if slot.outcome == TERMINAL else units.mean + units.spread * best
            if entry.follows:
                earned = slot.reward + onward
                entry.target = earned - lesson.gap * units.spread * max(best - taken, 0)
                shortfall = max(min(units.mean, units.start) - value, 0) / max(units.spread, _TINY)
                entry.weight = 1 / (1 + (lesson.focus * shortfall) ** 2) ** 2
                if slot.previous == NO_SLOT:
                    units.start += _START_RATE * (value - units.start)
                value += lesson.trace_decay * (earned - value)
            onward = lesson.gamma * value + lesson.bonus * entry.rarity


@kernel
def _shuffle_targets(plan: np.ndarray, stream: np.ndarray) -> int:
    """Move the entries that have a target to the front, in random order. Gives their number."""
    count = 0
    for index in range(ROUND):
        if plan[index].follows:
            place, target, weight = plan[index].place, plan[index].target, plan[index].weight
            last, other = plan[count], plan[below(stream, count + 1)]
            last.place, last.target, last.weight = other.place, other.target, other.weight
            other.place, other.target, other.weight = place, target, weight
            count += 1
    return count


@kernel
def _follow_units(critic: Critic, plan: np.ndarray) -> None:
    """Keep the targets about 1 in size, and no value changed (van Hasselt and others, 2016)."""
    units = critic.units[0]
    units.rounds += 1
    share, mean, variance = max(1 / units.rounds, _UNITS_RATE), 0.0, 0.0
    total = 0.0
    for entry in plan:
        total += entry.weight
    for entry in plan:
        mean += (entry.target - units.mean) * entry.weight / total
    mean = units.mean + share * mean
    for entry in plan:
        variance += (entry.target - mean) ** 2 * entry.weight / total
    spread = max(math.sqrt((1 - share) * units.spread**2 + share * variance), _TINY)
    if units.rounds > 1:
        critic.network.rescale(units.spread / spread, (units.mean - mean) / spread)
    units.mean, units.spread = mean, spread


@kernel
def _load(critic: Critic, store: Store, chosen: np.ndarray) -> None:
    for row in range(BATCH):
        place = chosen[row].place
        critic.inputs.put(row, store.rows[place], store.values[place])
        for level in range(critic.blocked.shape[1]):
            critic.blocked[row, level] = store.blocked.shape[1] > 0 and store.blocked[place, level]


@kernel
def _fit_values(critic: Critic, store: Store, chosen: np.ndarray, adam: Adam) -> None:
    """A step down the squared error between each taken action's value and its target."""
    units, heads = critic.units[0], critic.heads
    outputs, errors = _outputs_and_errors(critic.network, critic)
    for row in range(BATCH):
        levels = store.levels[chosen[row].place]
        error = outputs[row, 0] - (chosen[row].target - units.mean) / units.spread
        for head in range(len(levels)):
            error += heads.advantage(heads.spans[head], levels[head], outputs[row])
        errors[row, 0] = error * chosen[row].weight / BATCH
        for head in range(len(levels)):
            heads.add_gradient(heads.spans[head], levels[head], errors[row, 0], errors[row])
    critic.network.descend(critic.inputs.batch, adam)


@kernel
def _fit_habits(critic: Critic, store: Store, chosen: np.ndarray, adam: Adam) -> None:
    """A step up the likelihood of the actions that were taken."""
    heads = critic.heads
    outputs, errors = _outputs_and_errors(critic.habits, critic)
    for row in range(BATCH):
        heads.evaluate(outputs[row])
        for head in range(len(heads.spans)):
            span, taken = heads.spans[head], store.levels[chosen[row].place, head]
            probabilities = critic.habit_probabilities(span, critic.blocked[row])
            for level in range(span.count):
                error = float32((probabilities[level] - (level == taken)) / BATCH)
                heads.add_gradient(span, level, error, errors[row])
    critic.habits.descend(critic.inputs.batch, adam)


@kernel
def _outputs_and_errors(network: Network, critic: Critic) -> tuple[np.ndarray, np.ndarray]:
    errors = network.errors()
    errors.fill(0)
    return network.forward(LIVE, critic.inputs.batch, BATCH), errors
