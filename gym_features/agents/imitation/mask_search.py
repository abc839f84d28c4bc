"""A cure for causal confusion, after de Haan, Jayaraman and Levine (2019).

Demonstrations cannot tell a cause of the expert's action from an effect of it, so we intervene.
Suspect inputs are left out of real clones, which then drive against clones that have them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gym_features.agents.imitation.judges import CLONES, FEWEST_CLONES, Judge
from gym_features.agents.imitation.labelled import Labelled
from gym_features.agents.imitation.policy import ClonedPolicy
from gym_features.agents.imitation.training import Losses, Plan, train

FINALISTS = 4
# For the first suspect: the chance at each look of taking luck for a gain, and by how many
# standard errors a worthwhile gain must be out of reach. The nth suspect gets 1/n of each.
RISK, PATIENCE = 0.02, 2.0


@dataclass(frozen=True, eq=False)
class MaskSearch:
    """What `search_mask` found.

    Attributes:
        masks: Each mask that was tried: the chosen one, and then the rest from best to worst. True
            keeps an input.
        scores: Their clones' mean returns, or minus their mean distances from the expert's answers.
        names: The inputs' names, if they have any.
        queries: How many times the expert was asked.
    """

    masks: np.ndarray
    scores: np.ndarray
    names: tuple[str, ...] | None = None
    queries: int = 0

    @property
    def mask(self) -> np.ndarray:
        """The chosen mask."""
        return self.masks[0]

    @property
    def dropped(self) -> list[int]:
        """The positions, in the flattened observation, of the inputs that the policy lacks."""
        return np.flatnonzero(~self.mask).tolist()

    def __str__(self) -> str:
        names = self.names
        dropped = [
            f"{column} ({names[column]})" if names else str(column) for column in self.dropped
        ]
        return (
            f"Dropped inputs: {', '.join(dropped) or 'none'}. Tried {len(self.masks)} masks, "
            f"with {self.queries:,} expert queries."
        )


class Clone(NamedTuple):
    policy: ClonedPolicy
    losses: Losses


class Candidate:
    """A mask, with its clones and their scores so far. Trial n has one seed for all masks."""

    def __init__(
        self, mask: np.ndarray, clone: Callable[[np.ndarray, int], Clone], judge: Judge
    ) -> None:
        self.mask, self.judge, self._clone = mask, judge, clone
        self.clones: list[Clone] = []
        self._scores: list[list[float]] = []

    def scores(self, clones: int, cases: int) -> np.ndarray:
        """A row for each of the first clones."""
        self.clones += [self._clone(self.mask, trial) for trial in range(len(self.clones), clones)]
        self._scores += [[] for _ in range(len(self._scores), clones)]
        for trial, row in enumerate(self._scores[:clones]):
            if wanted := range(len(row), cases):
                row.extend(self.judge.scores(self.clones[trial].policy, trial, wanted))
        return np.array([row[:cases] for row in self._scores[:clones]])

    def means(self) -> np.ndarray:
        """The mean score of each clone."""
        return np.array([np.mean(row) for row in self._scores])

    def beats(self, other: "Candidate", rank: int) -> bool:
        """A paired t-test over clones, which goes on while a worthwhile gain is within reach."""
        from scipy.special import stdtrit  # which is slow to import

        for clones, cases in self.judge.looks:
            theirs = other.scores(clones, cases)
            gains = self.scores(clones, cases) - theirs
            gain, error = gains.mean(), _standard_error(gains, self.judge.repeats_cases)
            if clones >= FEWEST_CLONES and gain > stdtrit(clones - 1, 1 - RISK / rank) * error:
                return True
            is_futile = gain + PATIENCE / rank * error <= self.judge.worthwhile * abs(theirs.mean())
            if is_futile and clones * rank >= FEWEST_CLONES:
                break
        return False


def search(
    own: Clone, data: Labelled, plan: Plan, judge: Judge, suspects: list[np.ndarray], seed: int
) -> tuple[MaskSearch, Clone]:
    """Drop each set of `suspects` in turn, if that helps. Gives the best clone too, or `own`."""
    data = data._replace(held_out=data.answered)

    def clone(mask: np.ndarray, trial: int) -> Clone:
        policy = own.policy.untrained(seed + trial)
        policy.inputs.kept[:] = mask
        return Clone(policy, train(policy, data, plan, np.random.default_rng([seed, trial])))

    first = best = Candidate(own.policy.inputs.kept.copy(), clone, judge)
    first.clones.append(own)
    first.scores(*judge.looks[0])
    tried = [first]
    for suspect in suspects:
        mask = best.mask & ~suspect
        if mask.any() and not any(np.array_equal(mask, each.mask) for each in tried):
            tried.append(rival := Candidate(mask, clone, judge))
            best, loser = (rival, best) if rival.beats(best, len(tried) - 1) else (best, rival)
            loser.clones.clear()
    chosen = own if best is first else _play_off(best.clones[:FINALISTS], own, judge)
    tried.sort(
        key=lambda each: (each is not (first if chosen is own else best), -each.means().mean())
    )
    masks, scores = zip(*((each.mask, each.means().mean()) for each in tried), strict=True)
    return MaskSearch(np.array(masks), np.array(scores)), chosen


def _play_off(clones: list[Clone], own: Clone, judge: Judge) -> Clone:
    """The best of `clones` on the same cases, unless `own` is clearly better."""
    cases = range(judge.final_cases)
    scores = np.array([judge.scores(each.policy, max(CLONES), cases) for each in (*clones, own)])
    best = scores[:-1].mean(axis=1).argmax()
    losses = scores[-1:] - scores[best]
    return own if losses.mean() > PATIENCE * _standard_error(losses, False) else clones[best]


def _standard_error(gains: np.ndarray, repeats_cases: bool) -> float:
    """Of the mean of `gains`, with a row for each pair of clones and a column for each case."""
    clones, cases = gains.shape
    of_clones = gains.mean(axis=1).var() / max(clones - 1, 1)
    if repeats_cases:
        return np.sqrt(of_clones + gains.mean(axis=0).var() / max(cases - 1, 1))
    return np.sqrt(max(of_clones, gains.var() / max(gains.size - 1, 1)))
