"""The state of the episodes that an agent has under way."""

from typing import NamedTuple

import numpy as np

from gym_features.agents.linear.approximator import Features
from gym_features.agents.linear.traces import TALLY, Traces
from gym_features.coders.base import ROW
from gym_features.jit import compiled, enlarged, head, records

# A lane's action between episodes.
IDLE = -1


@compiled
class Lanes(NamedTuple):
    """The episodes under way: one row for each environment that the agent learns from."""

    episodes: np.ndarray
    # Features of the latest two states. `side` says which is the current one, so none is copied.
    rows: np.ndarray
    values: np.ndarray
    action_values: np.ndarray
    trace_indices: np.ndarray
    trace_strengths: np.ndarray
    trace_places: np.ndarray
    trace_table: np.ndarray

    def features(self, lane: int, side: int, count: int) -> Features:
        return Features(head(self.rows[lane, side], count), head(self.values[lane, side], count))

    def traces(self, lane: int) -> Traces:
        return Traces(
            self.episodes[lane : lane + 1],
            self.trace_indices[lane],
            self.trace_strengths[lane],
            self.trace_places[lane],
            self.trace_table[lane],
        )


def new_lanes(count: int, max_active: int, actions: int, trace_capacity: int) -> Lanes:
    episodes = records(
        count,
        action=int,
        side=np.uint8,
        active=np.uint32,
        length=int,
        total_reward=float,
        **TALLY,
    )
    episodes["action"] = IDLE
    capacity = 1 << trace_capacity.bit_length()
    return Lanes(
        episodes,
        np.zeros((count, 2, max_active), ROW),
        np.ones((count, 2, max_active)),
        np.zeros((count, actions)),
        np.zeros((count, capacity), np.uint64),
        np.zeros((count, capacity)),
        np.zeros((count, capacity), np.uint32),
        np.zeros((count, 4 * capacity), np.int32),
    )


def with_more_traces(lanes: Lanes) -> Lanes:
    """`lanes` with twice the room for traces. Call `rehash_traces` on the result."""
    doubled = {
        name: enlarged(array, 2 * array.shape[1], axis=1)
        for name, array in lanes._asdict().items()
        if name.startswith("trace_")
    }
    return lanes._replace(**doubled)


def rehash_traces(lanes: Lanes) -> None:
    for lane in range(len(lanes.episodes)):
        lanes.traces(lane).prune(0.0)
