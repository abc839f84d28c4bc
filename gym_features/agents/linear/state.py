"""A TD or planning agent's settings and arrays, and the kernels that work on them."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from gym_features.agents.exploration import NO_MASK, EpsilonGreedy, Exploration, checked_masks
from gym_features.agents.linear.approximator import LinearFunction
from gym_features.agents.linear.lanes import Lanes, new_lanes, rehash_traces, with_more_traces
from gym_features.agents.linear.learner import Learner
from gym_features.agents.linear.predicting import Predictor, evaluate_points
from gym_features.agents.linear.schedule import Schedule
from gym_features.agents.linear.setting import Setting
from gym_features.agents.linear.stepping import NeedsRoom, Stepper
from gym_features.agents.linear.traces import TRACES, credit_assignment
from gym_features.checks import flag, number, one_of, positive, whole_number
from gym_features.coders.base import Coder, check_feature_count
from gym_features.coders.layout import BadObservation
from gym_features.envs.compiled.simulation import NO_LIMIT
from gym_features.jit import bind, enlarged, fixed_length, records
from gym_features.jit.randomness import new_stream
from gym_features.pickling import writable
from gym_features.wrappers.interface import Interface, interface_of
from gym_features.wrappers.stack import is_vector

MAX_WEIGHTS = 2**28
# The agent's random streams, as children of its seed.
_LEARNING, _PREDICTING, ENVIRONMENT_STREAM = range(3)


class AgentState:
    """The part of a `LinearAgent` that its kernels are made from."""

    rule: Any  # see learner.py
    _lanes: Lanes
    _latest_point: bytes  # the next observation of the last `update`
    exploration: Exploration | Setting = EpsilonGreedy(0.0)
    acts_in_kernel = True
    default_trace_decay = 0.0

    learning_rate = Setting(positive)
    final_learning_rate = Setting(number, 0, optional=True)
    learning_rate_steps = Setting(whole_number, 1, NO_LIMIT, optional=True)
    gamma = Setting(number, 0, 1)
    trace_decay = Setting(number, 0, 1)
    trace = Setting(one_of, TRACES)
    trace_tolerance = Setting(number, 0, 1)
    masks = Setting(flag)

    def __init__(
        self,
        env: Any,
        learning_rate: float = 0.1,
        gamma: float = 0.99,
        *,
        final_learning_rate: float | None = None,
        learning_rate_steps: int | None = None,
        trace_decay: float | None = None,
        trace: str | None = None,
        trace_tolerance: float = 1e-3,
        initial_value: float = 0.0,
        masks: bool = True,
        features: str = "auto",
        seed: int | None = None,
    ) -> None:
        self._env = None if isinstance(env, Interface) else env
        self.interface = env if isinstance(env, Interface) else interface_of(env, features)
        self.coder, self.action_space = self.interface.coder, self.interface.action_space
        discrete = isinstance(self.action_space, spaces.Discrete)
        self.n_actions = int(self.action_space.n) if discrete else 1
        self.first_action = int(self.action_space.start) if discrete else 0
        outputs = self._outputs()

        self.learning_rate, self.gamma, self.masks = learning_rate, gamma, masks
        self.final_learning_rate = final_learning_rate
        self.learning_rate_steps = learning_rate_steps
        self._step_sizes(1.0)
        self.trace_decay = self.default_trace_decay if trace_decay is None else trace_decay
        # True online traces assume that one episode alone moves the weights. With thousands of
        # members they diverge.
        usual_trace = "replacing" if is_vector(env) else "true_online"
        self.trace = usual_trace if trace is None else trace
        self.trace_tolerance = trace_tolerance
        self.initial_value = number("initial_value", initial_value)
        entropy = np.random.SeedSequence().entropy if seed is None else seed
        self.seed = whole_number("seed", entropy, 0)
        self.compiled = self.is_learning = False

        rows = self.coder.n_features
        cure = "Use a coding with fewer features, or hash_size=."
        check_feature_count(rows * max(outputs, self.n_actions), "The weights", cure, MAX_WEIGHTS)
        self._weights = np.zeros(rows * outputs)
        # Where the features cannot add up to a constant, the initial value is added to the sum.
        self._baseline = 0.0 if self.coder.evenly_active else self.initial_value
        if self._baseline != self.initial_value:
            self._weights[:] = self.initial_value / self.coder.max_active
        self._blocked = np.zeros((rows * self.interface.is_table, self.n_actions), bool)
        self._clock = records(1, steps=int, episodes=int, calls=int, scale=float)
        self._clock["scale"] = max(1.0, abs(self.initial_value))
        self._stream = new_stream(self._child_seed(_LEARNING))
        self._predict_stream = new_stream(self._child_seed(_PREDICTING))
        self._log = records(1024, total_reward=float, length=int)
        self._start_lanes(1)

    @property
    def env(self) -> Any:
        """Where the agent learns; None after a load without one."""
        return self._env

    @property
    def observation_space(self) -> spaces.Space:
        """The space of what the wrapped environment emits, which is what `predict` takes."""
        return self.interface.reader.input_space

    @property
    def weights(self) -> np.ndarray:
        """The live weights: (features, actions) for action values, (features,) for state values."""
        return self._shaped(self._weights)

    @weights.setter
    def weights(self, weights: Any) -> None:
        self.weights[...] = weights

    @property
    def num_timesteps(self) -> int:
        return self._clock.item()[0]

    @property
    def num_episodes(self) -> int:
        return self._clock.item()[1]

    @property
    def episode_returns(self) -> np.ndarray:
        """The undiscounted return of each episode that has ended while learning."""
        return self._log["total_reward"][: self.num_episodes].copy()

    @property
    def episode_lengths(self) -> np.ndarray:
        return self._log["length"][: self.num_episodes].copy()

    # The rest is for subclasses and the learning paths.

    def python_policy(self) -> Callable[[Any], Any] | None:
        """The function that chooses actions, for an agent whose kernel does not."""
        return None

    def legal(self, mask: Any) -> np.ndarray:
        """One action mask, or None, as kernels take it."""
        if mask is None:
            return NO_MASK
        if type(mask) is np.ndarray and mask.dtype == np.int8 and mask.shape == (self.n_actions,):
            return np.ascontiguousarray(mask)
        return checked_masks(mask, 1, self.n_actions)[0]

    def state(self) -> dict[str, np.ndarray]:
        """The arrays that hold all that has been learnt."""
        return {
            "weights": self.weights,
            "blocked": self._blocked,
            "clock": self._clock,
            "stream": self._stream,
            "predict_stream": self._predict_stream,
            "episodes": self._log[: self.num_episodes],
        }

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """The inverse of `state`, for a new agent. The arrays come from a file: trust nothing."""
        count = len(arrays["episodes"])
        self._log = enlarged(self._log, count + len(self._log))
        self._clock["episodes"] = count
        for name, own in AgentState.state(self).items():
            if (arrays[name].shape, arrays[name].dtype) != (own.shape, own.dtype):
                raise ValueError(f"its {name} have the wrong shape or type")
            if name != "weights":
                own[...] = arrays[name]
        self._weights = arrays["weights"].ravel()  # taken over, as a copy would double the memory
        if self.num_episodes != count or self.num_timesteps < 0 or self._clock["calls"] < 0:
            raise ValueError("its clock is wrong")
        self.rebuild_kernels()

    @cached_property
    def stepper(self) -> Stepper:
        learner = Learner(
            self.function,
            self.gamma,
            self._step_sizes(self.coder.mean_squared_length),
            credit_assignment(self.trace, self.gamma * self.trace_decay, self.trace_tolerance),
            self.exploration.kernel,
            self._stream,
            self._clock,
            self._blocked,
            fixed_length(self.n_actions),
        )
        return Stepper(self.rule, learner, self._lanes, self._log)

    @property
    def function(self) -> LinearFunction:
        return LinearFunction(self._weights, fixed_length(self._outputs()), self._baseline)

    def predictor(self, coder: Coder) -> Predictor:
        parts = (
            self.function,
            self._blocked,
            self.exploration.kernel,
            self._clock,
            self._predict_stream,
        )
        return Predictor(*parts, *coder.scratch(), np.zeros(self._outputs()))

    def twin_for_playing(self, seed: int) -> Self:
        """An agent that shares all that is learnt, but explores with its own random numbers."""
        twin = copy.copy(self)
        twin._predict_stream = new_stream(np.random.SeedSequence(seed, spawn_key=(_PREDICTING,)))
        return twin

    def rebuild_kernels(self) -> None:
        """Call this after replacing anything that `stepper` is made from."""
        vars(self).pop("stepper", None)
        self._bound: dict[Any, Any] = {}

    def make_room(self) -> None:
        """Enlarge whatever made a kernel raise NeedsRoom."""
        lanes = self._lanes
        if self.num_episodes + len(lanes.episodes) > len(self._log):
            self._log = enlarged(self._log, 2 * len(self._log))
        traced = lanes.episodes["count"].max()
        if traced and traced + self.coder.max_active > lanes.trace_indices.shape[1]:
            self._lanes = with_more_traces(lanes)
            bind(rehash_traces, self._lanes)()
        self.rebuild_kernels()

    def call(self, entry: Callable[..., Any], fixed: tuple[Any, ...], *arguments: Any) -> Any:
        """`entry(stepper, *fixed, *arguments)`, compiled, with room made as it asks."""
        while True:
            try:
                return bind(entry, self.stepper, *fixed, *arguments)()
            except NeedsRoom:
                self.make_room()

    def call_cached(self, entry: Callable[..., Any], *arguments: Any) -> Any:
        """`call` with the reader, for arguments whose types never change."""
        reader = self.interface.reader.kernel
        if entry not in self._bound:
            self._bound[entry] = bind(entry, self.stepper, reader, like=arguments)
        try:
            return self._bound[entry](*arguments)
        except NeedsRoom:
            return self.call(entry, (reader,), *arguments)

    def _predict_with(self, entry: Callable[..., Any], points: np.ndarray, *arguments: Any) -> Any:
        reader = self.interface.reader
        points = np.ascontiguousarray(points, float)
        if entry not in self._bound:
            predictor = self.predictor(reader)
            like = tuple(
                a[:0].copy() if isinstance(a, np.ndarray) else a for a in (points, *arguments)
            )
            self._bound[entry] = bind(entry, predictor, reader.kernel, like=like)
        try:
            return self._bound[entry](points, *arguments)
        except BadObservation:
            raise reader.layout.explain(points) from None

    def _values(self, observation: Any) -> np.ndarray:
        """All outputs for one observation, or a row of them for each in a batch."""
        points, batched = self.interface.reader.layout.points(observation)
        values = np.empty((len(points), self._outputs()))
        self._predict_with(evaluate_points, points, values)
        return values if batched else values[0]

    def _step_sizes(self, squared_length: float) -> Schedule:
        start, end, steps = self.learning_rate, self.final_learning_rate, self.learning_rate_steps
        if end is None:
            end, steps = start, 0
        elif steps is None:
            raise ValueError(
                "final_learning_rate needs learning_rate_steps, the length of the decay."
            )
        return Schedule(start / squared_length, end / squared_length, steps)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("stepper", "_bound")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(writable(state), is_learning=False)
        self.rebuild_kernels()

    def _outputs(self) -> int:
        raise NotImplementedError

    def _shaped(self, weights: np.ndarray) -> np.ndarray:
        return weights

    def _child_seed(self, *key: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed, spawn_key=key)

    def _start_lanes(self, count: int) -> None:
        active = self.coder.max_active
        # Room grows as needed. Many lanes start small, so that they fit the processor's cache.
        steps = 1 if not self.trace_decay or active > 256 else 32 if count == 1 else 4
        capacity = active * steps
        self._lanes = new_lanes(count, active, self.n_actions, capacity)
        self._latest_point = b""
        self.rebuild_kernels()
