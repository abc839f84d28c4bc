"""What the stored runs of a plan show, task by task."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gym_features.experiments.comparison.plan import Candidate, Entry, Plan, Task
from gym_features.experiments.comparison.search import Search, search_grid
from gym_features.experiments.comparison.store import Run, Store
from gym_features.experiments.statistics import (
    Difference,
    Estimate,
    bootstrap,
    interquartile_mean,
    paired_difference,
)


class Curve(NamedTuple):
    steps: np.ndarray
    seconds: np.ndarray  # the mean over the runs
    returns: Estimate


class Reach(NamedTuple):
    """How many runs met the threshold, and the medians until then; infinite unless most did."""

    runs: int
    steps: float
    seconds: float


@dataclass(repr=False)
class Standing:
    """One contender on one task, on the experiment's own seeds. For a grid, that is its winner.

    A run that failed counts as the task's worst return, since leaving it out would reward failing.
    The figures are None while no run has finished.
    """

    entry: Entry
    search: Search | None
    chosen: Candidate | None
    statuses: Counter[str] = field(default_factory=Counter)  # "ok", "diverged", "failed", "missing"
    errors: Counter[tuple[str, str]] = field(default_factory=Counter)  # by status and message
    returns: dict[int, float] = field(default_factory=dict)  # by seed
    mean: Estimate | None = None
    interquartile_mean: Estimate | None = None
    seconds: float | None = None  # the median CPU time of a whole run's learning
    curve: Curve | None = None
    reach: Reach | None = None
    difference: Difference | None = None  # from the task's reference

    def __repr__(self) -> str:
        return f"<{self.entry.label} on {self.entry.env}: {self.mean}>"


class TaskResult(NamedTuple):
    task: Task
    standings: list[Standing]  # the best first
    reference: Standing | None
    worst_return: float
    versions: set[tuple[str, str]]


def task_result(store: Store, plan: Plan, task: Task) -> TaskResult:
    standings, runs = [], []
    for entry in (entry for entry in plan.entries if entry.env == task.name):
        search = search_grid(store, plan, entry) if entry.is_grid else None
        chosen = entry.candidates[0] if search is None else search.winner
        standings.append(Standing(entry, search, chosen))
        runs.append(store.runs(chosen.key, plan.seeds) if chosen else {})
    every_run = [run for own in runs for run in own.values()]
    worst = min((run.curve[2].min() for run in every_run if run.curve.size), default=np.nan)
    for standing, own in zip(standings, runs, strict=True):
        standing.statuses = Counter(run.status for run in own.values())
        standing.statuses += Counter(missing=len(plan.seeds) - len(own))
        standing.errors = Counter((run.status, run.error) for run in own.values() if not run.is_ok)
        if standing.statuses["ok"]:
            _measure(standing, own, task, worst)
    standings.sort(key=lambda standing: -standing.mean.mean if standing.mean else np.inf)
    reference = _compare([each for each in standings if each.mean], plan.baseline)
    versions = set().union(*{run.versions for run in every_run})
    return TaskResult(task, standings, reference, float(worst), versions)


def _measure(standing: Standing, runs: dict[int, Run], task: Task, worst: float) -> None:
    standing.returns = {seed: r.final_return if r.is_ok else worst for seed, r in runs.items()}
    finals = list(standing.returns.values())
    standing.mean = bootstrap(finals)
    standing.interquartile_mean = bootstrap(finals, interquartile_mean)
    standing.seconds = float(np.median([run.curve[1, -1] for run in runs.values() if run.is_ok]))

    steps = np.array(task.judging.schedule(task.steps))
    seconds, returns = np.stack([_at(steps, run, worst) for run in runs.values()], axis=1)
    shown = ~(np.isnan(returns).any(axis=0) | np.isnan(seconds).all(axis=0))
    standing.curve = Curve(
        steps[shown], np.nanmean(seconds[:, shown], axis=0), bootstrap(returns[:, shown])
    )
    if task.threshold is not None:
        firsts = np.array([_first_at_least(task.threshold, run) for run in runs.values()])
        standing.reach = Reach(int(np.isfinite(firsts[:, 0]).sum()), *np.median(firsts, axis=0))


def _at(steps: np.ndarray, run: Run, worst: float) -> np.ndarray:
    """Seconds and return at each of `steps`, from the latest evaluation; NaN before the first."""
    taken = run.curve[0]
    padded = np.concatenate([[[np.nan], [np.nan]], run.curve[1:]], axis=1)
    values = padded[:, np.searchsorted(taken, steps, side="right")]
    if not run.is_ok:
        values[:, steps > taken.max(initial=0)] = [[np.nan], [worst]]
    return values


def _first_at_least(threshold: float, run: Run) -> Any:
    (met,) = np.nonzero(run.curve[2] >= threshold)
    return run.curve[:2, met[0]] if len(met) and run.is_ok else (np.inf, np.inf)


def _compare(ranked: list[Standing], baseline: str | None) -> Standing | None:
    """Pair each with the baseline, or else with the leader, which is returned."""
    if len(ranked) < 2:
        return None
    named = next((each for each in ranked if each.entry.label == baseline), None)
    reference = named or ranked[0]
    # The data picked the leader, so any pair could have come up.
    comparisons = len(ranked) - 1 if named else len(ranked) * (len(ranked) - 1) // 2
    for standing in ranked:
        seeds = [seed for seed in standing.returns if seed in reference.returns]
        if standing is not reference and seeds:
            ours, theirs = ([each.returns[s] for s in seeds] for each in (standing, reference))
            standing.difference = paired_difference(ours, theirs, comparisons)
    return reference
