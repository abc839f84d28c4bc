"""One measurement for each of many seeds."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from gym_features.experiments.runner import run_each

_SECONDS_TO_START_WORKERS = 2.0


def over_seeds(measure: Callable[[int], Any], runs: int, seed: int) -> np.ndarray:
    """`measure(s)` for `runs` seeds from `seed` up, stacked along a first axis.

    The first runs here, so that its kernels are compiled once and not in every worker. The second
    tells whether the rest are worth starting workers for.
    """
    seeds = range(seed, seed + runs)
    results = [measure(seed)]
    began = time.process_time()
    results += map(measure, seeds[1:2])
    is_long = (time.process_time() - began) * len(seeds[2:]) > 2 * _SECONDS_TO_START_WORKERS
    results += run_each(measure, seeds[2:]) if is_long else map(measure, seeds[2:])
    return np.array(results)
