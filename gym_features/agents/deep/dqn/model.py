"""SB3's DQN with exploration objects, prioritized replay, Double DQN and action masks.

This file has the arguments and the learning. `dqn_acting` chooses actions, and `dqn_file` saves.
"""

import math
from typing import Any, ClassVar, Self

import gymnasium as gym
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common import buffers, utils
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, RolloutReturn, Schedule
from stable_baselines3.dqn.policies import DQNPolicy

from gym_features import checks
from gym_features.agents.deep.dqn.coded_policy import CodedPolicy
from gym_features.agents.deep.dqn.dqn_acting import ActingDQN
from gym_features.agents.deep.dqn.dqn_file import SavedDQN
from gym_features.agents.deep.dqn.masks import MaskTracker
from gym_features.agents.deep.dqn.q_functions import q_function_of
from gym_features.agents.deep.dqn.replay import DictReplay, Replay, draw_batch
from gym_features.agents.deep.dqn.td_loss import TDLoss
from gym_features.agents.exploration import Exploration, as_exploration
from gym_features.agents.registry import Registered

if not hasattr(buffers, "NStepReplayBuffer"):
    raise ImportError(
        f"DQN needs stable-baselines3 2.7 or later, not {stable_baselines3.__version__}: "
        "pip install -U stable-baselines3. The `imitation` extra pins an older one, so keep that "
        "in a virtual environment of its own."
    )


