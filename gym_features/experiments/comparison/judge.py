"""Evaluating a run as it learns, and timing the learning alone."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import event

from gym_features.experiments.comparison.plan import Judging

# The mean return of a policy over so many episodes, from a seed.
Arena = Callable[[Any, int, int], float]
# Keeps the evaluation's seeds apart from all that an agent derives from the run's seed.
_EVALUATION_STREAM = 0xE7A1


class Stopwatch(event.Listener):
    """CPU and wall-clock seconds. As a listener to Numba, it stands still during compilation."""

    def __init__(self) -> None:
        self.cpu = self.wall = 0.0
        self._pauses = 1

    def resume(self) -> None:
        self._pauses -= 1
        self._since = time.process_time(), time.perf_counter()

    def pause(self) -> None:
        if not self._pauses:
            self.cpu += time.process_time() - self._since[0]
            self.wall += time.perf_counter() - self._since[1]
        self._pauses += 1

    def on_start(self, _: event.Event) -> None:
        self.pause()

    def on_end(self, _: event.Event) -> None:
        self.resume()


class Judge:
    """Collects one run's curve. Its episodes depend only on the seed and the checkpoint."""

    arena: Arena

    def __init__(self, judging: Judging, steps: int, seed: int) -> None:
        self.judging = judging
        self.interval, self.schedule = judging.interval(steps), judging.schedule(steps)
        self.stopwatch = Stopwatch()
        self.curve: dict[str, list[Any]] = {"steps": [], "seconds": [], "returns": []}
        stream = np.random.SeedSequence(seed, spawn_key=(_EVALUATION_STREAM,))
        self._final_seed, *self._seeds = (stream.generate_state(len(self.schedule)) >> 1).tolist()
        self._next = 0

    def look(self, policy: Any, steps: int, stride: int = 1) -> None:
        """Evaluate a policy that has had `steps`, if another `stride` would pass a checkpoint."""
        horizon = steps + stride
        if not self.schedule[self._next] < horizon <= self.schedule[-1]:
            return
        while self.schedule[self._next] < horizon:
            self._next += 1
        self.stopwatch.pause()
        self._play(policy, steps, self.judging.checkpoint_episodes, self._seeds[self._next - 1])
        self.stopwatch.resume()

    def finish(self, policy: Any) -> float:
        self.stopwatch.pause()
        return self._play(policy, self.schedule[-1], self.judging.episodes, self._final_seed)

    def _play(self, policy: Any, steps: int, episodes: int, seed: int) -> float:
        score = self.arena(policy, episodes, seed)
        if not math.isfinite(score):
            raise FloatingPointError(f"The return was {score} after {steps:,} steps.")
        self.curve["steps"].append(steps)
        self.curve["seconds"].append(round(self.stopwatch.cpu, 6))
        self.curve["returns"].append(score)
        return score
