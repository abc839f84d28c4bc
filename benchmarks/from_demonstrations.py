"""ReplayQ's steps to earn 200 on LunarLander, after five episodes of a middling expert.

    python benchmarks/from_demonstrations.py [--seeds 10]

Both experts are Gymnasium's scripted pilot with a fault. It needs gymnasium[box2d].
"""

import argparse

import gymnasium as gym
import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic
from harness import show

import gym_features as gf
from gym_features.agents import ReplayQ, record_demonstrations

TASK, SOLVED, BUDGET = "LunarLander-v3", 200, 80_000


def clumsy(env, seed):
    """It acts at random one time in five."""
    rng = np.random.default_rng(seed)
    return lambda seen: int(rng.integers(4)) if rng.random() < 0.2 else heuristic(env, seen)


def hasty(env, _):
    """It reads its rate of descent too low, and so lands hard."""
    return lambda seen: heuristic(env, seen * np.array([1, 1, 1, 0.7, 1, 1, 1, 1]))


def run(make_expert, seed):
    """The steps until 20 greedy episodes are solved, and the demonstrations' steps and return."""
    env, shown = gym.make(TASK), np.zeros(0)
    agent = ReplayQ(gym.make(TASK), seed=seed)
    if make_expert:
        demonstrations = record_demonstrations(env, make_expert(env, seed), episodes=5, seed=seed)
        agent.fit(demonstrations)
        shown = demonstrations.transitions().rewards

    def is_unsolved(_):
        return gf.evaluate(agent, env, 20, 10_000 + 100 * seed).mean < SOLVED

    agent.learn(BUDGET, callback=is_unsolved, callback_interval=2500)
    return agent.num_timesteps, len(shown), shown.sum() / 5


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds, rows = range(parser.parse_args().seeds), []
    for expert in (None, clumsy, hasty):
        steps, shown, returns = np.transpose([run(expert, seed) for seed in seeds])
        name = expert.__name__ if expert else "none"
        figures = returns.mean(), shown.mean(), np.median(steps), steps.mean(), steps.max()
        rows.append((name, *(f"{figure:,.0f}" for figure in figures)))
    show(TASK, ("Expert", "Its return", "Its steps", "Median steps", "Mean", "Most"), rows)
