"""CPU time until the greedy policy is good enough: our agents beside the fastest peers.

    python benchmarks/race.py [TASK ...] [--seeds 5] [--rejax PYTHON] [--peers PYTHON]

`--rejax` names an interpreter that has rejax and gymnax==0.0.9, and `--peers` one that has sbx-rl
and rltools, with a BLAS library to link to. Each agent has its tuned settings and budget, and is
stopped when 20 episodes first meet the threshold. Compiling and judging are off the clock.
"""

import argparse
import json
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
from harness import duration, show
from racing import EPISODES, THRESHOLDS, Referee

import gym_features as gf
from gym_features.experiments.recipes import recipe_for

OURS = ("sarsa", "replay-q", "dqn")
# rejax steps gymnax's compiled copy of a task, and the others step Gymnasium's.
PEERS = {
    "CartPole-v1": ("rejax PPO", "SBX PPO"),
    "Acrobot-v1": ("rejax PPO", "SBX PPO"),
    "MountainCar-v0": ("rejax PQN", "SBX PPO"),
    "Pendulum-v1": ("rejax SAC", "rejax PPO", "rltools SAC"),
}


def our_run(name, task, seed, compiled):
    recipe, arena = recipe_for(task, name), gym.make(task)
    agent = recipe.make_agent(seed)

    def goes_on(*_):
        return referee.goes_on(
            agent.num_timesteps, lambda: gf.evaluate(agent, arena, EPISODES, 10_000).mean
        )

    options = {} if name == "dqn" else {"callback_interval": 250, "compiled": compiled}
    referee = Referee(task)
    agent.learn(recipe.steps, callback=goes_on, **options)
    return referee.result


def row(name, step, runs):
    steps, seconds = np.median(runs, axis=0)
    reached = f"{np.isfinite(runs)[:, 0].sum()} of {len(runs)}"
    return name, step, reached, f"{steps:,.0f}", duration(seconds)


def race(task, options):
    for name in options.agents:
        for compiled in (False,) if name == "dqn" else (True, False):
            runs = [our_run(name, task, seed, compiled) for seed in (0, *range(options.seeds))]
            yield row(name, "compiled" if compiled else "Gymnasium", runs[1:])
    for peer in PEERS[task]:
        if python := options.rejax if "rejax" in peer else options.peers:
            script = Path(__file__).with_name("peer_race.py")
            lines = subprocess.check_output([python, script, peer, task, str(options.seeds)])
            runs = json.loads(lines.splitlines()[-1])
            yield row(peer, "compiled" if "rejax" in peer else "Gymnasium", runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(THRESHOLDS))
    parser.add_argument("--agents", nargs="*", default=OURS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rejax", metavar="PYTHON")
    parser.add_argument("--peers", metavar="PYTHON")
    options = parser.parse_args()
    for task in options.tasks:
        headings = "", "Its step", "Reached", "Median steps", "Median time"
        show(f"{task} to {THRESHOLDS[task]}", headings, race(task, options))
