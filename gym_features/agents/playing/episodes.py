"""The loop that plays an episode of a single environment."""

from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym

from gym_features.wrappers.boundary import Outcome, reset_env, step_env
from gym_features.wrappers.masks import KEY, MaskReader


def episode(
    env: gym.Env, act: Callable[[Any, Any, bool], Any], masks: MaskReader, seed: int | None = None
) -> Iterator[Outcome]:
    """Reset `env`, and give what each step returns. `act` is like `Policy.act`."""
    observation, info = reset_env(env, seed=seed)
    start, terminated, truncated = True, False, False
    while not (terminated or truncated):
        mask = masks.read(info) if masks.method or KEY in info else None
        outcome = step_env(env, act(observation, mask, start))
        yield outcome
        (observation, _, terminated, truncated, info), start = outcome, False
