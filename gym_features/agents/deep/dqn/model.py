"""SB3's DQN on the compiled network, with masks, priorities and demonstrations.

This is the class that SB3 sees. updating.py has the learning rule.
"""

import copy
import inspect
import io
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common import buffers, utils
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger, configure
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import (
    GymEnv,
    MaybeCallback,
    RolloutReturn,
    Schedule,
    TrainFreq,
)
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.dqn.policies import DQNPolicy, MultiInputPolicy

from gym_features import checks, storage
from gym_features.agents.deep.dqn import archive, demonstrated, updating
from gym_features.agents.deep.dqn.coded_policy import CodedPolicy
from gym_features.agents.deep.dqn.collecting import SKIPPED_HOOKS, collect_alone
from gym_features.agents.deep.dqn.kernels import choose
from gym_features.agents.deep.dqn.q_functions import TorchQFunction, q_function_of
from gym_features.agents.deep.dqn.replay import DictReplay, Replay
from gym_features.agents.deep.dqn.settings import check_passed_on, default_rate, settle
from gym_features.agents.deep.dqn.td_loss import NetworkDiverged
from gym_features.agents.deep.dqn.watching import Watched
from gym_features.agents.exploration import Exploration
from gym_features.agents.keywords import naming_unknown
from gym_features.agents.linear.choosing import EPSILON_GREEDY
from gym_features.agents.playing.logs import TensorBoard, checked_logger
from gym_features.agents.playing.mask_memory import MaskMemory
from gym_features.agents.playing.visits import Visits
from gym_features.agents.registry import Registered
from gym_features.coders import Coder
from gym_features.jit.randomness import new_stream
from gym_features.wrappers.interface import Interface

if not hasattr(buffers, "NStepReplayBuffer"):
    raise ImportError(
        f"DQN needs stable-baselines3 2.7 or later, not {stable_baselines3.__version__}: "
        "pip install -U stable-baselines3. The `imitation` extra pins an older one, so keep that "
        "in a virtual environment of its own."
    )

# Ours does all that these do, with the same random draws, so it stands in for them.
_STOCK_BUFFERS = None, buffers.ReplayBuffer, buffers.DictReplayBuffer, buffers.NStepReplayBuffer
_OWN_BUFFER = "leave out replay_buffer_class and optimize_memory_usage"


