"""What `gym-features compare` costs beside the learning itself. Linux or macOS.

python benchmarks/comparison.py cost     a study of 3,000 short runs, against loops written by hand
python benchmarks/comparison.py speed    the same, and on two cores (needs a quiet machine)
python benchmarks/comparison.py scale    10,000 runs: memory, resuming and the report
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from harness import duration, show

RATES = [round(0.1 * n, 1) for n in range(1, 11)]
DECAYS = [round(0.1 * n, 1) for n in range(10)]
# The same runs as the study's, the winner's second turn included, written as loops by hand.
BARE = f"""
import itertools, sys, time
import gymnasium as gym
import gym_features as gf
env = gf.TileCoding(gym.make("MountainCar-v0"), tilings=8, tiles=8)
gf.agents.Sarsa(env).learn(1)
learning = 0
for rate, decay in [*itertools.product({RATES}, {DECAYS}), (1.0, 0.9)]:
    for seed in range(int(sys.argv[1])):
        agent = gf.agents.Sarsa(env, rate, trace_decay=decay, seed=seed)
        began = time.process_time()
        agent.learn(episodes=50).episode_returns.mean()
        learning += time.process_time() - began
print(learning)
"""
STUDY = f"""
envs = ["MountainCar-v0"]
measure = "online"
training_episodes = 50
tuned = false
[agents.sarsa]
coder = "tiles"
tilings = 8
tiles = 8
learning_rate = {RATES}
trace_decay = {DECAYS}
"""
# The coordinator prints its own peak memory, which leaves out the workers'.
MEASURED = """
import atexit, resource, sys
from gym_features.cli import main
unit = 1 if sys.platform == "darwin" else 1024
atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit))
main()
"""
SWEEP = 'envs = ["MountainCar-v0"]\nseeds = {seeds}\nsteps = {steps}\n[agents.sarsa]\n'
SWEEP += "tilings = 8\ntiles = 8\n"
GRID = "learning_rate = {rates}\ntrace_decay = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]\n"


class Usage(NamedTuple):
    wall: float
    cpu: float
    printed: float


def python(script, *arguments):
    def cpu():
        return os.times().children_user + os.times().children_system

    began = time.perf_counter(), cpu()
    command = [sys.executable, "-c", script, *map(str, arguments)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return Usage(time.perf_counter() - began[0], cpu() - began[1], float(output.split()[-1]))


def compare(folder, name, text, workers):
    (file := folder / f"{name}.toml").write_text(text)
    return python(MEASURED, "compare", file, "--out", folder / name, "--workers", workers)


def cost(folder, runs, cores=1):
    seeds = runs // 100
    text = f"seeds = {seeds}{STUDY}"
    python(BARE, 1)  # fills the kernel cache
    bare, one = python(BARE, seeds), compare(folder, "one", text, 1)
    extra = (
        f"{one.cpu / bare.cpu - 1:+.0%} on the script, {one.cpu / bare.printed - 1:+.0%} on `learn`"
    )
    rows = [
        ("the `learn` calls alone", duration(bare.printed), "", ""),
        ("a script that only learns", duration(bare.cpu), duration(bare.wall), ""),
        ("compare, 1 worker", duration(one.cpu), duration(one.wall), extra),
    ]
    if cores > 1:
        two = compare(folder, "two", text, cores)
        gain = f"{one.wall / two.wall:.2f}x 1 worker"
        rows.append((f"compare, {cores} workers", duration(two.cpu), duration(two.wall), gain))
    show(f"{runs:,} runs of 50 SARSA episodes on MountainCar", ("", "CPU", "Wall", ""), rows)


def speed(folder, runs):
    cost(folder, runs, cores=2)


def scale(folder, runs):
    grid = GRID.format(rates=[round(0.05 * n, 2) for n in range(1, 12)])
    rows = []
    for count in (runs // 3, 10 * runs // 3):
        # 99 settings and the winner's second turn.
        text = SWEEP.format(seeds=count // 100, steps=1000) + grid
        first = compare(folder, f"runs-{count}", text, 2)
        stored = set(folder.glob("*/store/*/*"))
        again = compare(folder, f"runs-{count}", text, 2)
        assert set(folder.glob("*/store/*/*")) == stored, "Resuming made runs again."
        report = python(MEASURED, "report", folder / f"runs-{count}")
        size = (folder / f"runs-{count}" / "report.html").stat().st_size
        times = (duration(again.cpu), duration(report.cpu))
        rows.append((f"{count:,}", f"{first.printed / 1e6:.0f} MB", *times, f"{size / 1e3:.0f} kB"))
    headings = ("Runs", "Coordinator's peak", "Resuming, CPU", "Report alone, CPU", "report.html")
    show("A grid of 99 settings", headings, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["cost", "speed", "scale"])
    parser.add_argument("--runs", type=int, default=3000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"cost": cost, "speed": speed, "scale": scale}[options.part](Path(scratch), options.runs)
