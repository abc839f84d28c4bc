"""This checkout beside another release: the same calls in both, and the first run's compiling.

    git worktree add /tmp/old COMMIT
    python benchmarks/releases.py /tmp/old [WORD ...]

Words choose the rows that hold them. The two take turns, so that a busy machine slows both alike.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from harness import children_seconds, duration, show

COMPILED, GYM, CALLS = 500_000, 4000, 5000
TRAIN = "-m gym_features train {} --out run --overwrite"


def works():
    """By name: a function that sets a work up, and gives it and the number of its items."""
    import gym_features as gf
    from gym_features.agents import DynaQ, EpsilonGreedy, QLearning, Sarsa

    def sarsa(env=None, **settings):
        env = env or gf.TileCoding(gym.make("MountainCar-v0"))
        return Sarsa(env, 0.3, 1, exploration=EpsilonGreedy(0.05), seed=0, **settings)

    def learning(agent, steps, **options):
        return lambda: agent.learn(steps, **options), steps

    def calling(call):
        agent = sarsa().learn(10_000)
        codes = list(agent.coder.encode(np.random.default_rng(0).normal(0, 0.03, (CALLS + 1, 2))))
        return lambda: [call(agent, *pair) for pair in itertools.pairwise(codes)], CALLS

    def evaluating(episodes, compiled):
        agent, env = sarsa().learn(100_000), gym.make("MountainCar-v0")

        def work():
            return gf.evaluate(agent, env, episodes, seed=0, compiled=compiled)

        return work, work().lengths.sum()

    def in_table(kind, env_id, steps, **options):
        env = gym.make(env_id)
        kind(env).learn(1, **options)  # which reads the environment's table, once
        return learning(kind(env, seed=0), steps, **options)

    def saving():
        agent = sarsa().learn(COMPILED)

        def work():
            with tempfile.TemporaryDirectory() as folder:
                agent.save(Path(folder, "agent.npz"))

        return work, 1

    def constructing(env):
        return lambda: [sarsa(env).learn(100) for _ in range(20)], 20

    def ponds():
        return gf.vector.TileCoding(gym.make_vec("gym_features/Pond-v0", 256))

    maze, taxi = "gym_features/DynaMaze-v0", "Taxi-v4"
    return {
        "Sarsa(0), compiled": lambda: learning(sarsa(trace_decay=0), 2 * COMPILED),
        "Sarsa(0.9), compiled": lambda: learning(sarsa(), COMPILED),
        "QLearning, Taxi, compiled": lambda: in_table(QLearning, taxi, 4 * COMPILED),
        "DynaQ, maze, compiled": lambda: in_table(DynaQ, maze, COMPILED),
        "Sarsa(0.9), Gym path": lambda: learning(sarsa(), GYM, compiled=False),
        "QLearning, maze, Gym path": lambda: in_table(QLearning, maze, 4 * GYM, compiled=False),
        "DynaQ, maze, Gym path": lambda: in_table(DynaQ, maze, 4 * GYM, compiled=False),
        "Sarsa(0.9), vector of 256": lambda: learning(Sarsa(ponds(), seed=0), 102_400),
        "predict": lambda: calling(lambda agent, code, _: agent.predict(code)),
        "q_values": lambda: calling(lambda agent, code, _: agent.q_values(code)),
        "update": lambda: calling(lambda agent, code, later: agent.update(code, 0, -1.0, later)),
        "evaluate, compiled": lambda: evaluating(2000, True),
        "evaluate, Gym path": lambda: evaluating(20, False),
        "save": saving,
        "a new agent and 100 steps": lambda: constructing(sarsa().env),
    }


def serve():
    """Say what the works are, and then time each that is named on standard input."""
    known = works()
    print(*known, sep=";", flush=True)
    for name in sys.stdin:
        work, items = known[name.strip()]()
        began = time.process_time()
        work()
        print((time.process_time() - began) / items, flush=True)


def variables(checkout, **more):
    return os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"} | more


def call_times(checkouts, words, rounds):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = sys.executable, __file__, "--serve"
    old, new = (subprocess.Popen(command, env=variables(each), **pipes) for each in checkouts)

    def ask(server, name):
        print(name, file=server.stdin, flush=True)
        return float(server.stdout.readline())

    with old, new:
        names, _ = (each.stdout.readline().strip().split(";") for each in (old, new))
        for name in filter(lambda name: any(word in name for word in words), names):
            times = [(ask(old, name), ask(new, name)) for _ in range(rounds + 1)]
            yield name, *np.min(times, axis=0)


def compiling_time(checkout, task):
    """How much longer `train` takes with an empty cache than with a full one."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *TRAIN.format(task).split()]
        env = variables(checkout, NUMBA_CACHE_DIR=folder)
        cold, warm = (children_seconds(command, cwd=folder, env=env) for _ in range(2))
    return cold - warm


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    checkouts = options.other.resolve(), Path(__file__).resolve().parents[1]
    rows = list(call_times(checkouts, options.words, options.rounds))
    for task in ("MountainCar-v0", "Taxi-v4"):
        if any(word in (name := f"first train: {task}") for word in options.words):
            turns = range(1 + options.rounds // 9)
            times = [[compiling_time(each, task) for each in checkouts] for _ in turns]
            rows.append((name, *np.min(times, axis=0)))
    rows = [(name, duration(old), duration(new), f"{old / new:.2f}x") for name, old, new in rows]
    show("CPU time of a step, a call or compiling", ("Work", "Other", "This", "Speed-up"), rows)


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["--serve"] else main()
