"""The fastest peer on one task of few_steps.py, for the steps that it usually needs there.

It prints CPU seconds, less compiling, and the return. It needs sbx-rl.
"""

import os
import sys
import time

import gymnasium as gym
import numpy as np


def sbx_dqn(task, steps):
    from sbx import DQN

    zoo = {"learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "train_freq": 4}
    zoo |= {"learning_starts": 0, "target_update_interval": 250, "gradient_steps": 4}
    zoo |= {"exploration_fraction": 0.15, "exploration_final_eps": 0.1}
    zoo |= {"policy_kwargs": {"net_arch": [256, 256]}}
    return timed(lambda: DQN("MlpPolicy", task, seed=0, **zoo), task, steps)


def sb3_ppo(task, steps):
    from stable_baselines3 import PPO

    return timed(lambda: PPO("MlpPolicy", task, seed=0, device="cpu"), task, steps)


def timed(make, task, steps):
    make().learn(300)
    model, began = make(), time.process_time()
    model.learn(steps)
    seconds = time.process_time() - began
    return seconds, lambda seen: model.predict(seen, deterministic=True)[0], gym.make(task)


PEERS = {
    "LunarLander-v3": (sbx_dqn, 80_000),
    "Hopper-v5": (sb3_ppo, 100_000),
}


def main(task):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # JAX would take every core
    peer, steps = PEERS[task]
    seconds, policy, env = peer(task, steps)
    returns = np.zeros(20)
    for episode in range(len(returns)):
        (observation, _), ended = env.reset(seed=10_000 + episode), False
        while not ended:
            observation, reward, *ends, _ = env.step(policy(observation))
            returns[episode], ended = returns[episode] + reward, any(ends)
    print(f"{peer.__name__}: {returns.mean():.4g} after {steps:,} steps, in {seconds:.2f} s")


if __name__ == "__main__":
    main(sys.argv[1])
