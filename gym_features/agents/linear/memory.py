"""The steps of a running episode that still wait for their update, as in n-step methods."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gym_features.agents.linear.declaring import Declared
from gym_features.agents.linear.values import Features, Step
from gym_features.coders.base import ROW
from gym_features.jit import compiled, head, records


class Remembered(NamedTuple):
    features: Features
    action: int
    reward: float
    ratio: float


@compiled
class Queue(NamedTuple):
    """One episode's steps, oldest first, in a ring whose length is a power of two."""

    ends: np.ndarray  # one record: how many steps have been popped and pushed
    steps: np.ndarray
    rows: np.ndarray
    values: np.ndarray

    @property
    def length(self) -> int:
        return self.ends[0].pushed - self.ends[0].popped

    def push(self, t: Step) -> None:
        if self.length == len(self.steps):
            raise IndexError("A rule may push one step to its memory at each step.")
        slot, state = self.ends[0].pushed & (len(self.steps) - 1), t.features
        step = self.steps[slot]
        step.active, step.action = len(state.rows), t.action
        step.reward, step.ratio = t.reward, t.ratio
        for active in range(len(state.rows)):
            self.rows[slot, active] = state.rows[active]
            self.values[slot, active] = state.values[active]
        self.ends[0].pushed += 1

    def step(self, number: int) -> Remembered:
        """A step, counted from the oldest, which is 0."""
        if not 0 <= number < self.length:
            raise IndexError("The rule asked for a step that its memory does not hold.")
        slot = (self.ends[0].popped + number) & (len(self.steps) - 1)
        step = self.steps[slot]
        features = Features(
            head(self.rows[slot], step.active), head(self.values[slot], step.active)
        )
        return Remembered(features, step.action, step.reward, step.ratio)

    def pop(self) -> Remembered:
        """Take out the oldest step. Its features are good until the next `push`."""
        oldest = self.step(0)
        self.ends[0].popped += 1
        return oldest


class _Store(NamedTuple):
    """The fields of `Queue`, with a row for each member."""

    ends: np.ndarray
    steps: np.ndarray
    rows: np.ndarray
    values: np.ndarray


class Memory(Declared):
    """A `Queue` for each running episode, which starts empty and grows as needed."""

    per_episode = True

    def new(self, agent: Any, members: int) -> _Store:
        steps = records(members, active=int, action=int, reward=float, ratio=float)
        shape = members, 1, agent.coder.max_active
        ends = records(members, popped=int, pushed=int)
        return _Store(
            ends[:, None].copy(), steps[:, None].copy(), np.zeros(shape, ROW), np.zeros(shape)
        )

    def fitted(self, agent: Any, stored: _Store) -> _Store:
        ends, *rings = stored
        if (ends["pushed"] - ends["popped"]).max() < stored.steps.shape[1]:
            return stored
        # In a ring laid twice end to end, each step is found where its number now points.
        return _Store(ends, *(np.tile(ring, (1, 2, 1)[: ring.ndim]) for ring in rings))

    def accessors(self, field: int) -> property:
        def queue(agent: Any) -> Queue:
            (ends, steps, rows, values), member = agent[field], agent.member
            return Queue(ends[member], steps[member], rows[member], values[member])

        return property(queue)

    def upkeep(self, field: int) -> dict[str, Callable[[Any], bool]]:
        def begin(agent: Any) -> bool:
            ends = agent[field].ends[agent.member, 0]
            ends.popped = ends.pushed = 0
            return True

        def fits(agent: Any) -> bool:
            ends = agent[field].ends[agent.member, 0]
            return ends.pushed - ends.popped < agent[field].steps.shape[1]

        return {"begin": begin, "fits": fits}
