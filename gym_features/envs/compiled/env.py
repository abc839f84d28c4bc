"""The Gymnasium environment around compiled dynamics."""

import contextlib
import math
import operator
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gym_features.checks import one_of
from gym_features.envs.compiled.dynamics import reset_dynamics, step_dynamics
from gym_features.envs.window import Window
from gym_features.jit import bind, records
from gym_features.jit.randomness import address_of, generator_at


class CompiledEnv(gym.Env):
    """A Gymnasium environment made from dynamics (see `gym_features.envs.compiled.dynamics`).

    A subclass calls this constructor, and may define `picture` and `text` for rendering. It gets
    the native vector form and the compiled path as long as it leaves `step` and `reset` alone.

    Args:
        dynamics: The struct of constants, with `reset` and `step`.
        state: The name and type of each field of the state, such as `{"x": float, "lives": int}`.
            A seeded reset zeroes them first; a plain one leaves them to the dynamics.
        observation_space: A Discrete space, or any space of arrays.
        action_space: Discrete, which gives `step` an int, or a space of arrays, which gives it a
            flat float64 array.
        info: The fields of the state that are reported in `info`.
    """

    metadata: dict[str, Any] = {"render_modes": []}  # noqa: RUF012

    def __init__(
        self,
        dynamics: Any,
        state: Mapping[str, Any],
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        info: Sequence[str] = (),
        render_mode: str | None = None,
    ) -> None:
        if not (isinstance(dynamics, tuple) and {"reset", "step"} <= set(dir(dynamics))):
            raise TypeError(
                "dynamics must be an instance of a @gf.compiled NamedTuple with the methods reset "
                f"and step, not {dynamics!r}."
            )
        if observation_space.shape is None or action_space.shape is None:
            raise TypeError(
                "A CompiledEnv has no Tuple or Dict spaces: use a Box or MultiDiscrete."
            )
        if render_mode is not None:
            one_of("render_mode", render_mode, self.metadata["render_modes"])
        self.dynamics: Any = dynamics
        self.states = records(1, **state)
        self.observation_space, self.action_space = observation_space, action_space
        self.info_fields = tuple(one_of("info field", name, state) for name in info)
        self.render_mode = render_mode
        self._observation = np.zeros(observation_space.shape, observation_space.dtype)
        self._actions = range(0)
        if isinstance(action_space, spaces.Discrete):
            self._actions = range(action_space.start, action_space.start + action_space.n)
        self._legal = np.zeros(len(self._actions) * hasattr(dynamics, "action_mask"), np.int8)
        self._is_discrete = isinstance(observation_space, spaces.Discrete)
        self._has_info = bool(self.info_fields or self._legal.size)
        self._window = Window()
        self._unbind()

    @property
    def state(self) -> np.record:
        """The live state, whose fields are attributes."""
        return self.states.view(np.recarray)[0]

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        if seed is not None:
            self.states.view(np.uint8).fill(0)
        self._prepare()
        self._reset(self._address)
        if self.render_mode == "human":
            self.render()
        return self._observe(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if type(action) is np.int64:
            action = int(action)
        if type(action) is not int or action not in self._actions:
            action = self._checked(action)
        if self._np_random is not self._generator or self.dynamics is not self._bound_dynamics:
            if self._np_random is None:
                raise gym.error.ResetNeeded("Call reset() before step().")
            self._prepare()
        reward, terminated = self._step(action, self._address)
        if self.render_mode == "human":
            self.render()
        info = self._info() if self._has_info else {}
        return self._observe(), reward, terminated, False, info

    def picture(self) -> np.ndarray:
        """The current state as an RGB array, for the modes "rgb_array" and "human"."""
        raise NotImplementedError(f"Define {type(self).__name__}.picture() to render it.")

    def text(self) -> str:
        """The current state as text, for the mode "ansi"."""
        raise NotImplementedError(f"Define {type(self).__name__}.text() to render it.")

    def render(self) -> Any:
        if self.render_mode == "human":
            return self._window.show(self.picture(), self.metadata.get("render_fps", 30))
        if self.render_mode is None:
            return gym.logger.warn("Nothing to render: pass render_mode= to gym.make.")
        return self.text() if self.render_mode == "ansi" else self.picture()

    def close(self) -> None:
        self._window.close()

    def __getstate__(self) -> dict[str, Any]:
        # Addresses and views would go on pointing into the original, and caches can be large.
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("_reset", "_step", "_address")
            and not isinstance(getattr(type(self), name, None), cached_property)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._unbind()

    def _unbind(self) -> None:
        self._generator: np.random.Generator | None = None
        self._bound_dynamics: Any = None

    def _prepare(self) -> None:
        if self.np_random is not self._generator:
            self._generator, self._address = self.np_random, address_of(self.np_random)
        if self.dynamics is not self._bound_dynamics:
            fixed = (self.dynamics, self.states, self._observation.reshape(-1), self._legal)
            action = 0 if self._actions else np.zeros(1)
            self._reset = bind(_reset, *fixed, like=(0,))
            self._step = bind(_step, *fixed, like=(action, 0))
            self._bound_dynamics = self.dynamics

    def _checked(self, action: Any) -> Any:
        if self._actions:
            with contextlib.suppress(TypeError):
                if (index := int(operator.index(action))) in self._actions:
                    return index
            raise ValueError(f"The action must be in {self.action_space}, not {action!r}.")
        return checked_actions(self.action_space, action, ())

    def _observe(self) -> Any:
        return self._observation.item() if self._is_discrete else self._observation.copy()

    def _info(self) -> dict[str, Any]:
        info = {name: view.item() for name, view in self._info_views} if self.info_fields else {}
        if self._legal.size:
            info["action_mask"] = self._legal.copy()
        return info

    @cached_property
    def _info_views(self) -> list[tuple[str, np.ndarray]]:
        return [(name, self.states[name]) for name in self.info_fields]


def checked_actions(space: Any, actions: Any, batch: tuple[int, ...]) -> np.ndarray:
    """Actions as dynamics take them. A Box's may pass its bounds: the dynamics clip them."""
    array = np.asarray(actions)
    if array.shape != (*batch, *space.shape):
        raise ValueError(f"Expected actions of shape {(*batch, *space.shape)}, not {array.shape}.")
    if isinstance(space, spaces.Box):
        flat = np.array(array, float, order="C").reshape(*batch, -1)
        if math.isfinite(flat.sum() if batch else sum(flat.tolist())):  # NumPy's sum starts slowly
            return flat
    elif array.dtype.kind in "iub":
        start = getattr(space, "start", 0)
        count = 2 if isinstance(space, spaces.MultiBinary) else getattr(space, "nvec", None)
        if ((array >= start) & (array < start + (space.n if count is None else count))).all():
            if isinstance(space, spaces.Discrete):
                return np.ascontiguousarray(array, np.int64)
            return np.array(array, float, order="C").reshape(*batch, -1)
    raise ValueError(f"Each action must be in {space}, but got {actions!r}.")


def _reset(
    dynamics: Any, states: np.ndarray, observation: np.ndarray, legal: np.ndarray, rng: int
) -> None:
    reset_dynamics(dynamics, states[0], generator_at(rng), observation, legal)


def _step(
    dynamics: Any,
    states: np.ndarray,
    observation: np.ndarray,
    legal: np.ndarray,
    action: Any,
    rng: int,
) -> tuple[float, bool]:
    return step_dynamics(dynamics, states[0], action, generator_at(rng), observation, legal)
