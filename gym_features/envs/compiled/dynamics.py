"""The protocol of compiled dynamics, and the kernels through which everything calls it.

Dynamics are a struct of constants with two methods, which change the record `state` in place:

    reset(self, state, rng) -> observation
    step(self, state, action, rng) -> (observation, reward, terminated)

An observation is a number, a tuple of numbers of one type, or a flat array. `rng` is the
environment's `np_random`. An optional `action_mask(self, state, legal)` sets
`legal[i]` to whether the i-th action is legal.
"""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba.core import errors, types
from numba.extending import overload

from gym_features.jit import Record, allocating_kernel, optional_method, user_code

# `observation` and `legal` below are outputs. Without an action mask, `legal` is empty.


@allocating_kernel
def reset_dynamics(
    dynamics: Any, state: Record, rng: Any, observation: np.ndarray, legal: np.ndarray
) -> None:
    _copy(dynamics.reset(state, rng), observation)
    action_mask(dynamics, state, legal)


@allocating_kernel
def step_dynamics(
    dynamics: Any, state: Record, action: Any, rng: Any, observation: np.ndarray, legal: np.ndarray
) -> tuple[float, bool]:
    seen, reward, terminated = dynamics.step(state, action, rng)
    _copy(seen, observation)
    action_mask(dynamics, state, legal)
    return np.float64(reward), bool(terminated)


@optional_method
def action_mask(self: Any, state: Record, legal: np.ndarray) -> None:
    pass


@contextmanager
def compiling(dynamics: Any, states: np.ndarray) -> Iterator[None]:
    """Bind dynamics in here. A failure, often hundreds of lines long, is cut to its first cause."""
    snapshot = user_code.prepare(dynamics)
    try:
        yield
    except (errors.NumbaError, KeyError) as error:
        if isinstance(error, KeyError):
            cause = (
                f"The state has no field {error}. It has: {', '.join(states.dtype.names or ())}."
            )
        else:
            innermost = str(error).rpartition("Failed in nopython mode pipeline")[2]
            lines = innermost.partition("During: Pass")[0].splitlines()[1:]
            cause = textwrap.dedent("\n".join(filter(str.strip, lines)))
        raise TypeError(
            f"{type(dynamics).__name__} could not be compiled:\n{cause}\n"
            "The class needs @gf.compiled, and each function that it calls @gf.kernel. Its fields "
            "must be numbers, arrays or tuples. `step` gives (observation, reward, terminated)."
        ) from None
    user_code.remember(snapshot)


def _copy(source: Any, target: np.ndarray) -> None:
    """In a kernel: copy a number, tuple or array into `target`."""
    raise NotImplementedError


@overload(_copy, jit_options={"forceinline": True}, strict=False)
def _copy_for(source: Any, target: Any) -> Any:
    def copy_number(source: Any, target: np.ndarray) -> None:
        _copy((source,), target)

    def copy_sequence(source: Any, target: np.ndarray) -> None:
        if len(source) != len(target):
            raise ValueError("The dynamics returned an observation of the wrong length.")
        for index in range(len(source)):
            target[index] = source[index]

    return copy_number if isinstance(source, types.Number) else copy_sequence
