"""Stock Stable-Baselines3 agents with the RL Zoo's tuned settings, as baselines.

The settings are those of rl_zoo3 2.9. The Zoo tunes nothing for the toy-text tasks: like any
other task that it does not list, they get SB3's defaults for a million steps.
"""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import gymnasium as gym

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm


@dataclass(frozen=True)
class LinearDecay:
    """An SB3 schedule that falls from `start` to zero over the run."""

    start: float

    def __call__(self, progress_remaining: float) -> float:
        return progress_remaining * self.start


@dataclass(frozen=True)
class ZooSettings:
    """How the Zoo trains one algorithm on one task. `arguments` go to the constructor."""

    total_timesteps: int = 1_000_000
    n_envs: int = 1
    normalize: bool = False
    arguments: dict[str, Any] = field(default_factory=dict)


def _tuned(steps: int, n_envs: int = 1, normalize: bool = False, **arguments: Any) -> ZooSettings:
    return ZooSettings(steps, n_envs, normalize, arguments)


_DQN_ACROBOT_AND_LANDER = _tuned(
    100_000,
    learning_rate=6.3e-4,
    batch_size=128,
    buffer_size=50_000,
    learning_starts=0,
    gamma=0.99,
    target_update_interval=250,
    train_freq=4,
    gradient_steps=-1,
    exploration_fraction=0.12,
    exploration_final_eps=0.1,
    policy_kwargs={"net_arch": [256, 256]},
)

TUNED: dict[str, dict[str, ZooSettings]] = {
    "dqn": {
        "CartPole-v1": _tuned(
            50_000,
            learning_rate=2.3e-3,
            batch_size=64,
            buffer_size=100_000,
            learning_starts=1000,
            gamma=0.99,
            target_update_interval=10,
            train_freq=256,
            gradient_steps=128,
            exploration_fraction=0.16,
            exploration_final_eps=0.04,
            policy_kwargs={"net_arch": [256, 256]},
        ),
        "MountainCar-v0": _tuned(
            120_000,
            learning_rate=4e-3,
            batch_size=128,
            buffer_size=10_000,
            learning_starts=1000,
            gamma=0.98,
            target_update_interval=600,
            train_freq=16,
            gradient_steps=8,
            exploration_fraction=0.2,
            exploration_final_eps=0.07,
            policy_kwargs={"net_arch": [256, 256]},
        ),
        "Acrobot-v1": _DQN_ACROBOT_AND_LANDER,
        "LunarLander-v3": _DQN_ACROBOT_AND_LANDER,
    },
    "ppo": {
        "CartPole-v1": _tuned(
            100_000,
            n_envs=8,
            n_steps=32,
            batch_size=256,
            gae_lambda=0.8,
            gamma=0.98,
            n_epochs=20,
            ent_coef=0.0,
            learning_rate=LinearDecay(1e-3),
            clip_range=LinearDecay(0.2),
        ),
        "MountainCar-v0": _tuned(
            1_000_000,
            n_envs=16,
            normalize=True,
            n_steps=16,
            gae_lambda=0.98,
            gamma=0.99,
            n_epochs=4,
            ent_coef=0.0,
        ),
        "Acrobot-v1": _tuned(
            1_000_000,
            n_envs=16,
            normalize=True,
            n_steps=256,
            gae_lambda=0.94,
            gamma=0.99,
            n_epochs=4,
            ent_coef=0.0,
        ),
        "LunarLander-v3": _tuned(
            1_000_000,
            n_envs=16,
            n_steps=1024,
            batch_size=64,
            gae_lambda=0.98,
            gamma=0.999,
            n_epochs=4,
            ent_coef=0.01,
        ),
    },
    "a2c": {
        "CartPole-v1": _tuned(500_000, n_envs=8, ent_coef=0.0),
        "MountainCar-v0": _tuned(1_000_000, n_envs=16, normalize=True, ent_coef=0.0),
        "Acrobot-v1": _tuned(500_000, n_envs=16, normalize=True, ent_coef=0.0),
        "LunarLander-v3": _tuned(
            200_000,
            n_envs=8,
            gamma=0.995,
            n_steps=5,
            learning_rate=LinearDecay(8.3e-4),
            ent_coef=1e-5,
        ),
    },
}


def zoo_settings(algorithm: str, env_id: str) -> ZooSettings:
    """The Zoo's settings of "dqn", "ppo" or "a2c" for a task, or its defaults where it has none."""
    if algorithm not in TUNED:
        raise ValueError(f"Unknown baseline {algorithm!r}: choose from {', '.join(TUNED)}.")
    return TUNED[algorithm].get(env_id, ZooSettings())


def zoo_model(
    algorithm: str, env_id: str, seed: int | None = None, env_kwargs: dict[str, Any] | None = None
) -> "BaseAlgorithm":
    """An untrained stock SB3 model on raw observations, set up as the Zoo would.

    Train it for `zoo_settings(...).total_timesteps`, since its schedules span that run.
    """
    import stable_baselines3
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    settings = zoo_settings(algorithm, env_id)
    env = make_vec_env(lambda: gym.make(env_id, **(env_kwargs or {})), settings.n_envs, seed)
    if settings.normalize:
        env = VecNormalize(env, gamma=settings.arguments.get("gamma", 0.99))
    model_class: type[BaseAlgorithm] = getattr(stable_baselines3, algorithm.upper())
    return model_class("MlpPolicy", env, seed=seed, device="cpu", **deepcopy(settings.arguments))
