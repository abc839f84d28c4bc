"""What DQN earns with no flags, and what stock SB3's DQN earns with the manual's settings.

    python benchmarks/dqn_untuned.py [TASK ...] [--seeds 10] [--steps 100000]

Gymnasium's tasks get `DQN(env=env).learn(steps)`. The engineering tasks get SB3's own DQN on tiles,
for 20,000 steps. LunarLander needs gymnasium[box2d].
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
from gym_features.agents import DQN, CodedPolicy

# With the episodes that judge a run.
OURS = {"Taxi-v4": 1000, "CliffWalking-v1": 1, "Acrobot-v1": 100, "LunarLander-v3": 30}
STOCK = {"Inventory-v0": 20, "Battery-v0": 20, "Tank-v0": 20}


def stock_model(task, seed):
    """The first sample of docs/sb3.md."""

    def make():
        return gf.TileCoding(gf.DiscreteActions(gym.make(task), levels=5))

    envs = VecNormalize(make_vec_env(make), norm_obs=False, gamma=0.95)
    model = sb3.DQN(
        CodedPolicy,
        envs,
        learning_rate=lambda remaining: 0.003 * remaining,
        gamma=0.95,
        batch_size=128,
        target_update_interval=100,
        exploration_fraction=0.5,
        seed=seed,
    )
    return model.learn(20_000), make()


def final_return(task, seed, steps):
    if task in STOCK:
        model, env = stock_model(task, seed)
    else:
        model, env = DQN(env=gym.make(task), seed=seed).learn(steps), gym.make(task)
    return gf.evaluate(model, env, (OURS | STOCK)[task], 10_000 + 1000 * seed, max_steps=1000).mean


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=[*OURS, *STOCK])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--steps", type=int, default=DQN.usual_settings["steps"])
    options = parser.parse_args()
    torch.set_num_threads(1)
    for task in options.tasks:
        returns = [final_return(task, seed, options.steps) for seed in range(options.seeds)]
        show(task, ("Mean", "By seed"), [(f"{np.mean(returns):.1f}", np.round(returns, 1))])
