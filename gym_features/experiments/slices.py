"""A line or a plane through an agent's observations, and the part of it that training reached."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy.ndimage import distance_transform_edt

from gym_features.agents.playing.mask_memory import MasksNeeded
from gym_features.agents.playing.policies import interface_held
from gym_features.agents.playing.visits import MAX_SIZE
from gym_features.checks import float_array, one_of, whole_number
from gym_features.coders.layout import Layout
from gym_features.envs.appearance import Appearance
from gym_features.wrappers.interface import Interface
from gym_features.wrappers.masks import MaskFormat

Dims = int | str | Sequence[int | str] | None
_TICKS, _MOST_CELLS = {1: 500, 2: 120}, {1: 2**20, 2: 256}  # on an axis, by the number of axes
# Training went to a place if it came this near, as a share of the axis or of a hidden range.
_NEAR, _NEAR_IF_HIDDEN = 0.025, 0.15
_BATCH = 512


def appearance_of(agent: Any) -> Appearance:
    if interface_held(agent) is None:
        raise TypeError(f"The pictures need an agent of gym_features.agents, not {agent!r}.")
    return agent.visits.appearance(agent)


class Slice:
    """A lattice of raw observations. With stacked frames, every frame holds the same one.

    Attributes:
        dims: The dimensions that vary, one or two.
        ticks: The values that each of them takes.
        shape: Of the lattice: (x,) or (y, x).
        caption: What a reader must know of it, line by line.
    """

    def __init__(self, agent: Any, dims: Dims = None, at: Any = None) -> None:
        self.agent, self.appearance = agent, appearance_of(agent)
        self._interface = interface = agent.interface
        layout = agent.visits.layout
        if not agent.visits.is_kept:
            raise ValueError(
                f"An observation has {layout.size:,} numbers, and at most {MAX_SIZE} can be sliced."
            )
        self._layout, self._source = layout, _frame_dimensions(layout, interface.history or 1)
        newest = len(self._source) - 1 - np.unique(self._source[::-1], return_index=True)[1]
        self._shift, self._scale = _normalization(layout, interface)
        low, high, self._visited = (
            (each * self._scale + self._shift)[..., newest]
            for each in (layout.low, layout.high, agent.visits.points)
        )
        self._whole, self._listed = layout.whole[newest], layout.listed[newest]
        self.names = list(self.appearance.observation_names)
        if len(self.names) != len(newest):
            self.names = _plain_names(layout.space, len(newest))
        self._low, self._high = self._extent(low, high)
        self.dims = self._chosen(dims)
        self._at = self._typical() if at is None else self._given(at)
        self.ticks = [self._ticks(dim) for dim in self.dims]
        self.shape = tuple(map(len, self.ticks[::-1]))
        self._hidden = [dim for dim in range(len(newest)) if dim not in self.dims]
        held = [f"{self.names[dim]} = {self._at[dim]:.3g}" for dim in self._hidden]
        held = held if len(held) <= 4 else [*held[:3], f"and {len(held) - 3} more"]
        self.caption = [f"at {', '.join(held)}"] * bool(held)
        if not len(self._visited):
            self.caption.append("There is no record of where training went")

    def counts_cells(self, axis: int) -> bool:
        """Whether that axis has a tick for each whole number."""
        return bool(self._whole[self.dims[axis]] and (np.diff(self.ticks[axis]) == 1).all())

    def map(self, function: Callable[[Any, int], Any]) -> np.ndarray:
        """`function(observations, count)` at each place, for batches as the agent takes them."""
        coordinates = np.reshape(np.meshgrid(*self.ticks), (len(self.dims), -1)).T
        coder = self._interface.coder if self._interface.is_coded else None
        results = []
        for part in np.array_split(coordinates, math.ceil(len(coordinates) / _BATCH)):
            points = np.tile(self._at, (len(part), 1))
            points[:, self.dims] = part
            points = np.ascontiguousarray((points[:, self._source] - self._shift) / self._scale)
            if normalizer := self._interface.normalizer:
                points = points.clip(-normalizer.clip, normalizer.clip)
            batch = coder.encode_points(points) if coder else self._layout.batch(points)
            results.append(function(batch, len(points)))
        found = np.concatenate(results)
        return found.reshape(*self.shape, *found.shape[1:])

    def with_masks(self, ask: Callable[..., Any], observations: Any, count: int) -> Any:
        """Call a method such as `predict`, with the masks that the agent remembers or with none."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The agent learnt with action masks")  # it is shaded
            try:
                return ask(observations, deterministic=True)
            except MasksNeeded:
                self.caption += {"as if every action were legal"} - set(self.caption)
                masks = np.ones((count, MaskFormat(self.agent.action_space).width), np.int8)
                return ask(observations, deterministic=True, action_masks=masks)

    def unvisited(self) -> np.ndarray:
        """Which places have no noted observation near them. With no record, none is marked."""
        if not len(points := self._visited):
            return np.zeros(self.shape, bool)
        spans = np.ptp(np.quantile(points, [0.001, 0.999], axis=0), axis=0)
        reach = np.where(self._listed, 0, _NEAR_IF_HIDDEN * spans) + 1e-6 * abs(self._at)
        is_near = (abs(points - self._at) <= reach)[:, self._hidden].all(axis=1)
        places, spacing = [], []
        for axis, (dim, ticks) in enumerate(zip(self.dims, self.ticks, strict=True)):
            step = (ticks[-1] - ticks[0]) / max(len(ticks) - 1, 1) or 1
            places.append(np.round((points[:, dim] - ticks[0]) / step))
            is_near &= (places[-1] >= 0) & (places[-1] < len(ticks))
            spacing.append(1 if self.counts_cells(axis) else 1 / len(ticks))
        empty = np.ones(self.shape, bool)
        empty[tuple(each[is_near].astype(int) for each in places[::-1])] = False
        radius = _NEAR * (1.5 if self._hidden else 1)  # a slice passes fewer of the points
        return empty if empty.all() else distance_transform_edt(empty, spacing[::-1]) > radius

    def _extent(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The declared bounds or, where training kept to a tenth of them, what lies around that."""
        if not len(self._visited):
            centre = np.clip(0, low, high)
            return np.where(np.isinf(low), centre - 3, low), np.where(
                np.isinf(high), centre + 3, high
            )
        least, most = np.quantile(self._visited, [0.001, 0.999], axis=0)
        margin = np.where(most > least, 0.2 * (most - least), 1)
        slack = 1e-3 * margin  # beyond this, the declared bound is wrong
        low = np.where(least < low - slack, -np.inf, low)
        high = np.where(most > high + slack, np.inf, high)
        is_kept = (high - low <= 10 * (most - least)) | (self._listed & (high - low < 2**20))
        return (
            np.where(is_kept, low, np.maximum(low, least - margin)),
            np.where(is_kept, high, np.minimum(high, most + margin)),
        )

    def _chosen(self, dims: Dims) -> list[int]:
        if dims is None:
            moves = (
                np.ptp(self._visited, axis=0) > 0 if len(self._visited) else self._high > self._low
            )
            return sorted(np.argsort(~moves, kind="stable")[:2].tolist())
        chosen = [
            self.names.index(one_of("dimension", dim, self.names))
            if isinstance(dim, str)
            else whole_number("Each of dims", dim, 0, len(self.names) - 1)
            for dim in ([dims] if np.ndim(dims) == 0 else dims)  # type: ignore[union-attr]
        ]
        if len(chosen) not in (1, 2) or len(set(chosen)) < len(chosen):
            raise ValueError(f"dims must name one dimension or two, such as (0, 1), not {dims!r}.")
        return chosen

    def _typical(self) -> np.ndarray:
        """The noted observation that is nearest to their median, which itself may be unreal."""
        if not len(points := self._visited):
            middle = (self._low + self._high) / 2
            return np.where(self._whole, np.floor(middle), middle)
        distances = abs(points - np.median(points, axis=0)) / (self._high - self._low + 1e-30)
        return points[np.delete(distances, self.dims, axis=1).sum(axis=1).argmin()]

    def _given(self, at: Any) -> np.ndarray:
        is_whole_frame = isinstance(at, dict | tuple) and self._layout.space.shape is None
        is_whole_frame &= len(self.names) == self._layout.size
        point = float_array("at", self._layout.point(at) if is_whole_frame else at).ravel()
        if len(point) != len(self.names) or not np.isfinite(point).all():
            raise ValueError(f"at must be an observation of {len(self.names)} numbers, not {at!r}.")
        return point

    def _ticks(self, dim: int) -> np.ndarray:
        low, high, axes = self._low[dim], self._high[dim], len(self.dims)
        if not self._whole[dim]:
            return np.linspace(low, high, _TICKS[axes] if high > low else 1)
        low, high = math.ceil(low), math.floor(high)
        return np.linspace(low, high, min(high - low + 1, _MOST_CELLS[axes])).round()


def _plain_names(space: spaces.Space, count: int) -> list[str]:
    """The keys of a Dict whose parts are single numbers, or else the dimensions' numbers."""
    if isinstance(space, spaces.Dict) and len(space) == count:
        return list(map(str, space))
    return [f"Dimension {dim}" for dim in range(count)]


def _frame_dimensions(layout: Layout, frames: int) -> np.ndarray:
    """For each dimension of stacked frames, the dimension of one frame that it repeats."""
    sizes = [math.prod(leaf.shape) for leaf in layout.leaves]
    if any(size % frames for size in sizes):  # another wrapper has changed the stack
        return np.arange(layout.size)
    parts = np.split(np.arange(layout.size // frames), np.cumsum(sizes[:-1], dtype=int) // frames)
    return np.concatenate([np.tile(part, frames) for part in parts])


def _normalization(layout: Layout, interface: Interface) -> tuple[np.ndarray, np.ndarray]:
    """Each dimension's mean and deviation, by which the agent's observations are normalized."""
    if not (normalizer := interface.normalizer):
        return np.zeros(layout.size), np.ones(layout.size)
    parts = [(layout.space, normalizer.obs_rms)]
    if isinstance(normalizer.obs_rms, dict):
        parts = [(part, normalizer.obs_rms.get(key)) for key, part in layout.space.items()]  # type: ignore[attr-defined]
    shifts, scales = [], []
    for space, moments in parts:
        size = Layout(space).size
        shifts.append(np.resize(moments.mean if moments else 0.0, size))
        scales.append(
            np.resize((moments.var + normalizer.epsilon) ** 0.5 if moments else 1.0, size)
        )
    return np.concatenate(shifts), np.concatenate(scales)
