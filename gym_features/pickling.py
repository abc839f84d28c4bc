"""Surviving joblib, which parts arrays that were one, and hands over large ones read-only."""

from typing import Any

import numpy as np

from gym_features.jit import Bound


def writable(value: Any) -> Any:
    """`value` with each read-only array copied, in dicts and structs too."""
    if isinstance(value, np.ndarray):
        return value if value.flags.writeable else np.array(value)
    if type(value) is dict:
        return {key: writable(each) for key, each in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(writable, value))
    return value


class Rebinding:
    """For an object whose `_bind` points kernels at its arrays. A copy binds its own."""

    def _bind(self) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not isinstance(value, Bound)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(writable(state))
        self._bind()
