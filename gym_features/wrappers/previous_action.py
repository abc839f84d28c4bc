"""Showing a policy its own previous action, which is the standard way to confound a task."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class PreviousAction(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Appends the previous action to the observation, both flattened into one Box.

    A discrete action is one-hot. At the start of an episode the action's part is zero.

    Example:
        >>> env = PreviousAction(gym.make("MountainCar-v0"))
        >>> env.reset(seed=0)[0][2:], env.step(2)[0][2:]
        (array([0., 0., 0.], dtype=float32), array([0., 0., 1.], dtype=float32))
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        if not isinstance(env, gym.Env) or isinstance(env, gym.vector.VectorEnv):
            raise TypeError(
                f"PreviousAction wraps one environment, not {env!r}. For a vector environment use "
                "gym.make_vec(id, vectorization_mode='sync', wrappers=[gf.PreviousAction])."
            )
        gym.Wrapper.__init__(self, env)
        seen, done = _flat(env.observation_space), _flat(env.action_space)
        dtype: Any = np.result_type(
            np.float32, *(box.dtype for box in (seen, done) if box.dtype.kind == "f")
        )
        self.observation_space = spaces.Box(
            np.concatenate([seen.low, np.minimum(done.low, 0)], dtype=dtype),
            np.concatenate([seen.high, np.maximum(done.high, 0)], dtype=dtype),
            dtype=dtype,
        )
        self._observations, self._actions = env.observation_space, env.action_space
        self._split, self._action_box = len(seen.low), done
        self._blank = np.zeros(self.observation_space.shape, dtype)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._with_blank_action(observation), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        joined = self._with_blank_action(observation)
        if isinstance(self._actions, spaces.Discrete):
            joined[self._split + int(action) - int(self._actions.start)] = 1
        else:
            # Many environments clip an action beyond the bounds; the observation must stay in its.
            flat: Any = spaces.flatten(self._actions, action)
            joined[self._split :] = flat.clip(self._action_box.low, self._action_box.high)
        return joined, reward, terminated, truncated, info

    def _with_blank_action(self, observation: Any) -> np.ndarray:
        joined = self._blank.copy()
        joined[: self._split] = spaces.flatten(self._observations, observation)
        return joined


def _flat(space: spaces.Space) -> Any:
    if not space.is_np_flattenable:
        raise TypeError(f"PreviousAction needs spaces of a fixed size, not {space}.")
    return spaces.flatten_space(space)
