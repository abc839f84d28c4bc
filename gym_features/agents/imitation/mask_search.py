"""A cure for causal confusion, after de Haan, Jayaraman and Levine (2019).

Demonstrations cannot tell a cause of the expert's action from an effect of it, so we intervene.
Suspect inputs are left out of real clones, which then drive against clones that have them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from gym_features.agents.demonstrations.experts import no_labels
from gym_features.agents.demonstrations.rollouts import Rollout, Scene
from gym_features.agents.imitation.batches import Batches
from gym_features.agents.imitation.labelled import Labelled
from gym_features.agents.imitation.lesson import Lesson
from gym_features.agents.imitation.policy import ClonedPolicy, Follower
from gym_features.agents.imitation.training import Losses, Plan, train

# A comparison is looked at after these numbers of clones. A gain needs at least `FEWEST_CLONES`.
CLONES, FEWEST_CLONES = (1, 2, 3, 4, 6, 8, 12, 16), 3
FIRST_EPISODES, FINAL_EPISODES, FINALISTS = 4, 16, 4
# For the first suspect: the chance at each look of taking luck for a gain, and by how many
# standard errors a worthwhile gain must be out of reach. The nth suspect gets 1/n of each.
RISK, PATIENCE = 0.02, 2.0
STEPS_PER_QUERY = 20
RANDOM_STEPS, LAGS = 1000, 3
# Inputs are suspect together if actions explain more than one of these shares of their variance.
LEVELS = 0.95, 0.8, 0.6, 0.4
_MOST_ROWS, _MOST_VALUES = 4096, 32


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
            actions[chosen] = _random_actions(lesson.learner.policy, scene, rng)[chosen]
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


def suspects(
    policy: ClonedPolicy, data: Labelled, rollout: Rollout, most: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Up to `most` sets of inputs that may mislead, as flags, from the most suspect on.

    Such an input either echoes earlier actions, even random ones, or gives the label away in the
    demonstrations. Inputs that do so equally stand in for one another, so they go together first.
    """

    def drive(scene: Scene, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actions = _random_actions(policy, scene, rng)
        return actions[members], actions

    rollout.drive(drive, steps=RANDOM_STEPS)
    steps, echo = rollout.take(), np.zeros(policy.observations.size)
    for lag in range(1, LAGS + 1):
        rows = np.flatnonzero(steps.episodes[lag:] == steps.episodes[:-lag])
        echo = np.maximum(echo, _explained(steps.observations[rows + lag], steps.labels[rows]))
    rows = rng.permutation(np.flatnonzero(data.answered))[:_MOST_ROWS]
    leak, columns = _explained(data.observations[rows], data.actions[rows]), np.arange(len(echo))
    sets = [shares > level for shares in (echo, leak) for level in LEVELS]
    order = np.argsort(-np.maximum(echo, leak), kind="stable")
    distinct = {flags.tobytes(): flags for flags in sets if flags.any() and not flags.all()}
    return [*distinct.values(), *(columns == column for column in order[:most])][:most]


def _explained(inputs: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The share of each input's variance that a linear function of the actions explains.

    An action's dimension that takes only a few values counts as one-hot.
    """
    parts = [np.ones((len(actions), 1))]
    for column in actions.T[..., None]:
        values = np.unique(column)
        parts.append(column == values if len(values) <= _MOST_VALUES else column)
    design, inputs = np.hstack(parts), inputs.astype(float)
    if len(design) <= design.shape[1]:
        return np.zeros(inputs.shape[1])
    inputs -= inputs[0]  # so that a constant is exactly 0
    left = (inputs - design @ np.linalg.lstsq(design, inputs, rcond=None)[0]).var(axis=0)
    total = inputs.var(axis=0)
    return 1 - np.divide(left, total, out=np.ones_like(left), where=total > 0)


def _random_actions(policy: ClonedPolicy, scene: Scene, rng: np.random.Generator) -> np.ndarray:
    if policy.continuous:
        return policy.to_actions(rng.uniform(-1, 1, (scene.size, scene.actions.size)))
    return scene.legal_actions(rng)
