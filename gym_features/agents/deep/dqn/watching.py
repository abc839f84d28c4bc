"""The environment as DQN steps it: through the checked boundary, with its action masks read."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from gym_features.agents.playing.visits import Notebook, Visits
from gym_features.jit import bind
from gym_features.wrappers.boundary import Checked, Outcome, checked_step
from gym_features.wrappers.masks import MaskReader
from gym_features.wrappers.stack import is_coding, layers, own_attribute

_LAST, _TIMED_OUT = "terminal_observation", "TimeLimit.truncated"


class Watched(VecEnvWrapper):
    """Between calls, the user's vector is as it was.

    Attributes:
        masks: A row for what each member is to act on next, or None if there are no masks.
        reached_masks: The same for where the latest step led, before any reset.
        only_member: The environment, if the vector is a plain one of no other.
        asks_masks: Whether masks come from a method, so that a step with no info may have one.
        note_visit: Takes the observations that are about to be acted on.
        overwritten: The members whose latest step timed out, and may have lost where it led.
    """

    def __init__(
        self, venv: VecEnv, use_masks: bool, masks: np.ndarray | None, visits: Visits
    ) -> None:
        super().__init__(venv)
        self.masks = self.reached_masks = masks if use_masks else None
        self._reader = MaskReader(venv) if use_masks else None
        self._core: Any = venv.unwrapped
        self._members = [Checked(member) for member in own_attribute(self._core, "envs") or ()]
        # A worker resets before it sends the last observation, so one array may serve for both.
        self._may_reuse = not self._members
        self.overwritten: list[int] = []
        is_alone = type(venv) is DummyVecEnv and venv.num_envs == 1
        self.only_member = self._members[0] if is_alone else None
        self.asks_masks = bool(self._reader and self._reader.method)
        self.note_visit = _noting(visits, venv) if is_alone else partial(visits.watch, venv)

    def resetting(self, call: Callable[..., Any], *arguments: Any) -> Any:
        """The result of a call that resets the vector."""
        result = self._checking(call, *arguments)
        self.masks = self._reader.read_all(self._core.reset_infos) if self._reader else None
        return result

    def reset(self) -> VecEnvObs:
        return self.resetting(self.venv.reset)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        return self._noted(self._checking(self.venv.step, self._actions))

    def finish_step(self, outcome: Outcome) -> VecEnvStepReturn:
        """After a step of the `only_member`, what the vector's own would have done and given."""
        observation, reward, terminated, truncated, info = outcome
        info = (copy.deepcopy(info) if info else {}) | {_TIMED_OUT: truncated and not terminated}
        if ended := terminated or truncated:
            info[_LAST] = observation
            observation, self._core.reset_infos[0] = self._members[0].reset()
        seen = np.empty((1, *self.observation_space.shape), self.observation_space.dtype)  # type: ignore[misc]
        seen[0] = observation
        step = seen, np.array([reward], np.float32), np.array([ended]), [info]
        may_have_mask = len(info) > 1 or self.asks_masks or self.masks is not None
        return self._noted(step) if may_have_mask else step

    def _noted(self, outcome: VecEnvStepReturn) -> VecEnvStepReturn:
        seen, rewards, dones, infos = outcome
        if not math.isfinite(total := sum(rewards.tolist())):  # from a worker, or a wrapper
            checked_step((None, total, False, False, {}))
        if self._may_reuse:
            ended = np.flatnonzero(dones).tolist()
            # One last observation that differs from the next first one clears the environment.
            self._may_reuse = all(_is_row(infos[i].get(_LAST), seen, i) for i in ended)
            self.overwritten = [i for i in ended if self._may_reuse and infos[i].get(_TIMED_OUT)]
        if (reader := self._reader) is None:
            return outcome
        if True not in dones.tolist():
            self.masks = self.reached_masks = reader.read_all(infos)
            return outcome
        last = reader.in_info(infos)
        if last is None and reader.method:
            last = self.masks  # the nearest that is known: a worker resets before it can be asked
        pairs = zip(dones, self._core.reset_infos, infos, strict=True)
        self.masks = reader.read_all([first if done else info for done, first, info in pairs])
        if last is not None and self.masks is not None:
            last = np.where(dones[:, None], last, self.masks)
        self.reached_masks = last
        return outcome

    def _checking(self, call: Callable[..., Any], *arguments: Any) -> Any:
        if not self._members:
            return call(*arguments)
        members, self._core.envs = self._core.envs, self._members
        try:
            return call(*arguments)
        finally:
            self._core.envs = members


def _noting(visits: Visits, venv: VecEnv) -> Callable[[Any], None]:
    """What `visits.watch` does for a vector of one, without searching the wrappers at each step."""
    coding = next(filter(is_coding, layers(venv)), None)
    is_flat = venv.observation_space.shape is not None
    if not (visits.is_kept and (is_flat if coding is None else "raw_observation" in vars(coding))):
        return partial(visits.watch, venv)
    point = np.zeros(visits.layout.size)
    write, note = visits.layout.writer(point), bind(_note, visits.notebook, point)

    def note_visit(observations: Any) -> None:
        write(observations[0] if coding is None else coding.raw_observation)
        note()

    return note_visit


def _note(notebook: Notebook, point: np.ndarray) -> None:
    notebook.note(point)


def _is_row(observation: Any, batch: Any, row: int) -> bool:
    if isinstance(observation, dict):
        return all(np.array_equal(observation[key], batch[key][row]) for key in batch)
    return isinstance(observation, np.ndarray) and np.array_equal(observation, batch[row])
