"""What every compiled agent shares: settings, declared arrays, learning and saving."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium import spaces

from gym_features.agents.exploration import NO_MASK, EpsilonGreedy, Exploration
from gym_features.agents.linear import history, saving
from gym_features.agents.linear.assembling import learner_of, members_for, player_of, step_sizes
from gym_features.agents.linear.declaring import Declared, like, main_table
from gym_features.agents.linear.learner import RESERVED, Learner
from gym_features.agents.linear.learning import Calls, Span, learn
from gym_features.agents.linear.members import IDLE
from gym_features.agents.linear.own_loop import OwnLoop
from gym_features.agents.linear.predicting import state_values_of
from gym_features.agents.linear.settings import (
    Configurable,
    Fixed,
    Setting,
    declared,
    fixed,
    setting,
    settings_given,
)
from gym_features.agents.linear.single_path import Translator
from gym_features.agents.linear.stepper import Stepper
from gym_features.agents.linear.values import State, Step
from gym_features.agents.playing.logs import Logger
from gym_features.agents.playing.mask_memory import masks_needed, warn_of_unknown_state
from gym_features.agents.playing.pacing import Timer, check_callback
from gym_features.agents.playing.visits import Visits
from gym_features.checks import number, one_of, positive, whole_number
from gym_features.coders.base import Coder
from gym_features.coders.layout import BadObservation
from gym_features.envs.compiled.simulation import NO_LIMIT, Decoder
from gym_features.jit import bind
from gym_features.jit.randomness import new_stream
from gym_features.pickling import writable
from gym_features.storage import PathLike
from gym_features.wrappers.interface import Interface, interface_of
from gym_features.wrappers.masks import MaskFormat

# Cached properties that share the agent's arrays, and are made again with its kernels.
_CACHED = "learner", "player", "_met_masks"
# The agent's random streams, as children of its seed.
_LEARNING, _PREDICTING, _ENVIRONMENT = range(3)
_GREEDY = EpsilonGreedy(0.0)
# What the constructor sets, and so a subclass cannot declare.
_OWN = {
    *("env", "interface", "coder", "action_space", "has_menu", "mask_format", "first_action"),
    *("stored", "compiled", "is_learning", "visits"),
}


class _LearningRate(Setting):
    """A rate and its decay are one setting: a new rate is constant until it is given a decay."""

    def __set__(self, agent: Any, value: Any) -> None:
        super().__set__(agent, value)
        vars(agent).update(final_learning_rate=None, learning_rate_steps=None)
        agent._clock["rate_set_at"] = agent.num_timesteps


class Agent(Configurable):
    """An agent whose rule is compiled. Derive from `ControlAgent` or `PredictionAgent`.

    Args:
        env: A coded environment, or one with a finite observation space; single or vector.
        learning_rate: The share of the way to its target that one update moves a value.
        gamma: The discount.
        final_learning_rate, learning_rate_steps: Move the rate in a straight line to this one,
            over so many steps from when `learning_rate` was set.
        initial_value: Every value before learning. A high one makes the agent try everything.
        masks: Whether to obey the environment's action masks.
        features: "linear" takes the observations themselves as the feature vectors.
        seed: Decides the agent's and the environment's random numbers.

    Attributes:
        coder: Turns raw observations into features.
        compiled: Whether the last `learn` took the compiled path.
    """

    env: Any
    learning_rate: float = _LearningRate(0.1, positive, compiled=False)  # type: ignore[assignment]
    gamma: float = setting(0.99, number, 0, 1, compiled=False)
    final_learning_rate: float | None = setting(None, number, 0)
    learning_rate_steps: int | None = setting(None, whole_number, 1, NO_LIMIT)
    initial_value: float = setting(0.0, compiled=False, once=True)
    masks: bool = setting(True, compiled=False)
    features: str = setting("auto", one_of, ("auto", "linear"), once=True)
    seed: int | None = setting(
        None, whole_number, 0, usual=lambda _: np.random.SeedSequence().entropy, once=True
    )
    trace_decay = fixed(0.0)
    exploration = fixed(_GREEDY)

    needs = "features"

    # The compiled hooks. docs/own-algorithm.md describes them.

    @staticmethod
    def rule(agent: Learner, t: Step) -> int | None:
        """Learn from one step. It may return the next action; otherwise `act` chooses that."""
        raise NotImplementedError("An agent's class needs a `rule`.")

    @staticmethod
    def end_episode(agent: Learner, t: Step) -> None:
        """Runs after the rule has had an episode's last step."""

    @staticmethod
    def has_room(agent: Learner, steps: int) -> bool:
        """False has `make_room` run in Python, before each member's next step: `steps` in all."""
        return True

    @staticmethod
    def ratio(agent: Learner, action: int) -> float:
        return 1.0

    @staticmethod
    def shift_old_value(agent: Learner, state: State, action: int, sign: float) -> None:
        """Runs before (+1) and after (-1) the step of a vector's member, which is in `state`."""

    # The hooks in Python.

    def set_up(self) -> None:
        """Runs once the settings are known, before the declared arrays are made."""

    def check_settings(self) -> None:
        """Raise ValueError if the settings do not go together."""
        if self.final_learning_rate is not None and self.learning_rate_steps is None:
            raise ValueError(
                "final_learning_rate needs learning_rate_steps, the length of the decay."
            )

    def make_room(self) -> None:
        """Enlarge or rebuild what `has_room` asks for. An override calls this one too."""
        episodes = self.num_episodes + len(self._members.episodes)
        self._history: history.History = history.with_room(self._history, episodes)
        self.rebuild_kernels()

    def settle(self) -> None:
        """Runs before what was learnt is read, if a step or a setting has changed it."""

    def encode_action(self, action: Any) -> int:
        """The rule's number for an action of the environment."""
        last = self.first_action + self.n_actions - 1
        if type(action) is int and self.first_action <= action <= last:
            return action - self.first_action
        action = action[()] if isinstance(action, np.ndarray) else action
        return whole_number("action", action, self.first_action, last) - self.first_action

    def translator(self) -> Translator | None:
        """What gives the environment's action, unless that is the rule's plus `first_action`."""
        return None

    @property
    def decoder(self) -> Decoder | None:
        """The translator as a struct, which lets actions that are not Discrete run compiled."""
        return None

    @property
    def keeps_points(self) -> bool:
        """Whether each `State` has its `point`: the flat observation, before any coding."""
        return self.needs == "nothing" and not self.interface.is_coded

    def __init_subclass__(cls, **keywords: Any) -> None:
        for name, member in vars(cls).items():
            inherited = getattr(super(cls, cls), name, None)
            is_free = inherited is None or isinstance(inherited, Setting | Fixed | Declared)
            is_taken = (
                name in RESERVED | _OWN or name[0] == "_" or not (is_free or name == "weights")
            )
            if is_taken and isinstance(member, Setting | Declared):
                raise ValueError(f"{cls.__name__} cannot declare {name!r}: the name is taken.")
        super().__init_subclass__(**keywords)

    def _init(self, env: Any, *arguments: Any, **settings: Any) -> None:
        settings = settings_given(type(self), arguments, settings)
        features = settings.get("features", "auto")
        features = "raw" if self.needs == "nothing" and features == "auto" else features
        self._env = None if isinstance(env, Interface) else env
        self.interface = env if isinstance(env, Interface) else interface_of(env, features)
        self.coder, self.action_space = self.interface.coder, self.interface.action_space
        self.has_menu = isinstance(self.action_space, spaces.Discrete)
        self.mask_format = MaskFormat(self.action_space)
        self.n_actions = max(self.mask_format.width, 1)  # of other actions, their parts' choices
        self.first_action = int(self.action_space.start) if self.has_menu else 0
        self._check_needs()
        self._menu = np.arange(self.n_actions) + self.first_action
        self.visits = Visits(self.interface)

        self.compiled = self.is_learning = self._is_unsettled = False
        self._clock, self._history = history.new_clock(1.0), history.new_history()
        for name, value in settings.items():
            setattr(self, name, value)
        self.check_settings()
        self._clock["scale"] = max(1.0, abs(self.initial_value))
        self._stream = new_stream(self._child_seed(_LEARNING))
        self._predict_stream = new_stream(self._child_seed(_PREDICTING))
        self.stored: dict[str, Any] = {}
        self.set_up()
        for name, each in self._declared(per_episode=False).items():
            self.stored[name] = each.new(self, 1)
        states = self.coder.n_features * self.interface.is_table
        self._blocked = np.zeros((states, self.n_actions), bool)
        self._make_members(1)
        self._start_members(1)

    if not TYPE_CHECKING:  # type checkers make these up from the annotations above
        __init__ = _init
        env = property(
            lambda self: self._env, doc="Where it learns; None after a load without one."
        )

    def learn(
        self,
        total_timesteps: int | None = None,
        callback: Callable[[Self], Any] | None = None,
        progress_bar: bool = False,
        *,
        episodes: int | None = None,
        callback_interval: int | None = None,
        callback_episodes: int | None = None,
        callback_seconds: float | None = None,
        logger: Logger | PathLike | None = None,
        compiled: bool = True,
    ) -> Self:
        """Start a new episode, and learn for so many more steps or episodes, whichever end first.

        Args:
            callback: Gets the agent every `callback_interval` steps, or `callback_episodes`
                episodes, or `callback_seconds` seconds; given none, every 1,000 steps. Returning
                False stops the run.
            logger: A Stable-Baselines3 logger, or a folder for TensorBoard, to write progress to.
            compiled: False forces the Gym path, which gives the same result more slowly.
        """
        if total_timesteps is None and episodes is None:
            raise ValueError("Say how long to learn: learn(100_000) or learn(episodes=500).")
        if self.env is None:
            raise ValueError("The agent has no environment. Call agent.set_env(agent.wrap(env)).")
        check_callback(callback)
        if callback_interval is callback_episodes is callback_seconds is None:
            callback_interval = 1000
        budget = Span.checked(0, total_timesteps=total_timesteps, episodes=episodes)
        every = Span.checked(
            1, callback_interval=callback_interval, callback_episodes=callback_episodes
        )
        if all(budget) and self.current_learning_rate == 0:
            raise ValueError(
                "The learning rate has decayed to 0, so nothing more would be learnt. Set a rate "
                "to go on with, such as agent.learning_rate = 0.01, or a final_learning_rate."
            )
        calls = Calls(callback, every, Timer(callback_seconds))
        learn(self, budget, calls, progress_bar, logger, compiled)
        return self

    def update(
        self,
        observation: Any,
        action: Any,
        reward: float,
        next_observation: Any,
        terminated: bool = False,
        truncated: bool = False,
        *,
        action_masks: Any = None,
        next_action: Any = None,
    ) -> Any:
        """Learn from one step of the user's own loop.

        The episode carries on while each observation is the previous call's next one.

        Args:
            action_masks: The mask of the next observation.
            next_action: The action that will be taken next, if it is already chosen.

        Returns:
            The action to take next, exploration included, or None if the episode has ended.
        """
        self.interface.follow_statistics()
        loop = self._bound.get(OwnLoop) or self._bound.setdefault(OwnLoop, OwnLoop(self))
        outcome = float(reward), bool(terminated), bool(truncated)
        return loop.update(
            self, observation, action, next_observation, outcome, action_masks, next_action
        )

    def wrap(self, env: Any) -> Any:
        """A raw environment, single or vector, wrapped as this agent's was."""
        return self.interface.wrap(env)

    def set_env(self, env: Any) -> None:
        """Learn in `env` from now on. It must be coded as the agent is."""
        if self.is_learning:
            raise ValueError("Stop learning first: return False from the callback, then set_env.")
        self.interface = self.interface.moved_to(env)
        self._env = env

    def save(self, path: PathLike) -> None:
        """Write the agent and its coder to exactly `path`, as an .npz archive."""
        saving.save(self, path)

    @classmethod
    def load(cls, path: PathLike, env: Any = None, **settings: Any) -> Self:
        """Open a saved agent. `env` is needed to learn more; `settings` replace the saved ones."""
        return saving.load(cls, path, env, settings)

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments that are in force, as JSON data."""
        values = {name: getattr(self, name) for name in declared(type(self), Setting)}
        if self.learning_rate_steps is None and "final_learning_rate" in values:
            values["final_learning_rate"] = None  # half a decay could not be loaded
        return {k: v.settings() if isinstance(v, Exploration) else v for k, v in values.items()}

    @property
    def observation_space(self) -> spaces.Space:
        """The space of what the wrapped environment emits, which is what `predict` takes."""
        return self.interface.reader.input_space

    @property
    def weights(self) -> np.ndarray:
        """The live weights of the first table: (features, actions), or (features,) for states."""
        if (table := main_table(type(self))) is None:
            raise AttributeError(f"{type(self).__name__} has no table of weights.")
        return table.__get__(self)

    @weights.setter
    def weights(self, weights: Any) -> None:
        self.weights[...] = weights

    @property
    def current_learning_rate(self) -> float:
        """The learning rate as its decay now has it."""
        return step_sizes(self, 1.0).at(self.num_timesteps - self._clock["rate_set_at"].item())

    @property
    def num_timesteps(self) -> int:
        """How many steps it has learnt from, in all calls of `learn` and `update`."""
        return self._clock.item()[0]

    @property
    def num_episodes(self) -> int:
        """How many episodes have ended while it learnt."""
        return self._clock.item()[1]

    @property
    def total_reward(self) -> float:
        """The sum of every reward that it has learnt from."""
        return self._clock["total_reward"].item()

    @property
    def episode_returns(self) -> np.ndarray:
        """The undiscounted returns of the episodes that it learnt from: the latest 2^20 of them."""
        return history.latest_episodes(self._history, self.num_episodes, "total_reward")

    @property
    def episode_lengths(self) -> np.ndarray:
        """The number of steps in each of the episodes of `episode_returns`."""
        return history.latest_episodes(self._history, self.num_episodes, "length")

    @property
    def reward_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Up to 1,024 evenly spaced steps of its life, and the mean reward on the way to each."""
        return history.reward_curve(self._history, self._clock)

    # The rest is for subclasses, the paths and the players.

    def state(self) -> dict[str, np.ndarray]:
        """The arrays that hold all that has been learnt."""
        arrays = {**history.saved_history(self._history, self._clock), **self._fixed_arrays()}
        for key, each in self._saved().items():
            arrays |= each.saved(self, key)
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """The inverse of `state`, for a new agent. The arrays come from a file: trust nothing."""
        self._history, self._clock = history.restored_history(arrays)
        for name, own in self._fixed_arrays().items():
            own[...] = like(own, arrays, name)
        for key, each in self._saved().items():
            self.stored[each.name] = each.restored(self, key, arrays)
        self.rebuild_kernels()

    def settled(self) -> Self:
        if self._is_unsettled:
            self._is_unsettled = False
            self.settle()
        return self

    def legal(self, mask: Any) -> np.ndarray:
        """One action mask, or None, as kernels take it."""
        return NO_MASK if mask is None else self.mask_format.row(mask)

    def legal_rows(self, masks: Any, points: np.ndarray) -> np.ndarray:
        """The masks that a caller gave for a batch, as kernels take them."""
        if masks is not None:
            return self.mask_format.rows(masks, len(points))
        self.require_masks(points)
        return np.zeros((len(points), 0), np.int8)

    def require_masks(self, points: np.ndarray) -> None:
        """Raise if, to keep to legal actions, the agent needs a mask that it was not given."""
        if not (self._met_masks[0] and self.masks):
            return
        if self._clock["masks_vary"][0] or self.coder.kind != "table":
            raise masks_needed()
        # Where no action is blocked, all were legal, or else the state was never met.
        rows = self.coder.encode_points(points.reshape(-1, points.shape[-1])).tolist()
        rows = [row for row in rows if True not in self._blocked[row].tolist()]
        if rows and main_table(type(self)):
            rows = [row for row in rows if np.all(self.weights[row] == self.initial_value)]
        if rows:
            warn_of_unknown_state()

    def check_reader(self, coder: Coder) -> None:
        """Raise unless what `coder` reads is enough for this agent."""
        if coder is not self.coder and self.keeps_points:
            raise ValueError(
                f"{type(self).__name__} needs the observations as they were before coding, which "
                "it sees only in `learn`, in an environment whose last wrapper is the coding."
            )

    @cached_property
    def learner(self) -> Learner:
        """The struct that the rule is given. It shares the agent's arrays."""
        self.check_settings()
        return learner_of(self)

    @cached_property
    def player(self) -> Learner:
        """The struct for acting without learning, with an episode and a stream of its own."""
        return player_of(self)

    def twin_for_playing(self, seed: int) -> Self:
        """An agent that shares all that is learnt, but explores with its own random numbers."""
        twin = copy.copy(self.settled())
        twin._predict_stream = new_stream(np.random.SeedSequence(seed, spawn_key=(_PREDICTING,)))
        return twin

    @cached_property
    def _met_masks(self) -> memoryview:
        return self._clock["masked"].data  # which is the quickest to read

    def rebuild_kernels(self) -> None:
        """Call this after replacing anything that `learner` or `player` is made from."""
        for name in _CACHED:
            vars(self).pop(name, None)
        self._bound: dict[Any, Any] = {}

    def call(self, entry: Callable[..., Any], *arguments: Any) -> Any:
        """`entry(learner, *arguments)`, compiled, with room made as it asks."""
        return Stepper(entry, *arguments).run(self)

    def play(self, entry: Callable[..., Any], points: np.ndarray, *arguments: Any) -> Any:
        """`entry(player, reader, points, *arguments)`, compiled, for types that never change."""
        if self._is_unsettled:
            self.settled()
        points = np.ascontiguousarray(points, float)
        if (bound := self._bound.get(entry)) is None:
            given = points, *arguments
            like = tuple(a[:0].copy() if isinstance(a, np.ndarray) else a for a in given)
            kernel = self.interface.reader.kernel
            bound = self._bound[entry] = bind(entry, self.player, kernel, like=like)
        try:
            return bound(points, *arguments)
        except BadObservation:
            raise self.interface.reader.layout.explain(points) from None

    def state_values(self, observation: Any) -> Any:
        """What the hook `state_value` gives for one emitted observation, or each in a batch."""
        points, batched = self.interface.reader.layout.points(observation)
        values = np.empty(len(points))
        self.play(state_values_of, points, values)
        return values if batched else float(values[0])

    def __getstate__(self) -> dict[str, Any]:
        compiled = (*_CACHED, "_bound")
        state = {name: value for name, value in vars(self).items() if name not in compiled}
        derived = {name: None for name, each in self._declared(True).items() if each.is_derived}
        return {**state, "stored": self.stored | derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(writable(state), is_learning=False)
        self.rebuild_kernels()

    def _check_needs(self) -> None:
        name = type(self).__name__
        if self.needs == "table" and not self.interface.is_table:
            raise ValueError(
                f"{name} learns a table model, so it needs finite states, not the features of "
                f"{self.coder}. Use the raw environment if it is finite, or else:\n"
                "    env = gf.StateAggregation(env, bins=10)"
            )
        if self.needs_menu and not self.has_menu:
            raise ValueError(
                f"{name} needs Discrete actions, not {self.action_space}. "
                "Make them so:\n    env = gf.DiscreteActions(env)"
            )

    def _declared(self, per_episode: bool) -> dict[str, Declared]:
        everything = declared(type(self), Declared).items()
        return {name: each for name, each in everything if each.per_episode == per_episode}

    def _saved(self) -> dict[str, Declared]:
        """The declarations that are saved, by their keys in a file."""
        main, saved = main_table(type(self)), self._declared(per_episode=False).items()
        return {"weights" if each is main else f"own.{name}": each for name, each in saved}

    def _fixed_arrays(self) -> dict[str, np.ndarray]:
        streams = {"stream": self._stream, "predict_stream": self._predict_stream}
        return {"blocked": self._blocked, **streams}

    def _child_seed(self, *key: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed, spawn_key=key)

    def _next_environment_seed(self) -> int:
        calls = self._clock["calls"]
        sequence = self._child_seed(_ENVIRONMENT, calls.item())
        calls[0] += 1
        return int(sequence.generate_state(1)[0]) >> 1  # leaves room to add a member's number

    def _start_members(self, count: int) -> None:
        """Put so many members between episodes. What they hold is cleared as an episode begins."""
        if len(self._members.episodes) != count:
            self._make_members(count)
        self._members.episodes["action"] = IDLE
        self._latest_point = b""  # the next observation of the last `update`
        self.rebuild_kernels()

    def _make_members(self, count: int) -> None:
        self._members = members_for(self, count)
        for name, each in self._declared(per_episode=True).items():
            self.stored[name] = each.new(self, count)
