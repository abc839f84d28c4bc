"""Stepping a single or a vector environment under a driver, and keeping the labelled steps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gym_features.agents.playing.stream import Stream
from gym_features.coders.checked_layout import CheckedLayout
from gym_features.wrappers.boundary import reset_env, step_env
from gym_features.wrappers.masks import MaskReader
from gym_features.wrappers.stack import action_space_of, is_vector, observation_space_of

LONGEST_EPISODE = 1_000_000
_SOURCE = " from the environment"


class Steps(NamedTuple):
    """Steps, with those of an episode together and in order. A label may be blank: NaN."""

    observations: np.ndarray
    labels: np.ndarray
    episodes: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    last_observations: dict[int, np.ndarray]
    finished: np.ndarray  # the return and the length of each episode that ended


class Answers(NamedTuple):
    """The labels of some members, at the step that began when the scene's count was `when`."""

    when: int
    points: np.ndarray
    members: np.ndarray
    labels: np.ndarray


class Scene:
    """What an expert or a learner is shown: the present step of each member of an environment.

    A single environment looks like a vector of one.

    Attributes:
        points: each member's observation.
        starts: which of those are the first of an episode.
        masks: each member's legal actions, if the environment reports them.
        count: how many steps have been kept.
    """

    def __init__(self, env: Any) -> None:
        if not hasattr(env, "step"):
            raise TypeError(f"env must be an environment, such as gym.make(id), not {env!r}.")
        self.env = env
        self.observations = CheckedLayout(observation_space_of(env), "observation")
        self.actions = CheckedLayout(action_space_of(env), "action")
        self.is_vector = is_vector(env)
        self.size = env.num_envs if self.is_vector else 1
        self.points = np.empty((self.size, self.observations.size))
        self.starts = np.ones(self.size, bool)
        self.masks: np.ndarray | None = None
        self.count = 0

    def blank_labels(self, count: int) -> np.ndarray:
        return np.full((count, self.actions.size), np.nan)

    def spread(self, labels: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
        """`count` labels: these at their `places`, and blank ones between."""
        if len(places) == count:
            return labels
        rows = self.blank_labels(count)
        rows[places] = labels
        return rows

    def legal_actions(self, rng: np.random.Generator | None = None) -> np.ndarray:
        """An action for each member: the first or the nearest to 0, or a random discrete one."""
        low, high, shape = self.actions.low, self.actions.high, (self.size, self.actions.size)
        if self.masks is not None:
            scores = self.masks * (1 + rng.random(self.masks.shape) if rng else 1)
            parts = np.split(scores, np.cumsum(high - low + 1).astype(int)[:-1], axis=1)
            actions = low + np.column_stack([part.argmax(axis=1) for part in parts])
        else:
            actions = rng.integers(low, high + 1, shape) if rng else np.zeros(shape).clip(low, high)
        return actions.astype(self.actions.dtype)


# Given the scene and which members to label: their labels, and an action for every member.
Driver = Callable[[Scene, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Rollout(Scene):
    """Resets an environment. Each `drive` goes on from where the last one stopped."""

    def __init__(self, env: Any, seed: int | None) -> None:
        super().__init__(env)
        self._episodes = np.arange(self.size)
        self._totals = np.zeros((2, self.size))  # each running episode's return and length
        self._clear_log()
        if self.is_vector:
            self._stream = Stream(env, seed, self._points_of, self._point_of)
            self._follow_stream()
        else:
            self._reader = MaskReader(env)
            self._observe(*reset_env(env, seed=seed))

    def drive(
        self,
        driver: Driver,
        *,
        steps: float = np.inf,
        episodes: float = np.inf,
        exact: bool = True,
        until: Callable[[], bool] = bool,
    ) -> None:
        """Drive until `steps` more are kept, or the first `episodes` are over, or `until()`.

        Episodes are dealt to the members in turn, so that short ones are not favoured. With
        `exact=False` every member is labelled at the last step too, which leaves no gap.
        """
        if self.is_vector:
            self._drive_vector(driver, self.count + steps, episodes, exact, until)
        else:
            self._drive_single(driver, self.count + steps, episodes, until)

    @property
    def has_steps(self) -> bool:
        return bool(self._pending)

    def take(self) -> Steps:
        """The steps that have not been handed over yet."""
        columns = _joined([*self._blocks, _joined(self._pending)])
        order = np.argsort(columns[2], kind="stable")
        last = dict(zip(self._episodes.tolist(), self.points, strict=True)) | self._last
        finished = np.reshape(self._finished, (-1, 2))
        self._clear_log()
        return Steps._make([*(column[order] for column in columns), last, finished])

    def keep_unused(self, answers: Answers | None) -> None:
        """Keep labels whose step was cut short. They have no reward, and nothing may follow."""
        if answers and answers.when == self.count and (count := len(answers.members)):
            step = self._episodes[answers.members], np.zeros(count), np.zeros(count, bool)
            columns = step if self.is_vector else [column[0] for column in step]
            self._log((answers.points[answers.members], answers.labels, *columns))

    def _drive_single(
        self, driver: Driver, goal: float, episodes: float, until: Callable[[], bool]
    ) -> None:
        """Keeps its books in plain numbers: a call on an array would cost a good part of a step."""
        members, starting, going_on = np.zeros(1, int), np.ones(1, bool), np.zeros(1, bool)
        episode, (total, length) = int(self._episodes[0]), self._totals[:, 0].tolist()
        while self.count < goal and episode < episodes:
            points = self.points
            labels, actions = driver(self, members)
            observation, reward, terminated, truncated, info = step_env(
                self.env, self.actions.member(actions[0])
            )
            self._observe(observation, info)
            self._log((points, labels, episode, reward, terminated))
            self.starts, total, length = going_on, total + reward, length + 1
            if terminated or truncated:
                self._last[episode] = self.points[0]
                self._finished.append((total, length))
                self._episodes[0] = episode = episode + 1
                self.starts, total, length = starting, 0.0, 0
                self._observe(*reset_env(self.env))
            elif length > LONGEST_EPISODE and goal == np.inf:
                raise _endless_episode()
            if until():
                break
        self._totals[:, 0] = total, length

    def _drive_vector(
        self, driver: Driver, goal: float, episodes: float, exact: bool, until: Callable[[], bool]
    ) -> None:
        stream, (returns, lengths), changed = self._stream, self._totals, True
        patience = LONGEST_EPISODE
        while self.count < goal:
            if changed:
                members = np.flatnonzero((self._episodes < episodes) & ~stream.idle)
            if not len(members) and self._episodes.min() >= episodes:
                break
            if exact and self.count + len(members) > goal:
                members, left_out = np.split(members, [int(goal - self.count)])
                self._close_episodes(left_out, self.points)
            chosen: Any = slice(None) if len(members) == self.size else members
            points, numbers = self.points[chosen], self._episodes[members]
            labels, actions = driver(self, members)
            idle, step = stream.idle, stream.step(self.actions.batch(actions))
            self._follow_stream()
            self._log((points, labels, numbers, step.rewards[chosen], step.terminated[chosen]))
            returns += step.rewards
            lengths += 1
            if changed:
                self._totals[:, idle] = 0
            changed, patience = chosen is members, patience - 1
            if np.count_nonzero(step.ended):
                self._close_episodes(np.flatnonzero(step.ended), step.points)
                self._finished.extend(self._totals.T[step.ended].tolist())
                self._totals[:, step.ended] = 0
                changed, patience = True, LONGEST_EPISODE
            elif patience < 0 and goal == np.inf:
                raise _endless_episode()
            if until():
                break

    def _close_episodes(self, members: np.ndarray, points: np.ndarray) -> None:
        self._last.update(zip(self._episodes[members].tolist(), points[members], strict=True))
        self._episodes[members] += self.size

    def _observe(self, observation: Any, info: dict[str, Any]) -> None:
        self.points = self.observations.checked_one(observation, self.count, _SOURCE)
        mask = self._reader.read(info) if info or self._reader.method else None
        self.masks = None if mask is None else mask[None]

    def _follow_stream(self) -> None:
        stream = self._stream
        self.points, self.starts, self.masks = stream.points, stream.starts, stream.masks
        if self.masks is not None:
            # A last state may allow nothing, yet it is asked for an action, which is ignored.
            self.masks = self.masks | stream.idle[:, None]

    def _points_of(self, observations: Any) -> np.ndarray:
        return self.observations.checked(observations, self.count, _SOURCE).copy()

    def _point_of(self, observation: Any) -> np.ndarray:
        return self.observations.checked_one(observation, self.count, _SOURCE)[0]

    def _clear_log(self) -> None:
        self._blocks: list[list[np.ndarray]] = []
        self._pending: list[tuple[Any, ...]] = []
        self._last: dict[int, np.ndarray] = {}
        self._finished: list[Any] = []

    def _log(self, step: tuple[Any, ...]) -> None:
        """Steps are packed now and then, so as not to keep objects for each."""
        if len(self._pending) == 1024:
            self._blocks.append(_joined(self._pending))
            self._pending.clear()
        self._pending.append(step)
        self.count += len(step[0])


def answered(labels: np.ndarray) -> np.ndarray:
    """Which rows of labels are not blank."""
    return labels[:, 0] == labels[:, 0]


def _joined(blocks: list[Any]) -> list[np.ndarray]:
    return [
        np.concatenate(column) if np.ndim(column[0]) else np.array(column)
        for column in zip(*blocks, strict=True)
    ]


def _endless_episode() -> ValueError:
    return ValueError(
        f"No episode has ended in {LONGEST_EPISODE:,} steps. Make the environment with "
        "max_episode_steps=, or ask for steps in place of episodes."
    )
