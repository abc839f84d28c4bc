"""Running a long loop in short stretches, for Ctrl-C, callbacks and the progress bar."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STRETCH_SECONDS = 0.05


class Pace:
    """How many steps to run before coming up for air. It adapts to how long they take."""

    def __init__(self) -> None:
        self.steps = 256

    @contextmanager
    def timing(self, planned: int) -> Iterator[None]:
        began = time.perf_counter()
        yield
        rate = planned / max(time.perf_counter() - began, 1e-9)
        self.steps = int(min(max(rate * _STRETCH_SECONDS, 1), 8 * self.steps))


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
