"""Coding and TD learning beside their peers, on one core.

    pip install pyfixedreps-andnp tqdm && pip install --no-deps bettermdptools
    python benchmarks/core.py [--jax-python PYTHON]

gymnax pins an older Gymnasium, so it lives in another environment: name that one's interpreter.
"""

import argparse
import contextlib
import io
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
from bettermdptools.algorithms.rl import RL
from harness import bare_step, children_seconds, duration, per_call, seconds, show
from PyFixedReps import TileCoder, TileCoderConfig

import gym_features as gf
from gym_features.agents import EpsilonGreedy, QLearning, Sarsa

LOW, HIGH = [-1.2, -0.07], [0.6, 0.07]
SARSA = {"learning_rate": 0.3, "gamma": 1, "exploration": EpsilonGreedy(0.05), "seed": 0}
GYM_STEPS, COMPILED_STEPS = 20_000, 5_000_000


def peer_coder():
    ranges = list(zip(LOW, HIGH, strict=True))
    return TileCoder(TileCoderConfig(tiles=8, tilings=8, dims=2, input_ranges=ranges))


def peer_sarsa():
    """One-step SARSA as a user of PyFixedReps and NumPy would write it."""
    env, coder, rng = gym.make("MountainCar-v0"), peer_coder(), np.random.default_rng(0)
    weights = np.zeros((3, coder.features()))

    def choose(observation):
        active = coder.get_indices(observation)
        values = weights[:, active].sum(axis=1)
        action = rng.integers(3) if rng.random() < 0.05 else values.argmax()
        return active, int(action), values[action]

    active, action, _ = choose(env.reset(seed=0)[0])
    for _ in range(GYM_STEPS):
        observation, reward, terminated, truncated, _ = env.step(action)
        next_active, next_action, next_value = choose(observation)
        error = reward + (0 if terminated else next_value) - weights[action, active].sum()
        weights[action, active] += 0.3 / 8 * error
        active, action = next_active, next_action
        if terminated or truncated:
            active, action, _ = choose(env.reset()[0])


def sarsa(steps, compiled, trace_decay=0):
    agent = Sarsa(gf.TileCoding(gym.make("MountainCar-v0")), trace_decay=trace_decay, **SARSA)
    agent.learn(steps, compiled=compiled)


def bettermdptools_step():
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("Taxi-v4"), 10_000)
    began = time.process_time()
    with contextlib.redirect_stderr(io.StringIO()):
        RL(env).q_learning(n_episodes=1000, seed=0)
    return (time.process_time() - began) / sum(env.length_queue)


def start_up(program):
    return min(children_seconds([sys.executable, "-c", program]) for _ in range(5))


def extra_memory(steps):
    """The peak bytes beyond the weights, with a million features and traces."""
    env = gf.TileCoding(gym.make("MountainCar-v0"), hash_size=2**20)
    Sarsa(env).learn(10)
    tracemalloc.start()
    agent = Sarsa(env, seed=0).learn(steps)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - agent.weights.nbytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jax-python")
    jax_python = parser.parse_args().jax_python
    rows = []

    def compare(work, ours, peer, theirs):
        rows.append((work, duration(ours), peer, duration(theirs), f"{theirs / ours:.3g}x"))

    points = np.random.default_rng(0).uniform(LOW, HIGH, (10_000, 2))
    ours, theirs, point = gf.coders.TileCoder(LOW, HIGH), peer_coder(), points[0]
    peer_encode = per_call(lambda: theirs.get_indices(point))
    compare("encode one", per_call(lambda: ours.encode(point)), "PyFixedReps", peer_encode)
    batch = per_call(lambda: ours.encode(points)) / len(points)
    compare("encode a batch, each", batch, "PyFixedReps", peer_encode)

    bare, loop = bare_step(), seconds(peer_sarsa, 5) / GYM_STEPS
    for decay in (0, 0.9):
        step = seconds(lambda d=decay: sarsa(GYM_STEPS, False, d), 5) / GYM_STEPS
        compare(f"Sarsa({decay}), Gym path", step, "bare env.step", bare)
        compare(f"Sarsa({decay}), Gym path", step, "PyFixedReps loop", loop)
    step = seconds(lambda: sarsa(COMPILED_STEPS, True)) / COMPILED_STEPS
    compare("Sarsa(0), compiled", step, "PyFixedReps loop", loop)
    if jax_python:
        script = Path(__file__).with_name("peer_gymnax.py")
        best, seeds = subprocess.check_output([jax_python, script], text=True).split()
        compare("Sarsa(0), compiled", step, f"JAX scan, {seeds} seeds", float(best))
    taxi = gym.make("Taxi-v4")
    step = seconds(lambda: QLearning(taxi, seed=0).learn(COMPILED_STEPS)) / COMPILED_STEPS
    compare("QLearning on Taxi, compiled", step, "bettermdptools", bettermdptools_step())

    first_step = (
        "import gymnasium as gym, gym_features as gf; "
        "env = gf.TileCoding(gym.make('MountainCar-v0')); env.reset(); env.step(0)"
    )
    imports = start_up("import gymnasium, numba")
    compare("import and a first step", start_up(first_step), "import gymnasium, numba", imports)
    show("CPU time", ("Work", "Ours", "Peer", "Theirs", "Theirs / ours"), rows)
    memory = [(f"{steps:,}", f"{extra_memory(steps) / 1e3:.0f} kB") for steps in (10**5, 10**6)]
    show("Peak memory beyond 25 MB of weights", ("Steps", "Memory"), memory)


if __name__ == "__main__":
    main()
