"""The native batched form of any `CompiledEnv`, which `gym.make_vec` uses."""

import functools
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from gym_features.checks import whole_number
from gym_features.envs.compiled.dynamics import compiling, reset_dynamics, step_dynamics
from gym_features.envs.compiled.env import CompiledEnv, checked_actions
from gym_features.jit import bind, kernel, records
from gym_features.jit.randomness import address_of, generator_at
from gym_features.pickling import Rebinding

MAX_MEMBERS = 2**20
_INDEX = np.dtype(np.int64)


class _Batch(NamedTuple):
    """One row for each member."""

    states: np.ndarray
    observations: np.ndarray
    legal: np.ndarray
    episodes: np.ndarray
    time_limit: int


class CompiledVectorEnv(Rebinding, gym.vector.VectorEnv):
    """Steps all members in one compiled call, with the same results as a `SyncVectorEnv` of them.

    Args:
        make: Makes the single environment, from `arguments`.
        autoreset_mode: Any of Gymnasium's three.
    """

    def __init__(
        self,
        make: Callable[..., CompiledEnv],
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        **arguments: Any,
    ) -> None:
        self.num_envs = count = whole_number("num_envs", num_envs, 1, MAX_MEMBERS)
        self.single = single = make(**arguments)
        if (type(single).step, type(single).reset) != (CompiledEnv.step, CompiledEnv.reset):
            raise TypeError(
                f"{type(single).__name__} overrides step or reset, which the batched form would "
                'skip. Pass vectorization_mode="sync" to make_vec.'
            )
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**single.metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = single.render_mode
        self.single_observation_space = single.observation_space
        self.single_action_space = single.action_space
        self.observation_space = batch_space(single.observation_space, count)
        self.action_space = batch_space(single.action_space, count)
        limit = 2**62 if max_episode_steps in (None, -1) else max_episode_steps
        self._batch = _Batch(
            np.zeros(count, single.states.dtype),
            np.zeros((count, single._observation.size), single._observation.dtype),
            np.zeros((count, single._legal.size), np.int8),
            records(count, steps=int, ended=bool),
            whole_number("max_episode_steps", limit),
        )
        self._all = np.ones(count, bool)
        self._generators: list[np.random.Generator] = []

    @property
    def states(self) -> np.ndarray:
        """Each member's live state."""
        return self._batch.states

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict | None = None
    ) -> tuple[Any, dict[str, Any]]:
        count = self.num_envs
        chosen = np.array((options or {}).get("reset_mask", np.ones(count, bool)), bool)
        seeds: Any = [None] * count if seed is None else seed
        if np.isscalar(seeds):
            first = whole_number("seed", seeds, 0)
            seeds = range(first, first + count)
        if chosen.shape != (count,) or len(seeds) != count:
            raise ValueError(f"seed and reset_mask need one entry for each of {count} members.")
        if not self._generators:
            if not chosen.all():
                raise gym.error.ResetNeeded("Reset all members once, before giving a reset_mask.")
            self._bind(list(map(np.random.default_rng, seeds)))
        elif seed is not None:
            for member in np.flatnonzero(chosen & np.not_equal(seeds, None)):  # type: ignore
                self._generators[member] = np.random.default_rng(seeds[member])
                self._addresses[member] = address_of(self._generators[member])
                self.states[member : member + 1].view(np.uint8).fill(0)
        self._reset(chosen)
        if self.render_mode == "human":
            self.render()
        return self._observations(), self._info(chosen)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if not self._generators:
            raise gym.error.ResetNeeded("Call reset() before step().")
        count, ended = self.num_envs, self._batch.episodes["ended"]
        if self.autoreset_mode is AutoresetMode.DISABLED and ended.any():
            raise gym.error.ResetNeeded('Call reset(options={"reset_mask": ended}) before step().')
        if not self._takes_as_they_are(actions):
            actions = checked_actions(self.single_action_space, actions, (count,))
        rewards = np.zeros(count)
        terminated, truncated = np.zeros(count, bool), np.zeros(count, bool)
        self._step(actions, rewards, terminated, truncated)
        final: dict[str, Any] = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and ended.any():
            ended = ended.copy()
            last, observations = np.full(count, None, object), self._observations()
            for member in np.flatnonzero(ended):
                last[member] = observations[member]
            final = {"final_obs": last, "final_info": self._info(ended)}
            final |= {"_final_obs": ended, "_final_info": ended.copy()}
            self._reset(ended)
        if self.render_mode == "human":
            self.render()
        return self._observations(), rewards, terminated, truncated, self._info(self._all) | final

    def expert_action(self) -> Any:
        """The scripted expert's action for each member, in a task that has `expert_actions`."""
        single: Any = self.single
        return single.expert_actions(self.states)

    def call(self, name: str, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        """Each member's attribute, called if it is a method. It sees that member's state."""
        if name in ("reset", "step"):
            raise ValueError(f"Call {name} on the vector environment itself.")
        results = []
        for member in range(self.num_envs):
            self.single.states[0] = self.states[member]
            if self._generators:
                self.single.np_random = self._generators[member]
            found = getattr(self.single, name)
            results.append(found(*arguments, **keywords) if callable(found) else found)
            self.states[member] = self.single.states[0]
        # These are views of the one state that all members have just passed through.
        return tuple(self.states.view(np.recarray) if name == "state" else results)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def render(self) -> Any:
        return self.call("render")

    def close_extras(self, **_: Any) -> None:
        self.single.close()

    def _bind(self, generators: list[np.random.Generator] | None = None) -> None:
        """Point the kernels at these generators, or at this object's own."""
        generators = generators or self._generators
        self._addresses = np.array(list(map(address_of, generators)), np.int64)
        fixed = (self.single.dynamics, self._batch, self._addresses)
        flags, indices, choices = np.zeros(1, bool), np.zeros(1, np.int64), self.single._actions
        actions = indices if choices else np.zeros((1, 1))
        with compiling(self.single.dynamics, self.states):
            self._reset = bind(_reset_members, *fixed, like=(flags,))
            self._step = bind(_step_members, *fixed, like=(actions, np.zeros(1), flags, flags))
        self._are_valid = bind(_are_within, choices.start, choices.stop, like=(indices,))
        self._generators = generators

    def _takes_as_they_are(self, actions: Any) -> bool:
        """A quick test for the usual actions, which spares several NumPy calls."""
        is_plain = type(actions) is np.ndarray and actions.dtype == _INDEX and actions.flags.carray
        return is_plain and actions.shape == self._all.shape and self._are_valid(actions)

    def _observations(self) -> np.ndarray:
        return self._batch.observations.reshape(self.observation_space.shape or ()).copy()

    def _info(self, reporting: np.ndarray) -> dict[str, Any]:
        info = {name: self.states[name].copy() for name in self.single.info_fields}
        if self._batch.legal.size:
            info["action_mask"] = self._batch.legal.copy()
        if reporting is not self._all:
            for values in info.values():
                values[~reporting] = 0
        return info | {f"_{name}": reporting.copy() for name in info}


def __getattr__(name: str) -> Callable[..., CompiledVectorEnv]:
    """The batched form of the environment at the dotted path `name`.

    This lets a `vector_entry_point` be text, which keeps the spec writable as JSON.
    """
    if "." not in name:
        raise AttributeError(name)
    return functools.partial(CompiledVectorEnv, pkgutil.resolve_name(name))


def _are_within(start: int, stop: int, actions: np.ndarray) -> bool:
    within = True
    for action in actions:
        within &= (action >= start) & (action < stop)
    return within


def _reset_members(dynamics: Any, batch: _Batch, rngs: np.ndarray, chosen: np.ndarray) -> None:
    for member in range(len(chosen)):
        if chosen[member]:
            _reset_member(dynamics, batch, member, generator_at(rngs[member]))


@kernel
def _reset_member(dynamics: Any, batch: _Batch, member: int, rng: Any) -> None:
    reset_dynamics(
        dynamics, batch.states[member], rng, batch.observations[member], batch.legal[member]
    )
    batch.episodes[member].steps, batch.episodes[member].ended = 0, False


def _step_members(
    dynamics: Any,
    batch: _Batch,
    rngs: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> None:
    for member in range(len(actions)):
        episode, rng = batch.episodes[member], generator_at(rngs[member])
        if episode.ended:
            _reset_member(dynamics, batch, member, rng)
            continue
        state, observation = batch.states[member], batch.observations[member]
        rewards[member], terminated[member] = step_dynamics(
            dynamics, state, actions[member], rng, observation, batch.legal[member]
        )
        episode.steps += 1
        truncated[member] = episode.steps >= batch.time_limit
        episode.ended = terminated[member] or truncated[member]
