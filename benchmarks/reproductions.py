"""How long each textbook reproduction takes as a command, with its kernels already compiled.

Run it with: python benchmarks/reproductions.py [NAME ...]
"""

import resource
import subprocess
import sys
import tempfile
import time

from harness import show

from gym_features.experiments.reproductions import REPRODUCTIONS

NEED_TORCH = ("dqn", "imitation")


def run(name, *options):
    """The command's wall time, and its CPU time with that of its workers."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "gym_features", "reproduce", name, "--out", folder]
        began, used = time.perf_counter(), _cpu_of_children()
        subprocess.run([*command, *options], check=True, capture_output=True)
        return time.perf_counter() - began, _cpu_of_children() - used


def _cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main():
    textbook = [name for name, entry in REPRODUCTIONS.items() if entry.module not in NEED_TORCH]
    rows = []
    for name in sys.argv[1:] or textbook:
        run(name, "--runs", "1")
        rows.append((name, *(f"{taken:.1f}" for taken in run(name))))
    show("gym-features reproduce NAME", ("", "Wall seconds", "CPU seconds"), rows)


if __name__ == "__main__":
    main()
