"""The native batched form of any `CompiledEnv`, which `gym.make_vec` uses."""

import copy
import dataclasses
import functools
import itertools
import operator
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from gym_features.checks import whole_number
from gym_features.envs.compiled.dynamics import reset_dynamics, step_dynamics
from gym_features.envs.compiled.env import CompiledEnv, checked_actions
from gym_features.jit import bind, kernel, records
from gym_features.jit.randomness import address_of, generator_at
from gym_features.pickling import Rebinding

MAX_MEMBERS = 2**20
_INDEX = np.dtype(np.int64)
_NO_LIMIT = 2**62
# What the kernels take from a member, and must take again if the user replaces it.
_SETTINGS = operator.attrgetter("dynamics", "states", "_np_random", "_max_episode_steps")
_VECTOR_ARGUMENTS = ("num_envs", "vectorization_mode", "autoreset_mode", "max_episode_steps")


class _Batch(NamedTuple):
    """One row for each member."""

    states: np.ndarray
    observations: np.ndarray
    legal: np.ndarray
    episodes: np.ndarray


class CompiledVectorEnv(Rebinding, gym.vector.VectorEnv):
    """Steps all members in one compiled call, with the same results as a `SyncVectorEnv` of them.

    `call`, `get_attr` and `set_attr` reach an environment for each member, which shares the
    member's state and generator. These are made at first need; each step then looks them over.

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
        self._batch = _Batch(
            np.zeros(count, single.states.dtype),
            np.zeros((count, single._observation.size), single._observation.dtype),
            np.zeros((count, single._legal.size), np.int8),
            records(count, steps=int, limit=int, ended=bool, rng=int),
        )
        limit = _NO_LIMIT if max_episode_steps in (None, -1) else max_episode_steps
        self._batch.episodes["limit"] = whole_number("max_episode_steps", limit, 1, _NO_LIMIT)
        self._all = np.ones(count, bool)
        self._generators: list[Any] = [None] * count
        self._members: list[Any] = []
        self._is_reset = False

    @property
    def states(self) -> np.ndarray:
        """Each member's live state."""
        return self._batch.states

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        return self.get_attr("np_random")

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.get_attr("np_random_seed")

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict | None = None
    ) -> tuple[Any, dict[str, Any]]:
        count = self.num_envs
        chosen = np.array((options or {}).get("reset_mask", self._all), bool)
        seeds: Any = [None] * count if seed is None else seed
        if np.isscalar(seeds):
            first = whole_number("seed", seeds, 0)
            seeds = range(first, first + count)
        if chosen.shape != (count,) or len(seeds) != count:
            raise ValueError(f"seed and reset_mask need one entry for each of {count} members.")
        if not (self._is_reset or chosen.all()):
            raise gym.error.ResetNeeded("Reset all members once, before giving a reset_mask.")
        self._follow_members()
        if seed is not None or not self._is_reset:
            for member in np.flatnonzero(chosen):
                if seeds[member] is not None:
                    self.states[member : member + 1].view(np.uint8).fill(0)
                if seeds[member] is not None or self._generators[member] is None:
                    self._seed(int(member), seeds[member])
        if not self._is_reset:
            self._bind()
        self._reset(chosen)
        self._is_reset = True
        if self.render_mode == "human":
            self.render()
        return self._observations(), self._info(chosen)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if not self._is_reset:
            raise gym.error.ResetNeeded("Call reset() before step().")
        if self._members:
            self._follow_members()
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
        if self._members:
            return np.array(self.call("expert_action"))
        return self.single.expert_actions(self.states)  # type: ignore[attr-defined]

    def call(self, name: str, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        """Each member's attribute, called if it is a method."""
        if name in ("reset", "step"):
            raise ValueError(f"Call {name} on the vector environment itself.")
        if not self._members and name != "_max_episode_steps":
            getattr(self.single, name)  # asking for what is not there need not make the members
        found = [getattr(member, name) for member in self._made_members()]
        return tuple(each(*arguments, **keywords) if callable(each) else each for each in found)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set each member's attribute: to its own item of a list or tuple, or else to `values`."""
        each = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(each) != self.num_envs:
            raise ValueError(f"Give a list with one value for each of {self.num_envs} members.")
        for member, value in zip(self._made_members(), each, strict=True):
            setattr(member, name, value)

    def render(self) -> Any:
        return self.call("render")

    def close_extras(self, **_: Any) -> None:
        for env in (self.single, *self._members):
            env.close()

    def _seed(self, member: int, seed: int | None) -> None:
        rng = self._generators[member] = np.random.default_rng(seed)
        self._batch.episodes["rng"][member] = address_of(rng)
        if self._members:
            _share_generator(self._members[member], rng)

    def _made_members(self) -> list[Any]:
        if not self._members:
            dynamics, members = self.single.dynamics, []
            if self.spec is not None:
                own = {k: v for k, v in self.spec.kwargs.items() if k not in _VECTOR_ARGUMENTS}
                self.single.spec = dataclasses.replace(self.spec, kwargs=own)
            for index, limit in enumerate(self._batch.episodes["limit"].tolist()):
                env: Any = copy.deepcopy(self.single, {id(dynamics): dynamics})
                env.states, env._max_episode_steps = self.states[index : index + 1], limit
                _share_generator(env, self._generators[index] or np.random.default_rng())
                members.append(env)
            self._members = members
            self._bind()
        return self._members

    def _settings(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(map(_SETTINGS, self._members))

    def _follow_members(self) -> None:
        if self._members and not all(map(operator.is_, self._settings(), self._bound_settings)):
            self._bind()

    def _bind(self) -> None:
        """Point the kernels at the batch, and the members at their rows of it."""
        episodes = self._batch.episodes
        for index, env in enumerate(self._members):
            self.states[index] = env.states[0]
            env.states = self.states[index : index + 1]
            env._unbind()
            self._generators[index] = env.np_random
            episodes["limit"][index] = whole_number("_max_episode_steps", env._max_episode_steps)
        episodes["rng"] = [0 if rng is None else address_of(rng) for rng in self._generators]
        every = [env.dynamics for env in self._members] or [self.single.dynamics]
        if all(dynamics is every[0] for dynamics in every):
            self.single.dynamics = every[0]
            self._reset, self._step = self._kernels(every[0], slice(None))
        else:
            pairs = [self._kernels(each, slice(at, at + 1)) for at, each in enumerate(every)]
            self._reset, self._step = (
                functools.partial(_one_by_one, kernels) for kernels in zip(*pairs, strict=True)
            )
        choices = self.single._actions
        self._are_valid = bind(
            _are_within, choices.start, choices.stop, like=(np.zeros(1, _INDEX),)
        )
        self._bound_settings = list(self._settings())

    def _kernels(self, dynamics: Any, members: slice) -> tuple[Callable[..., None], ...]:
        fixed = dynamics, _Batch._make(rows[members] for rows in self._batch)
        flags = np.zeros(1, bool)
        actions = np.zeros(1, _INDEX) if self.single._actions else np.zeros((1, 1))
        return (
            bind(_reset_members, *fixed, like=(flags,)),
            bind(_step_members, *fixed, like=(actions, np.zeros(1), flags, flags)),
        )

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


def _share_generator(env: gym.Env, rng: Any) -> None:
    env._np_random, env._np_random_seed = rng, rng.bit_generator.seed_seq.entropy


def _one_by_one(kernels: Sequence[Callable[..., None]], *arrays: np.ndarray) -> None:
    """For members whose dynamics differ: each has a kernel of its own."""
    for member, run in enumerate(kernels):
        run(*(rows[member : member + 1] for rows in arrays))


def _are_within(start: int, stop: int, actions: np.ndarray) -> bool:
    within = True
    for action in actions:
        within &= (action >= start) & (action < stop)
    return within


def _reset_members(dynamics: Any, batch: _Batch, chosen: np.ndarray) -> None:
    for member in range(len(chosen)):
        if chosen[member]:
            _reset_member(dynamics, batch, member)


@kernel
def _reset_member(dynamics: Any, batch: _Batch, member: int) -> None:
    episode, state = batch.episodes[member], batch.states[member]
    rng = generator_at(episode.rng)
    reset_dynamics(dynamics, state, rng, batch.observations[member], batch.legal[member])
    episode.steps, episode.ended = 0, False


def _step_members(
    dynamics: Any,
    batch: _Batch,
    actions: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> None:
    for member in range(len(actions)):
        episode = batch.episodes[member]
        if episode.ended:
            _reset_member(dynamics, batch, member)
            continue
        state, observation = batch.states[member], batch.observations[member]
        rng = generator_at(episode.rng)
        rewards[member], terminated[member] = step_dynamics(
            dynamics, state, actions[member], rng, observation, batch.legal[member]
        )
        episode.steps += 1
        truncated[member] = episode.steps >= episode.limit
        episode.ended = terminated[member] or truncated[member]
