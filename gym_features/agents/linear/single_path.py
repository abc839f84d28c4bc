"""Learning from one environment: on the compiled path, or through `env.step`."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from gym_features.agents.exploration import NO_MASK
from gym_features.agents.linear.learner import Learner
from gym_features.agents.linear.members import IDLE
from gym_features.agents.linear.stepping import NeedsRoom, run_world, step_one
from gym_features.coders import Coder
from gym_features.coders.layout import BadObservation
from gym_features.envs.compiled.simulation import Simulation, is_unpatched, simulation_of
from gym_features.jit import bind
from gym_features.wrappers.boundary import checked_step, explained, reset_env
from gym_features.wrappers.coding import CODINGS, Coding
from gym_features.wrappers.interface import Interface
from gym_features.wrappers.masks import KEY, MaskReader
from gym_features.wrappers.stack import layers

_FLOAT32 = np.dtype(np.float32)
_NUMBERS, _FLAGS = {float, int, np.float64, np.float32}, {bool, np.bool_}
_WRITTEN = np.zeros(0, _FLOAT32)
# Examples of `step_one`'s later arguments. The observation is strided, so that any layout will do.
STEP_TYPES = (np.zeros(1), np.zeros(4, _FLOAT32)[::2], NO_MASK, 0.0, False, False, IDLE)
# The environment's action, from the rule's number, the observation, its mask and the member.
Translator = Callable[[int, Any, np.ndarray, int], Any]


class Stepped(Protocol):
    """What a path needs of an agent."""

    env: Any
    interface: Interface
    action_space: Any
    masks: bool
    first_action: int
    compiled: bool

    @property
    def learner(self) -> Learner: ...

    def translator(self) -> Translator | None: ...

    def check_reader(self, coder: Coder) -> None: ...

    def make_room(self) -> None: ...

    def with_room(self, attempt: Callable[[], Any]) -> Any: ...

    def call_cached(self, entry: Callable[..., Any], *arguments: Any) -> Any: ...


def is_our_coding(layer: Any) -> bool:
    """Whether a kernel can stand in for this wrapper."""
    is_ours = isinstance(layer, Coding) and type(layer) in CODINGS.values()
    return is_ours and is_unpatched(layer, Coding) and is_unpatched(layer)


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

    def __init__(self, agent: Stepped, seed: int, allow_compiled: bool) -> None:
        self.agent, self.allow_compiled = agent, allow_compiled
        self.env, self.coder = agent.env, agent.interface.reader
        if not agent.translator():  # a policy in Python needs what the wrapper emits
            self.env, self.coder = beneath_coding(agent.env, agent.interface)
        self.point = np.zeros(self.coder.layout.size)
        self.write = self.coder.layout.writer(self.point)
        self.masks = MaskReader(agent.env)
        self.first: Any = reset_env(self.env, seed=seed)
        self.action: Any = None
        self.bound_to: Learner | None = None
        self.reconsider()

    def reconsider(self) -> None:
        """Choose the path again, since user code may have changed the environment."""
        agent = self.agent
        reads_method = agent.masks and self.masks.method
        possible = self.allow_compiled and not (agent.translator() or reads_method)
        self.simulation = find_simulation(agent.env, agent.interface.coder) if possible else None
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
        start, self.first = self.first and raw_start(self.env, self.first), None
        bound_to: Learner | None = None
        run: Any = None
        with simulation.running(start, agent.masks) as world:

            def attempt() -> None:
                nonlocal bound_to, run
                if bound_to is not agent.learner:
                    bound_to = agent.learner
                    run = bind(run_world, bound_to, coder.kernel, world, steps, episodes)
                run()

            try:
                agent.with_room(attempt)
            except BadObservation:
                raise coder.layout.explain(world.observation) from None

    def _bind_step(self) -> Any:
        if self.bound_to is not (learner := self.agent.learner):
            fixed = learner, self.coder.kernel, self.point
            self.bound_to, self.step = learner, bind(step_one, *fixed, like=STEP_TYPES[1:])
        return self.step

    def _run_gym(self, steps: int, episodes: int) -> None:
        agent, env, flat = self.agent, self.env, self.coder.layout.flat_shape
        agent.check_reader(self.coder)
        take_in, translate, first_action = self._bind_step(), agent.translator(), agent.first_action
        mask_key, has_method = (KEY, self.masks.method) if agent.masks else (None, None)
        action = int(agent.learner.core.members.episodes["action"][0])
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
            seen = observation
            if not (type(seen) is np.ndarray and seen.dtype is _FLOAT32 and seen.shape == flat):
                self.write(observation)
                seen = _WRITTEN
            legal = self.masks.read(info) if has_method or mask_key in info else None
            legal = NO_MASK if legal is None else legal
            try:
                action = take_in(seen, legal, reward, terminated, truncated, IDLE)
            except NeedsRoom:
                agent.make_room()
                outcome = seen, legal, reward, terminated, truncated, IDLE
                action = agent.with_room(lambda: self._bind_step()(*outcome))  # noqa: B023
                take_in = self._bind_step()
            if action == IDLE:
                episodes -= 1
            elif translate:
                self.action = translate(action, observation, legal, 0)
