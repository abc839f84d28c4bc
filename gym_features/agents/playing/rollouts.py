"""Stepping a single or a vector environment as one batch, and keeping what happened."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gym_features.agents.exploration import checked_masks
from gym_features.coders.rows import RowFormat
from gym_features.wrappers.stack import (
    action_space_of,
    autoreset_mode_of,
    is_vector,
    observation_space_of,
)

LONGEST_EPISODE = 1_000_000
_SOURCE = " from the environment"


class Steps(NamedTuple):
    """Labelled steps, with those of an episode together and in order."""

    observations: np.ndarray
    labels: np.ndarray
    episodes: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    last_observations: dict[int, np.ndarray]
    finished: list[int]  # the episodes that ended, in that order


# Given the rollout and which members to label: their labels, and an action for every member.
Driver = Callable[["Rollout", np.ndarray], tuple[np.ndarray, np.ndarray]]


class EpisodeTally:
    """Returns and lengths of episodes whose steps arrive in several runs."""

    def __init__(self) -> None:
        self._totals: dict[int, np.ndarray] = {}

    def finished(self, steps: Steps) -> np.ndarray:
        """A row of (return, length) for each episode that ended in `steps`."""
        numbers, firsts, lengths = np.unique(steps.episodes, return_index=True, return_counts=True)
        totals = np.column_stack([np.add.reduceat(steps.rewards, firsts), lengths])
        for number, total in zip(numbers.tolist(), totals, strict=True):
            self._totals[number] = self._totals.get(number, 0) + total
        return np.reshape([self._totals.pop(number) for number in steps.finished], (-1, 2))


def checked_env(env: Any) -> Any:
    """`env` if it is a single or vector environment of Gymnasium's."""
    if not isinstance(env, gym.Env | gym.vector.VectorEnv):
        raise TypeError(
            f"env must be a Gymnasium environment, from gym.make or gym.make_vec, not {env!r}."
        )
    return env


class Scene:
    """What an expert or a learner is shown: the present step of each member of an environment.

    Attributes:
        rows: each member's observation.
        starts: which of those are the first of an episode.
        action_masks: each member's legal actions, if the environment reports them.
        count: how many steps have been labelled.
    """

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observations = RowFormat(observation_space_of(env), "observation")
        self.actions = RowFormat(action_space_of(env), "action")
        self.is_vector = is_vector(env)
        self.size = env.num_envs if self.is_vector else 1
        self.rows = np.empty((self.size, self.observations.width))
        self.starts = np.ones(self.size, bool)
        self.action_masks: np.ndarray | None = None
        self.count = 0


