"""The loop that plays an episode of a single environment."""

from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym

from gym_features.wrappers.boundary import Outcome, reset_env, step_env
from gym_features.wrappers.masks import KEY, MaskReader

# The action for an observation, its mask or None, and whether it is an episode's first.
Act = Callable[..., Any]


def episode(env: gym.Env, act: Act, masks: MaskReader, seed: int | None) -> Iterator[Outcome]:
    """Reset `env`, and give what each step returns."""
    observation, info = reset_env(env, seed=seed)
    start, terminated, truncated = True, False, False
    while not (terminated or truncated):
        mask = masks.read(info) if masks.method or KEY in info else None
        outcome = step_env(env, act(observation, mask, start))
        yield outcome
        observation, _, terminated, truncated, info = outcome
        start = False
