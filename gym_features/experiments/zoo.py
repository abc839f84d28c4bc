"""Stock Stable-Baselines3 agents as baselines, with the RL Zoo's tuned settings (zoo.toml)."""

import functools
import math
import operator
import pkgutil
import tomllib
from collections.abc import Callable
from copy import deepcopy
from importlib import resources
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np

from gym_features.checks import flag, one_of, whole_number

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

ALGORITHMS = ("dqn", "ppo", "a2c", "sac")
_MAX_ENVS = 1024


class ZooSettings(NamedTuple):
    """How the Zoo trains one algorithm on `task`, which is "default" for those it does not list."""

    task: str
    total_timesteps: int
    arguments: dict[str, Any]  # for `make_model`


def zoo_settings(algorithm: str, env_id: str) -> ZooSettings:
    """The Zoo's settings for a task, in whichever version it lists."""
    tasks = _zoo()[one_of("baseline", algorithm, ALGORITHMS)]
    name = env_id.partition("-v")[0]
    task = next((each for each in tasks if each.partition("-v")[0] == name), "default")
    arguments = deepcopy(tasks[task])
    return ZooSettings(task, arguments.pop("n_timesteps"), arguments)


def budget_settings(algorithm: str, steps: int, observations: gym.Space) -> dict[str, Any]:
    """SB3's defaults suit a million steps. These scale them down to a shorter run."""
    rate = 1e-3 if steps <= 200_000 else 3e-4
    if algorithm == "sac":
        return {"learning_rate": rate, "buffer_size": min(steps, 10**6)}
    if algorithm == "dqn":
        return {
            "learning_rate": rate,
            "buffer_size": min(steps, 10**6),
            "batch_size": 64,
            "learning_starts": min(steps // 20, 1000),
            "train_freq": 1 if steps <= 20_000 else 4,
            "target_update_interval": min(max(steps // 100, 10), 10_000),
            "exploration_fraction": 0.2,
        }
    is_vector = isinstance(observations, gym.spaces.Box) and len(observations.shape) == 1
    if algorithm == "a2c":
        return {"normalize": is_vector}
    rollout = 2 ** int(np.clip(math.log2(steps / 32), 6, 11))
    return {"normalize": is_vector, "learning_rate": rate, "n_steps": rollout}


def make_model(
    algorithm: Callable[..., "BaseAlgorithm"],
    new_env: Callable[[], gym.Env],
    seed: int | None,
    n_envs: int = 1,
    normalize: bool | dict[str, Any] = False,
    env_wrapper: str | None = None,
    **arguments: Any,
) -> "BaseAlgorithm":
    """An untrained model. Settings are written as in the Zoo: "lin_0.001" falls to 0 in a run."""
    import torch
    from stable_baselines3 import HerReplayBuffer
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    count = whole_number("n_envs", n_envs, 1, _MAX_ENVS)
    env = make_vec_env(lambda: wrapped(new_env(), env_wrapper), count)
    if isinstance(normalize, dict) or flag("normalize", normalize):
        options = normalize if isinstance(normalize, dict) else {}
        env = VecNormalize(env, gamma=arguments.get("gamma", 0.99), **options)
    arguments = deepcopy(arguments)
    for name, value in arguments.items():
        if isinstance(value, str) and value.startswith("lin_"):
            arguments[name] = functools.partial(operator.mul, float(value[4:]))
    if isinstance(arguments.get("train_freq"), list):
        arguments["train_freq"] = tuple(arguments["train_freq"])
    if arguments.get("replay_buffer_class") == "HerReplayBuffer":
        arguments["replay_buffer_class"] = HerReplayBuffer
    if isinstance((network := arguments.get("policy_kwargs") or {}).get("activation_fn"), str):
        network["activation_fn"] = getattr(torch.nn, network["activation_fn"])
    is_dict = isinstance(env.observation_space, gym.spaces.Dict)
    defaults = {"policy": "MultiInputPolicy" if is_dict else "MlpPolicy", "device": "cpu"}
    model = algorithm(env=env, seed=seed, **defaults | arguments)
    if seed is not None:  # SB3 counts up from the model's, so neighbouring runs would share seeds
        env.seed(seed * count)
    return model


def wrapped(env: gym.Env, env_wrapper: str | None) -> gym.Env:
    return pkgutil.resolve_name(env_wrapper)(env) if env_wrapper else env


def zoo_model(algorithm: str, env_id: str, seed: int | None = None) -> "BaseAlgorithm":
    """An untrained model, set up as the Zoo would for `zoo_settings(...).total_timesteps`."""
    arguments = zoo_settings(algorithm, env_id).arguments
    maker = pkgutil.resolve_name(f"stable_baselines3:{algorithm.upper()}")
    return make_model(maker, lambda: gym.make(env_id), seed, **arguments)


@functools.cache
def _zoo() -> dict[str, dict[str, dict[str, Any]]]:
    return tomllib.loads(resources.files(__package__).joinpath("zoo.toml").read_text("utf-8"))
