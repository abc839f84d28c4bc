"""Where training went: a sample of the raw observations that an agent has learnt from.

Every observation is noted at first. The gaps then grow with the agent's age, so that the sample
stays small and a long run spends next to nothing on it. No random number of the agent's is used.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gym_features.coders.base import Coder
from gym_features.coders.layout import Layout
from gym_features.envs.appearance import Appearance
from gym_features.jit import compiled, kernel, records
from gym_features.jit.guessing import rarely
from gym_features.wrappers.interface import Interface
from gym_features.wrappers.stack import is_coding, is_vector, layers, own_attribute

MAX_SIZE = 512  # of an observation. Of larger ones, which are pictures, nothing is noted
_NUMBERS, _SAVED_NUMBERS = 2**19, 2**15
# The gap grows by one each time that observations to fill this part of the notebook have passed.
_PARTS = 12
_NEVER = 2**62


@compiled
class Notebook(NamedTuple):
    tally: np.ndarray
    points: np.ndarray

    def note(self, point: np.ndarray) -> None:
        """Call this with every point. Most calls only count."""
        tally = self.tally[0]
        tally["wait"] -= 1
        if rarely(tally["wait"] < 0) and tally["count"] < len(self.points):
            for index in range(self.points.shape[1]):
                self.points[tally["count"], index] = point[index]
            tally["count"] += 1
            tally["wait"] = _gap(tally["count"], tally["seen"], len(self.points))
            tally["seen"] += tally["wait"] + 1


@kernel
def _gap(count: int, seen: int, rows: int) -> int:
    """How many points to pass over. A fixed number could fall in step with the task."""
    return int((count * 0.6180339887) % 1 * (2 * (seen * _PARTS // rows) + 1))


class Visits:
    """Every agent keeps one as `visits`, and saves it. The pictures are shaded by it.

    Attributes:
        layout: That of the observations before any coding.
        notebook: For a kernel to note points in.
    """

    def __init__(self, interface: Interface) -> None:
        coder = self._coder = interface.coder
        self.layout = coder.layout if coder else Layout(interface.observation_space, np.inf)
        self._is_coded, self._appearance = interface.is_coded, Appearance()
        self.notebook = _new_notebook(self.layout.size)

    @property
    def is_kept(self) -> bool:
        """False for observations that are too large to note, such as images."""
        return len(self.notebook.points) > 0

    @property
    def points(self) -> np.ndarray:
        """The sample, as flat rows. Rows that lie close together are merged."""
        return _thinned(self._noted(), _SAVED_NUMBERS)

    def notebook_for(self, coder: Coder) -> Notebook:
        """Where a kernel notes the points that `coder` takes. Only raw observations are kept."""
        return self.notebook if coder is self._coder else _new_notebook(0)

    def watch(self, env: Any, observations: Any = None) -> None:
        """For a loop in Python: `env` has just emitted these, one observation or a batch."""
        tally, rows = self.notebook
        wait, count, seen = tally.item()
        if wait > 0:
            tally[0] = wait - 1, count, seen
        elif (raw := _beneath_coding(env) if self._is_coded else observations) is not None:
            is_flat = isinstance(raw, np.ndarray)  # as pictures are, in any order of their axes
            is_row = is_flat and raw.dtype == rows.dtype and raw.size == rows.shape[1]
            if is_row and count < len(rows):
                rows[count], count = raw.ravel(), count + 1
            else:
                self.add(raw.reshape(-1, rows.shape[1]) if is_flat else self.layout.points(raw)[0])
                count = tally["count"].item()
            wait = _gap(count, seen, len(rows))
            tally[0] = wait, count, seen + wait + 1

    def add(self, points: np.ndarray) -> None:
        """Note all of these flat raw observations, such as those of a log."""
        tally, rows = self.notebook
        if not len(rows):
            return
        if (start := tally["count"][0]) + len(points) > len(rows):
            start, points = 0, _thinned(np.vstack([self._noted(), points]), _SAVED_NUMBERS)
        with np.errstate(over="ignore"):
            rows[start : start + len(points)] = points
        tally["count"] = start + len(points)

    def appearance(self, agent: Any) -> Appearance:
        """How the agent's task is drawn. That is remembered for when it has no environment."""
        if agent.env is not None:
            self._appearance = Appearance.of(agent.env, agent.interface)
        return self._appearance

    def saved(self, agent: Any) -> dict[str, np.ndarray]:
        notes = {"seen": self.notebook.tally["seen"].item(), **self.appearance(agent)._asdict()}
        text = np.frombuffer(json.dumps(notes).encode(), np.uint8)
        return {"visits.points": self.points, "visits.notes": text}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """The inverse of `saved`, for a new agent. An older file has none of it."""
        if "visits.points" in arrays:
            notes = json.loads(arrays["visits.notes"].tobytes())
            self.notebook.tally["seen"] = np.clip(notes.pop("seen"), 0, 2**50)
            self._appearance = Appearance(**notes)
            self.add(arrays["visits.points"].reshape(-1, self.layout.size))

    def _noted(self) -> np.ndarray:
        return self.notebook.points[: self.notebook.tally["count"][0]]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"notebook": (self.notebook.tally, self._noted())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        tally, points = state["notebook"]
        vars(self).update(state, notebook=_new_notebook(state["layout"].size))
        self.notebook.tally[:], self.notebook.points[: len(points)] = tally, points


def _new_notebook(size: int) -> Notebook:
    rows = _NUMBERS // size if 0 < size <= MAX_SIZE else 0
    tally = records(1, wait=int, count=int, seen=int)
    tally["wait"] = 0 if rows else _NEVER
    return Notebook(tally, np.empty((rows, size), np.float32))


def _beneath_coding(env: Any) -> Any:
    """The latest raw observation of a coded environment, or those of a vector's members."""
    for layer in layers(env):
        if is_coding(layer):
            return own_attribute(layer, "raw_observation")
        if is_vector(layer) and layer.unwrapped is layer:
            envs = own_attribute(layer, "envs")  # which are in this process, and quicker to ask
            members = [*(map(_beneath_coding, envs) if envs else layer.get_attr("raw_observation"))]
            return members if isinstance(members[0], dict | tuple) else np.array(members)
    return None


def _thinned(points: np.ndarray, numbers: int) -> np.ndarray:
    """One of the points in each cell, of the finest grid that leaves at most so many numbers."""
    # NumPy is many times quicker along a long axis, and at `sort` than at `unique`.
    columns = points.T.copy()
    if not (is_finite := np.isfinite(columns).all(axis=0)).all():
        return _thinned(points[is_finite], numbers)
    size = len(columns)
    most, mixing = max(numbers // size, 256), np.random.default_rng(0).integers(2**62, size=size)
    if not len(points):
        return points
    # Far outliers must not set the size of the cells.
    outliers = len(points) // 1000
    low, high = np.sort(columns)[:, [outliers, -1 - outliers], None].astype(float).swapaxes(0, 1)
    units = np.clip((columns - low) / np.where(high > low, high - low, 1), -1e6, 1e6)
    for cells in (2**24, 1024, 256, 128, 64, 32, 16, 8):
        keys = (np.floor(units * cells).astype(np.int64) * mixing[:, None]).sum(axis=0)
        ordered = np.sort(keys)
        if np.count_nonzero(starts := np.append(True, ordered[1:] != ordered[:-1])) <= most:
            break
    first = np.minimum.reduceat(keys.argsort(), np.flatnonzero(starts))
    return points[np.sort(first[:most])]  # they are in the order of a hash
