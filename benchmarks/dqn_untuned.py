"""What `gym-features train TASK --agent dqn` earns with no other flag, on seeds from 0.

    python benchmarks/dqn_untuned.py [TASK ...] [--seeds 10] [--defaults]

`--defaults` passes over a task's tuned settings. LunarLander needs gymnasium[box2d].
"""

import argparse
import time

import numpy as np
import torch
from harness import duration, show

import gym_features as gf

EPISODES = {"Taxi-v4": 1000, "CliffWalking-v1": 1, "Acrobot-v1": 100, "LunarLander-v3": 30}


def run(task, seed, tuned):
    began = time.process_time()
    model = gf.train(task, "dqn", seed=seed, tuned=tuned)
    seconds = time.process_time() - began
    result = gf.evaluate(model, task, EPISODES.get(task, 100), 10_000 + 1000 * seed, max_steps=1000)
    return model.num_timesteps, seconds, result.mean


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(EPISODES))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--defaults", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for task in options.tasks:
        runs = [run(task, seed, not options.defaults) for seed in range(options.seeds)]
        steps, seconds, returns = np.transpose(runs)
        row = f"{steps[0]:,.0f}", duration(np.median(seconds)), f"{returns.mean():.2f}"
        show(task, ("Steps", "Time", "Mean return", "By seed"), [(*row, returns.round(1).tolist())])
