"""Kernels as plain Python, under NUMBA_DISABLE_JIT=1, where a debugger can step through them."""

from collections.abc import Callable
from typing import Any

import numpy as np


class _Record(np.void):  # type: ignore[misc]
    """Its fields are attributes, also those named like NumPy's own, such as `size`."""

    def __getattribute__(self, name: str) -> Any:
        if name in super().__getattribute__("dtype").names:
            return self[name]
        return super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def as_kernels_see(value: Any) -> Any:
    """`value`, with the fields of its records as attributes."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        return value.view((_Record, value.dtype))
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(as_kernels_see, value))
    # NumPy's floats divide by zero as kernels do, and widen a float32 that they meet.
    return np.float64(value) if type(value) is float else value


def run_plainly(function: Callable[..., Any], *arguments: Any) -> Any:
    """What the compiled function gives. Like it, integers wrap around without a warning."""
    with np.errstate(all="ignore"):
        return _as_python(function(*map(as_kernels_see, arguments)))


def _as_python(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_as_python, value))
    return value.item() if isinstance(value, np.number | np.bool_) else value
