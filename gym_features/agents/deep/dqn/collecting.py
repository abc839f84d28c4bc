"""SB3's `collect_rollouts` for one environment, which makes no arrays for an ordinary step."""

from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFreq, TrainFrequencyUnit

# An ordinary step does not call these, so a subclass that overrides one gets SB3's loop.
SKIPPED_HOOKS = "_store_transition", "_update_info_buffer"


def collect_alone(
    self: Any,
    env: Any,
    callback: BaseCallback,
    train_freq: TrainFreq,
    replay_buffer: Any,
    action_noise: Any,
    learning_starts: int,
    log_interval: int | None,
) -> RolloutReturn:
    """`self` is the model, and `env` is `Watched`. Callbacks know the local names from SB3."""
    self.policy.set_training_mode(False)
    is_heard = type(callback) is not ConvertCallback or callback.callback is not None
    most, by_steps = train_freq.frequency, train_freq.unit is TrainFrequencyUnit.STEP
    num_collected_steps = num_collected_episodes = 0
    self._last_obs = self._last_obs.copy()
    callback.on_rollout_start()
    while (num_collected_steps if by_steps else num_collected_episodes) < most:
        actions, buffer_actions = self._sample_action(learning_starts)
        outcome = env.only_member.step(action := actions[0])
        observation, reward, terminated, truncated, info = outcome
        self.num_timesteps += 1
        num_collected_steps += 1
        is_eventful = terminated or truncated or info or env.asks_masks or env.masks is not None
        if is_eventful or is_heard:
            new_obs, rewards, dones, infos = env.finish_step(outcome)
            callback.update_locals(locals())
            if not callback.on_step():
                return RolloutReturn(num_collected_steps, num_collected_episodes, False)
            observation, reward = new_obs[0], rewards[0]
        if is_eventful:
            self._update_info_buffer(infos, dones)
            self._store_transition(replay_buffer, buffer_actions, new_obs, rewards, dones, infos)
            self._last_obs = new_obs.copy()
        else:
            replay_buffer.add_ordinary(self._last_obs, observation, action, reward)
            self._last_obs[0] = observation
        self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
        self._on_step()
        if terminated or truncated:
            num_collected_episodes += 1
            self._episode_num += 1
            if log_interval is not None and self._episode_num % log_interval == 0:
                self.dump_logs()
    callback.on_rollout_end()
    return RolloutReturn(num_collected_steps, num_collected_episodes, True)
