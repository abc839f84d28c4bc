"""Learning from one environment: on the compiled path, or through `env.step`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gym_features.agents.exploration import NO_MASK
from gym_features.agents.linear.lanes import IDLE
from gym_features.agents.linear.stepping import NeedsRoom, run_world, step_one
from gym_features.coders import Coder
from gym_features.coders.layout import BadObservation
from gym_features.envs.compiled.simulation import Simulation, is_unpatched, simulation_of
from gym_features.jit import bind
from gym_features.wrappers.coding import CODINGS, Coding
from gym_features.wrappers.interface import Interface
from gym_features.wrappers.stack import layers

if TYPE_CHECKING:
    from gym_features.agents.linear.base import LinearAgent

_FLOAT32 = np.dtype(np.float32)
_WRITTEN = np.zeros(0, _FLOAT32)


def is_our_coding(layer: Any) -> bool:
    """Whether a kernel can stand in for this wrapper."""
    return type(layer) in CODINGS.values() and is_unpatched(layer, Coding) and is_unpatched(layer)


def find_simulation(env: Any, coder: Coder) -> Simulation | None:
    """The simulation of `env`, whose observations `coder` turns into features, if it has one."""
    stack = list(layers(env))
    bare = [layer for layer in stack if not is_our_coding(layer)]
    # Only the coder's own wrapper may be left out: not a second one, nor one under `linear`.
    return simulation_of(bare) if len(stack) - len(bare) == (coder.kind in CODINGS) else None


def beneath_coding(env: Any, interface: Interface) -> tuple[Any, Coder]:
    """The environment to step, and the coder that gives the features of what it emits.

    Coding inside the agent's kernel saves a call a step, and a scan of dense features.
    """
    if is_our_coding(env) and interface.coder.kind in CODINGS:
        return env.env, interface.coder
    return env, interface.reader


def raw_start(env: Any, start: tuple[Any, dict]) -> tuple[Any, dict]:
    """What `env.reset` just gave, with the observation as it was before any coding."""
    codings = [layer for layer in layers(env) if isinstance(layer, Coding)]
    return (codings[0].raw_observation, start[1]) if codings else start


class SinglePath:
    """One environment. Between calls of `run` it holds the true state, whichever path ran."""

    def __init__(self, agent: "LinearAgent", seed: int, allow_compiled: bool) -> None:
        self.agent = agent
        self.allow_compiled = allow_compiled
        self.env, self.coder = agent.env, agent.interface.reader
        if agent.acts_in_kernel:  # a policy in Python needs what the wrapper emits
            self.env, self.coder = beneath_coding(agent.env, agent.interface)
        self.point = np.zeros(self.coder.layout.size)
        self.write = self.coder.layout.writer(self.point)
        self.first: Any = self.env.reset(seed=seed)
        self.action: Any = None
        self.reconsider()

    def reconsider(self) -> None:
        """Choose the path again, since user code may have changed the environment."""
        agent = self.agent
        possible = self.allow_compiled and agent.acts_in_kernel
        self.simulation = find_simulation(agent.env, agent.coder) if possible else None
        agent.compiled = self.simulation is not None

    def run(self, steps: int, episodes: int) -> None:
        """Learn until the agent's clock shows `steps` steps or `episodes` episodes."""
        if self.simulation is not None:
            return self._run_compiled(self.simulation, steps, episodes)
        try:
            self._run_gym(steps, episodes)
        except BadObservation:
            raise self.coder.layout.explain(self.point) from None

    def _run_compiled(self, simulation: Simulation, steps: int, episodes: int) -> None:
        agent = self.agent
        with simulation.running(
            self.first and raw_start(self.env, self.first), agent.masks
        ) as world:
            self.first = None
            try:
                agent.call(run_world, (agent.coder.kernel, world), steps, episodes)
            except BadObservation:
                raise agent.coder.layout.explain(world.observation) from None

    def _bind_step(self) -> Any:
        strided = np.zeros(4, _FLOAT32)[::2]  # so that any layout will do
        like = (strided, NO_MASK, 0.0, False, False)
        return bind(step_one, self.agent.stepper, self.coder.kernel, self.point, like=like)

    def _run_gym(self, steps: int, episodes: int) -> None:
        agent, env, take_in = self.agent, self.env, self._bind_step()
        flat = self.coder.layout.flat_shape
        mask_key = "action_mask" if agent.masks else None
        policy, first_action = agent.python_policy(), agent.first_action
        action = int(agent.stepper.lanes.episodes["action"][0])
        steps, episodes = steps - agent.num_timesteps, episodes - agent.num_episodes
        while steps > 0:
            if action != IDLE:
                taken = self.action if policy else action + first_action
                observation, reward, terminated, truncated, info = env.step(taken)
                steps -= 1
            elif episodes > 0:
                observation, info = self.first or env.reset()
                reward, terminated, truncated, self.first = 0.0, False, False, None
            else:
                break
            seen = observation
            if not (type(seen) is np.ndarray and seen.dtype is _FLOAT32 and seen.shape == flat):
                self.write(observation)
                seen = _WRITTEN
            legal = agent.legal(info[mask_key]) if mask_key in info else NO_MASK
            try:
                action = take_in(seen, legal, reward, terminated, truncated)
            except NeedsRoom:
                agent.make_room()
                take_in = self._bind_step()
                action = take_in(seen, legal, reward, terminated, truncated)
            if action == IDLE:
                episodes -= 1
            elif policy:
                self.action = policy(observation)
