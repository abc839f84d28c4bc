"""An agent and an environment, set up to play seeded episodes without disturbing any learning."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Self

import gymnasium as gym
import numpy as np

from gym_features.agents.linear.base import LinearAgent
from gym_features.agents.linear.single_path import beneath_coding
from gym_features.agents.playing.policies import (
    Policy,
    has_stock_predict,
    kernel_policy,
    predicting_policy,
)
from gym_features.checks import whole_number
from gym_features.envs.compiled.env import CompiledEnv
from gym_features.envs.registration import make_env
from gym_features.wrappers.normalization import frozen_for_a_while
from gym_features.wrappers.stack import is_vector, layers, own_attribute
from gym_features.wrappers.wrapping import check_statistics, wrapping_of

# For an environment with no time limit of its own.
DEFAULT_MAX_STEPS = 10_000


class Stage:
    """A context manager. The arguments are those of `evaluate`."""

    def __init__(
        self, agent: Any, env: Any, seed: int, deterministic: bool, max_steps: int | None
    ) -> None:
        if not (hasattr(agent, "predict") or callable(agent)):
            raise TypeError(f"The agent must have `predict` or be a function, not {agent!r}.")
        self.seed: Any = whole_number("seed", seed, 0)
        self.deterministic = bool(deterministic)
        env = _playing_env(agent, env)
        with ExitStack() as cleanup:
            if (wrapping := wrapping_of(agent)) and wrapping.normalizes:
                cleanup.enter_context(frozen_for_a_while(env))
            self._set_up(agent, env, max_steps)
            if wrapping and wrapping.normalization:  # its own may have moved on since it learnt
                wrapping.normalization.install(self.env, even_at_home=True)
            self._cleanup = cleanup.pop_all()

    def _set_up(self, agent: Any, env: gym.Env, max_steps: int | None) -> None:
        self.env = agent.wrap(env) if hasattr(agent, "wrap") else env
        if isinstance(agent, LinearAgent):
            agent.interface.check(self.env)
            agent = agent.twin_for_playing(self.seed)
        self.agent: Any = agent
        self.is_stock = has_stock_predict(agent)
        limits = [own_attribute(layer, "_max_episode_steps") for layer in layers(self.env)]
        if max_steps is None:
            max_steps = min(filter(None, limits), default=DEFAULT_MAX_STEPS)
        self.max_steps = whole_number("max_steps", max_steps, 1, 2**62)
        # Our environments may carry state between episodes, such as a changing maze's clock.
        # Every episode starts from that state as it is now, and it is put back at the end.
        self.base: Any = self.env.unwrapped
        self.first_state = self.base.states.copy() if isinstance(self.base, CompiledEnv) else None
        self._stepped, self._coder = self.env, None
        if self.is_stock:
            self._stepped, self._coder = beneath_coding(self.env, agent.interface)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._rewind()
        self._cleanup.close()

    def reset(self) -> tuple[Any, dict]:
        seed, self.seed = self.seed, None
        if self.first_state is None:
            return self._stepped.reset(seed=seed)
        if seed is not None:  # a seeded reset would clear the state
            self.base.np_random = np.random.default_rng(seed)
        self._rewind()
        return self._stepped.reset()

    def play(self, watch: Callable[[], None] | None = None) -> tuple[float, int, bool]:
        """One episode's return and length, and whether it terminated. `watch` sees each state."""
        observation, info = self.reset()
        total, length, terminated, truncated = 0.0, 0, False, False
        act, step = self._policy, self._stepped.step
        while True:
            if watch:
                watch()
            if terminated or truncated or length == self.max_steps:
                return total, length, bool(terminated)
            action = act(observation, info, length == 0)
            observation, reward, terminated, truncated, info = step(action)
            total += float(reward)
            length += 1

    @cached_property
    def _policy(self) -> Policy:
        if self._coder is None:
            return predicting_policy(self.agent, self.env, self.deterministic)
        return kernel_policy(self.agent, self._coder, self.deterministic)

    def _rewind(self) -> None:
        if self.first_state is not None:
            self.base.states[:] = self.first_state


def _playing_env(agent: Any, env: Any) -> gym.Env:
    own: Any = getattr(agent, "env", None)
    # An SB3 model carries its episode on from one `learn` to the next.
    busy = getattr(agent, "is_learning", env is None and is_vector(own))
    if isinstance(env, str):
        env = make_env(env, {})
    elif env is None:
        # Only a bare vector's member is sure to be what the agent learnt in.
        env = (own_attribute(own, "envs") or [own])[0]
    if not isinstance(env, gym.Env):
        raise TypeError(
            f"Episodes are played in one environment, not in {env!r}. Give its id or gym.make(id)."
        )
    check_statistics(agent, env)
    if busy and env.unwrapped is list(layers(own))[-1]:
        try:
            env = copy.deepcopy(env)
        except (TypeError, ValueError) as error:
            raise ValueError(
                "The agent is in the middle of an episode in this environment, which cannot be "
                f"copied ({error}). Make a second environment to evaluate in."
            ) from error
    return env
