"""Playing fresh, seeded episodes, without disturbing any learning."""

import copy
import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.agents.linear.control import ControlAgent
from gym_features.agents.linear.predicting import play_world
from gym_features.agents.linear.single_path import beneath_coding, find_simulation
from gym_features.agents.playing.episodes import episode
from gym_features.agents.playing.pacing import Pace
from gym_features.agents.playing.policies import (
    Policy,
    checked_policy,
    has_stock_predict,
    interface_held,
)
from gym_features.checks import whole_number
from gym_features.coders.layout import BadObservation
from gym_features.envs.compiled.env import CompiledEnv
from gym_features.envs.compiled.simulation import NO_LIMIT, Simulation, simulation_of
from gym_features.envs.registration import make_env
from gym_features.experiments.statistics import estimate
from gym_features.jit import bind, records
from gym_features.wrappers.masks import MaskReader
from gym_features.wrappers.normalization import frozen_for_a_while, normalizers
from gym_features.wrappers.stack import is_vector, layers, own_attribute

MAX_EPISODES = 10**7
# For an environment with no time limit of its own.
DEFAULT_MAX_STEPS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Each episode's undiscounted return and length, and whether it terminated or was cut off.

    Attributes:
        illegal_actions: How often a policy that takes no masks chose an action that was masked.
        is_endless: Whether the task has no time limit, and every episode had to be cut off.
    """

    returns: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray
    illegal_actions: int = 0
    is_endless: bool = False

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def std(self) -> float:
        return float(self.returns.std())

    @property
    def reward_per_step(self) -> float:
        return float(self.returns.sum() / self.lengths.sum())

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the mean."""
        _, low, high = estimate(self.returns)
        return float(low), float(high)

    def __float__(self) -> float:
        return self.mean

    def __repr__(self) -> str:
        text = f"Return {self.mean:.5g} in 1 episode"
        if len(self.returns) > 1:
            low, high = self.interval
            text = (
                f"Mean return {self.mean:.5g} (95% interval {low:.5g} to {high:.5g}) "
                f"over {len(self.returns):,} episodes"
            )
        if self.is_endless:
            text += f", cut off at {self.lengths[0]:,} steps: {self.reward_per_step:.5g} a step"
        if self.illegal_actions:
            text += f", with {self.illegal_actions:,} illegal actions"
        return text


