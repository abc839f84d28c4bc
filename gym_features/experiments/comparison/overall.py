"""Scores over several tasks, as Agarwal et al. (2021) define them for rliable."""

from typing import NamedTuple

import numpy as np

from gym_features.experiments.comparison.standings import Standing, TaskResult
from gym_features.experiments.statistics import (
    Estimate,
    pooled_interquartile_mean,
    probability_of_improvement,
)


class Overall(NamedTuple):
    """The contenders that have runs on every task: those that fail least first, then the best."""

    scores: dict[str, list[np.ndarray]]  # normalized, for each task; -inf for a run that failed
    interquartile_means: dict[str, Estimate]

    def improvement(self, first: str, second: str) -> Estimate:
        """The probability that a run of `first` beats one of `second` on a random task."""
        return probability_of_improvement(self.scores[first], self.scores[second])


def over_all_tasks(results: list[TaskResult]) -> Overall | None:
    tasks = list(map(_normalized, results))
    everywhere = [label for label in tasks[0] if all(label in task for task in tasks)]
    if len(tasks) < 2 or len(everywhere) < 2:
        return None
    scores = {label: [task[label] for task in tasks] for label in everywhere}
    # A failed run counts as 0, or as the task's lowest if that is lower.
    floors = [min(each[each > -np.inf].min(initial=0) for each in t.values()) for t in tasks]
    means = {
        label: pooled_interquartile_mean(list(map(np.maximum, own, floors)))
        for label, own in scores.items()
    }
    failing = {label: np.isinf(np.concatenate(own)).mean() for label, own in scores.items()}
    order = sorted(scores, key=lambda label: (failing[label], -means[label].mean))
    return Overall(scores, {label: means[label] for label in order})


def _normalized(result: TaskResult) -> dict[str, np.ndarray]:
    """From 0 for the task's worst run to 1 for its best, unless the task gives its own range."""
    scores = {s.entry.label: own for s in result.standings if len(own := _scores(s))}
    finished = [score for own in scores.values() for score in own if not np.isnan(score)] or [0]
    low, high = (
        result.task.score_range or (min(finished), max(finished))[:: result.task.judging.sign]
    )
    return {
        label: np.nan_to_num((own - low) / ((high - low) or 1), nan=-np.inf)
        for label, own in scores.items()
    }


def _scores(standing: Standing) -> np.ndarray:
    """Where a whole grid failed, its runs stand for those that a winner would have made."""
    score = standing.final
    if standing.search and standing.search.is_complete and score is None:
        score = standing.search.best
    return np.array([run.score for run in score.runs.values()] if score else [])
