"""The protocol of compiled dynamics, and the kernels through which everything calls it.

Dynamics are a struct of constants with two methods, which change the record `state` in place:

    reset(self, state, rng) -> observation
    step(self, state, action, rng) -> (observation, reward, terminated)

An observation is a number, or a tuple or array of numbers. `rng` is the environment's
`np_random`. An optional `action_mask(self, state, legal)` sets `legal[i]` to whether the
i-th action is legal.
"""

from typing import Any

import numpy as np

from gym_features.jit import Record, allocating_kernel, copy_into, optional_method

_WRONG_LENGTH = "The dynamics returned an observation that differs in length from its space."

# `observation` and `legal` below are outputs. Without an action mask, `legal` is empty.


@allocating_kernel
def reset_dynamics(
    dynamics: Any, state: Record, rng: Any, observation: np.ndarray, legal: np.ndarray
) -> None:
    if not copy_into(observation, dynamics.reset(state, rng)):
        raise ValueError(_WRONG_LENGTH)
    action_mask(dynamics, state, legal)


@allocating_kernel
def step_dynamics(
    dynamics: Any, state: Record, action: Any, rng: Any, observation: np.ndarray, legal: np.ndarray
) -> tuple[float, bool]:
    seen, reward, terminated = dynamics.step(state, action, rng)
    if not copy_into(observation, seen):
        raise ValueError(_WRONG_LENGTH)
    action_mask(dynamics, state, legal)
    return np.float64(reward), bool(terminated)


@optional_method
def action_mask(self: Any, state: Record, legal: np.ndarray) -> None:
    pass
