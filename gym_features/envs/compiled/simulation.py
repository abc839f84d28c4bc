"""Running an environment inside a compiled loop, where that is known to be the same process."""

import functools
import inspect
import sys
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from gym_features.envs.compiled.dynamics import reset_dynamics, step_dynamics
from gym_features.envs.compiled.env import CompiledEnv, checked_actions
from gym_features.envs.compiled.twins import TWINS, Twin
from gym_features.jit import compiled, fixed_length, head, records, view
from gym_features.jit.randomness import address_of, generator_at
from gym_features.wrappers.actions import DiscreteActions
from gym_features.wrappers.restarts import Restarts
from gym_features.wrappers.stack import method_of

NO_LIMIT = 2**62


class Decoder(Protocol):
    """A struct that turns an agent's number for an action into what the dynamics take."""

    def action(self, number: int) -> Any:
        """An int for a Discrete space. For any other, the `view` of a flat float64 array."""


@compiled
class _Counted(NamedTuple):
    first: int

    def action(self, number: int) -> int:
        return self.first + number


@compiled
class _Listed(NamedTuple):
    actions: np.ndarray

    def action(self, number: int) -> np.ndarray:
        return view(self.actions[number])


@compiled
class World(NamedTuple):
    """An environment under its time limit, for kernels. `observation` and `legal` are outputs."""

    dynamics: Any
    states: np.ndarray
    rng: int
    decoder: Decoder
    time_limit: int
    progress: np.ndarray
    observation: np.ndarray
    mask: np.ndarray
    mask_length: Sized  # a `fixed_length`
    shows_mask: bool

    @property
    def legal(self) -> np.ndarray:
        return view(head(self.mask, len(self.mask_length) * self.shows_mask))

    def reset(self) -> None:
        """Start an episode, unless the environment itself has just done so."""
        progress, rng = self.progress[0], generator_at(self.rng)
        if not progress.just_reset:
            reset_dynamics(self.dynamics, self.states[0], rng, self.observation, self.mask)
            if 0 < progress.steps < progress.limit:  # as in `Restarts.reset`
                progress.next_limit = self.time_limit
            progress.limit = progress.next_limit
        progress.limit = min(progress.limit, self.time_limit)
        progress.steps, progress.just_reset = 0, False

    def step(self, action: int) -> tuple[float, bool, bool]:
        """Take an action, counted from 0, and give (reward, terminated, truncated)."""
        taken, rng = self.decoder.action(action), generator_at(self.rng)
        mask = head(self.mask, len(self.mask_length))
        reward, terminated = step_dynamics(
            self.dynamics, self.states[0], taken, rng, self.observation, mask
        )
        self.progress[0].steps += 1
        return reward, terminated, self.progress[0].steps >= self.progress[0].limit


class Simulation(NamedTuple):
    """A stack of wrappers and an environment that `World` reproduces exactly."""

    env: Any
    dynamics: Any
    decoder: Decoder
    twin: Twin | None
    time_limits: list[Any]

    @contextmanager
    def running(self, start: tuple[Any, dict] | None, masks: bool = True) -> Iterator[World]:
        """Take over from the environment, and afterwards hand back the state that was reached.

        `start` is what the environment's `reset` gave, if no step has been taken since.
        """
        env, twin = self.env, self.twin
        states = twin.read_state(env) if twin else env.states
        generator = env.np_random
        limits = self.time_limits
        now = later = longest = min([NO_LIMIT, *(int(each._max_episode_steps) for each in limits)])
        if is_restarted := list(map(type, limits)) == [Restarts]:
            later, longest = limits[0].next_limit, limits[0].longest
        progress = records(1, steps=int, just_reset=bool, limit=int, next_limit=int)
        progress[0] = limits[0]._elapsed_steps if limits else 0, start is not None, now, later
        observation = np.zeros(env.observation_space.shape, env.observation_space.dtype)
        has_mask = isinstance(self.decoder, _Counted) and hasattr(self.dynamics, "action_mask")
        mask = np.zeros(env.action_space.n if has_mask else 0, np.int8)
        if start is not None:
            observation[...], mask[:] = start[0], start[1].get("action_mask", 1)
        world = World(
            self.dynamics,
            states,
            address_of(generator),
            self.decoder,
            longest,
            progress,
            observation.reshape(-1),
            mask,
            fixed_length(len(mask)),
            bool(masks),
        )
        try:
            yield world
        finally:
            for limit in limits:
                limit._elapsed_steps = int(progress["steps"][0])
            if is_restarted:
                limits[0]._max_episode_steps, limits[0].next_limit = progress.item()[2:]
            if twin:
                twin.write_state(env, states)


