"""How observations become a clone's inputs: scaled numbers first, and then one-hot choices."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_features import checks
from gym_features.agents.replay.network import Batch
from gym_features.coders.checked_layout import CHUNK, CheckedLayout
from gym_features.coders.spaces import leaves_of
from gym_features.wrappers.stack import layers, observation_space_of

# An input that hardly varied in the demonstrations would otherwise swamp the rest when it moves.
MAX_DEVIATIONS = 10.0
MAX_WEIGHTS = 2**27


class Inputs(NamedTuple):
    """The inputs for a history of frames. Within each kind, the oldest frame comes first.

    Attributes:
        numeric, listed: The columns of an observation that hold numbers, and choices.
        mean, scale, limit: A number enters as (number - mean) / scale, clipped to ±limit.
        zeros: For each choice of each frame, the input that the value 0 would set.
        kept: For each column, False if it is dropped. Its inputs are then all 0.
        size: How many inputs there are.
    """

    numeric: np.ndarray
    listed: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    limit: float
    zeros: np.ndarray
    kept: np.ndarray
    size: int


def inputs_for(layout: CheckedLayout, history: int, standardize: bool) -> Inputs:
    numeric, listed = np.flatnonzero(~layout.categorical), np.flatnonzero(layout.categorical)
    low, high = (np.tile(bound[listed], history) for bound in (layout.low, layout.high))
    sizes = np.minimum(high - low + 1, MAX_WEIGHTS).astype(np.int64)
    numbers = history * len(numeric)
    return Inputs(
        numeric,
        listed,
        mean=np.zeros(len(numeric)),
        scale=np.ones(len(numeric)),
        limit=MAX_DEVIATIONS if standardize else math.inf,
        zeros=numbers + np.cumsum(sizes) - sizes - low.astype(np.int64),
        kept=np.ones(layout.size, bool),
        size=numbers + int(sizes.sum()),
    )


def write_inputs(inputs: Inputs, batch: Batch, frames: np.ndarray) -> None:
    """A kernel that fills the batch from `frames`, of shape (rows, history, columns)."""
    history, is_sparse = frames.shape[1], len(inputs.listed) > 0
    for row in range(len(frames)):
        slot = 0
        for frame in range(history):
            for place, column in enumerate(inputs.numeric):
                number = (frames[row, frame, column] - inputs.mean[place]) / inputs.scale[place]
                number = min(max(number, -inputs.limit), inputs.limit)
                batch.values[row, slot] = number * inputs.kept[column]
                if is_sparse:
                    batch.rows[row, slot] = slot
                slot += 1
        numbers = slot
        for frame in range(history):
            for column in inputs.listed:
                batch.values[row, slot] = inputs.kept[column]
                choice = int(frames[row, frame, column])
                batch.rows[row, slot] = inputs.zeros[slot - numbers] + choice
                slot += 1


def standardize(inputs: Inputs, layout: CheckedLayout, rows: np.ndarray) -> None:
    """Give each Box input a mean of 0 and a deviation of 1 on `rows`."""
    pieces = np.array_split(rows, 1 + rows.size // CHUNK)
    mean = rows.mean(axis=0, dtype=np.float64)
    deviation = np.sqrt(sum(np.square(piece - mean).sum(0) for piece in pieces) / len(rows))
    varies = layout.continuous & (deviation > 1e-6 * np.abs(mean))
    inputs.mean[:] = np.where(layout.continuous, mean, 0)[inputs.numeric]
    inputs.scale[:] = np.where(varies, deviation, 1)[inputs.numeric]


def input_names(env: Any, layout: CheckedLayout) -> tuple[str, ...] | None:
    """For each column, its key in a Dict, or else its entry in the task's `observation_names`."""
    if isinstance(layout.space, spaces.Dict):
        leaves = ((key, leaf) for key, part in layout.space.items() for leaf in leaves_of(part))
        return tuple(str(key) for key, leaf in leaves for _ in range(math.prod(leaf.shape)))
    if env is None:
        return None
    *_, core = layers(env)
    core = getattr(core, "single", core)
    unchanged = observation_space_of(core) == observation_space_of(env)
    return getattr(core, "observation_names", None) if unchanged else None


def checked_drops(given: Any, names: Sequence[str] | None, size: int) -> tuple[int, ...]:
    """The columns that `drop_inputs` means."""
    columns: set[int] = set()
    for each in [given] if isinstance(given, str) or not np.iterable(given) else given:
        if not isinstance(each, str):
            columns.add(checks.whole_number("each of drop_inputs", each, -size, size - 1) % size)
        elif names is None:
            raise ValueError(f"These inputs have no names. Give {each!r} by its position.")
        else:
            checks.one_of("each of drop_inputs", each, dict.fromkeys(names))
            columns.update(column for column, name in enumerate(names) if name == each)
    if len(columns) == size:
        raise ValueError("drop_inputs names every input. Keep at least one.")
    return tuple(sorted(columns))
