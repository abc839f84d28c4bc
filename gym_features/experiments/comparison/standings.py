"""What the stored runs of a plan show, task by task."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gym_features.experiments.comparison.grid import nested
from gym_features.experiments.comparison.plan import Candidate, Entry, Plan, Task
from gym_features.experiments.comparison.search import Score, Search, TaskScores, at
from gym_features.experiments.comparison.store import Run, Runs
from gym_features.experiments.statistics import (
    Difference,
    Estimate,
    bootstrap,
    interquartile_mean,
    paired_difference,
)


class Curve(NamedTuple):
    """Means over the runs at each checkpoint."""

    progress: np.ndarray  # in the budget's unit: steps or episodes
    steps: np.ndarray
    seconds: np.ndarray
    returns: Estimate  # or whatever else the measure is


class Reach(NamedTuple):
    """How many runs met the threshold, and the medians until then; infinite unless most did."""

    runs: int
    steps: float
    seconds: float


@dataclass(repr=False)
class Standing:
    """One contender on one task, on the experiment's own seeds. For a grid, that is its winner.

    A run that failed counts as the task's worst score, since leaving it out would reward failing.
    The figures are None while no run has finished.
    """

    entry: Entry
    search: Search | None
    final: Score | None
    statuses: Counter[str] = field(default_factory=Counter)  # "ok", "diverged", "failed", "missing"
    returns: dict[int, float] = field(default_factory=dict)  # each seed's score
    mean: Estimate | None = None
    interquartile_mean: Estimate | None = None
    seconds: float | None = None  # the median CPU time of a whole run's learning
    curve: Curve | None = None
    reach: Reach | None = None
    difference: Difference | None = None  # from the task's reference

    @property
    def chosen(self) -> Candidate | None:
        return self.final.candidate if self.final else None

    @property
    def errors(self) -> Counter[tuple[str, str]]:
        return self.final.errors if self.final else Counter()

    @property
    def finished_share(self) -> float:
        return self.final.merit[0] if self.final else 0

    @property
    def train_arguments(self) -> dict[str, Any]:
        """For `gf.train(**standing.train_arguments)`, which then learns as these runs did."""
        if self.final is None or not self.entry.is_ours:
            raise ValueError(f"{self.entry.label} has no winner yet, or is not an agent of ours.")
        task, chosen, _ = self.final
        given = chosen.origins.get("given", ()) if chosen.origins else chosen.parameters
        arguments = {
            "env": task.id,
            "agent": self.entry.kind,
            "env_arguments": task.arguments or None,
            "steps": None if task.training_episodes else task.steps,
            "episodes": task.training_episodes,
            "tuned": None if self.entry.tuned else False,
        }
        arguments = {name: value for name, value in arguments.items() if value is not None}
        return arguments | nested({name: chosen.parameters[name] for name in given})

    def __repr__(self) -> str:
        return f"<{self.entry.label} on {self.entry.env}: {self.mean}>"


class TaskResult(NamedTuple):
    task: Task
    measure: str  # what the scores are, in words
    standings: list[Standing]  # those that fail least first, and among them the best
    reference: Standing | None
    worst: float
    versions: set[tuple[str, str]]


def task_result(store: Runs, plan: Plan, task: Task) -> TaskResult:
    scores, sign, standings = TaskScores(store, plan, task), task.judging.sign, []
    for entry in scores.entries:
        search = scores.search(entry) if entry.is_grid else None
        chosen = entry.candidates[0] if search is None else search.winner
        final = scores.score(chosen, plan.seeds_of(entry)) if chosen else None
        standings.append(Standing(entry, search, final))
    runs = [run for each in standings if each.final for run in each.final.runs.values()]
    lowest = ((sign * run.curve[-1]).min() for run in runs if run.curve.size)
    worst = sign * float(min(lowest, default=np.nan))
    for standing in standings:
        own = standing.final.runs if standing.final else {}
        standing.statuses = Counter(run.status for run in own.values())
        standing.statuses += Counter(missing=len(plan.seeds_of(standing.entry)) - len(own))
        if standing.statuses["ok"]:
            _measure(standing, own, task, worst)
    standings.sort(key=lambda s: (-s.finished_share, -sign * s.mean.mean if s.mean else 0))
    reference = _compare([each for each in standings if each.mean], plan.baseline, sign)
    versions = set().union(*{run.versions for run in runs})
    return TaskResult(task, scores.measure, standings, reference, worst, versions)


def _measure(standing: Standing, runs: dict[int, Run], task: Task, worst: float) -> None:
    standing.returns = {seed: run.score if run.is_ok else worst for seed, run in runs.items()}
    finals = list(standing.returns.values())
    standing.mean = bootstrap(finals)
    standing.interquartile_mean = bootstrap(finals, interquartile_mean)
    standing.seconds = float(np.median([run.curve[2, -1] for run in runs.values() if run.is_ok]))

    progress = np.array(task.schedule)
    steps, seconds, scores = np.stack([_padded(progress, r, worst) for r in runs.values()], axis=1)
    shown = ~(np.isnan(scores).any(axis=0) | np.isnan(seconds).all(axis=0))
    steps, seconds = (np.nanmean(each[:, shown], axis=0) for each in (steps, seconds))
    steps = steps if task.training_episodes else progress[shown]
    standing.curve = Curve(progress[shown], steps, seconds, bootstrap(scores[:, shown]))
    if task.threshold is not None:
        firsts = np.array([_first_at_threshold(task, run) for run in runs.values()])
        standing.reach = Reach(int(np.isfinite(firsts[:, 0]).sum()), *np.median(firsts, axis=0))


def _padded(progress: np.ndarray, run: Run, worst: float) -> np.ndarray:
    values = at(progress, run)
    if not run.is_ok:
        values[:, progress > run.curve[0].max(initial=0)] = [[np.nan], [np.nan], [worst]]
    return values


def _first_at_threshold(task: Task, run: Run) -> Any:
    (met,) = np.nonzero(task.judging.sign * (run.curve[-1] - task.threshold) >= 0)
    return run.curve[1:3, met[0]] if len(met) and run.is_ok else (np.inf, np.inf)


def _compare(ranked: list[Standing], baseline: str | None, sign: int) -> Standing | None:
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
            found = paired_difference(ours, theirs, comparisons, sign)
            lead = standing.finished_share - reference.finished_share
            if lead and found.verdict != ("better" if lead > 0 else "worse"):
                found = Difference(found.estimate, f"fails {'less' if lead > 0 else 'more'} often")
            standing.difference = found
    return reference
