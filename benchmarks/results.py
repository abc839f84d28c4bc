"""What `train` reaches with no flags, on seeds that it was not tuned on.

    python benchmarks/results.py [ENV ...] [--seeds 10] [--steps N] [--no-tuned] [--zoo]

--zoo also times one full run of the RL Zoo's DQN on each task that it is tuned for (minutes each).
"""

import argparse
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from harness import duration, show

import gym_features as gf
from gym_features.agents.playing.policies import RandomPolicy
from gym_features.experiments.recipes import recipe_for
from gym_features.experiments.statistics import estimate

TASKS = [
    "MountainCar-v0",
    "CartPole-v1",
    "Acrobot-v1",
    "FrozenLake-v1",
    "Taxi-v4",
    "CliffWalking-v1",
]


def is_optimal(agent, env):
    states = np.arange(env.observation_space.n)
    reached = gf.policy_values(env, agent.predict(states, deterministic=True)[0], agent.gamma)
    shortfall = (
        gf.optimal_values(env, agent.gamma) - reached
    ) @ env.unwrapped.initial_state_distrib
    return shortfall < 1e-9


def zoo_seconds(task):
    import torch

    from gym_features.experiments.zoo import zoo_model, zoo_settings

    torch.set_num_threads(1)
    model, began = zoo_model("dqn", task, 0), time.process_time()
    model.learn(zoo_settings("dqn", task).total_timesteps)
    return time.process_time() - began


def measure(task, seeds, episodes, steps, tuned, zoo):
    gf.train(task, recipe_for(task, steps=steps, tuned=tuned).agent, steps=1000)  # compiles
    env = gym.make(task)
    tabled = hasattr(env.unwrapped, "P")
    returns, times, optimal = [], [], 0
    for seed in range(seeds):
        began = time.process_time()
        agent = gf.train(task, steps=steps, seed=seed, tuned=tuned)
        times.append(time.process_time() - began)
        returns.append(gf.evaluate(agent, env, episodes, seed=10_000 + seed).mean)
        optimal += tabled and is_optimal(agent, env)
    ours = float(np.mean(times))
    ratio = f"{zoo_seconds(task) / ours:.1f}x" if zoo and not tabled else ""
    verdict = f"{optimal} of {seeds}" if tabled else ""
    chance = gf.evaluate(RandomPolicy(env, seed=0), env, episodes).mean
    return (
        task,
        estimate(returns),
        f"{chance:.3g}",
        f"{min(returns):.4g}",
        verdict,
        duration(ours),
        ratio,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--no-tuned", dest="tuned", action="store_false")
    parser.add_argument("--zoo", action="store_true")
    options = parser.parse_args()
    sys.path.append(str(Path(__file__).parents[1] / "examples"))  # for greenhouse:Greenhouse-v0
    tasks = vars(options).pop("tasks")
    rows = [measure(task, **vars(options)) for task in tasks]
    headings = (
        "Task",
        "Mean return",
        "Random",
        "Worst seed",
        "Optimal",
        "CPU time",
        "Zoo DQN / ours",
    )
    show("train, with no flags", headings, rows)