class DQN(ActingDQN, SavedDQN, Registered, name="dqn"):
    """Stable-Baselines3's DQN, with defaults for coded features and a few additions.

    Every argument of SB3's works as it does there. With no addition in use, so do the random draws:
    the same settings and seed give the same run.

    Args:
        policy: "CodedPolicy", or any of SB3's.
        final_learning_rate: Move the learning rate in a straight line to this one over `learn`.
        n_steps: The length of the returns. Left out, 4; or 1 with a `replay_buffer_class`.
        exploration: `EpsilonGreedy`, `Boltzmann` or `RandomNoise`, in place of SB3's epsilon.
        double: Choose the next action by the trained network, and value it by the target network.
        prioritized: Replay transitions in proportion to |TD error| ** `priority_alpha`.
        priority_beta: The exponent of the importance weights at first. It rises to 1 over `learn`.
        huber_delta: The TD error beyond which the loss grows in a straight line. SB3's is 1.
        use_masks: Follow `info["action_mask"]`, in acting and in targets.

    Attributes:
        coder: The coder of the environment's coding wrapper, or None for raw observations.
        episode_returns, episode_lengths: Of every training episode that SB3's `Monitor` reported.
    """

    family = "dqn"
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        **stable_baselines3.DQN.policy_aliases,
        "CodedPolicy": CodedPolicy,
    }

    def __init__(
        self,
        policy: str | type[DQNPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 4e-3,
        buffer_size: int = 100_000,
        learning_starts: int = 500,
        batch_size: int = 128,
        *,
        final_learning_rate: float | None = None,
        train_freq: int | tuple[int, str] = 16,
        gradient_steps: int = 4,
        n_steps: int | None = None,
        target_update_interval: int = 200,
        exploration_fraction: float = 0.05,
        exploration_final_eps: float = 0.02,
        exploration: Exploration | None = None,
        double: bool = True,
        prioritized: bool = False,
        priority_alpha: float = 0.6,
        priority_beta: float = 0.4,
        huber_delta: float = 1.0,
        use_masks: bool = True,
        _init_setup_model: bool = True,
        **kwargs: Any,
    ) -> None:
        if isinstance(env, gym.vector.VectorEnv):
            raise TypeError(
                "Stable-Baselines3 does not take Gymnasium's vector environments. Use its own: "
                "make_vec_env(id, n_envs=4, wrapper_class=gf.TileCoding)."
            )
        if kwargs.get("seed") is not None:
            kwargs["seed"] = checks.whole_number("seed", kwargs["seed"], 0)
        super().__init__(
            policy,
            env,
            _schedule(learning_rate, final_learning_rate),
            checks.whole_number("buffer_size", buffer_size),
            checks.whole_number("learning_starts", learning_starts, 0),
            checks.whole_number("batch_size", batch_size),
            train_freq=train_freq,
            gradient_steps=checks.whole_number("gradient_steps", gradient_steps, -1),
            target_update_interval=checks.whole_number(
                "target_update_interval", target_update_interval
            ),
            exploration_fraction=checks.number("exploration_fraction", exploration_fraction, 0),
            exploration_final_eps=checks.number(
                "exploration_final_eps", exploration_final_eps, 0, 1
            ),
            _init_setup_model=False,
            **kwargs,
        )
        if n_steps is None:
            n_steps = 4 if self._has_own_buffer else 1
        self.n_steps = checks.whole_number("n_steps", n_steps)
        self.exploration = None if exploration is None else as_exploration(exploration)
        self.double = checks.flag("double", double)
        self.prioritized = checks.flag("prioritized", prioritized)
        self.priority_alpha = checks.number("priority_alpha", priority_alpha, 0, 1)
        self.priority_beta = checks.number("priority_beta", priority_beta, 0, 1)
        self.huber_delta = checks.positive("huber_delta", huber_delta)
        self.use_masks = checks.flag("use_masks", use_masks)
        self._note_interface(env)
        self.remembered_masks: dict[str, list[int]] = {}
        self.episode_returns: list[float] = []
        self.episode_lengths: list[int] = []
        self.is_learning = False
        if _init_setup_model:
            self._setup_model()

    @classmethod
    def load(cls, *args: Any, final_learning_rate: float | None = None, **kwargs: Any) -> Self:
        """As in SB3. Raises ValueError if `env` is coded differently from the saved model."""
        model = super().load(*args, **kwargs)
        if final_learning_rate is not None:
            model.learning_rate = _schedule(model.lr_schedule(1.0), final_learning_rate)
            model._setup_lr_schedule()
        return model

    def learn(self, total_timesteps: int, *args: Any, **kwargs: Any) -> Self:
        """As in SB3."""
        if self.env is None:
            raise ValueError("This model has no environment to learn from: give `load` an env=.")
        total_timesteps = checks.whole_number("total_timesteps", total_timesteps, 0)
        self._q = q_function_of(self.policy)
        self.is_learning = True
        try:
            with self.interface.learning(), self._q.threads():
                return super().learn(total_timesteps, *args, **kwargs)
        except BaseException:
            self._last_obs = None  # the environment may have moved on from it
            raise
        finally:
            self.is_learning = False

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        self._update_learning_rate(self.policy.optimizer)
        buffer: Any = self.replay_buffer
        if self._has_own_buffer:  # it may have been loaded from a model with other settings
            buffer.gamma, buffer.n_steps = self.gamma, self.n_steps
        if self.prioritized:
            buffer.beta = 1 - (1 - self.priority_beta) * max(self._current_progress_remaining, 0)
            self.logger.record("train/priority_beta", buffer.beta)
        total_loss = 0.0
        for _ in range(gradient_steps):
            batch = draw_batch(buffer, batch_size, self.gamma, self._vec_normalize_env)
            next_values = self._q.target_values(batch.next_observations)
            ranking = self._q.values(batch.next_observations) if self.double else next_values
            targets = self._loss.targets(batch, next_values, ranking)
            values = self._q.values_to_train(batch.observations)
            loss, errors, gradient = self._loss(batch, values, targets)
            self._q.descend(gradient, self.max_grad_norm)
            if self.prioritized:
                buffer.update_priorities(batch.slots, errors)
            total_loss += loss
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", total_loss / max(gradient_steps, 1))

    def load_replay_buffer(self, path: Any, truncate_last_traj: bool = True) -> None:
        present = self.replay_buffer
        super().load_replay_buffer(path, truncate_last_traj)
        if self.prioritized != (getattr(self.replay_buffer, "priorities", None) is not None):
            self.replay_buffer = present
            raise ValueError(
                f"The model has prioritized={self.prioritized}, unlike the one that saved this "
                f"buffer. Load the model with prioritized={not self.prioritized}."
            )

    @property
    def _has_own_buffer(self) -> bool:
        return self.replay_buffer_class is None and not self.optimize_memory_usage

    def _setup_model(self) -> None:
        if self.action_space.start != 0:  # type: ignore[attr-defined]
            raise ValueError(
                f"DQN numbers actions from 0, unlike {self.action_space}. "
                "Shift them with gymnasium.wrappers.TransformAction."
            )
        if issubclass(self.policy_class, CodedPolicy):
            self.device = torch.device("cpu")
        if self._has_own_buffer:
            self._setup_with_own_buffer()
        elif self.prioritized:
            raise ValueError(
                "prioritized=True brings its own replay buffer: leave out replay_buffer_class "
                "and optimize_memory_usage."
            )
        else:
            super()._setup_model()
        self._q = q_function_of(self.policy)
        self._loss = TDLoss(self.huber_delta)
        self._masks = MaskTracker(self.observation_space, self.action_space, self.remembered_masks)

    def _setup_with_own_buffer(self) -> None:
        is_dict = isinstance(self.observation_space, spaces.Dict)
        self.replay_buffer = (DictReplay if is_dict else Replay)(
            self.buffer_size,
            self.observation_space,
            self.action_space,  # type: ignore[arg-type]
            device=self.device,
            n_envs=self.n_envs,
            alpha=self.priority_alpha if self.prioritized else None,
            n_steps=self.n_steps,
            gamma=self.gamma,
            **self.replay_buffer_kwargs,
        )
        # SB3 keeps a buffer that is there already, but would record its own choice of one.
        n_steps, self.n_steps = self.n_steps, 1
        super()._setup_model()
        self.n_steps, self.replay_buffer_class = n_steps, None

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: Any = None,
        reset_num_timesteps: bool = True,
        *args: Any,
    ) -> Any:
        resets = reset_num_timesteps or self._last_obs is None
        if resets and isinstance(self.replay_buffer, Replay):
            self.replay_buffer.cut_episodes()
        prepared = super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *args)
        if resets and self.use_masks:
            self._masks.after_reset(self.env, self._last_obs)
        return prepared

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> RolloutReturn:
        rollout = super().collect_rollouts(*args, **kwargs)
        if not rollout.continue_training:
            # SB3 drops the step that a callback stops at, so the next `learn` must start afresh.
            self._last_obs = None
        return rollout

    def _store_transition(
        self,
        replay_buffer: Any,
        buffer_action: Any,
        new_obs: Any,
        reward: Any,
        dones: Any,
        infos: Any,
    ) -> None:
        if not all(map(math.isfinite, reward.tolist())):
            raise ValueError(
                f"The environment gave the reward {reward} at step {self.num_timesteps:,}. "
                "Rewards must be finite numbers."
            )
        super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        if self.use_masks:
            self._masks.after_step(self.env, new_obs, dones, infos, replay_buffer)

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: Any = None) -> None:
        super()._update_info_buffer(infos, dones)
        for info in infos:
            if (episode := info.get("episode")) is not None:
                self.episode_returns.append(float(episode["r"]))
                self.episode_lengths.append(int(episode["l"]))

    def _on_step(self) -> None:
        self._n_calls += 1
        if self._n_calls % max(self.target_update_interval // self.n_envs, 1) == 0:
            self._q.update_target(self.tau)
            utils.polyak_update(self.batch_norm_stats, self.batch_norm_stats_target, 1.0)
        self._update_exploration_rate()


def _schedule(learning_rate: float | Schedule, final: float | None) -> float | Schedule:
    if not callable(learning_rate):
        learning_rate = checks.number("learning_rate", learning_rate, 0)
    if final is None:
        return learning_rate
    start = checks.number("With final_learning_rate, learning_rate", learning_rate)
    end = checks.number("final_learning_rate", final, 0)
    return utils.LinearSchedule(start, end, end_fraction=1.0)
