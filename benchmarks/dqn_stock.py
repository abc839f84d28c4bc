"""SB3's own DQN on our tiles in the engineering tasks, with the settings that lead docs/sb3.md.

    python benchmarks/dqn_stock.py [TASK ...] [--seeds 3] [--defaults]

`--defaults` leaves SB3's settings as they are.
"""

import argparse

import engineering_tasks  # noqa: F401
import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from harness import show
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import gym_features as gf
from gym_features.agents import CodedPolicy

STEPS, EPISODES = 20_000, 20
SETTINGS = {
    "learning_rate": lambda remaining: 0.003 * remaining,
    "gamma": 0.95,
    "batch_size": 128,
    "target_update_interval": 100,
    "exploration_fraction": 0.5,
}


def final_return(task, seed, defaults):
    def make():
        return gf.TileCoding(gf.DiscreteActions(gym.make(task), levels=5))

    envs = make() if defaults else VecNormalize(make_vec_env(make), norm_obs=False, gamma=0.95)
    model = sb3.DQN(CodedPolicy, envs, seed=seed, **({} if defaults else SETTINGS)).learn(STEPS)
    return gf.evaluate(model, make(), EPISODES, 10_000 + 1000 * seed).mean


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["Inventory-v0", "Battery-v0", "Tank-v0"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--defaults", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for task in options.tasks:
        returns = [final_return(task, seed, options.defaults) for seed in range(options.seeds)]
        row = f"{np.mean(returns):.1f}", np.round(returns, 1).tolist()
        show(task, ("Mean return", "By seed"), [row])
