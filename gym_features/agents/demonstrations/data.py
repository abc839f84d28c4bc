"""Demonstrations: given as arrays, recorded here, or read from `imitation` or Minari."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gym_features import checks
from gym_features.agents.demonstrations.experts import Teacher
from gym_features.agents.playing.rollouts import Driver, Rollout, Steps, start_rollout
from gym_features.lazy import import_optional


@dataclass(frozen=True, eq=False)
class Demonstrations:
    """Steps of an expert, one row each, with episodes one after another.

    For a Tuple or Dict space, `observations` is a tuple or dict of arrays. `a + b` joins two sets.

    Attributes:
        observations: what the expert's environment showed.
        actions: what the expert did there.
        episode_starts: True in the first row of each episode; None if the rows are in no order.
        rewards: what each step paid, if known.
        last_observations: for each episode, where its last action led, if known.
        terminated: for each episode, whether it reached a terminal state, if known.
    """

    observations: Any
    actions: Any
    episode_starts: np.ndarray | None = None
    rewards: np.ndarray | None = None
    last_observations: Any = None
    terminated: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name in ("observations", "episode_starts", "rewards"):
            if (value := getattr(self, name)) is not None and _length(value, name) != len(self):
                raise ValueError(
                    f"There are {_length(value, name):,} {name} but {len(self):,} actions. Give "
                    "one of each for every step, without an episode's last observation."
                )
        if len(self) == 0:
            raise ValueError("The demonstrations are empty. Give at least one step.")
        if self.episode_starts is not None:
            object.__setattr__(self, "episode_starts", checked_starts(self.episode_starts))

    def __len__(self) -> int:
        return _length(self.actions, "actions")

    def __add__(self, other: "Demonstrations") -> "Demonstrations":
        return _joined([self, other])

    @property
    def episode_returns(self) -> np.ndarray:
        """The sum of each episode's rewards."""
        if self.rewards is None or self.episode_starts is None:
            raise ValueError("Returns need demonstrations with rewards and episode_starts.")
        return np.add.reduceat(self.rewards, np.flatnonzero(self.episode_starts))

    @classmethod
    def from_imitation(cls, data: Any) -> "Demonstrations":
        """Read a sequence of `imitation`'s trajectories, one trajectory, or its `Transitions`."""
        if hasattr(data, "acts") and not hasattr(data, "terminal"):
            # `dones` leaves out time-outs, so it does not tell where episodes start.
            return cls(_plain(data.obs), data.acts, rewards=getattr(data, "rews", None))
        return _joined(
            _episode(_plain(each.obs), each.acts, getattr(each, "rews", None), each.terminal)
            for each in ([data] if hasattr(data, "acts") else data)
        )

    @classmethod
    def from_minari(cls, dataset: Any) -> "Demonstrations":
        """Read a Minari data set, such as `minari.load_dataset(name)`, or some of its episodes."""
        return _joined(
            _episode(each.observations, each.actions, each.rewards, each.terminations[-1])
            for each in dataset
        )

    def to_imitation(self) -> list[Any]:
        """The episodes as `imitation`'s trajectories."""
        if self.episode_starts is None or self.last_observations is None:
            raise ValueError(
                "A trajectory needs episode_starts and last_observations. Give those, or use "
                "record_demonstrations."
            )
        types = import_optional("imitation.data.types", "to_imitation")

        bounds = [*np.flatnonzero(self.episode_starts), len(self)]
        trajectories = []
        for number in range(len(bounds) - 1):
            steps = slice(bounds[number], bounds[number + 1])
            last = _take(self.last_observations, slice(number, number + 1))
            fields = {
                "obs": types.maybe_wrap_in_dictobs(_stack([_take(self.observations, steps), last])),
                "acts": _take(self.actions, steps),
                "infos": None,
                "terminal": self.terminated is not None and bool(self.terminated[number]),
            }
            trajectories.append(
                types.Trajectory(**fields)
                if self.rewards is None
                else types.TrajectoryWithRew(**fields, rews=np.asarray(self.rewards[steps], float))
            )
        return trajectories


def as_demonstrations(data: Any, actions: Any = None, episode_starts: Any = None) -> Demonstrations:
    """Whatever `fit` accepts, as `Demonstrations`."""
    if actions is not None:
        return Demonstrations(data, actions, episode_starts)
    if episode_starts is not None:
        raise ValueError("episode_starts goes with arrays: fit(observations, actions, starts).")
    if isinstance(data, Demonstrations):
        return data
    if hasattr(data, "iterate_episodes"):
        return Demonstrations.from_minari(data)
    first = data[0] if isinstance(data, Sequence) and len(data) else data
    if hasattr(data, "acts") or hasattr(first, "acts"):
        return Demonstrations.from_imitation(data)
    if hasattr(first, "terminations"):
        return Demonstrations.from_minari(data)
    if isinstance(first, Demonstrations):
        return _joined(data)
    raise TypeError(
        f"A {type(data).__name__} alone is not a set of demonstrations. Give observations and "
        "actions, Demonstrations, imitation's trajectories or a Minari data set."
    )


