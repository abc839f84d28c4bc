"""DAgger (Ross, Gordon and Bagnell, 2011): the expert labels the learner's own states."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from gym_features import checks
from gym_features.agents.demonstrations.experts import Teacher
from gym_features.agents.demonstrations.rollouts import answered
from gym_features.agents.imitation.cloning import BehaviorCloning
from gym_features.agents.imitation.doubt import Doubt
from gym_features.agents.imitation.lesson import Lesson
from gym_features.agents.keywords import naming_unknown

FIRST_ROUND = 300


def _checked_mixing(name: str, mixing: float | list[float]) -> float | list[float]:
    shares = [checks.number(name, share, 0, 1) for share in np.ravel(mixing).tolist() or [mixing]]
    return shares if np.ndim(mixing) else shares[0]


@naming_unknown
@dataclass(eq=False, repr=False, kw_only=True)
class DAgger(BehaviorCloning, name="dagger"):
    """Cloning in rounds, each of which adds the expert's labels for the states just visited.

    In round i, counted from 0, a label is carried out with probability `mixing ** i`. The learner
    drives all other steps. An earlier `fit` counts as round 0.

    Args:
        ask: "always" asks the expert at every step. "unsure" asks now and then, where the
            observation is beyond those labelled, or clones of half the labels would act otherwise.
        label_budget: `learn` trains and stops once `expert_queries` has reached this.
        steps_per_round: The steps between two trainings. The default is half the steps so far, and
            at least 300.
        mixing: From 0, where the expert drives only in round 0, to 1, where it always does. A list
            gives each round's probability instead; its last value stays.
        updates: Gradient steps after each round, on all rows so far.

    Attributes:
        rounds: How many rounds have been trained.
    """

    ask: str = "always"
    label_budget: int | None = None
    steps_per_round: int | None = None
    mixing: float | list[float] = 0.0
    updates: int | None = 500

    _AGGREGATES = True
    PROGRESS = (*BehaviorCloning.PROGRESS, "rounds")
    _CHECKS: ClassVar = BehaviorCloning._CHECKS | {
        "ask": partial(checks.one_of, choices=("always", "unsure")),
        "label_budget": checks.whole_number,
        "steps_per_round": checks.whole_number,
        "mixing": _checked_mixing,
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.env is not None and self.expert is None:
            Teacher(None, self.env)  # refuses an environment that has none of its own
        self.rounds = 0

    @property
    def expert_share(self) -> float:
        """The probability that a label of the coming round is carried out."""
        if isinstance(self.mixing, list):
            return self.mixing[min(self.rounds, len(self.mixing) - 1)]
        return self.mixing**self.rounds

    def _drive(self, lesson: Lesson, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scene, teacher = lesson.rollout, lesson.teacher
        actions, asked = lesson.learner.actions(scene), np.arange(len(members))
        if self.ask == "unsure":
            chances = self._doubt(lesson).chances(scene, actions)[members]
            asked = np.flatnonzero((self._rng.random(len(members)) < chances) | (scene.count == 0))
        asked = asked[: int(min(len(asked), self._may_ask(lesson)))]
        sparing = self.ask == "unsure" or len(asked) < len(members)
        labels = teacher.labels(scene, members[asked], sparing)
        if share := 1 if teacher.takes_over else self.expert_share:
            drives = answered(labels) & (self._rng.random(len(asked)) < share)
            actions[members[asked[drives]]] = labels[drives]
        return scene.spread(labels, asked, len(members)), actions

    def _doubt(self, lesson: Lesson) -> Doubt:
        doubt = lesson.doubt = lesson.doubt or Doubt(self.policy, self._rng)
        if doubt.round != self.rounds:
            doubt.catch_up(self.labelled, self._plan(self.n_labels, self.updates), self._rng)
            doubt.round = self.rounds
        return doubt

    def _may_ask(self, lesson: Lesson) -> float:
        return max((self.label_budget or np.inf) - self.expert_queries - lesson.teacher.queries, 0)

    def _rounds(self, goal: int, members: int) -> Iterator[tuple[int, bool]]:
        """Episodes run on from one round into the next, so short rounds still reach late states."""
        if self.expert_queries >= (budget := self.label_budget or np.inf):
            warnings.warn(f"label_budget={budget} is spent. Raise it to learn more.", stacklevel=3)
        while self.num_timesteps < goal and self.expert_queries < (self.label_budget or np.inf):
            end = self._round_end()
            yield goal if goal < end + members else end, goal >= end

    def _round_end(self) -> int:
        """It depends on no budget, so that calls of `learn` add up."""
        if size := self.steps_per_round:
            return (self.num_timesteps // size + 1) * size
        end = FIRST_ROUND
        while end <= self.num_timesteps:
            end += max(FIRST_ROUND, end // 2)
        return end

    def _train(self, show: Callable[[float], None] | None = None) -> None:
        super()._train(show)
        self.rounds += 1
