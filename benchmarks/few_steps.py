"""What `train` learns in few steps, by one set of rules: tuned settings are off.

    python benchmarks/few_steps.py [targets | held-out | log | TASK ...] [--seeds 10]

LunarLander needs gymnasium[box2d], and the pendulums on carts and Hopper gymnasium[mujoco].
`--peers PYTHON` also times the peers, in an environment that has sbx-rl.
"""

import argparse
import subprocess
import time
from pathlib import Path

import engineering_tasks
import gymnasium as gym
import held_out_tasks
import numpy as np

import gym_features as gf
from gym_features.agents import ReplayQ

TARGETS = {
    "Pendulum-v1": 3000,
    "MountainCar-v0": 8000,
    "Acrobot-v1": 10_000,
    "CartPole-v1": 5000,
    "InvertedPendulum-v5": 10_000,
    "Inventory-v0": 10_000,
    "Battery-v0": 10_000,
    "Tank-v0": 20_000,
    "LunarLander-v3": 50_000,
    "InvertedDoublePendulum-v5": 30_000,
    "Hopper-v5": 100_000,
}
HELD_OUT = {f"{task.__name__}-v0": 10_000 for task in held_out_tasks.TASKS}
WITH_PEERS = ("LunarLander-v3", "Hopper-v5")
EVALUATION_SEED = 10_000


def score(policy, task, seed):
    """The mean return of as many episodes as would fill 20,000 steps, from 20 to 100."""
    episodes = int(np.clip(20_000 // gym.spec(task).max_episode_steps, 20, 100))
    return gf.evaluate(policy, gym.make(task), episodes, EVALUATION_SEED + seed).mean


def trained(task, steps, seed):
    return gf.train(task, steps=steps, seed=seed, tuned=False)


def fitted(task, steps, seed):
    """From a log alone, of the scripted rule with a random order four times in ten."""
    env, rng, log = gym.make(task), np.random.default_rng(seed), []
    observation, _ = env.reset(seed=seed)
    for _ in range(steps):
        is_random = rng.random() < 0.4
        action = (
            rng.integers(11) if is_random else engineering_tasks.Inventory.scripted(observation)
        )
        after, reward, terminated, truncated, _ = env.step(action)
        log.append((observation, action, reward, after, terminated))
        observation = env.reset()[0] if truncated else after
    columns = list(map(np.array, zip(*log, strict=True)))
    if seed == 0 and steps > 1000:
        print(f"The log earns {200 * columns[2].mean():.0f} an episode.")
    return ReplayQ(env, seed=seed).fit(*columns)


def report(task, steps, seeds, learn, peer_python):
    learn(task, 300, 0)  # so that no time goes to compiling or importing
    returns, seconds = [], []
    for seed in seeds:
        began = time.process_time()
        agent = learn(task, steps, seed)
        seconds.append(time.process_time() - began)
        returns.append(score(agent, task, seed))
    env = gym.make(task)
    env.action_space.seed(0)
    cells = [task, f"{steps:,}", f"{np.mean(returns):.4g}", f"{min(returns):.4g}"]
    cells.append(f"{score(lambda _: env.action_space.sample(), task, 0):.4g}")
    scripted = getattr(env.unwrapped, "scripted", None)
    cells.append(f"{np.mean([score(scripted, task, s) for s in seeds]):.4g}" if scripted else "")
    cells.append(f"{np.median(seconds):.2f} s")
    if peer_python and task in WITH_PEERS:
        command = [peer_python, Path(__file__).with_name("peer_few_steps.py"), task]
        cells.append(subprocess.check_output(command, text=True).splitlines()[-1])
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["targets", "log", "held-out"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--steps", type=int, help="the budget of each TASK")
    parser.add_argument("--peers", metavar="PYTHON")
    options = parser.parse_args()
    groups = {"targets": TARGETS, "held-out": HELD_OUT, "log": {"Inventory-v0": 10_000}}
    print("| Task | Steps | Mean return | Worst seed | Random | Scripted | Time |")
    for name in options.tasks:
        tasks = groups.get(name) or {name: options.steps or (TARGETS | HELD_OUT).get(name, 100_000)}
        for task, steps in tasks.items():
            learn = fitted if name == "log" else trained
            report(task, steps, range(options.seeds), learn, options.peers)


if __name__ == "__main__":
    main()
