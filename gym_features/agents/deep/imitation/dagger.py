"""DAgger (Ross, Gordon and Bagnell, 2011): the expert labels the learner's own states."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gym_features import checks
from gym_features.agents.deep.imitation.cloning import BehaviorCloning
from gym_features.agents.deep.imitation.lesson import Lesson
from gym_features.agents.deep.keywords import naming_unknown
from gym_features.agents.demonstrations.experts import Teacher

FIRST_ROUND = 300


@naming_unknown
@dataclass(eq=False, repr=False, kw_only=True)
class DAgger(BehaviorCloning, name="dagger"):
    """Cloning in rounds, each of which adds the expert's labels for the states just visited.

    In round i, counted from 0, the expert drives each step with probability `mixing ** i`. An
    earlier `fit` counts as round 0. Other arguments are those of `BehaviorCloning`.

    Args:
        steps_per_round: The labels that a round adds. By default it is half as many as
            there are, and at least 300.
        mixing: From 0, where the expert drives only in round 0, to 1, where it always does. A list
            gives each round's probability instead; its last value stays.
        updates: Gradient steps after each round, on all rows so far.

    Attributes:
        rounds: How many rounds have been trained.
    """

    steps_per_round: int | None = None
    mixing: float | list[float] = 0.0
    updates: int | None = 500

    _AGGREGATES = True
    _PROGRESS = (*BehaviorCloning._PROGRESS, "rounds")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.env is not None and self.expert is None:
            Teacher(None, self.env)  # refuses an environment that has none of its own
        if self.steps_per_round is not None:
            self.steps_per_round = checks.whole_number("steps_per_round", self.steps_per_round)
        listed = np.ravel(self.mixing).tolist() or [self.mixing]
        shares = [checks.number("mixing", share, 0, 1) for share in listed]
        self.mixing = shares if np.ndim(self.mixing) else shares[0]
        self.rounds = 0

    @property
    def expert_share(self) -> float:
        """The probability that the expert drives a step of the coming round."""
        if isinstance(self.mixing, list):
            return self.mixing[min(self.rounds, len(self.mixing) - 1)]
        return self.mixing**self.rounds

    def _drive(self, lesson: Lesson, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scene, share = lesson.rollout, self.expert_share
        if share == 1 and not self.policy.remembers:
            return lesson.teacher.drive(scene, members)
        labels, actions = lesson.teacher.labels(scene, members), lesson.learner.actions(scene)
        if share > 0:
            expert_drives = self._rng.random(len(members)) < share
            actions[members[expert_drives]] = labels[expert_drives]
        return labels, actions

    def _rounds(self, total: int, members: int) -> Iterator[tuple[int, bool]]:
        """Episodes run on from one round into the next, so short rounds still reach late states."""
        goal = self.num_timesteps + total
        while (left := goal - self.num_timesteps) > 0:
            steps = self._round_end() - self.num_timesteps
            yield left if left < steps + members else steps, left >= steps

    def _round_end(self) -> int:
        """It depends on no budget, so that calls of `learn` add up."""
        if size := self.steps_per_round:
            return (self.num_timesteps // size + 1) * size
        end = FIRST_ROUND
        while end <= self.num_timesteps:
            end += max(FIRST_ROUND, end // 2)
        return end

    def _train(self, *progress: Any) -> None:
        super()._train(*progress)
        self.rounds += 1
