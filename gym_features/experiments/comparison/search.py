"""How each point of a grid has scored."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gym_features.experiments.comparison.grid import as_text
from gym_features.experiments.comparison.plan import Candidate, Entry, Plan, Task
from gym_features.experiments.comparison.store import Run, Runs
from gym_features.experiments.statistics import Estimate, estimate


class Score(NamedTuple):
    """One candidate on a set of seeds."""

    task: Task
    candidate: Candidate
    runs: dict[int, Run]  # by seed

    @property
    def parameters(self) -> dict[str, Any]:
        return self.candidate.parameters

    @property
    def values(self) -> np.ndarray:
        """The score of each run that finished."""
        return np.array([run.score for run in self.runs.values() if run.is_ok])

    @property
    def estimate(self) -> Estimate | None:
        return estimate(values) if len(values := self.values) else None

    @property
    def progress(self) -> np.ndarray:
        """The checkpoints, in steps or episodes."""
        return np.array(self.task.schedule)

    @property
    def curves(self) -> np.ndarray:
        """A row for each run that finished, with its score at each checkpoint."""
        progress = self.progress
        rows = [at(progress, run)[-1] for run in self.runs.values() if run.is_ok]
        return np.reshape(rows, (-1, len(progress)))

    @property
    def errors(self) -> Counter[tuple[str, str]]:
        """By status and message."""
        return Counter((run.status, run.error) for run in self.runs.values() if not run.is_ok)

    @property
    def failures(self) -> int:
        return sum(not run.is_ok for run in self.runs.values())

    @property
    def merit(self) -> tuple[float, float]:
        """Failures come first: no stand-in is sure to be as bad as what they would have scored."""
        if not len(values := self.values):
            return 0, 0
        mean = math.fsum(values) / len(values)
        return len(values) / len(self.runs), self.task.judging.sign * mean


class Search(NamedTuple):
    entry: Entry
    scores: list[Score]
    is_complete: bool
    measure: str  # what the scores are, in words

    @property
    def best(self) -> Score:
        return max(self.scores, key=lambda score: score.merit)

    @property
    def winner(self) -> Candidate | None:
        """The best candidate, once all have been tried, and unless all of them always failed."""
        best = self.best
        return best.candidate if self.is_complete and len(best.values) else None

    def at(self, **parameters: Any) -> Score:
        """The best score of those with these parameters."""
        wanted = parameters.items()
        if not (found := [score for score in self.scores if wanted <= score.parameters.items()]):
            raise KeyError(f"No point of the grid has {parameters}.")
        return self._replace(scores=found).best

    def split(self, axis: str) -> list[tuple[Any, "Search"]]:
        """Each value of one parameter, with the part of the grid that has it."""
        parts: dict[str, list[Score]] = {}
        for score in self.scores:
            parts.setdefault(as_text(score.parameters[axis]), []).append(score)
        return [(part[0].parameters[axis], self._replace(scores=part)) for part in parts.values()]

    def sensitivity(self, axis: str) -> list[tuple[Any, Score]]:
        """Each value of one parameter, with its best score over the other parameters."""
        return [(value, part.best) for value, part in self.split(axis)]


class TaskScores:
    """The scores on one task, all in one unit.

    Online, that is reward per step only if no run has ever ended an episode. Otherwise a run that
    ended none played one long episode.
    """

    def __init__(self, store: Runs, plan: Plan, task: Task) -> None:
        self.store, self.plan, self.task = store, plan, task
        self.entries = [entry for entry in plan.entries if entry.env == task.name]
        forms = {run.is_per_step for run in self._first_runs() if run.is_ok}
        self.is_per_step = forms == {True}
        self.measure = {
            "greedy": "return",
            "online": "reward per step" if self.is_per_step else "online return",
            "error": "RMS error",
        }[task.judging.measure]

    def score(self, candidate: Candidate, seeds: Sequence[int]) -> Score:
        runs = self.store.runs(candidate.key, seeds)
        for seed, run in runs.items():
            if run.is_per_step and not self.is_per_step:
                total, end = run.score * run.curve[1, -1], run.curve[:, -1:].copy()
                end[-1] = total
                runs[seed] = run._replace(score=total, curve=end)
        return Score(self.task, candidate, runs)

    def search(self, entry: Entry) -> Search:
        seeds = self.plan.first_seeds(entry)
        scores = [self.score(candidate, seeds) for candidate in entry.candidates]
        return Search(entry, scores, all(len(s.runs) == len(seeds) for s in scores), self.measure)

    def _first_runs(self) -> Iterable[Run]:
        for entry in self.entries:
            seeds = self.plan.first_seeds(entry)
            for candidate in entry.candidates:
                yield from self.store.runs(candidate.key, seeds).values()


def at(progress: np.ndarray, run: Run) -> np.ndarray:
    """Steps, seconds and score at each of `progress`, from the latest point, or else NaN."""
    padded = np.concatenate([np.full((3, 1), np.nan), run.curve[1:]], axis=1)
    return padded[:, np.searchsorted(run.curve[0], progress, side="right")]
