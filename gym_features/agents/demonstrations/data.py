"""Demonstrations: given as arrays, or read from a file, `imitation` or Minari."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gym_features import storage
from gym_features.lazy import import_optional

# A row for each step: an array, or for a Tuple or Dict space a tuple or dict of such.
Columns = Any
_TIMED_OUT = "TimeLimit.truncated"


class Transitions(NamedTuple):
    """Whole steps, a row for each. `truncated` marks the last step of any other episode."""

    observations: Columns
    actions: Columns
    rewards: np.ndarray
    next_observations: Columns
    terminated: np.ndarray
    truncated: np.ndarray


@dataclass(frozen=True, eq=False)
class Demonstrations:
    """Steps of an expert, one row each, with episodes one after another.

    For a Tuple or Dict space, `observations` is a tuple or dict of arrays. `a + b` joins two sets,
    and `a[rows]` takes the rows of a slice, a list of positions or an array of flags.

    Attributes:
        observations: what the expert's environment showed.
        actions: what the expert did there.
        episode_starts: True in the first row of each episode; None if the rows are in no order.
        rewards: what each step paid, if known.
        last_observations: for each episode, where its last action led, if known.
        terminated: for each episode, whether it reached a terminal state, if known.
    """

    observations: Columns
    actions: Columns
    episode_starts: np.ndarray | None = None
    rewards: np.ndarray | None = None
    last_observations: Columns = None
    terminated: np.ndarray | None = None

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        vars(self).update(_each_array(_as_array, given))
        for name in ("observations", "episode_starts", "rewards"):
            if name in given and (count := _length(vars(self)[name], name)) != len(self):
                raise ValueError(
                    f"There are {count:,} {name} but {len(self):,} actions. Give one of each for "
                    "every step, without an episode's last observation."
                )
        if len(self) == 0:
            raise ValueError("The demonstrations are empty. Give at least one step.")
        episodes = 0
        if self.episode_starts is not None:
            vars(self)["episode_starts"] = starts = checked_starts(self.episode_starts)
            episodes = int(starts.sum())
        for name in ("last_observations", "terminated"):
            if name in given and (count := _length(vars(self)[name], name)) != episodes:
                raise ValueError(
                    f"{name} has {count:,} rows, but episode_starts marks {episodes:,} episodes. "
                    "Give one for each episode."
                )

    def __len__(self) -> int:
        return _length(self.actions, "actions")

    def __add__(self, other: "Demonstrations") -> "Demonstrations":
        return _joined([self, other])

    def __getitem__(self, rows: slice | Sequence[int] | np.ndarray) -> "Demonstrations":
        """Those rows. Wherever they skip a step, an episode is cut and a new one starts."""
        if isinstance(rows, slice):
            taken = np.arange(*rows.indices(len(self)))
        elif (taken := np.arange(len(self))[rows]).ndim != 1:
            raise TypeError("Take rows as in shown[:100], and episodes from shown.episodes().")
        steps = _take(self.observations, taken), _take(self.actions, taken)
        if self.episode_starts is None or len(taken) == 0:
            return Demonstrations(*steps, rewards=_take(self.rewards, taken))
        starts = self.episode_starts[taken] | (np.diff(taken, prepend=-2) != 1)
        outcomes = self._outcomes(taken[np.roll(starts, -1)])
        return Demonstrations(*steps, starts, _take(self.rewards, taken), *outcomes)

    def episodes(self) -> list["Demonstrations"]:
        """Each episode as a set of its own. `fit` takes any list of them."""
        (starts,) = self._require("Episodes", "episode_starts")
        spans = (slice(*pair) for pair in pairwise([*np.flatnonzero(starts), len(self)]))
        return [
            Demonstrations(
                *_take((self.observations, self.actions, self.episode_starts, self.rewards), steps),
                *_take((self.last_observations, self.terminated), slice(number, number + 1)),
            )
            for number, steps in enumerate(spans)
        ]

    @property
    def episode_returns(self) -> np.ndarray:
        """The sum of each episode's rewards."""
        starts, rewards = self._require("Returns", "episode_starts", "rewards")
        return np.add.reduceat(rewards, np.flatnonzero(starts))

    def transitions(self) -> Transitions:
        """Each step with its reward and where it led, for learning values."""
        needed = "episode_starts", "rewards", "last_observations", "terminated"
        starts, rewards, *_ = self._require("Transitions", *needed)
        reached, terminated = self._outcomes(np.arange(len(self)))
        truncated = np.roll(starts, -1) & ~terminated
        return Transitions(self.observations, self.actions, rewards, reached, terminated, truncated)

    def save(self, path: storage.PathLike) -> None:
        """Write the arrays to an .npz file, whole or not at all, and with no pickle."""
        arrays: dict[str, np.ndarray] = {}

        def keep(array: np.ndarray) -> str:
            if array.dtype == object:
                raise ValueError("Only numbers and text in rows of one shape can be saved.")
            arrays[name := str(len(arrays))] = array
            return name

        outline = _outline(_each_array(keep, vars(self)))
        storage.write_agent(path, {"agent": "Demonstrations", "outline": outline}, arrays)

    @classmethod
    def load(cls, path: storage.PathLike) -> "Demonstrations":
        """Read what `save` wrote."""
        header, arrays = storage.read_agent(path)
        if (held := header.get("agent")) != "Demonstrations":
            raise ValueError(f"{path} holds a {held}, not Demonstrations. Use gf.load(path).")
        with storage.reading(path):
            return cls(**_filled(header["outline"], arrays))

    @classmethod
    def from_imitation(cls, data: Any) -> "Demonstrations":
        """Read some of `imitation`'s trajectories, one trajectory, or its `Transitions`."""
        return as_demonstrations(data)

    @classmethod
    def from_minari(cls, dataset: Any) -> "Demonstrations":
        """Read a Minari data set, such as `minari.load_dataset(name)`, or any of its episodes."""
        return as_demonstrations(dataset)

    def to_imitation(self) -> list[Any]:
        """The episodes as `imitation`'s trajectories."""
        self._require("Trajectories", "episode_starts", "last_observations")
        types = import_optional("imitation.data.types", "to_imitation")
        trajectories = []
        for each in self.episodes():
            terminal = each.terminated is not None and bool(each.terminated[0])
            infos: list[dict[str, bool]] = [{} for _ in range(len(each))]
            infos[-1] = {_TIMED_OUT: False} if terminal else {}
            seen = types.maybe_wrap_in_dictobs(_stack([each.observations, each.last_observations]))
            fields = seen, each.actions, np.array(infos), terminal
            trajectories.append(
                types.Trajectory(*fields)
                if each.rewards is None
                else types.TrajectoryWithRew(*fields, rews=each.rewards.astype(float))
            )
        return trajectories

    def _require(self, purpose: str, *names: str) -> list[Any]:
        if lacking := [name for name in names if getattr(self, name) is None]:
            raise ValueError(
                f"{purpose} need {' and '.join(lacking)}, which these demonstrations lack. Give "
                "those, or use record_demonstrations."
            )
        return [getattr(self, name) for name in names]

    def _outcomes(self, rows: np.ndarray) -> tuple[Columns, Any]:
        """Where the action of each of `rows` led, and whether that was terminal, if known."""
        assert self.episode_starts is not None
        episodes = np.cumsum(self.episode_starts)[rows] - 1
        is_last = np.roll(self.episode_starts, -1)[rows]
        reached = terminated = None
        if self.last_observations is not None:
            places = np.where(is_last, len(self) + episodes, rows + 1)
            reached = _take(_stack([self.observations, self.last_observations]), places)
        if self.terminated is not None:
            terminated = is_last & self.terminated[episodes].astype(bool)
        return reached, terminated


