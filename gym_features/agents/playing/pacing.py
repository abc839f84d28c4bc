"""Running a long loop in short stretches, for Ctrl-C, callbacks and the progress bar."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gym_features.checks import number

_STRETCH_SECONDS = 0.05


class Pace:
    """How many steps to run before coming up for air. It adapts to how long they take."""

    def __init__(self, first: int = 256, most: float = math.inf) -> None:
        self.steps, self._most = first, most

    @contextmanager
    def timing(self, steps_made: Callable[[], int]) -> Iterator[None]:
        before, began = steps_made(), time.perf_counter()
        yield
        rate = (steps_made() - before) / max(time.perf_counter() - began, 1e-9)
        self.steps = int(min(max(rate * _STRETCH_SECONDS, 1), 8 * self.steps, self._most))


class Timer:
    """Tells when so many seconds have passed since it was last started. With None, never."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds = math.inf if seconds is None else number("callback_seconds", seconds, 0)
        self.start()

    def start(self) -> None:
        self._due = time.monotonic() + self.seconds

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due


def check_callback(callback: Any) -> None:
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the agent, not {callback!r}.")


def wants_stop(callback: Callable[[Any], Any] | None, agent: Any) -> bool:
    """Call the callback, if there is one. Only False stops a run: None and 0 do not."""
    verdict = callback(agent) if callback else None
    return isinstance(verdict, bool | np.bool_) and not verdict


@contextmanager
def progress_shown(shown: bool, total: int, label: str) -> Iterator[Callable[[int], None]]:
    """A function to tell how much of `total` is done."""
    if not shown:
        yield lambda done: None
        return
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)
