"""Stable-Baselines3's models as contenders."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import gymnasium as gym
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from gym_features.checks import flag, whole_number
from gym_features.experiments.comparison.judge import Judge

__all__ = ["A2C", "DQN", "PPO", "make_model", "train_model"]

_MAX_ENVS = 1024


def make_model(
    algorithm: Any,
    new_env: Callable[[], gym.Env],
    seed: int,
    n_envs: int,
    normalize: bool,
    **arguments: Any,
) -> BaseAlgorithm:
    env: VecEnv = make_vec_env(new_env, whole_number("n_envs", n_envs, 1, _MAX_ENVS))
    if flag("normalize", normalize):
        env = VecNormalize(env, gamma=arguments.get("gamma", 0.99))
    is_dict = isinstance(env.observation_space, gym.spaces.Dict)
    defaults = {"policy": "MultiInputPolicy" if is_dict else "MlpPolicy", "device": "cpu"}
    model = algorithm(env=env, seed=seed, **defaults | deepcopy(arguments))
    # SB3 counts its environments' seeds up from the model's, so neighbouring runs would share them.
    env.seed(seed * env.num_envs)
    return model


def train_model(model: BaseAlgorithm, steps: int, judge: Judge) -> Any:
    def on_step(*_: Any) -> bool:
        # The newest step has not been learnt from yet.
        judge.look(model, model.num_timesteps - model.n_envs, model.n_envs)
        # SB3 would finish its rollout, and learn from steps beyond the budget.
        return model.num_timesteps <= steps

    model.set_logger(Logger(None, []))  # its own leaves a temporary folder behind
    model.learn(steps, callback=on_step)
    if not all(weights.isfinite().all() for weights in model.policy.parameters()):
        raise FloatingPointError("The network's weights are no longer finite. Lower learning_rate.")
    return model
