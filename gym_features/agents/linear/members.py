"""The episodes that an agent has under way: one for each member of its environment."""

from typing import NamedTuple

import numpy as np

from gym_features.coders.base import ROW
from gym_features.jit import records

# A member's action between episodes, and an action that has not been chosen.
IDLE = -1
_EPISODE = records(
    0,
    action=int,
    given=int,  # the next action, if the user has chosen it
    side=np.uint8,
    masked=bool,
    active=np.uint32,
    length=int,
    total_reward=float,
).dtype


class Members(NamedTuple):
    """A row for each member. The arrays hold its latest two states, so that none is copied."""

    episodes: np.ndarray  # `side` says which is the current state
    rows: np.ndarray
    values: np.ndarray
    legal: np.ndarray
    points: np.ndarray | None
    action_values: np.ndarray


def new_members(count: int, max_active: int, actions: int, point_size: int) -> Members:
    """With a `point_size` of 0, no points are kept."""
    episodes = np.zeros(count, _EPISODE)
    episodes["action"] = IDLE
    return Members(
        episodes,
        np.zeros((count, 2, max_active), ROW),
        np.ones((count, 2, max_active)),
        np.zeros((count, 2, actions), np.int8),
        np.zeros((count, 2, point_size)) if point_size else None,
        np.zeros((count, 2, actions)),
    )
