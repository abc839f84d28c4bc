"""The search for misleading inputs, against a clone that never saw them, on default settings.

Needs Box2D, MuJoCo and the extra `sb3`. Hopper's expert is a PPO, which is trained for two minutes
if its file is not there. A seed of all tasks takes about a minute and a half.
Usage: python benchmarks/imitation_search.py [--tasks Hopper ...] [--seeds 0 10] [--expert FILE]
"""

import argparse
import copy
import time
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic
from harness import show

import gym_features as gf
from gym_features.agents import BehaviorCloning, record_demonstrations

QUERIES, TEST_SEED = 100, 10**6


def driving(_):
    env = gym.make("gym_features/CausalDriving-v0")
    return env, None, 1, {"episodes": 100}, 200


def mountain_car(_):
    return confounded("MountainCar-v0", lambda seen: 2 * int(seen[1] > 0), {"episodes": 20}, 50)


def lander(name, _):
    return confounded(name, partial(heuristic, gym.make(name).unwrapped), {"steps": 4000}, 30)


def pendulum(_):
    def swing_up_and_hold(seen):
        cosine, sine, speed = seen
        if cosine > 0.85:
            return [-10 * np.arctan2(sine, cosine) - 2 * speed]
        excess_energy = 0.5 * speed**2 + 15 * (cosine - 1)
        return [-0.5 * excess_energy * speed if abs(speed) > 0.01 else 2.0]

    return confounded("Pendulum-v1", swing_up_and_hold, {"episodes": 10}, 30)


def hopper(path):
    from stable_baselines3 import PPO

    if not path.exists():
        PPO("MlpPolicy", "Hopper-v5", seed=0, device="cpu").learn(100_000).save(path)
    model = PPO.load(path, device="cpu")
    return confounded(
        "Hopper-v5", lambda seen: model.predict(seen, deterministic=True)[0], {"episodes": 10}, 20
    )


def confounded(name, expert, amount, tests):
    """The environment, its expert, how many inputs are real, how much to record and to test."""
    env = gym.make(name)
    real = env.observation_space.shape[0]
    return gf.PreviousAction(env), lambda seen: expert(seen[:real]), real, amount, tests


TASKS = {
    "CausalDriving": driving,
    "MountainCar": mountain_car,
    "LunarLanderContinuous": partial(lander, "LunarLanderContinuous-v3"),
    "Hopper": hopper,
    "Pendulum": pendulum,
    "LunarLander": partial(lander, "LunarLander-v3"),
}


def one_seed(task, seed):
    """The returns of the clean, the confounded and the two searched clones; what those dropped."""
    env, expert, real, amount, tests = task
    shown = record_demonstrations(env, expert, seed=1000 * seed, **amount)
    plain = BehaviorCloning(env, expert, seed=seed).fit(shown)
    confounder = range(real, len(shown.observations[0]))
    clean = BehaviorCloning(env, drop_inputs=confounder, seed=seed).fit(shown)
    agents, dropped = [clean, plain], []
    for queries in (None, QUERIES):
        agent = copy.deepcopy(plain, {id(env): env, id(expert): expert})
        dropped.append(agent.search_mask(queries=queries).dropped)
        agents.append(agent if dropped[-1] else plain)
    tested = {
        agent: gf.evaluate(agent, env, episodes=tests, seed=TEST_SEED + 1000 * seed).mean
        for agent in dict.fromkeys(agents)
    }
    return [tested[agent] for agent in agents], dropped


def rows(name, task, seeds):
    results = []
    for seed in seeds:
        began = time.process_time()
        results.append(one_seed(task, seed))
        returns, dropped = results[-1]
        took = time.process_time() - began
        print(name, seed, np.round(returns, 1), "dropped", *dropped, f"{took:.0f} s", flush=True)
    returns = np.array([returns for returns, _ in results])
    errors = returns.std(axis=0, ddof=1) / np.sqrt(len(returns))
    means = [
        f"{mean:.1f} ± {error:.1f}" for mean, error in zip(returns.mean(0), errors, strict=True)
    ]
    real = [sum(min(found[i], default=task[2]) < task[2] for _, found in results) for i in (0, 1)]
    return name, *means, f"{real[0]}, {real[1]}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 10), help="first, and after last")
    parser.add_argument("--expert", type=Path, default=Path.home() / ".cache" / "hopper-ppo.zip")
    given = parser.parse_args()
    table = [rows(name, TASKS[name](given.expert), range(*given.seeds)) for name in given.tasks]
    headings = (
        "Task",
        "Clean",
        "Confounded",
        "By return",
        "By queries",
        "Runs that lost a real input",
    )
    show("Mean return, with its standard error over seeds", headings, table)