def simulation_of(stack: Sequence[Any], decoder: Decoder | None = None) -> Simulation | None:
    """The simulation of wrappers around an environment (the last), or None if in any doubt.

    Actions that are not Discrete need `DiscreteActions` among the wrappers, or else a `decoder`.
    """
    *wrappers, env = stack
    kind = type(env)
    twin = TWINS.get(f"{kind.__module__}.{kind.__qualname__}")
    if not (twin or isinstance(env, CompiledEnv)) or env.render_mode is not None:
        return None
    # Any other wrapper must see each step, even one that only logs.
    limits = _time_limits()
    known = OrderEnforcing, PassiveEnvChecker, DiscreteActions, *limits
    if not all(type(wrapper) in known and is_unpatched(wrapper) for wrapper in wrappers):
        return None
    menus = [wrapper.actions for wrapper in wrappers if type(wrapper) is DiscreteActions]
    decoder = _decoder(env.action_space, menus, decoder)
    if decoder is None or method_of(env, "action_masks"):
        return None
    if twin is None:
        inherits = kind.step is CompiledEnv.step and kind.reset is CompiledEnv.reset
        dynamics = env.dynamics if inherits and is_unpatched(env, CompiledEnv) else None
    else:
        standard = env.observation_space.dtype in (np.float32, int) and is_unpatched(env)
        dynamics = twin.read_dynamics(env) if standard and twin.takes(env.action_space) else None
    time_limits = [wrapper for wrapper in wrappers if type(wrapper) in limits]
    return None if dynamics is None else Simulation(env, dynamics, decoder, twin, time_limits)


def _decoder(space: Any, menus: list[np.ndarray], given: Decoder | None) -> Decoder | None:
    if isinstance(space, gym.spaces.Discrete):
        return None if menus else _Counted(int(space.start))
    if not menus:
        return given
    if len(menus) > 1 or menus[0].dtype != space.dtype:
        return None
    return _Listed(checked_actions(space, menus[0], (len(menus[0]),)))


def _time_limits() -> tuple[type, ...]:
    """Importing the RL Zoo puts its own subclass in the place of Gymnasium's.

    That differs only in not reporting a truncation on a terminal step, which changes nothing.
    """
    zoo = sys.modules.get("rl_zoo3.gym_patches")
    usual = (zoo.PatchedTimeLimit, *zoo.PatchedTimeLimit.__bases__) if zoo else (TimeLimit,)
    return *usual, Restarts


def is_unpatched(instance: Any, kind: type | None = None) -> bool:
    """Whether each method of the class is still the one from its own file, on `instance` too."""
    kind = kind or type(instance)
    own = (member for name, member in vars(kind).items() if name != "__init__")
    methods = _original_methods(kind, tuple(filter(callable, own)))
    return methods is not None and methods.isdisjoint(vars(instance))


@functools.lru_cache(maxsize=256)
def _original_methods(kind: type, own: tuple[Any, ...]) -> frozenset[str] | None:
    """The names of all of a class's methods, or None if one of its `own` comes from elsewhere."""
    home = getattr(sys.modules.get(kind.__module__), "__dict__", None)
    original = all(
        isinstance(method, type | staticmethod)
        or (inspect.isfunction(method) and method.__globals__ is home)
        for method in own
    )
    names = (name for name in dir(kind) if callable(getattr(kind, name, None)))
    return frozenset(names) if original else None
