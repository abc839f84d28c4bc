"""What `gym-features compare` costs beside the learning itself. Linux or macOS.

python benchmarks/comparison.py speed    1,000 runs, on one core and on two (needs a quiet machine)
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

BARE = """
import sys, time
from gym_features.experiments.recipes import recipe_for
coding, learning = {"tilings": 8, "tiles": 8}, 0
recipe = recipe_for("MountainCar-v0", "sarsa", steps=100_000, settings=coding)
recipe.make_agent(0).learn(1)
for seed in range(int(sys.argv[1])):
    agent = recipe.make_agent(seed)
    began = time.process_time()
    agent.learn(recipe.steps)
    learning += time.process_time() - began
print(learning)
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


def speed(folder, runs):
    compare(folder, "warm-up", SWEEP.format(seeds=2, steps=1000), 1)
    text = SWEEP.format(seeds=runs, steps=100_000)
    bare = python(BARE, runs)
    one, two = compare(folder, "one", text, 1), compare(folder, "two", text, 2)
    rows = [
        ("the `learn` calls alone", duration(bare.printed), "", ""),
        ("a script that only learns", duration(bare.cpu), duration(bare.wall), ""),
        (
            "compare, 1 worker",
            duration(one.cpu),
            duration(one.wall),
            f"{one.cpu / bare.cpu - 1:+.0%} on the script, "
            f"{one.cpu / bare.printed - 1:+.0%} on `learn` alone",
        ),
        (
            "compare, 2 workers",
            duration(two.cpu),
            duration(two.wall),
            f"{one.wall / two.wall:.2f}x 1 worker",
        ),
    ]
    show(f"{runs:,} runs of 100,000 SARSA steps on MountainCar", ("", "CPU", "Wall", ""), rows)


def scale(folder, runs):
    grid = GRID.format(rates=[round(0.05 * n, 2) for n in range(1, 12)])
    rows = []
    for count in (runs, 10 * runs):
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
    parser.add_argument("part", choices=["speed", "scale"])
    parser.add_argument("--runs", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"speed": speed, "scale": scale}[options.part](Path(scratch), options.runs)
