"""How many labels DAgger needs when it asks always, and when it asks only where it is unsure.

Plain DAgger goes on until its mean return over the seeds is within 5% of the expert's. Both kinds
then get at most a third of those labels. Needs Box2D, and takes about three minutes.
Usage: python benchmarks/imitation_labels.py [--tasks LunarLander-v3 ...] [--seeds 0 10]
"""

import argparse
from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic
from harness import show

import gym_features as gf
from gym_features.agents import DAgger, record_demonstrations

TASKS = "gym_features/LaneKeeping-v0", "LunarLander-v3", "LunarLanderContinuous-v3"
TEST_EPISODES, TEST_SEED, MOST_STEPS = 30, 10**6, 100_000


def new_agent(task, seed, **settings):
    env = gym.make(task)
    expert = partial(heuristic, env.unwrapped) if "Lander" in task else None
    return DAgger(env, expert, seed=seed, **settings)


def judged(task, agents):
    """Each agent's mean return, on episodes that depend only on its seed."""
    return [
        gf.evaluate(agent, gym.make(task), TEST_EPISODES, TEST_SEED + 1000 * agent.seed).mean
        for agent in agents
    ]


def experts_return(agent):
    seed = TEST_SEED + 1000 * agent.seed
    shown = record_demonstrations(agent.env, agent.expert, episodes=TEST_EPISODES, seed=seed)
    return shown.episode_returns.mean()


def summary(returns):
    return f"{np.mean(returns):.1f} ± {np.std(returns, ddof=1) / np.sqrt(len(returns)):.1f}"


def row(task, seeds):
    plain = [new_agent(task, seed) for seed in seeds]
    expert, curve = [experts_return(agent) for agent in plain], {}
    goal = np.mean(expert) - 0.05 * abs(np.mean(expert))
    while not curve or np.mean(curve[max(curve)]) < goal:
        for agent in plain:
            agent.learn(MOST_STEPS, callback=lambda _: False)  # one round
        labels = plain[0].n_labels
        curve[labels] = judged(task, plain)
        print(task, f"always, {labels} labels:", summary(curve[labels]), flush=True)
    cells = [task, summary(expert), labels, summary(curve[labels]), labels // 3]
    for ask in ("always", "unsure"):
        settings = {"ask": ask, "label_budget": labels // 3}
        agents = [new_agent(task, seed, **settings).learn(MOST_STEPS) for seed in seeds]
        cells.append(summary(judged(task, agents)))
    return *cells, f"{np.mean([agent.num_timesteps for agent in agents]):.0f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 10), help="first, and after last")
    given = parser.parse_args()
    headings = "Task", "Expert", "Labels", "always", "A third", "always", "unsure", "its steps"
    table = [row(task, range(*given.seeds)) for task in given.tasks]
    show("Mean return, with its standard error over seeds", headings, table)
