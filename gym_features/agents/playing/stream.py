"""Any vector environment as one stream of transitions, whenever and however it resets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.wrappers.boundary import Checked, checked_step, explained, reset_env
from gym_features.wrappers.masks import MaskReader
from gym_features.wrappers.stack import autoreset_mode_of, own_attribute

_FLOAT, _BOOL = np.dtype(float), np.dtype(bool)


@dataclass(slots=True)
class Transitions:
    """One step, with an entry for each member. That of a member which was `idle` is no step."""

    points: np.ndarray  # where it got to, before any reset
    masks: np.ndarray | None  # of those points
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    ended: np.ndarray
    restarted: bool = False  # some have ended, and the stream already holds their new episodes


class Stream:
    """Resets and steps a vector: Gymnasium's in any autoreset mode, or Stable-Baselines3's.

    Args:
        points_of, point_of: Flatten a batch of observations, and one observation.
        masks: Whether to read action masks.

    Attributes:
        observations, points, masks: What each member is to act on next. `masks` may be None.
        starts: Which members are at the start of an episode.
        idle: Which members will ignore their action, and be reset instead.
    """

    masks: np.ndarray | None

    def __init__(
        self,
        env: Any,
        seed: int | None,
        points_of: Callable[[Any], np.ndarray],
        point_of: Callable[[Any], np.ndarray],
        masks: bool = True,
    ) -> None:
        self.env, self._points_of, self._point_of = env, points_of, point_of
        self._reader = MaskReader(env) if masks else None
        self._is_gym = isinstance(env, gym.vector.VectorEnv)
        self._mode = autoreset_mode_of(env) if self._is_gym else "SameStep"
        self._core = env.unwrapped
        self._checked = [Checked(member) for member in own_attribute(self._core, "envs") or ()]
        self.starts, self.idle = np.ones(env.num_envs, bool), np.zeros(env.num_envs, bool)
        if self._is_gym:
            self._observe(*self._call(reset_env, env, seed=seed))
        else:
            env.seed(seed)
            self._observe(self._call(env.reset), self._core.reset_infos)

    def step(self, actions: Any) -> Transitions:
        result = self._call(self.env.step, actions) if self._checked else self.env.step(actions)
        if self._is_gym:
            observations, rewards, terminated, truncated, info = result
        else:
            observations, rewards, done, info = result
            truncated = np.array([each.get("TimeLimit.truncated", False) for each in info]) & done
            terminated = done & ~truncated
        rewards, idle = np.array(rewards, _FLOAT), self.idle
        terminated, truncated = np.array(terminated, _BOOL), np.array(truncated, _BOOL)
        # Searching bytes is several times quicker than `all` and `any`.
        is_plain = rewards.shape == terminated.shape == truncated.shape == idle.shape
        if not is_plain or b"\0" in np.isfinite(rewards).tobytes():
            rewards, terminated, truncated = _checked_columns(
                len(idle), rewards, terminated, truncated
            )
        ended = terminated | truncated
        self.starts, self.idle = (idle, ended) if self._mode == "NextStep" else (ended, idle)
        if self._mode == "NextStep" or b"\1" not in ended.tobytes():
            self._observe(observations, info)
            return Transitions(self.points, self.masks, rewards, terminated, truncated, ended)
        if self._mode == "SameStep":
            points, masks = self._after_autoreset(observations, info, ended)
        else:
            self._observe(observations, info)
            points, masks = self.points.copy(), self.masks
            self._observe(*self._call(reset_env, self.env, options={"reset_mask": ended}))
            self.masks = _merged(ended, self.masks, masks)
        return Transitions(points, masks, rewards, terminated, truncated, ended, True)

    def _after_autoreset(self, observations: Any, info: Any, ended: np.ndarray) -> tuple[Any, Any]:
        """Take in the new episodes, and give the points and masks that the old ones ended on."""
        before = self.masks
        if self._is_gym:
            # The second is its name before Gymnasium 1.0.
            finals = _column(info, "final_obs", "final_observation")
            final_info = _column(info, "final_info")
        else:
            finals, final_info = _column(info, "terminal_observation"), info
            info = np.where(ended, self._core.reset_infos, info)
        self._observe(observations, info)
        points = self.points.copy()
        for member in np.flatnonzero(ended):
            points[member] = self._point_of(finals[member])
        masks = self._reader.in_info(final_info) if self._reader else None
        if masks is None and self._reader and self._reader.method:
            masks = before  # the nearest that is known: a worker resets before it can be asked
        return points, _merged(ended, masks, self.masks)

    def _observe(self, observations: Any, info: Any) -> None:
        self.observations, self.points = observations, self._points_of(observations)
        reader = self._reader
        self.masks = reader.read_all(info) if reader and (len(info) or reader.method) else None
        if len(self.points) != len(self.idle):
            raise ValueError("The vector environment did not give one observation for each member.")

    def _call(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Members in this process pass the boundary, before the vector gathers their results."""
        if checked := self._checked:
            members, self._core.envs = self._core.envs, checked
        try:
            return method(*arguments, **keywords)
        except (TypeError, ValueError) as error:
            raise explained(error) from error.__cause__
        finally:
            if checked:
                self._core.envs = members


def _checked_columns(count: int, *columns: np.ndarray) -> list[np.ndarray]:
    """Rewards and flags that have passed the boundary, member by member."""
    if any(column.shape[:1] != (count,) for column in columns):
        raise ValueError("The vector environment did not give one result for each member.")
    steps = [checked_step((None, *each, {}))[1:4] for each in zip(*columns, strict=True)]
    return [np.array(column) for column in zip(*steps, strict=True)]


def _column(info: Any, *keys: str) -> Any:
    """Each member's entry under one of `keys`, from an info of columns or a list of infos."""
    if isinstance(info, dict):
        return next((info[key] for key in keys if key in info), {})
    return [_column(each, *keys) for each in info]


def _merged(chosen: np.ndarray, masks: Any, others: Any) -> np.ndarray | None:
    """Rows of `masks` for the chosen members, and of `others` for the rest. None allows all."""
    if masks is None and others is None:
        return None
    masks, others = (np.int8(1) if each is None else each for each in (masks, others))
    return np.where(chosen[:, None], masks, others)
