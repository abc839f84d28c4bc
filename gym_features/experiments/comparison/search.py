"""What the search of a grid has found."""

import math
from collections import Counter
from typing import Any, NamedTuple

from gym_features.experiments.comparison.grid import as_text
from gym_features.experiments.comparison.plan import Candidate, Entry, Plan
from gym_features.experiments.comparison.store import Store
from gym_features.experiments.statistics import Estimate, estimate


class Score(NamedTuple):
    """One candidate on the search's seeds."""

    candidate: Candidate
    returns: list[float]  # of the runs that finished
    errors: Counter[tuple[str, str]]  # by status and message

    @property
    def failures(self) -> int:
        return self.errors.total()

    @property
    def merit(self) -> tuple[bool, int, float]:
        """Failures come first, or a setting that mostly diverges could win on its survivors."""
        mean = math.fsum(self.returns) / max(len(self.returns), 1)
        return bool(self.returns), -self.failures, mean

    @property
    def estimate(self) -> Estimate | None:
        return estimate(self.returns) if self.returns else None


class Search(NamedTuple):
    scores: list[Score]
    is_complete: bool

    @property
    def winner(self) -> Candidate | None:
        """The best candidate, once all have been tried, and unless all of them always failed."""
        best = max(self.scores, key=lambda score: score.merit)
        return best.candidate if self.is_complete and best.returns else None

    def sensitivity(self, axis: str) -> list[tuple[Any, Score]]:
        """Each value of one parameter, with its best score over the other parameters."""
        groups: dict[str, list[Score]] = {}
        for score in self.scores:
            groups.setdefault(as_text(score.candidate.parameters[axis]), []).append(score)
        best = [max(group, key=lambda score: score.merit) for group in groups.values()]
        return [(score.candidate.parameters[axis], score) for score in best]


def search_grid(store: Store, plan: Plan, entry: Entry) -> Search:
    scores, seeds = [], plan.search_seeds
    for candidate in entry.candidates:
        runs = store.runs(candidate.key, seeds).values()
        errors = Counter((run.status, run.error) for run in runs if not run.is_ok)
        scores.append(Score(candidate, [run.final_return for run in runs if run.is_ok], errors))
    return Search(scores, all(len(s.returns) + s.failures == len(seeds) for s in scores))