class Rollout(Scene, ABC):
    """An environment in motion. Make one with `start_rollout`."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        space = self.actions.space
        self._n_maskable = int(space.n) if isinstance(space, gym.spaces.Discrete) else 0
        self._log = _Log()

    def run(
        self,
        driver: Driver,
        *,
        steps: float = np.inf,
        episodes: float = np.inf,
        exact: bool = True,
    ) -> Steps:
        """Drive until `steps` are labelled, or the first `episodes` are over.

        Episodes are dealt to the members in turn, so that short ones are not favoured. With
        `exact=False` every member is labelled at the last step too, so that a later run can go on.
        """
        self._drive(driver, self.count + steps, episodes, exact)
        return self.take()

    def take(self) -> Steps:
        """The steps that have not been handed over yet, such as those of an interrupted run."""
        log, self._log = self._log, _Log()
        return log.steps()

    @property
    def has_steps(self) -> bool:
        """Whether there is anything to `take`."""
        return bool(self._log)

    @abstractmethod
    def _drive(self, driver: Driver, goal: float, episodes: float, exact: bool) -> None:
        """`run` until `count` reaches `goal`, leaving the steps in the log."""


def start_rollout(env: Any, seed: int | None) -> Rollout:
    """Reset `env`. To a driver, a single environment looks like a vector of one."""
    return (_VectorRollout if is_vector(checked_env(env)) else _SingleRollout)(env, seed)


class _SingleRollout(Rollout):
    """Keeps its books in plain numbers: each call on an array would cost a good part of a step."""

    def __init__(self, env: Any, seed: int | None) -> None:
        super().__init__(env)
        self._episode = 0
        self._observe(*env.reset(seed=seed))

    def _drive(self, driver: Driver, goal: float, episodes: float, exact: bool) -> None:
        patience = self.count + LONGEST_EPISODE
        members, log = np.zeros(1, int), self._log
        starting, going_on = np.ones(1, bool), np.zeros(1, bool)
        while self.count < goal and self._episode < episodes:
            rows = self.rows
            labels, actions = driver(self, members)
            observation, reward, terminated, truncated, info = self.env.step(
                self.actions.member(actions[0])
            )
            self._observe(observation, info)
            log.add((rows, labels, self._episode, float(reward), bool(terminated)))
            self.count += 1
            self.starts = going_on
            if terminated or truncated or self.count >= goal:
                log.last_observations[self._episode] = self.rows[0]
            if terminated or truncated:
                log.finished.append(self._episode)
                self._episode += 1
                self.starts, patience = starting, self.count + LONGEST_EPISODE
                self._observe(*self.env.reset())
            elif self.count > patience and goal == np.inf:
                raise _endless_episode()

    def _observe(self, observation: Any, info: dict[str, Any]) -> None:
        self.rows = self.observations.row(observation, self.count, _SOURCE)
        mask = info.get("action_mask") if self._n_maskable else None
        self.action_masks = (
            None if mask is None else checked_masks(mask, 1, self._n_maskable).view(bool)
        )


class _VectorRollout(Rollout):
    def __init__(self, env: Any, seed: int | None) -> None:
        super().__init__(env)
        self._autoreset = autoreset_mode_of(env)
        self._everyone = np.ones(self.size, bool)
        self._resetting = ~self._everyone
        self._episodes = np.arange(self.size)
        self._observe(self._everyone, *env.reset(seed=seed))

    def _drive(self, driver: Driver, goal: float, episodes: float, exact: bool) -> None:
        patience = self.count + LONGEST_EPISODE
        changed = True
        while self.count < goal:
            if changed:
                members = ((self._episodes < episodes) & ~self._resetting).nonzero()[0]
            if not len(members) and self._episodes.min() >= episodes:
                break
            if exact and self.count + len(members) > goal:
                members, left_out = np.split(members, [int(goal - self.count)])
                self._note_last(left_out, self.rows)
            chosen: Any = slice(None) if len(members) == self.size else members
            rows, numbers = self.rows[chosen], self._episodes[members]
            labels, actions = driver(self, members)
            rewards, terminated, ended, reached = self._step(actions)
            self._log.add((rows, labels, numbers, rewards[chosen], terminated[chosen]))
            self.count += len(members)
            if self.count >= goal:
                self._note_last(members, reached)
            any_ended = bool(np.count_nonzero(ended))
            changed = any_ended or chosen is members
            if any_ended:
                self._note_last(members[ended[members]], reached)
                self._log.finished.extend(numbers[ended[members]].tolist())
                self._episodes[ended] += self.size
                patience = self.count + LONGEST_EPISODE
            elif self.count > patience and goal == np.inf:
                raise _endless_episode()

    def _note_last(self, members: np.ndarray, rows: np.ndarray) -> None:
        numbers = self._episodes[members].tolist()
        self._log.last_observations.update(zip(numbers, rows[members], strict=True))

    def _step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Rewards, which members terminated, which ended in any way, and where each one got to."""
        observations, rewards, terminated, truncated, info = self.env.step(
            self.actions.batch(actions)
        )
        self._observe(self._everyone, observations, info)
        reached, ended = self.rows, np.logical_or(terminated, truncated)
        self.starts = ended
        if self._autoreset == "NextStep":
            self.starts, self._resetting = self._resetting, ended
            if self.action_masks is not None:
                # A last state may allow nothing, yet it is asked for an action, which is ignored.
                self.action_masks[ended] = True
        elif self._autoreset == "Disabled" and ended.any():
            self._observe(ended, *self.env.reset(options={"reset_mask": ended}))
        elif ended.any():
            finals = info["final_obs" if "final_obs" in info else "final_observation"]
            reached = reached.copy()
            for member in ended.nonzero()[0]:
                reached[member] = self.observations.row(finals[member], self.count, _SOURCE)
        return np.array(rewards, float), np.array(terminated, bool), ended, reached

    def _observe(self, moved: np.ndarray, observations: Any, info: dict[str, Any]) -> None:
        """Take in every member's observation, and the masks of those that have `moved`."""
        self.rows = self.observations.rows(observations, self.count, _SOURCE).copy()
        if self.action_masks is not None:
            self.action_masks = self.action_masks | moved[:, None]
        if self._n_maskable and "action_mask" in info:
            if self.action_masks is None:
                self.action_masks = np.ones((self.size, self._n_maskable), bool)
            reported = info.get("_action_mask", moved)
            masks = np.asarray(info["action_mask"])[reported]
            # Lists, and before Gymnasium 1.0 arrays too, are gathered as objects.
            masks = masks.tolist() if masks.dtype == object else masks
            self.action_masks[reported] = checked_masks(masks, len(masks), self._n_maskable)


class _Log:
    """Steps as they come. They are packed now and then, so as not to keep objects for each."""

    def __init__(self) -> None:
        self.last_observations: dict[int, np.ndarray] = {}
        self.finished: list[int] = []
        self._blocks: list[list[np.ndarray]] = []
        self._pending: list[tuple[Any, ...]] = []

    def add(self, step: tuple[Any, ...]) -> None:
        """The first five fields of `Steps`: for each, an array of rows or one number."""
        if len(self._pending) == 1024:
            self._blocks.append(_joined(self._pending))
            self._pending = []
        self._pending.append(step)

    def __bool__(self) -> bool:
        return bool(self._pending)

    def steps(self) -> Steps:
        columns = _joined([*self._blocks, _joined(self._pending)])
        observations, labels, episodes, rewards, terminated = columns
        order = np.argsort(episodes, kind="stable")
        return Steps(
            observations[order],
            labels[order],
            episodes[order],
            rewards[order],
            terminated[order],
            self.last_observations,
            self.finished,
        )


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
