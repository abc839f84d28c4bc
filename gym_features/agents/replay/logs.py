"""A log of transitions, as checked arrays and then as stored experience."""

from typing import Any, NamedTuple

import numpy as np

from gym_features.agents.demonstrations.data import as_demonstrations
from gym_features.agents.linear.stepping import Encoder
from gym_features.agents.replay.experience import Experience, with_room
from gym_features.agents.replay.heads import Actions
from gym_features.agents.replay.inputs import ENDLESS, Inputs
from gym_features.agents.replay.store import NO_SLOT, Seen, Store
from gym_features.checks import float_array
from gym_features.coders.base import Coder
from gym_features.coders.layout import BadObservation
from gym_features.jit import bind, kernel


class Log(NamedTuple):
    points: np.ndarray
    levels: np.ndarray
    rewards: np.ndarray
    next_points: np.ndarray
    terminated: np.ndarray
    continues: np.ndarray  # whether a step starts where the one before it led


def checked(reader: Coder, actions: Actions, *columns: Any) -> Log:
    """From observations, actions, rewards, next observations and terminations, or one data set."""
    if all(column is None for column in columns[1:]):
        columns = as_demonstrations(columns[0]).transitions()[:5]
    if any(column is None for column in columns):
        raise ValueError(
            "Give a data set alone, or all of: observations, actions, rewards, next_observations "
            "and terminated."
        )
    seen, taken, rewards, reached, terminated = columns
    points, next_points = (
        np.array(reader.layout.points(each)[0], float, order="C") for each in (seen, reached)
    )
    points, next_points = points.clip(-ENDLESS, ENDLESS), next_points.clip(-ENDLESS, ENDLESS)
    rewards, ends = float_array("rewards", rewards).ravel(), float_array("terminated", terminated)
    if not np.isin(ends, (0, 1)).all():
        raise ValueError("terminated must hold True or False for each step.")
    parts = points, actions.levels(taken), rewards, next_points, ends.ravel().astype(bool)
    if len(lengths := set(map(len, parts))) > 1 or 0 in lengths:
        raise ValueError(
            "The observations, actions, rewards, next_observations and terminated need a row for "
            f"each step, and at least one, but they have {', '.join(str(len(p)) for p in parts)}."
        )
    follows = (points[1:] == next_points[:-1]).all(axis=1) & ~parts[-1][:-1]
    return Log(*parts, np.concatenate([[False], follows]))


def added(log: Log, experience: Experience, inputs: Inputs, reader: Coder) -> Experience:
    """`experience` with all of the log in it. After an error it holds none of the log."""
    states, limit = 2 * len(log.rewards) - int(log.continues.sum()), experience.notes["limit"][0]
    if states > limit:
        raise ValueError(
            f"The log has {states:,} states, and the agent keeps {limit:,}. Make it with "
            f"buffer_size={states} or more."
        )
    for points in (log.points, log.next_points[~log.terminated]):
        try:
            bind(_read_all, reader.kernel, points, *reader.scratch())()
        except BadObservation:
            raise reader.layout.explain(points) from None
    experience = with_room(experience, states)
    bind(
        _add_all, experience.store, len(inputs.scales) > 0, log, reader.kernel, *reader.scratch()
    )()
    return experience


def _read_all(coder: Encoder, points: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    for point in points:
        coder.activate(point, rows, values)


def _add_all(
    store: Store, is_raw: bool, log: Log, coder: Encoder, rows: np.ndarray, values: np.ndarray
) -> None:
    newest = NO_SLOT
    for step in range(len(log.rewards)):
        if not log.continues[step]:
            seen = _seen(log.points[step], is_raw, coder, rows, values)
            newest = store.add(seen, NO_SLOT, False)
        levels = store.complete(newest, log.rewards[step])
        for head in range(len(levels)):
            levels[head] = log.levels[step, head]
        ends = log.terminated[step]
        reached = log.points[step] if ends else log.next_points[step]  # which may be anything
        newest = store.add(_seen(reached, is_raw, coder, rows, values), newest, ends)


@kernel
def _seen(
    point: np.ndarray, is_raw: bool, coder: Encoder, rows: np.ndarray, values: np.ndarray
) -> Seen:
    count = coder.activate(point, rows, values)
    return Seen(rows[:count], point if is_raw else values[:count], rows[:0])
