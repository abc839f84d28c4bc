"""Checks of users' arguments. Each returns the plain Python value, or says what to give instead."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np


class NotDefined(ValueError):
    """A sound file names code of the user's that has not been imported."""


def whole_number(name: str, value: Any, low: float = 1, high: float = math.inf) -> int:
    """`value` as an int in [low, high]. A whole float, such as 1e6, counts."""
    if not (_is_number(value) and low <= value <= high and value == int(value)):
        allowed = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise ValueError(f"{name} must be a whole number {allowed}, not {value!r}.")
    return int(value)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a finite float in [low, high]."""
    if not (_is_number(value) and low <= value <= high):
        lower = "" if low == -math.inf else f" of at least {low:g}"
        allowed = lower if high == math.inf else f" from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a finite number{allowed}, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    """`value` as a finite float above zero."""
    if not (_is_number(value) and value > 0):
        raise ValueError(f"{name} must be a finite number above 0, not {value!r}.")
    return float(value)


def flag(name: str, value: Any) -> bool:
    """`value` as a bool. Text such as "false" is refused, since it would count as true."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def one_of(name: str, value: Any, choices: Iterable[str]) -> str:
    """`value` if it is among `choices`; the error suggests the nearest one."""
    choices = list(choices)
    if isinstance(value, str) and value in choices:
        return value
    nearest = difflib.get_close_matches(str(value).lower(), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise ValueError(f"Unknown {name} {value!r}.{hint} Choose from: {', '.join(choices)}.")


def float_array(name: str, value: Any) -> np.ndarray:
    """`value` as a new C-ordered float64 array of finite numbers."""
    try:
        array = np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be numbers, in rows of one length, not {value!r}.") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite numbers, not {value!r}.")
    return array


def plain(value: Any) -> Any:
    """`value` with arrays, tuples and NumPy scalars turned into what JSON can hold."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [plain(member) for member in value]
    if isinstance(value, dict):
        return {key: plain(member) for key, member in value.items()}
    return value


def _is_number(value: Any) -> bool:
    if type(value) in (int, np.int64):  # the abstract classes below take a microsecond
        return True
    if type(value) is float:
        return math.isfinite(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return False
    return isinstance(value, numbers.Integral) or math.isfinite(value)