def as_demonstrations(data: Any, actions: Any = None, episode_starts: Any = None) -> Demonstrations:
    """Arrays; or `Demonstrations`, Minari's episodes or `imitation`'s, alone or many."""
    if actions is not None:
        return Demonstrations(data, actions, episode_starts)
    if episode_starts is not None:
        raise ValueError("episode_starts goes with arrays: fit(observations, actions, starts).")
    is_one = hasattr(data, "actions") or hasattr(data, "acts") or not isinstance(data, Iterable)
    return _read(data) if is_one else _joined(map(_read, data))


def checked_starts(episode_starts: Any) -> np.ndarray:
    """Flags of first steps, as a new bool array. The first row always starts an episode."""
    starts = np.asarray(episode_starts)
    if starts.ndim != 1 or not np.isin(starts, (0, 1)).all():
        raise ValueError("episode_starts must hold one True or False for each row, not positions.")
    starts = starts.astype(bool)
    starts[:1] = True
    return starts


def starts_of(episodes: np.ndarray) -> np.ndarray:
    """Flags of first steps, from the number of each row's episode."""
    return np.diff(episodes, prepend=-1) != 0


def _read(part: Any) -> Demonstrations:
    if isinstance(part, Demonstrations):
        return part
    if hasattr(part, "terminations"):  # Minari's episode
        return _episode(part.observations, part.actions, part.rewards, part.terminations[-1])
    if not hasattr(part, "acts"):
        raise TypeError(
            f"A {type(part).__name__} is not a demonstration. Give observations and actions as "
            "separate arguments, Demonstrations, imitation's trajectories or a Minari data set."
        )
    seen = part.obs.unwrap() if hasattr(part.obs, "unwrap") else part.obs
    rewards = getattr(part, "rews", None)
    if not hasattr(part, "terminal"):  # `Transitions`, which may be in any order
        return Demonstrations(seen, part.acts, rewards=rewards)
    # `imitation` calls a time-out terminal too, so only the last info can tell them apart.
    timed_out = None if part.infos is None else part.infos[len(part.acts) - 1].get(_TIMED_OUT)
    terminated = part.terminal and (None if timed_out is None else not timed_out)
    return _episode(seen, part.acts, rewards, terminated)


