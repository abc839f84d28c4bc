"""Stands in until the comparison has moved to `Teacher(expert, env)`."""

from typing import Any


def Scene(env: Any) -> Any:
    return env
