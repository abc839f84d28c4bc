"""The cure for causal confusion of de Haan, Jayaraman and Levine (2019).

A policy that was trained under random input masks is a whole family of policies, one for each
mask. Demonstrations cannot tell which is right, so we intervene: let them drive, and compare either
their returns or their agreement with a few new labels.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any, cast

import numpy as np

from gym_features.agents.deep.imitation.cloned_policy import ClonedPolicy, Follower
from gym_features.agents.deep.imitation.heads import ChoiceHead, choose
from gym_features.agents.deep.imitation.supervised import Batches, Labelled, mean_loss, random_masks
from gym_features.agents.demonstrations.experts import Expert, Teacher
from gym_features.agents.demonstrations.rollouts import Rollout, Scene
from gym_features.wrappers.stack import layers, observation_space_of

GENERATIONS = 4
# How many masks vote on each state, and how many states are driven through for each query.
COMMITTEE = 32
STEPS_PER_QUERY = 40
INTERVENTION_CHANCE = 0.5

Score = Callable[[np.ndarray], float]


@dataclass(frozen=True, eq=False)
class MaskSearch:
    """What `search_mask` found. An input that makes no difference may be kept or dropped.

    Attributes:
        masks: Each mask that was tried, best first. True keeps an input.
        scores: Their mean returns, or minus their losses on the expert's answers.
        names: The inputs' names, if the environment has `observation_names`.
        queries: How many labels the expert gave.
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
        """The positions, in the flattened observation, of the inputs that are now hidden."""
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


def search(score: Score, width: int, candidates: int, rng: np.random.Generator) -> MaskSearch:
    """The masks of `width` inputs that were tried, with their scores."""
    scores: dict[tuple[bool, ...], float] = {}

    def try_out(masks: Iterable[Iterable[bool]]) -> None:
        for mask in masks:
            if (key := tuple(map(bool, mask))) not in scores:
                scores[key] = score(np.array(key))

    if width <= np.log2(candidates):
        try_out(product((True, False), repeat=width))
    else:
        try_out([np.ones(width, bool), *random_masks(candidates - 1, width, rng)])
        for _ in range(GENERATIONS - 1):
            keep = _keep_chances(np.array(list(scores)), np.array(list(scores.values())))
            try_out([keep > 0.5, *(rng.random((candidates - 1, width)) < keep)])
    # Of masks that tie, the one that hides the least is chosen.
    ranked = sorted(scores, key=lambda mask: (-scores[mask], -sum(mask)))
    return MaskSearch(np.array(ranked), np.array([scores[mask] for mask in ranked]))


def by_return(policy: ClonedPolicy, start: Callable[[], Rollout], episodes: int) -> Score:
    """Score a mask by the policy's mean return under it. `start` gives the same seed each time."""

    def score(mask: np.ndarray) -> float:
        rollout = start()
        learner = Follower(policy, np.tile(mask, (rollout.size, 1)))

        def drive(scene: Scene, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            actions = learner.actions(scene)
            return actions[members], actions

        return rollout.run(drive, episodes=episodes).rewards.sum() / episodes

    return score


def by_loss(policy: ClonedPolicy, answers: Batches) -> Score:
    """Score a mask by the likelihood, under it, of the expert's answers."""

    def score(mask: np.ndarray) -> float:
        before, policy.mask = policy.mask, mask
        try:
            return -(mean_loss(policy, answers.validation()) or 0.0)
        finally:
            policy.mask = before

    return score


def ask_where_masks_disagree(
    policy: ClonedPolicy, rollout: Rollout, expert: Expert, queries: int, rng: np.random.Generator
) -> Labelled:
    """Drive under random masks, and ask the expert in the states that divide them most.

    Some actions are random. Under any competent driver an effect of the last action still predicts
    the next label, and only such an intervention cuts that tie. The rows that were asked about
    are flagged as held out; the rest are only their context.
    """
    teacher, size = Teacher(expert, rollout.env), rollout.size
    committee = random_masks(COMMITTEE, len(policy.mask), rng)
    committee[0] = True
    voters = Follower(policy, committee.repeat(size, axis=0))
    asked, total_spread = 0, 0.0

    def drive(scene: Scene, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nonlocal asked, total_spread
        votes = voters.actions(scene, copies=COMMITTEE).reshape(COMMITTEE, size, -1)
        spread = _disagreement(votes[:, members], policy)
        total_spread += spread.sum()
        # The expert may need the true state, so there is no going back to the best states later.
        # Each is asked about with a chance in proportion to its spread.
        mean_spread = total_spread / (scene.count + len(members) or 1)
        chosen = np.flatnonzero(rng.random(len(members)) * mean_spread * STEPS_PER_QUERY < spread)
        chosen = chosen[: queries - asked]
        asked += len(chosen)
        answers = np.zeros((len(members), scene.actions.size + 1))
        answers[chosen, :-1], answers[chosen, -1] = teacher.labels(scene, members[chosen]), 1
        actions = votes[rng.integers(COMMITTEE, size=size), np.arange(size)]
        intervenes = rng.random((size, 1)) < INTERVENTION_CHANCE
        return answers, np.where(intervenes, _random_actions(policy, scene, rng), actions)

    steps = rollout.run(drive, steps=queries * STEPS_PER_QUERY)
    return Labelled(
        steps.observations, steps.labels[:, :-1], steps.episodes, steps.labels[:, -1] > 0
    )


def input_names(env: Any) -> tuple[str, ...] | None:
    """The `observation_names` of the environment, if no wrapper has changed its observations."""
    *_, core = layers(env)
    core = getattr(core, "single", core)
    unchanged = observation_space_of(core) == observation_space_of(env)
    return getattr(core, "observation_names", None) if unchanged else None


def _random_actions(policy: ClonedPolicy, scene: Scene, rng: np.random.Generator) -> np.ndarray:
    actions, shape = scene.actions, (scene.size, scene.actions.size)
    if policy.continuous:
        drawn = policy.action_centre + policy.action_scale * rng.uniform(-1, 1, shape)
        drawn = drawn.clip(actions.low, actions.high)
    else:
        head = cast(ChoiceHead, policy.head)
        drawn = actions.low + choose(head.barred(scene.masks) + np.zeros((*shape, 1)), rng)
    return drawn.astype(actions.dtype)


def _disagreement(votes: np.ndarray, policy: ClonedPolicy) -> np.ndarray:
    """How far one voter's action is from the next one's, on average, in each state."""
    steps = np.diff(votes.astype(float), axis=0) / policy.action_scale
    return (np.abs(steps) if policy.continuous else steps != 0).mean(axis=(0, 2))


def _keep_chances(masks: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The paper's linear energy model: keep an input as far as it has raised the score so far.

    It is fitted to the scores' ranks, so that a few disastrous masks do not drown the rest.
    """
    ranks = (scores[:, None] > scores).mean(axis=1) + (scores[:, None] == scores).mean(axis=1) / 2
    design, centred = masks - masks.mean(axis=0), ranks - ranks.mean()
    weights = design.T @ np.linalg.solve(design @ design.T + np.eye(len(masks)), centred)
    noise = np.std(centred - design @ weights) + 1e-3
    return np.clip(0.5 + 0.5 * np.tanh(2 * weights / noise), 0.05, 0.95)
