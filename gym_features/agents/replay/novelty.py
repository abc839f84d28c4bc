"""A bonus for states that are rare in the store, counted on a few coarse grids.

Each grid lies along three random directions of the network's input, so it needs no bounds, and
serves raw readings and features alike.
"""

import math
from typing import NamedTuple

import numpy as np

from gym_features.agents.replay.inputs import FEATURE_LENGTH, Reading, center_and_spread
from gym_features.agents.replay.network import Batch
from gym_features.agents.replay.store import ACTED, GRIDS, TERMINAL, Store
from gym_features.jit import compiled

CELLS = 4096
_AXES = 3
_DIRECTIONS = 1024  # inputs beyond these share
_CELL_WIDTH = 0.5
# After the first news, the bonus keeps its size for so many episodes, and then falls as 1 / n.
_CURIOUS_EPISODES = 4
_LONG_EPISODE = 1000


@compiled
class Novelty(NamedTuple):
    directions: np.ndarray  # the last row holds the grids' offsets
    counts: np.ndarray

    def locate(self, batch: Batch, row: int, cells: np.ndarray) -> None:
        for grid in range(GRIDS):
            cell = 0
            for axis in range(grid * _AXES, (grid + 1) * _AXES):
                along = self.directions[-1, axis]
                for index in range(batch.values.shape[1]):
                    which = batch.rows[row, index] if batch.rows.size else index
                    along += batch.values[row, index] * self.directions[which % _DIRECTIONS, axis]
                cell = cell * 41 + math.floor(along)
            cells[grid] = cell % CELLS

    def tally(self, store: Store, place: int, change: int) -> None:
        if store.slots[place].outcome != TERMINAL:
            for grid in range(GRIDS):
                self.counts[grid, store.cells[place, grid] % CELLS] += change

    def rarity(self, cells: np.ndarray) -> float:
        visits = 0
        for grid in range(GRIDS):
            visits += self.counts[grid, cells[grid] % CELLS]
        return 1 / math.sqrt(max(visits, 1))


def new_novelty(reading: Reading, rng: np.random.Generator) -> Novelty:
    directions = rng.normal(size=(_DIRECTIONS + 1, GRIDS * _AXES))
    used = directions[np.arange(reading.inputs) % _DIRECTIONS] if not reading.active else None
    directions /= _CELL_WIDTH * (FEATURE_LENGTH if used is None else np.linalg.norm(used, axis=0))
    directions[-1] = rng.random(GRIDS * _AXES)
    return Novelty(directions, np.zeros((GRIDS, CELLS), np.int64))


def age(store: Store) -> float:
    """How much experience there is, in episodes."""
    return max(store.tally["episodes"][0], store.tally["added"][0] / _LONG_EPISODE)


def has_news(store: Store) -> bool:
    """Whether the state has yet made a difference to what an action earns.

    Until it does, as before a sparse goal is found, there is nothing to do but explore.
    """
    slots = store.slots[: store.size()]
    acted = slots["outcome"] == ACTED
    rewards = slots["reward"][acted]
    if rewards.any() and (slots["outcome"] == TERMINAL).any():
        return True
    unexplained = rewards - rewards[0]
    for levels in 10 * list(store.levels[: len(slots)][acted].T):
        means = np.bincount(levels, unexplained) / np.maximum(np.bincount(levels), 1)
        unexplained -= means[levels]
    return bool(abs(unexplained).max() > 0.05 * np.ptp(rewards))


def bonus_size(rewards: np.ndarray, episodes_since_news: float) -> float:
    """What a state twice as rare as usual adds to the reward."""
    center, spread = center_and_spread(rewards)
    usual = min(spread, rewards.std()) or abs(center) / 10 or 1.0
    return usual * _CURIOUS_EPISODES / max(episodes_since_news, _CURIOUS_EPISODES)
