"""Timing and printing for the benchmarks. Times are CPU seconds of this process."""

import resource
import subprocess
import time

import gymnasium as gym
from rich.console import Console
from rich.table import Table


def seconds(work, repeats=3):
    """The CPU time of `work()`: the least of some repeats, after one run to warm up."""
    return min(timed(work) for _ in range(repeats + 1))


def per_call(work, budget=0.1):
    """The CPU time of one quick call, from batches that take about `budget` seconds each."""
    work()
    calls = 1
    while (taken := timed(lambda: _repeat(work, calls))) < budget / 10:  # noqa: B023
        calls *= 4
    calls = max(int(calls * budget / taken), 1)
    return seconds(lambda: _repeat(work, calls), repeats=2) / calls


def children_seconds(command, **options):
    """The CPU time of a command."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, capture_output=True, **options)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def bare_step(steps=20_000):
    """The CPU time of MountainCar's own step."""

    def play():
        env = gym.make("MountainCar-v0")
        env.reset(seed=0)
        for step in range(steps):
            if any(env.step(step % 3)[2:4]):
                env.reset()

    return seconds(play, 5) / steps


def duration(seconds):
    """Seconds as text, in a fitting unit."""
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def show(title, headings, rows):
    table = Table(*headings, title=title, box=None)
    for row in rows:
        table.add_row(*map(str, row))
    Console(width=140, markup=False).print(table)


def timed(work, *arguments):
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def _repeat(work, calls):
    for _ in range(calls):
        work()
