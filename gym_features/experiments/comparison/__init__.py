"""Comparing agents over tasks, grids and seeds: `compare` runs an experiment, `report` shows it."""

import importlib
import io
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from joblib import cpu_count
from rich.console import Console

from gym_features.agents.playing.pacing import progress_shown
from gym_features.checks import flag, one_of, whole_number
from gym_features.experiments.comparison.experiment import check_experiment
from gym_features.experiments.comparison.experiment_file import describe
from gym_features.experiments.comparison.overall import Overall, over_all_tasks
from gym_features.experiments.comparison.plan import Plan
from gym_features.experiments.comparison.reporting.spreadsheet import Sheet
from gym_features.experiments.comparison.reporting.terminal import overall_lines, task_lines
from gym_features.experiments.comparison.search import Search, TaskScores
from gym_features.experiments.comparison.standings import Standing, TaskResult, task_result
from gym_features.experiments.comparison.store import (
    CURVES_FILE,
    PAGE_FILE,
    TABLE_FILE,
    Runs,
    Store,
)
from gym_features.experiments.comparison.sweep import Sweep, open_pool
from gym_features.experiments.runner import run_where_quicker
from gym_features.storage import PathLike

if TYPE_CHECKING:  # workers import this package too, and need no matplotlib
    from matplotlib.figure import Figure

__all__ = ["Comparison", "compare", "report", "study"]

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
        return list(Sheet(self.results, of_curves=False))

    def curves(self) -> list[dict[str, Any]]:
        """The rows of curves.csv, as `pandas.DataFrame` takes them."""
        return list(Sheet(self.results, of_curves=True))

    @cached_property
    def overall(self) -> Overall | None:
        """Scores over all tasks, where there are several and two contenders have run on each."""
        return over_all_tasks(self.results)

    def plot_curves(self, task: str | None = None) -> "Figure":
        """The learning curves on a task, by default the first."""
        from gym_features.experiments.comparison.reporting.charts import curves_figure

        return curves_figure(self._result(task))

    def plot_sensitivity(
        self,
        task: str | None = None,
        agent: str | None = None,
        x: str | None = None,
        lines: str | None = None,
    ) -> "Figure":
        """A grid's scores against parameter `x`, with a line for each value of another."""
        from gym_features.experiments.comparison.reporting.charts import sensitivity_figure

        grids = {s.entry.label: s.search for s in self._result(task).standings if s.search}
        if not grids:
            raise ValueError("No contender on this task has a grid. A list of values makes one.")
        return sensitivity_figure(
            grids[one_of("grid", agent or next(iter(grids)), grids)], x, lines
        )

    def plot_overall(self) -> "Figure":
        """Normalized interquartile means, and the probabilities that the first is better."""
        from gym_features.experiments.comparison.reporting.charts import overall_figure

        if self.overall is None:
            raise ValueError("This needs several tasks, and two contenders that have run on each.")
        return overall_figure(self.overall)

    def __getitem__(self, names: tuple[str, str]) -> Standing:
        standings = (standing for result in self.results for standing in result.standings)
        known = {(each.entry.env, each.entry.label): each for each in standings}
        if names not in known:
            raise KeyError(f"Give [task, contender], not {names!r}. There are: {list(known)}.")
        return known[names]

    def __rich_console__(self, *_: Any) -> Iterator[Any]:
        for result in self.results:
            yield from task_lines(result, self.plan)
        yield from overall_lines(self.overall) if self.overall else ()

    def __repr__(self) -> str:
        text = io.StringIO()
        console = Console(file=text, width=140, color_system=None, force_jupyter=False)
        console.print(self, crop=False)
        return text.getvalue().rstrip()

    def _result(self, task: str | None) -> TaskResult:
        results = {result.task.name: result for result in self.results}
        return results[one_of("task", task or next(iter(results)), results)]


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
    """Make the runs that `out` still lacks, and write the tables and report.html there.

    Args:
        experiment: A TOML file, a dict of the same form, or an environment's id, on which our
            agents then meet the baselines. A dict may hold classes, rules, coders and functions.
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
    workers = whole_number("workers", cpu_count() if workers is None else workers, 1, _MAX_WORKERS)
    retry_failed = flag("retry_failed", retry_failed)
    description = describe(experiment)
    store = Store(Path("results", description.name) if out is None else Path(out))
    store.claim()
    checked = check_experiment(description, store, seeds, steps)
    store.write_plan(checked.plan)
    with (
        open_pool(checked, workers, scheduler) as pool,
        ThreadPoolExecutor(1) as meanwhile,
        progress_shown(progress_bar, checked.plan.run_count, "Runs") as show,
    ):
        if workers > 1:  # or else it would count as the time of a run
            meanwhile.submit(_import_for_report)
        sweep = Sweep(checked, store, pool, retry_failed, show)
        sweep.run_candidates()
        sweep.run_winners()
    return _report(store, checked.plan, sweep.executed)


def report(folder: PathLike) -> Comparison:
    """Write the tables and the page again from what is stored, finished or not. Nothing is run."""
    store = Store(Path(folder))
    return _report(store, store.read_plan())


def study(experiment: PathLike | Mapping[str, Any], seeds: Iterable[int]) -> dict[str, Search]:
    """Each contender's whole grid on one task and on these very seeds. Nothing is written."""
    runs = Runs()
    checked = check_experiment(describe(experiment), runs, list(seeds))
    checked = checked._replace(plan=replace(checked.plan, search_offset=0))
    (task,) = checked.plan.tasks
    Sweep(checked, runs, run_where_quicker).run_candidates()
    scores = TaskScores(runs, checked.plan, task)
    return {entry.label: scores.search(entry) for entry in scores.entries}


def _import_for_report() -> None:
    for name in (f"{__name__}.reporting.page", "matplotlib.backends.backend_svg", "scipy.special"):
        importlib.import_module(name)


def _report(store: Store, plan: Plan, executed: int = 0) -> Comparison:
    from gym_features.experiments.comparison.reporting.page import write_page

    results = [task_result(store, plan, task) for task in plan.tasks]
    found = Comparison(store.folder, plan, results, executed)
    Sheet(results, of_curves=False).write(store.folder / TABLE_FILE)
    Sheet(results, of_curves=True).write(store.folder / CURVES_FILE)
    write_page(store.folder / PAGE_FILE, plan, results, found.overall)
    return found
