"""Stepping a single or a vector environment as one batch, and keeping what happened."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gym_features.agents.rows import RowFormat
from gym_features.wrappers.stack import action_space_of, is_vector, observation_space_of

LONGEST_EPISODE = 1_000_000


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


class Rollout(Scene):
    """An environment in motion. A single environment counts as a vector of one."""

    def __init__(self, env: Any, seed: int | None) -> None:
        super().__init__(checked_env(env))
        self._autoreset = _autoreset_mode(env) if self.is_vector else None
        self._resetting = np.zeros(self.size, bool)
        self._episodes = np.arange(self.size)
        self._start_log()
        self._observe(*env.reset(seed=seed))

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
        goal, patience = self.count + steps, self.count + LONGEST_EPISODE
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
            self._log.add(rows, labels, numbers, rewards[chosen], terminated[chosen])
            self.count += len(members)
            if self.count >= goal:
                self._note_last(members, reached)
            any_ended = bool(np.count_nonzero(ended))
            changed = any_ended or chosen is members
            if any_ended:
                self._note_last(members[ended[members]], reached)
                self._finished.extend(numbers[ended[members]].tolist())
                self._episodes[ended] += self.size
                patience = self.count + LONGEST_EPISODE
            elif self.count > patience and steps == np.inf:
                raise ValueError(
                    f"No episode has ended in {LONGEST_EPISODE:,} steps. Make the environment "
                    "with max_episode_steps=, or ask for steps in place of episodes."
                )
        return self.take()

    def take(self) -> Steps:
        """The steps that have not been handed over yet, such as those of an interrupted run."""
        columns, last_observations, finished = self._log.columns(), self._last, self._finished
        self._start_log()
        order = np.argsort(columns[2], kind="stable")
        observations, labels, numbers, rewards, terminated = (part[order] for part in columns)
        return Steps(
            observations, labels, numbers, rewards, terminated, last_observations, finished
        )

    @property
    def has_steps(self) -> bool:
        """Whether there is anything to `take`."""
        return bool(self._log)

    def _start_log(self) -> None:
        self._log = _Log()
        self._last: dict[int, np.ndarray] = {}
        self._finished: list[int] = []

    def _note_last(self, members: np.ndarray, rows: np.ndarray) -> None:
        self._last.update(zip(self._episodes[members].tolist(), rows[members], strict=True))

    def _step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        if self.is_vector:
            return self._step_vector(actions)
        observation, reward, terminated, truncated, info = self.env.step(
            self.actions.member(actions[0])
        )
        self._observe(observation, info)
        reached, self.starts = self.rows, np.array([terminated or truncated], bool)
        if terminated or truncated:
            self._observe(*self.env.reset())
        return np.array([reward], float), np.array([terminated], bool), self.starts, reached

    def _step_vector(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        observations, rewards, terminated, truncated, info = self.env.step(
            self.actions.batch(actions)
        )
        self._observe(observations, info)
        reached, ended = self.rows, terminated | truncated
        self.starts = ended
        if self._autoreset == "NextStep":
            self.starts, self._resetting = self._resetting, ended
        elif self._autoreset == "Disabled" and ended.any():
            self._observe(*self.env.reset(options={"reset_mask": ended}))
        elif ended.any():
            finals = info["final_obs" if "final_obs" in info else "final_observation"]
            reached = reached.copy()
            for member in ended.nonzero()[0]:
                reached[member] = self.observations.rows(self.observations.as_batch(finals[member]))
        return np.array(rewards, float), np.array(terminated, bool), ended, reached

    def _observe(self, observation: Any, info: dict[str, Any]) -> None:
        batch = observation if self.is_vector else self.observations.as_batch(observation)
        self.rows = self.observations.rows(batch, self.count, " from the environment").copy()
        if "action_mask" in info and isinstance(self.actions.space, gym.spaces.Discrete):
            # Gymnasium before 1.0 gives a vector's masks as an array of arrays.
            self.action_masks = np.array(list(info["action_mask"]), bool).reshape(self.size, -1)


class _Log:
    """Columns that grow by a few rows at a time, without an array object for each step."""

    def __init__(self) -> None:
        self._blocks: list[list[np.ndarray]] = []
        self._pending: list[tuple[np.ndarray, ...]] = []

    def add(self, *parts: np.ndarray) -> None:
        if len(self._pending) == 1024:
            self._blocks.append(_joined(self._pending))
            self._pending = []
        self._pending.append(parts)

    def __bool__(self) -> bool:
        return bool(self._pending)

    def columns(self) -> list[np.ndarray]:
        return _joined([*self._blocks, *self._pending])


def _joined(blocks: list[Any]) -> list[np.ndarray]:
    return [np.concatenate(column) for column in zip(*blocks, strict=True)]


def _autoreset_mode(env: Any) -> str:
    default = "SameStep" if gym.__version__.startswith("0.") else "NextStep"
    mode = env.metadata.get("autoreset_mode", default)
    return getattr(mode, "value", mode)