@naming_unknown
class DQN(stable_baselines3.DQN, Registered, name="dqn"):
    """Stable-Baselines3's DQN, with defaults for coded features and a few additions.

    It takes SB3's arguments, callbacks, loggers and vector environments. With one of SB3's
    policies, `double=False` and no other addition, the same settings and seed give SB3's own run.

    Args:
        policy: "CodedPolicy" or any policy of SB3's. The default is "CodedPolicy", but
            "MultiInputPolicy" for a Dict and "MlpPolicy" for images. Here `CodedPolicy` is a
            *scaled* network, unless `policy_kwargs` has `plain=True`. Where two defaults are given
            below, the first is for a scaled network and the second for any other.
        learning_rate: Adam's step size, or a schedule. By default it falls over `learn`, from 0.008
            or 0.004 to 0.0002.
        final_learning_rate: Move the learning rate in a straight line to this value over `learn`.
        train_freq: The steps between trainings: 32 or 16.
        gradient_steps: The updates in each training: 3 or 4.
        n_steps: The most steps in a return: 8 or 4, but 1 with a `replay_buffer_class`.
        target_update_interval: The steps between renewals of the target network: 64 or 200.
        exploration_fraction: The share of `learn` over which epsilon falls: 0.2 or 0.05.
        exploration: `EpsilonGreedy`, `Boltzmann` or `RandomNoise`, in place of SB3's epsilon.
        double: Choose the next action by the trained network, and value it by the target network.
        prioritized: Replay transitions in proportion to |TD error| ** `priority_alpha`.
        priority_alpha: The exponent of the priorities. At 0, replay is uniform.
        priority_beta: The exponent of the importance weights at first. It rises to 1 over `learn`.
        huber_delta: The TD error beyond which the loss grows in a straight line. The default is
            three times the spread of a scaled network's values, or else 1.
        action_gap: The share of an action's shortfall from the best that its target loses again:
            0.8 or 0.
        cut_returns: End a return before an action that the network has found poor: True or False.
        use_masks: Follow the environment's action masks, in acting and in targets.

    Attributes:
        episode_returns: The return of every training episode that SB3's `Monitor` reported.
        episode_lengths: The length of each of those episodes.
    """

    family = "dqn"
    needs = "features"
    is_network = True
    file_name = "agent.zip"
    usual_settings: ClassVar = {"steps": 100_000}
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        **stable_baselines3.DQN.policy_aliases,
        "CodedPolicy": CodedPolicy,
    }

    def __init__(
        self,
        policy: str | type[DQNPolicy] | None = None,
        env: GymEnv | str | None = None,
        learning_rate: float | Schedule | None = None,
        buffer_size: int = 100_000,
        learning_starts: int = 500,
        batch_size: int = 128,
        *,
        final_learning_rate: float | None = None,
        tau: float = 1.0,
        gamma: float = 0.99,
        train_freq: int | tuple[int, str] | None = None,
        gradient_steps: int | None = None,
        n_steps: int | None = None,
        target_update_interval: int | None = None,
        exploration_fraction: float | None = None,
        exploration_initial_eps: float = 1.0,
        exploration_final_eps: float = 0.02,
        exploration: Exploration | None = None,
        double: bool = True,
        prioritized: bool = False,
        priority_alpha: float = 0.6,
        priority_beta: float = 0.4,
        huber_delta: float | None = None,
        action_gap: float | None = None,
        cut_returns: bool | None = None,
        use_masks: bool = True,
        max_grad_norm: float = 10,
        replay_buffer_class: type[buffers.ReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        policy_kwargs: dict[str, Any] | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        if hasattr(policy, "step") or (env is None and _init_setup_model):
            raise TypeError('Give the environment as DQN(env=env) or DQN("CodedPolicy", env).')
        if isinstance(env, gym.vector.VectorEnv):
            raise TypeError(
                "Stable-Baselines3 does not take Gymnasium's vector environments. Use its own: "
                "make_vec_env(id, n_envs=4, wrapper_class=gf.TileCoding)."
            )
        check_passed_on(device, policy_kwargs, replay_buffer_kwargs)
        for name, value, default in ("n_steps", n_steps, None), ("gamma", gamma, 0.99):
            if value not in (default, (replay_buffer_kwargs or {}).get(name, value)):
                raise ValueError(f"{name}={value} differs from replay_buffer_kwargs. Give it once.")
        if n_steps is None and (replay_buffer_class or optimize_memory_usage):
            n_steps = 1
        super().__init__(
            policy or CodedPolicy,
            env,  # type: ignore[arg-type]
            0.0 if learning_rate is None else learning_rate,
            buffer_size,
            learning_starts,
            batch_size,
            tau=tau,
            gamma=gamma,
            replay_buffer_class=replay_buffer_class,
            replay_buffer_kwargs=replay_buffer_kwargs,
            optimize_memory_usage=optimize_memory_usage,
            exploration_initial_eps=exploration_initial_eps,
            exploration_final_eps=exploration_final_eps,
            max_grad_norm=max_grad_norm,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs=policy_kwargs,
            verbose=verbose,
            seed=seed,
            device=device,
            _init_setup_model=False,
        )
        if policy is None and isinstance(self.observation_space, spaces.Dict):
            self.policy_class = MultiInputPolicy
        elif policy is None and len(self.observation_space.shape or ()) == 3:
            self.policy_class = DQNPolicy
        if issubclass(self.policy_class, CodedPolicy) and _init_setup_model:
            self.policy_kwargs = {"plain": False} | self.policy_kwargs
        if learning_rate is None:
            self.learning_rate = default_rate(self)
        if final_learning_rate is not None:
            self.final_learning_rate = final_learning_rate
        self.exploration, self.double, self.huber_delta = exploration, double, huber_delta
        # `settle` fills in those of these that are None, once the network is known.
        vars(self).update(
            train_freq=train_freq,
            gradient_steps=gradient_steps,
            n_steps=n_steps,
            target_update_interval=target_update_interval,
            exploration_fraction=exploration_fraction,
            action_gap=action_gap,
            cut_returns=cut_returns,
        )
        self.prioritized, self.use_masks = prioritized, use_masks
        self.priority_alpha, self.priority_beta = priority_alpha, priority_beta
        self.episode_returns: list[float] = []
        self.episode_lengths: list[int] = []
        self._last_masks: np.ndarray | None = None
        self._watched: Watched | None = None
        self._q: Any = None
        self._usual_error, self._fitted_at = 0.0, None
        if env is not None:
            self.interface = Interface.of(self.env if isinstance(env, str) else env)
            self.visits = Visits(self.interface)
        if _init_setup_model:
            self._setup_model()

    # Learning

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        """As in SB3."""
        self._update_learning_rate(self.policy.optimizer)
        buffer = self._held_buffer()
        if self.prioritized:
            buffer.beta = 1 - (1 - self.priority_beta) * max(self._current_progress_remaining, 0)
            self.logger.record("train/priority_beta", buffer.beta)
        loss = updating.replay(self, buffer, gradient_steps, batch_size)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", loss)

    def _q_function(self, training: bool = False) -> TorchQFunction:
        """The networks as they are now. A user may have changed the policy since the last call."""
        if self._q is None or not self._q.serves(self.policy):
            self._q = q_function_of(self.policy)
        self._q.read_weights(training)
        return self._q

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str = "DQN",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        *,
        logger: Logger | storage.PathLike | None = None,
    ) -> Self:
        """Learn from `total_timesteps` steps in the environment, as in SB3.

        Args:
            logger: An SB3 logger, or a folder for TensorBoard's files, as for `set_logger`.
        """
        if self.env is None:
            raise ValueError("This model has no environment to learn from: give `load` an env=.")
        total = checks.whole_number("total_timesteps", total_timesteps, 0)
        checked_logger(logger)
        if isinstance(logger, str | os.PathLike):
            # This hides what an earlier run wrote beyond the step at which this one starts.
            TensorBoard(logger, 0 if reset_num_timesteps else self.num_timesteps).close()
            logger = configure(os.fspath(logger), ["tensorboard", *["stdout"] * bool(self.verbose)])
        if logger is not None:
            self.set_logger(logger)
        try:
            with self.interface.learning():
                super().learn(
                    total, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
                )
        except BaseException:
            self._last_obs = None  # the environment may have moved on from it
            raise
        finally:
            self._watched = None
        if logger is not None:
            self.dump_logs()
        return self

    def fit(
        self,
        observations: Any,
        actions: Any = None,
        rewards: Any = None,
        next_observations: Any = None,
        terminated: Any = None,
        *,
        progress_bar: bool = False,
    ) -> Self:
        """Learn from `Demonstrations` with rewards, a Minari data set, or arrays of steps.

        The model then prefers the actions that were shown. `learn` carries on from there, and that
        preference fades. It needs no random start, so `learning_starts` becomes 0, and
        `exploration_initial_eps` becomes `exploration_final_eps`.
        """
        if not isinstance(buffer := self._held_buffer(), Replay):
            raise ValueError(f"fit needs the model's own replay buffer: {_OWN_BUFFER}.")
        given = observations, actions, rewards, next_observations, terminated
        steps = demonstrated.store(self, buffer, *given)
        self.learning_starts, self.exploration_initial_eps = 0, self.exploration_final_eps
        self.exploration_schedule = utils.ConstantSchedule(self.exploration_final_eps)
        demonstrated.rehearse(self, buffer, steps, progress_bar)
        return self

    @property
    def is_learning(self) -> bool:
        return self._watched is not None

    @property
    def holds_episode(self) -> bool:
        """Whether `learn(reset_num_timesteps=False)` would carry an episode on."""
        return self._last_obs is not None

    @property
    def learning_rate(self) -> float | Schedule:
        """The rate with its decay, if it has one. A number that is set here stays constant."""
        return vars(self)["learning_rate"]

    @learning_rate.setter
    def learning_rate(self, rate: float | Schedule) -> None:
        rate = rate if callable(rate) else checks.number("learning_rate", rate, 0)
        vars(self)["learning_rate"] = rate  # where SB3 saves it from
        self._setup_lr_schedule()

    @property
    def final_learning_rate(self) -> float | None:
        return getattr(self.learning_rate, "end", None)

    @final_learning_rate.setter
    def final_learning_rate(self, final: float | None) -> None:
        start = getattr(self.learning_rate, "start", self.learning_rate)
        if final is not None:
            start = checks.number("With final_learning_rate, learning_rate", start)
            start = utils.LinearSchedule(start, checks.number("final_learning_rate", final, 0), 1.0)
        self.learning_rate = start

    def _setup_model(self) -> None:
        settle(self)
        if issubclass(self.policy_class, CodedPolicy):
            self.device = torch.device("cpu")
        if self._has_own_buffer:
            self.replay_buffer = self._new_buffer(self.buffer_size, self.n_envs)
            # SB3 keeps a buffer that is there already, but would record its own choice of one.
            n_steps, self.n_steps = self.n_steps, 1
            super()._setup_model()
            self.n_steps, self.replay_buffer_class = n_steps, None
        else:
            super()._setup_model()
            self._held_buffer()
        self.mask_memory = MaskMemory(self.observation_space, self.action_space)

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        *others: Any,
    ) -> Any:
        set_up = partial(super()._setup_learn, total_timesteps, callback, reset_num_timesteps)
        buffer, watched = self._held_buffer(), self._watching(self.env)
        if not reset_num_timesteps and self._last_obs is not None:
            return set_up(*others)
        if isinstance(buffer, Replay):
            buffer.cut_episodes()
        prepared = watched.resetting(set_up, *others)
        self._last_masks = watched.masks
        return prepared

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        train_freq: TrainFreq,
        replay_buffer: buffers.ReplayBuffer,
        action_noise: Any = None,
        learning_starts: int = 0,
        log_interval: int | None = None,
    ) -> RolloutReturn:
        """As in SB3."""
        self._q_function()
        watched = self._watching(env)
        arguments = watched, callback, train_freq, replay_buffer, action_noise, learning_starts
        is_simple = watched.only_member is not None and type(replay_buffer) is Replay
        is_usual = all(getattr(type(self), name) is getattr(DQN, name) for name in SKIPPED_HOOKS)
        if is_simple and is_usual:
            rollout = collect_alone(self, *arguments, log_interval)
        else:
            rollout = super().collect_rollouts(*arguments, log_interval)
        if not rollout.continue_training:
            # SB3 drops the step that a callback stops at, so the next `learn` must start afresh.
            self._last_obs = None
        return rollout

    def _watching(self, env: Any) -> Watched:
        if self._watched is None or self._watched.venv is not env:
            self._watched = Watched(env, self.use_masks, self._last_masks, self.visits)
        return self._watched

    def _store_transition(self, replay_buffer: Any, *step: Any) -> None:  # type: ignore[override]
        super()._store_transition(replay_buffer, *step)
        watched = self._watching(self.env)
        self._last_masks = watched.masks
        if watched.reached_masks is not None:
            if not isinstance(replay_buffer, Replay):
                raise ValueError(
                    f"The environment gives action masks, which {type(replay_buffer).__name__} "
                    "cannot store. Leave out replay_buffer_class and optimize_memory_usage, or "
                    "pass use_masks=False."
                )
            replay_buffer.mask_newest(watched.reached_masks)
        for member in watched.overwritten if isinstance(replay_buffer, Replay) else ():
            replay_buffer.retract_newest(member)

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: Any = None) -> None:
        super()._update_info_buffer(infos, dones)
        for info in infos:
            if (episode := info.get("episode")) is not None:
                self.episode_returns.append(float(episode["r"]))
                self.episode_lengths.append(int(episode["l"]))

    def _on_step(self) -> None:
        self._n_calls += 1
        if self._n_calls % max(self.target_update_interval // self.n_envs, 1) == 0:
            self._q_function().update_target(self.tau)
            if self.batch_norm_stats:
                utils.polyak_update(self.batch_norm_stats, self.batch_norm_stats_target, 1.0)
        if self.exploration is None:
            self.exploration_rate = self.exploration_schedule(self._current_progress_remaining)
        else:
            self.exploration_rate = self.exploration.at(self.num_timesteps)
        self.logger.record("rollout/exploration_rate", self.exploration_rate)

    # The replay buffer

    def load_replay_buffer(self, path: Any, truncate_last_traj: bool = True) -> None:
        """As in SB3. Whoever saved the transitions, this model's settings replay them."""
        super().load_replay_buffer(path, truncate_last_traj)
        if isinstance(buffer := self._held_buffer(), Replay):
            buffer.cut_episodes()

    @property
    def _has_own_buffer(self) -> bool:
        return self.replay_buffer_class in _STOCK_BUFFERS and not self.optimize_memory_usage

    def _new_buffer(self, size: int, n_envs: int) -> Replay:
        return (DictReplay if isinstance(self.observation_space, spaces.Dict) else Replay)(
            size,
            self.observation_space,
            self.action_space,  # type: ignore[arg-type]
            device=self.device,
            n_envs=n_envs,
            alpha=self.priority_alpha if self.prioritized else None,
            n_steps=self.n_steps,
            gamma=self.gamma,
            **self.replay_buffer_kwargs,
        )

    def _held_buffer(self) -> Any:
        """The buffer, held to the model's settings: either may have been replaced since."""
        buffer: Any = self.replay_buffer
        if not self._has_own_buffer:
            if self.prioritized:
                raise ValueError(f"prioritized=True brings its own replay buffer: {_OWN_BUFFER}.")
            return buffer
        if not isinstance(buffer, Replay) or self.prioritized == (buffer.priorities is None):
            own = self._new_buffer(buffer.buffer_size * buffer.n_envs, buffer.n_envs)
            own.take_over(buffer)
            own.stream = None if self._draws_like_sb3 else self._replay_stream
            self.replay_buffer = buffer = own
        buffer.gamma, buffer.n_steps = self.gamma, self.n_steps
        buffer.alpha = self.priority_alpha if self.prioritized else None
        return buffer

    # Acting

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """As in SB3, and never an action that `action_masks` gives a 0.

        A model that learnt with masks needs them here, unless it can tell them from the state.
        """
        values, is_batch = self._q_function().observed_values(observation)
        masks = None
        if self.use_masks or action_masks is not None:
            masks = self.mask_memory.masks_for(observation, len(values), action_masks)
        if deterministic:
            actions = (values if masks is None else np.where(masks, values, -np.inf)).argmax(axis=1)
        else:
            actions = self._explore(values, masks, self._prediction_stream)
        return (actions if is_batch else actions[0]), state

    def q_values(self, observation: Any) -> np.ndarray:
        """The value of each action, for one observation or for each in a batch."""
        values, is_batch = self._q_function().observed_values(observation)
        return values if is_batch else values[0]

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        streams = map(new_stream, np.random.SeedSequence(seed).spawn(3))
        self._acting_stream, self._prediction_stream, self._replay_stream = streams
        if isinstance(self.replay_buffer, Replay) and not self._draws_like_sb3:
            self.replay_buffer.stream = self._replay_stream

    @property
    def _draws_like_sb3(self) -> bool:
        return self.exploration is None and not self.double and not self.prioritized

    def _sample_action(
        self, learning_starts: int, action_noise: Any = None, n_envs: int = 1
    ) -> Any:
        if (masks := self._last_masks if self.use_masks else None) is not None:
            self.mask_memory.note(self._last_obs, masks)
        self._watching(self.env).note_visit(self._last_obs)
        if self.num_timesteps >= learning_starts:
            actions = self._explore(self._q.values(self._last_obs), masks, self._acting_stream)
        elif self._draws_like_sb3 and masks is None:
            return super()._sample_action(learning_starts, action_noise, n_envs)
        else:
            equal = np.zeros((n_envs, self.mask_memory.format.width), np.float32)
            actions = choose(equal, masks, EPSILON_GREEDY, 0.0, self._acting_stream)
        return actions, actions

    def _explore(
        self, values: np.ndarray, masks: np.ndarray | None, stream: np.ndarray
    ) -> np.ndarray:
        if self.exploration is not None:
            kind, amount = self.exploration.kernel
            return choose(values, masks, kind, amount.at(self.num_timesteps), stream)
        if not self._draws_like_sb3 or masks is not None:
            return choose(values, masks, EPSILON_GREEDY, self.exploration_rate, stream)
        if np.random.rand() < self.exploration_rate:  # noqa: NPY002
            return np.array([self.action_space.sample() for _ in values])
        return values.argmax(axis=1)

    # Other environments, and files

    @property
    def coder(self) -> Coder | None:
        """That of the environment's coding wrapper, or None for raw observations."""
        return self.interface.coder

    def wrap(self, env: Any) -> Any:
        """A raw environment, wrapped as the model's was."""
        return self.interface.wrap(env)

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        """As in SB3. Raises ValueError if `env` is coded differently."""
        # SB3 compares the observations' spaces itself, after it has transposed any images.
        interface = replace(self.interface, observation_space=env.observation_space).moved_to(env)
        super().set_env(env, force_reset)
        self.interface = interface

    def save(self, path: Any, exclude: Any = None, include: Any = None) -> None:
        """Write SB3's zip file, whole or not at all, with the environment's wrapping in it."""
        if not all(parameter.norm().isfinite() for parameter in self.q_net.parameters()):
            raise NetworkDiverged
        saved = copy.copy(self)
        vars(saved).update(archive.additions(self))
        if isinstance(path, io.BufferedIOBase):
            return super(DQN, saved).save(path, exclude, include)
        with storage.atomic_write(path if Path(path).suffix else f"{path}.zip") as file:
            return super(DQN, saved).save(file, exclude, include)  # type: ignore[arg-type]

    @classmethod
    def load(
        cls,
        path: archive.Source,
        env: GymEnv | None = None,
        device: torch.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **changes: Any,
    ) -> Self:
        """Open a file of ours or of SB3's DQN. `changes` are settings in place of the saved ones.

        Raises ValueError if `env` is coded differently from the saved model.
        """
        stock_load = partial(
            super().load,
            device=device,
            print_system_info=print_system_info,
            force_reset=force_reset,
        )
        return archive.load(stock_load, path, env, custom_objects, changes, inspect.signature(DQN))

    def __getstate__(self) -> dict[str, Any]:
        # A copy that is made in a callback is not learning.
        return vars(self) | {"_watched": None, "_q": None}

    def _excluded_save_params(self) -> list[str]:
        rebuilt = "interface", "_q", "mask_memory", "visits", "_watched"
        streams = "_acting_stream", "_prediction_stream", "_replay_stream"
        return [*super()._excluded_save_params(), *rebuilt, *streams]