def checked_starts(episode_starts: Any) -> np.ndarray:
    """Flags of first steps, as a new bool array. The first row always starts an episode."""
    starts = np.asarray(episode_starts)
    if starts.ndim != 1 or not np.isin(starts, (0, 1)).all():
        raise ValueError("episode_starts must hold one True or False for each row, not positions.")
    starts = starts.astype(bool)
    starts[:1] = True
    return starts


def record_demonstrations(
    env: Any,
    expert: Any = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    side_cameras: bool = False,
) -> Demonstrations:
    """Let an expert drive a single or vector environment, for some episodes or some steps.

    Args:
        expert: a function of the observation, anything with `predict`, or a `StateExpert`.
            Left out, it is the environment's own `expert_action()`.
        side_cameras: also keep what the environment's `side_cameras()` shows, with its corrected
            labels, as further episodes. Those have no rewards.
    """
    if (episodes is None) == (steps is None):
        raise ValueError("Say how much to record with either episodes= or steps=.")
    name, amount = ("steps", steps) if episodes is None else ("episodes", episodes)
    budget: dict[str, Any] = {name: checks.whole_number(name, amount)}
    rollout = start_rollout(env, None if seed is None else checks.whole_number("seed", seed, low=0))
    driver = Teacher(expert, rollout).drive
    if checks.flag("side_cameras", side_cameras):
        return _with_side_cameras(rollout, driver, budget)
    recorded = rollout.run(driver, **budget)
    starts = _starts(recorded)
    last = np.array([recorded.last_observations[number] for number in recorded.episodes[starts]])
    return Demonstrations(
        rollout.observations.batch(recorded.observations),
        rollout.actions.batch(recorded.labels),
        starts,
        recorded.rewards,
        rollout.observations.batch(last),
        recorded.terminated[np.roll(starts, -1)],
    )


def _with_side_cameras(rollout: Rollout, driver: Driver, budget: dict[str, Any]) -> Demonstrations:
    core = rollout.env.unwrapped
    holders = [each.unwrapped for each in getattr(core, "envs", [core])]
    car = getattr(core, "single", holders[0])
    if not hasattr(car, "side_cameras") or car.observation_space != rollout.observations.space:
        raise ValueError(
            "side_cameras=True needs LaneKeeping-v0 in this process, "
            "with no wrapper that changes its observations."
        )
    width = rollout.observations.width

    def label_every_view(scene: Rollout, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels, actions = driver(scene, chosen)
        states = np.concatenate([each.states for each in holders])
        views = np.concatenate(car.side_cameras(states), axis=-1)[chosen]
        centre = np.concatenate([scene.rows[chosen], labels], axis=1)
        return np.concatenate([centre[:, None], views], axis=1), actions

    recorded = rollout.run(label_every_view, **budget)
    return _joined(
        Demonstrations(view[:, :width], view[:, width:], _starts(recorded))
        for view in recorded.labels.swapaxes(0, 1)
    )


def _starts(steps: Steps) -> np.ndarray:
    return np.diff(steps.episodes, prepend=-1) != 0


def _episode(observations: Any, actions: Any, rewards: Any, terminated: Any) -> Demonstrations:
    return Demonstrations(
        _take(observations, slice(-1)),
        actions,
        np.arange(_length(actions, "actions")) == 0,
        rewards,
        _take(observations, slice(-1, None)),
        np.array([terminated], bool),
    )


def _joined(parts: Iterable[Demonstrations]) -> Demonstrations:
    fields = list(zip(*(vars(part).values() for part in parts), strict=True))
    if not fields:
        raise ValueError("The demonstrations are empty. Give at least one episode.")
    return Demonstrations(
        *(None if any(value is None for value in field) else _stack(field) for field in fields)
    )


def _plain(observations: Any) -> Any:
    return observations.unwrap() if hasattr(observations, "unwrap") else observations


def _each_array(function: Callable[..., Any], *batches: Any) -> Any:
    """Apply `function` to the matching arrays of batches that may be tuples or dicts of arrays."""
    first = batches[0]
    if isinstance(first, Mapping):
        return {key: _each_array(function, *(each[key] for each in batches)) for key in first}
    if isinstance(first, tuple):
        return tuple(_each_array(function, *members) for members in zip(*batches, strict=True))
    return function(*batches)


def _take(batch: Any, rows: slice) -> Any:
    return _each_array(lambda array: np.asarray(array[rows]), batch)


def _stack(batches: Sequence[Any]) -> Any:
    return _each_array(lambda *arrays: np.concatenate(arrays), *batches)


def _length(batch: Any, name: str) -> int:
    while isinstance(batch, tuple | Mapping) and batch:
        batch = next(iter(batch.values() if isinstance(batch, Mapping) else batch))
    try:
        return len(batch)
    except TypeError:
        raise TypeError(
            f"{name} must be an array or a list with a row for each step. A tuple or dict stands "
            "for the members of a Tuple or Dict space."
        ) from None
