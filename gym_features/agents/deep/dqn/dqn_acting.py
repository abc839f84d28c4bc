"""How DQN chooses actions, in `predict` and while it learns."""

from typing import Any

import numpy as np
import stable_baselines3

from gym_features.agents.deep.dqn.masks import MaskTracker
from gym_features.agents.deep.dqn.q_functions import TorchQFunction
from gym_features.agents.deep.dqn.replay import Replay
from gym_features.agents.exploration import EpsilonGreedy, Exploration
from gym_features.jit.randomness import new_stream

# SB3's `exploration_rate` can be set to anything at any time. This has every epsilon, by step.
_ANY_EPSILON_STEPS = 2**32
_ANY_EPSILON = EpsilonGreedy(0.0, end=1.0, steps=_ANY_EPSILON_STEPS)


class ActingDQN(stable_baselines3.DQN):
    """The part of `DQN` that explores and obeys action masks."""

    exploration: Exploration | None
    double: bool
    prioritized: bool
    _q: TorchQFunction
    _masks: MaskTracker

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """As in SB3, and never an action that `action_masks` gives a 0.

        Given no masks, a model of a Discrete space avoids what it has seen masked in that state.
        """
        values, is_batch = self._q.observed_values(observation)
        masks = self._masks.for_prediction(observation, len(values), action_masks)
        if deterministic:
            actions = (values if masks is None else np.where(masks, values, -np.inf)).argmax(axis=1)
        else:
            actions = self._explore(values, masks, self._prediction_stream)
        return (actions if is_batch else actions.squeeze(0)), state

    def q_values(self, observation: Any) -> np.ndarray:
        """The value of each action, for one observation or for each in a batch."""
        values, is_batch = self._q.observed_values(observation)
        return values if is_batch else values[0]

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        seeds = np.random.SeedSequence(seed).spawn(3)
        self._acting_stream, self._prediction_stream, replay_stream = map(new_stream, seeds)
        if isinstance(self.replay_buffer, Replay) and not self._draws_like_sb3:
            self.replay_buffer.stream = replay_stream

    @property
    def _draws_like_sb3(self) -> bool:
        return self.exploration is None and not self.double and not self.prioritized

    def _sample_action(
        self, learning_starts: int, action_noise: Any = None, n_envs: int = 1
    ) -> Any:
        masks = self._masks.current
        if self.num_timesteps >= learning_starts:
            actions = self._explore(self._q.values(self._last_obs), masks, self._acting_stream)
        elif self._draws_like_sb3 and masks is None:
            return super()._sample_action(learning_starts, action_noise, n_envs)
        else:
            equal = np.zeros((n_envs, self._masks.n_actions))
            actions = _ANY_EPSILON.choose(equal, 0, self._acting_stream, masks)
        return actions, actions

    def _explore(self, values: np.ndarray, masks: Any, stream: np.ndarray) -> np.ndarray:
        if self.exploration is not None:
            return self.exploration.choose(values, self.num_timesteps, stream, masks)
        if not self._draws_like_sb3 or masks is not None:
            step = int(self.exploration_rate * _ANY_EPSILON_STEPS)
            return _ANY_EPSILON.choose(values, step, stream, masks)
        if np.random.rand() < self.exploration_rate:  # noqa: NPY002
            return np.array([self.action_space.sample() for _ in values])
        return values.argmax(axis=1)

    def _update_exploration_rate(self) -> None:
        if self.exploration is None:
            self.exploration_rate = self.exploration_schedule(self._current_progress_remaining)
        else:
            self.exploration_rate = self.exploration.at(self.num_timesteps)
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