class Evaluator:
    """Evaluates one agent again and again, as it learns. The arguments are those of `evaluate`."""

    def __init__(
        self,
        agent: Any,
        env: gym.Env | str | None = None,
        *,
        deterministic: bool = True,
        max_steps: int | None = None,
        compiled: bool = True,
    ) -> None:
        self.agent, self.deterministic = checked_policy(agent), bool(deterministic)
        self.env, self._is_copy = _playing_env(agent, env)
        self._simulation: Simulation | None = None
        if interface := interface_held(agent):
            lack = interface.lack_in(self.env)
            self.env = interface.with_menu(self.env) if lack.menu else self.env
            if has_stock_predict(agent) and not (lack.stages or interface.normalizes):
                if not lack.coding:
                    interface.check(self.env)
                    if compiled:
                        self._simulation = find_simulation(self.env, agent.coder, agent.decoder)
                    self.env = beneath_coding(self.env, interface)[0]
                elif compiled:
                    self._simulation = simulation_of(list(layers(self.env)), agent.decoder)
        limits = [own_attribute(layer, "_max_episode_steps") for layer in layers(self.env)]
        self._time_limit = min(filter(None, limits), default=None)
        self._max_steps = _steps("max_steps", max_steps, 1)

    def run(
        self,
        episodes: int,
        seed: int,
        total_steps: int | None = None,
        watch: Callable[[], None] | None = None,
    ) -> Evaluation:
        """Play with the agent as it now is. `watch` is called in each state."""
        episodes = whole_number("episodes", episodes, 1, MAX_EPISODES)
        seed = whole_number("seed", seed, 0)
        budget = _steps("total_steps", total_steps, 2) or NO_LIMIT
        max_steps = self._max_steps or self._time_limit or min(DEFAULT_MAX_STEPS, budget // 2)
        scores, illegal = records(episodes, total_reward=float, length=int, terminated=bool), 0
        # If it can, the agent explores with random numbers of its own.
        player = getattr(self.agent, "twin_for_playing", lambda _: self.agent)(seed)
        with self._undisturbed():
            if self._simulation and not watch:
                count = self._play_compiled(
                    player, self._simulation, scores, seed, max_steps, budget
                )
            else:
                policy = Policy(player, self.env, self.deterministic)
                count = self._play(policy, scores, seed, max_steps, budget, watch)
                illegal = policy.illegal_actions
        names = ("total_reward", "length", "terminated")
        returns, lengths, terminated = (scores[name][:count].copy() for name in names)
        is_endless = not (self._time_limit or terminated.any()) and lengths.min() == max_steps
        return Evaluation(returns, lengths, terminated, illegal, bool(is_endless))

    @contextmanager
    def _undisturbed(self) -> Iterator[None]:
        """Lend the environment the agent's statistics, and afterwards put back all that it had.

        Our environments may carry state between episodes, such as a changing maze's clock. Every
        episode starts from that state as it is now.
        """
        base, interface = self.env.unwrapped, interface_held(self.agent)
        self._first_state = base.states.copy() if isinstance(base, CompiledEnv) else None
        with ExitStack() as cleanup:
            cleanup.callback(self._rewind, None)
            if interface and interface.normalizes and any(normalizers(self.env)):
                if interface.normalizer is None and self.agent.num_timesteps and not self._is_copy:
                    interface.check_statistics(self.env)
                cleanup.enter_context(frozen_for_a_while(self.env))
                interface.install_statistics(self.env)
            yield

    def _rewind(self, seed: int | None) -> int | None:
        """Put the first state back, and give the seed that `reset` still needs."""
        if self._first_state is None:
            return seed
        base: Any = self.env.unwrapped
        base.states[:] = self._first_state
        if seed is not None:  # a seeded reset would clear the state
            base.np_random = np.random.default_rng(seed)
        return None

    def _play(
        self, policy: Policy, scores: np.ndarray, seed: int, max_steps: int, budget: int, watch: Any
    ) -> int:
        """Fill in `scores` until the `budget` of steps is spent, and give how many that makes."""

        def watched(observation: Any, mask: Any, start: bool) -> Any:
            if start:
                watch()
            return policy.act(observation, mask, start)

        act, masks = watched if watch else policy.act, MaskReader(self.env)
        for number in range(len(scores)):
            steps = episode(self.env, act, masks, self._rewind(None if number else seed))
            total, length = 0.0, 0
            for outcome in itertools.islice(steps, max_steps):
                total, length = total + outcome[1], length + 1
                if watch:
                    watch()
            scores[number], budget = (total, length, outcome[2]), budget - length
            if number and budget <= 0:
                break
        return number + 1

    def _play_compiled(
        self,
        agent: ControlAgent,
        simulation: Simulation,
        scores: np.ndarray,
        seed: int,
        max_steps: int,
        budget: int,
    ) -> int:
        """`_play` in a compiled loop. What that plays beyond the budget is not counted."""
        self.env.reset(seed=self._rewind(seed))
        simulation.env.np_random.bit_generator.state = np.random.PCG64(seed).state
        finished, spent, pace = 0, 0, Pace()
        with simulation.running(None) as world:
            world = world._replace(time_limit=min(world.time_limit, max_steps))
            first_state = world.states[:0] if self._first_state is None else self._first_state
            fixed = agent.player, agent.coder.kernel, world, self.deterministic, first_state
            play = bind(play_world, *fixed, like=(scores, 0))
            while finished < len(scores) and (finished < 2 or spent < budget):
                rest = scores[finished : finished + pace.steps]  # no more can be reached
                try:
                    with pace.timing(rest["length"].sum):
                        count = play(rest, pace.steps)
                except BadObservation:
                    raise agent.coder.layout.explain(world.observation) from None
                finished, spent = finished + count, spent + rest["length"][:count].sum()
        within = 1 + int(np.searchsorted(scores["length"][:finished].cumsum(), budget))
        return min(max(2, within), finished)


def evaluate(
    agent: Any,
    env: gym.Env | str | None = None,
    episodes: int = 100,
    seed: int = 0,
    *,
    deterministic: bool = True,
    max_steps: int | None = None,
    total_steps: int | None = None,
    compiled: bool = True,
) -> Evaluation:
    """Play `episodes` without learning, with action masks passed on.

    Args:
        agent: Anything with SB3's `predict`, or a function from observation to action.
        env: One environment or its id. A raw one gets the agent's coding. By default, its own.
        max_steps: Cuts an episode off. Left out, the environment's time limit, or else the lesser
            of 10,000 and half of `total_steps`.
        total_steps: After so many steps, and two episodes, no more episodes are begun.
        compiled: False forces the Gym path, which gives the same result more slowly.
    """
    evaluator = Evaluator(
        agent, env, deterministic=deterministic, max_steps=max_steps, compiled=compiled
    )
    return evaluator.run(episodes, seed, total_steps)


def _steps(name: str, value: int | None, least: int) -> int | None:
    return None if value is None else whole_number(name, value, least, NO_LIMIT)


def _playing_env(agent: Any, env: Any) -> tuple[gym.Env, bool]:
    """Where to play, and whether that is a copy of where the agent is learning."""
    own: Any = getattr(agent, "env", None)
    # An SB3 model carries its episode on from one `learn` to the next.
    busy = getattr(agent, "is_learning", env is None and is_vector(own))
    is_paused = env is None and getattr(agent, "holds_episode", False)
    if isinstance(env, str):
        env = make_env(env, {})
    elif env is None:
        # Only a bare vector's member is sure to be what the agent learnt in.
        env = (own_attribute(own, "envs") or [own])[0]
    if not isinstance(env, gym.Env):
        raise TypeError(
            f"Episodes are played in one environment, not in {env!r}. Give its id or gym.make(id)."
        )
    if not ((busy or is_paused) and env.unwrapped is list(layers(own))[-1]):
        return env, False
    try:
        return copy.deepcopy(env), True
    except (TypeError, ValueError) as error:
        if not busy:  # it will notice, and start a new episode
            return env, False
        raise ValueError(
            "The agent is in the middle of an episode in this environment, which cannot be "
            f"copied ({error}). Make a second environment to evaluate in."
        ) from error
