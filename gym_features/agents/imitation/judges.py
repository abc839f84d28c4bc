"""How a search scores a clone: by its return, or by an expert's answers to a few questions."""

from typing import Any, Protocol

import numpy as np

from gym_features.agents.demonstrations.experts import no_labels
from gym_features.agents.demonstrations.rollouts import Rollout, Scene
from gym_features.agents.imitation.batches import Batches
from gym_features.agents.imitation.labelled import Labelled
from gym_features.agents.imitation.lesson import Lesson
from gym_features.agents.imitation.policy import ClonedPolicy, Follower
from gym_features.agents.imitation.training import Plan

# A comparison is looked at after these numbers of clones. A gain needs at least `FEWEST_CLONES`.
CLONES, FEWEST_CLONES = (1, 2, 3, 4, 6, 8, 12, 16), 3
FIRST_EPISODES, FINAL_EPISODES = 4, 16
STEPS_PER_QUERY = 20


class Judge(Protocol):
    """Scores the clone of a trial on a range of cases. Higher is better.

    Attributes:
        looks: How many clones, and how many cases for each, a comparison has at each look.
        final_cases: On how many cases the best clone is chosen.
        repeats_cases: Whether every trial has the same cases, whose luck then never averages out.
        worthwhile: The least gain that is worth pursuing, as a share of the score.
    """

    looks: list[tuple[int, int]]
    final_cases: int
    repeats_cases: bool
    worthwhile: float

    def scores(self, policy: ClonedPolicy, trial: int, cases: range) -> np.ndarray: ...


class ByReturn:
    """The cases are episodes. Each trial has its own, which start alike for every mask."""

    repeats_cases, worthwhile = False, 0.03

    def __init__(self, env: Any, episodes: int, seed: int) -> None:
        self._env, self._seed = env, seed
        each = min(max(FIRST_EPISODES, Scene(env).size), episodes // FEWEST_CLONES)
        self.looks = [(clones, each) for clones in CLONES if clones * each <= episodes]
        clones, self.final_cases = self.looks[-1][0], min(max(FINAL_EPISODES, each), episodes)
        while each < episodes // clones:
            each = min(2 * each, episodes // clones)
            self.looks.append((clones, each))

    def scores(self, policy: ClonedPolicy, trial: int, cases: range) -> np.ndarray:
        seed = np.random.default_rng([self._seed, trial, cases.start]).integers(2**31)
        rollout, learner = Rollout(self._env, int(seed)), Follower(policy)
        rollout.drive(lambda scene, members: (members, learner.actions(scene)), episodes=len(cases))
        steps = rollout.take()
        return np.bincount(steps.episodes, steps.rewards)


class Questions:
    """Lets the learner drive, takes a random action now and then, and asks about the next state.

    Under any competent driver, an effect of the last action predicts the next label. Only such an
    intervention cuts that tie.
    """

    def __init__(self, lesson: Lesson, queries: int, rng: np.random.Generator) -> None:
        self._lesson, self.left, self._rng = lesson, queries, rng
        self._was_random = np.zeros(lesson.rollout.size, bool)

    def drive(self, scene: Scene, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lesson, rng = self._lesson, self._rng
        asked = np.flatnonzero(self._was_random[members])[: self.left]
        self.left -= len(asked)
        labels = lesson.teacher.labels(scene, members[asked], sparing=True)
        actions = lesson.learner.actions(scene)
        self._was_random = chosen = rng.random(scene.size) < 1 / STEPS_PER_QUERY
        if chosen.any():
            actions[chosen] = lesson.learner.policy.random_actions(scene, rng)[chosen]
        return scene.spread(labels, asked, len(members)), actions


class ByAnswers:
    """The cases are the labels from episode `first` on. A score is minus the distance from one."""

    repeats_cases, worthwhile = True, 0.1

    def __init__(self, data: Labelled, first: int, plan: Plan) -> None:
        self._data = Labelled(*(column[data.episodes >= first] for column in data))
        self._sizes = plan.batch_size, plan.sequence_length
        if not (labels := int(self._data.answered.sum())):
            raise no_labels()
        self.looks = [(clones, labels) for clones in CLONES if clones <= 8]
        self.final_cases = labels

    def scores(self, policy: ClonedPolicy, trial: int, cases: range) -> np.ndarray:
        data, scores = self._data, np.zeros(len(self._data.episodes))
        with policy.threads():
            for rows, outputs, _ in Batches(policy, data, *self._sizes).in_order(data.answered):
                actions = policy.to_actions(policy.head.act(outputs, None, None))
                scores[rows] = -policy.distances(actions, data.actions[rows])
        return scores[data.answered]
