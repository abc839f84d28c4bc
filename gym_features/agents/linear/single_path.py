"""Learning from one environment: on the compiled path, or through `env.step`."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from gym_features.agents.exploration import NO_MASK
from gym_features.agents.linear.members import IDLE
from gym_features.agents.linear.stepper import Growing, Stepper
from gym_features.agents.linear.stepping import NeedsRoom, run_world, step_one
from gym_features.agents.playing.visits import Visits
from gym_features.coders import Coder
from gym_features.coders.layout import BadObservation
from gym_features.envs.compiled.simulation import Decoder, Simulation, is_unpatched, simulation_of
from gym_features.jit import is_ours
from gym_features.wrappers.boundary import checked_step, explained, reset_env
from gym_features.wrappers.coding import CODINGS, Coding
from gym_features.wrappers.interface import Interface
from gym_features.wrappers.masks import KEY, MaskReader
from gym_features.wrappers.stack import is_coding, layers

_FLOAT32 = np.dtype(np.float32)
_NUMBERS, _FLAGS = {float, int, np.float64, np.float32}, {bool, np.bool_}
# In the place of an observation that is in `step_one`'s point already.
WRITTEN = np.zeros(0, _FLOAT32)
# Examples of `step_one`'s later arguments. The observation is strided, so that any layout will do.
STEP_TYPES = (np.zeros(1), np.zeros(4, _FLOAT32)[::2], NO_MASK, 0.0, False, False, IDLE)
# The environment's action, from the rule's number, the observation, its mask and the member.
Translator = Callable[[int, Any, np.ndarray, int], Any]


class Stepped(Growing, Protocol):
    """What a path needs of an agent."""

    env: Any
    interface: Interface
    visits: Visits
    action_space: Any
    masks: bool
    first_action: int
    compiled: bool
    decoder: Decoder | None

    def translator(self) -> Translator | None: ...

    def check_reader(self, coder: Coder) -> None: ...


def is_our_coding(layer: Any) -> bool:
    """Whether a kernel can stand in for this wrapper, of one environment or of a vector."""
    kind = type(layer)
    if not ((is_ours(kind.__module__) or kind in CODINGS.values()) and is_coding(layer)):
        return False
    ours = (base for base in kind.__mro__ if base is kind or is_ours(base.__module__))
    return all(is_unpatched(layer, base) for base in ours)


def find_simulation(env: Any, coder: Coder, decoder: Decoder | None = None) -> Simulation | None:
    """The simulation of `env`, whose observations `coder` turns into features, if it has one."""
    stack = list(layers(env))
    bare = [layer for layer in stack if not is_our_coding(layer)]
    # Only the coder's own wrapper may be left out: not a second one, nor one under `linear`.
    is_whole = len(stack) - len(bare) == (coder.kind in CODINGS)
    return simulation_of(bare, decoder) if is_whole else None


def beneath_coding(env: Any, interface: Interface, allowed: bool = True) -> tuple[Any, Coder]:
    """The environment to step, and the coder that gives the features of what it emits.

    Coding inside the agent's kernel saves a call a step, and a scan of dense features. It is not
    `allowed` for a policy in Python, which needs what the wrapper emits.
    """
    if allowed and interface.is_coded and is_our_coding(env):
        return env.env, interface.coder
    return env, interface.reader


class SinglePath:
    """One environment. Between calls of `run` it holds the true state, whichever path ran."""

    def __init__(self, agent: Stepped, seed: int, allow_compiled: bool) -> None:
        self.agent, self.allow_compiled = agent, allow_compiled
        self.env, self.coder = beneath_coding(agent.env, agent.interface, not agent.translator())
        self.point = np.zeros(self.coder.layout.size)
        self.write = self.coder.layout.writer(self.point)
        self.masks = MaskReader(agent.env)
        self.first: Any = reset_env(self.env, seed=seed)
        self.action: Any = None
        fixed = self.coder.kernel, agent.visits.notebook_for(self.coder), self.point
        self.step = Stepper(step_one, *fixed, like=STEP_TYPES[1:])
        self.reconsider()

    def reconsider(self) -> None:
        """Choose the path again, since user code may have changed the environment."""
        agent = self.agent
        reads_method = agent.masks and self.masks.method
        in_kernel = agent.decoder is not None or not agent.translator()
        self.simulation = None
        if self.allow_compiled and in_kernel and not reads_method:
            self.simulation = find_simulation(agent.env, agent.interface.coder, agent.decoder)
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
        agent, coder = self.agent, self.agent.interface.coder
        start, self.first = self.first, None
        if start and (codings := [each for each in layers(self.env) if isinstance(each, Coding)]):
            start = codings[0].raw_observation, start[1]
        with simulation.running(start, agent.masks) as world:
            try:
                Stepper(run_world, coder.kernel, agent.visits.notebook, world, steps, episodes).run(
                    agent
                )
            except BadObservation:
                raise coder.layout.explain(world.observation) from None
        if translate := agent.translator():  # in case the Gym path takes over
            number = int(agent.learner.core.members.episodes["action"][0])
            self.action = None if number == IDLE else translate(number, None, NO_MASK, 0)

    def _run_gym(self, steps: int, episodes: int) -> None:
        agent, env, flat = self.agent, self.env, self.coder.layout.flat_shape
        agent.check_reader(self.coder)
        take_in = self.step.bound(agent.learner)
        translate, first_action = agent.translator(), agent.first_action
        mask_key, has_method = (KEY, self.masks.method) if agent.masks else (None, None)
        action = int(agent.learner.core.members.episodes["action"][0])
        is_coded = self.coder is not agent.interface.coder
        steps_made, episodes_made = agent.learner.clock.item()[:2]
        steps, episodes = steps - steps_made, episodes - episodes_made
        while steps > 0:
            if action != IDLE:
                # This is `step_env`, with a short cut for results that are plain already.
                try:
                    result = env.step(self.action if translate else action + first_action)
                except (TypeError, ValueError) as error:
                    raise explained(error) from error.__cause__
                match result:
                    case (observation, reward, terminated, truncated, info) if (
                        type(reward) in _NUMBERS
                        and type(terminated) in _FLAGS
                        and type(truncated) is bool
                        and type(info) is dict
                    ):
                        pass
                    case _:
                        observation, reward, terminated, truncated, info = checked_step(result)
                steps -= 1
            elif episodes > 0:
                observation, info = self.first or reset_env(env)
                reward, terminated, truncated, self.first = 0.0, False, False, None
            else:
                break
            if is_coded:
                agent.visits.watch(env)
            seen = observation
            if not (type(seen) is np.ndarray and seen.dtype is _FLOAT32 and seen.shape == flat):
                self.write(observation)
                seen = WRITTEN
            legal = self.masks.read(info) if has_method or mask_key in info else None
            legal = NO_MASK if legal is None else legal
            try:
                action = take_in(seen, legal, reward, terminated, truncated, IDLE)
            except NeedsRoom:
                action = self.step.run(agent, seen, legal, reward, terminated, truncated, IDLE)
                take_in = self.step.bound(agent.learner)
            if action == IDLE:
                episodes -= 1
            elif translate:
                self.action = translate(action, observation, legal, 0)
