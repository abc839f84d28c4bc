"""Comparing agents over tasks, grids and seeds: `compare` runs an experiment, `report` shows it."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console

from gym_features.checks import flag, whole_number
from gym_features.experiments.comparison.experiment import check_experiment
from gym_features.experiments.comparison.experiment_file import describe
from gym_features.experiments.comparison.plan import Plan
from gym_features.experiments.comparison.reporting import spreadsheet
from gym_features.experiments.comparison.reporting.terminal import task_lines
from gym_features.experiments.comparison.standings import Standing, TaskResult, task_result
from gym_features.experiments.comparison.store import PAGE_FILE, Store
from gym_features.experiments.comparison.sweep import Sweep
from gym_features.storage import PathLike

__all__ = ["Comparison", "compare", "report"]

_MAX_WORKERS = 4096


@dataclass(frozen=True, repr=False)
class Comparison:
    """An experiment's results. Printing it gives the tables; `comparison[env, agent]` one row.

    Attributes:
        executed: How many runs this call had to make, since they were not stored yet.
    """

    folder: Path
    plan: Plan
    results: list[TaskResult]
    executed: int = 0

    def runs(self) -> list[dict[str, Any]]:
        """The rows of runs.csv, as `pandas.DataFrame` takes them."""
        return list(spreadsheet.rows(Store(self.folder), self.plan, self.results))

    def __getitem__(self, names: tuple[str, str]) -> Standing:
        standings = (standing for result in self.results for standing in result.standings)
        known = {(each.entry.env, each.entry.label): each for each in standings}
        if names not in known:
            raise KeyError(f"Give [task, contender], not {names!r}. There are: {list(known)}.")
        return known[names]

    def __rich_console__(self, *_: Any) -> Iterator[Any]:
        for result in self.results:
            yield from task_lines(result, self.plan)

    def __repr__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=140, color_system=None, force_jupyter=False).print(self)
        return text.getvalue().rstrip()


def compare(
    experiment: PathLike | Mapping[str, Any],
    out: PathLike | None = None,
    *,
    seeds: int | None = None,
    steps: int | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    retry_failed: bool = False,
    progress_bar: bool = False,
) -> Comparison:
    """Make the runs that `out` still lacks, and write runs.csv and report.html there.

    Args:
        experiment: A TOML file, a dict of the same form, or an environment's id, on which our
            agents then meet the baselines.
        out: The results folder. Left out, results/NAME.
        seeds, steps: In place of the experiment's own.
        workers: How many processes. Left out, one for each core; 1 runs in this process.
        scheduler: A Dask scheduler's address, a Dask cluster or a client, to run there instead.
        retry_failed: Make the runs again that are stored as failed or diverged.
    """
    if scheduler is not None and workers is not None:
        raise ValueError("A scheduler brings its own workers. Give workers or scheduler, not both.")
    if isinstance(scheduler, str) and not scheduler.strip():
        raise ValueError("The scheduler's address is empty. Give one like tcp://127.0.0.1:8786.")
    processes = -1 if workers is None else whole_number("workers", workers, 1, _MAX_WORKERS)
    retry_failed = flag("retry_failed", retry_failed)
    description = describe(experiment)
    store = Store(Path("results", description.name) if out is None else Path(out))
    store.check_ours()
    checked = check_experiment(description, store, seeds, steps)
    store.write_plan(checked.plan)
    sweep = Sweep(checked, store, retry_failed)
    sweep.run(processes, scheduler, progress_bar)
    return _report(store, checked.plan, sweep.executed)


def report(folder: PathLike) -> Comparison:
    """Write runs.csv and report.html again from what is stored, finished or not. Nothing is run."""
    store = Store(Path(folder))
    return _report(store, store.read_plan())


def _report(store: Store, plan: Plan, executed: int = 0) -> Comparison:
    # Workers import this package too, and need no matplotlib.
    from gym_features.experiments.comparison.reporting.page import write_page

    results = [task_result(store, plan, task) for task in plan.tasks]
    spreadsheet.write_spreadsheet(store, plan, results)
    write_page(store.folder / PAGE_FILE, plan, results)
    return Comparison(store.folder, plan, results, executed)