def _episode(observations: Any, actions: Any, rewards: Any, terminated: Any) -> Demonstrations:
    return Demonstrations(
        _take(observations, slice(-1)),
        actions,
        np.arange(_length(actions, "actions")) == 0,
        rewards,
        _take(observations, slice(-1, None)),
        None if terminated is None else np.array([terminated], bool),
    )


def _joined(parts: Iterable[Demonstrations]) -> Demonstrations:
    fields = list(zip(*(vars(part).values() for part in parts), strict=True))
    if not fields:
        raise ValueError("The demonstrations are empty. Give at least one episode.")
    return Demonstrations(
        *(None if any(value is None for value in field) else _stack(field) for field in fields)
    )


def _each_array(function: Callable[..., Any], *batches: Columns) -> Columns:
    """Apply `function` to the matching arrays of batches that may be tuples or dicts of arrays."""
    first = batches[0]
    if isinstance(first, Mapping):
        return {key: _each_array(function, *(each[key] for each in batches)) for key in first}
    if isinstance(first, tuple):
        return tuple(_each_array(function, *members) for members in zip(*batches, strict=True))
    return None if first is None else function(*batches)


def _as_array(column: Any) -> Columns:
    """A list or a pandas column as an array, or as a column for each part of its entries."""
    if not (isinstance(column, list) or str(getattr(column, "dtype", "")) == "object"):
        return np.asarray(column)
    first = next(iter(column), None)
    try:
        if isinstance(first, Mapping) or (
            isinstance(first, tuple) and any(map(np.iterable, first))
        ):
            return _each_array(lambda *steps: _as_array(list(steps)), *column)
        return np.array(list(column))
    except (ValueError, LookupError, TypeError):
        # Kept as they are: `fit` knows the space, and names the row.
        return np.fromiter(column, object)


def _take(batch: Columns, rows: slice | np.ndarray) -> Columns:
    return _each_array(lambda array: array[rows], batch)


def _stack(batches: Sequence[Columns]) -> Columns:
    return _each_array(lambda *arrays: np.concatenate(arrays), *batches)


def _length(batch: Columns, name: str) -> int:
    while isinstance(batch, tuple | Mapping) and batch:
        batch = next(iter(batch.values() if isinstance(batch, Mapping) else batch))
    try:
        return len(batch)
    except TypeError:
        raise TypeError(
            f"{name} must be an array or a list with a row for each step. A tuple or dict stands "
            "for the members of a Tuple or Dict space."
        ) from None


def _outline(names: Any) -> Any:
    """Nested names of arrays as JSON, whose own keys could only be text."""
    if isinstance(names, dict):
        return {"items": [[key, _outline(part)] for key, part in names.items()]}
    return list(map(_outline, names)) if isinstance(names, tuple) else names


def _filled(outline: Any, arrays: Mapping[str, np.ndarray]) -> Columns:
    if isinstance(outline, dict):
        return {key: _filled(part, arrays) for key, part in outline["items"]}
    if isinstance(outline, list):
        return tuple(_filled(part, arrays) for part in outline)
    return None if outline is None else arrays[outline]
