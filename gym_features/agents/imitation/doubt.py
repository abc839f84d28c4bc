"""Where a learner is unsure: beyond its labels, or where clones of half of them act otherwise."""

import copy

import numpy as np

from gym_features.agents.demonstrations.rollouts import Scene
from gym_features.agents.imitation.labelled import Labelled
from gym_features.agents.imitation.policy import ClonedPolicy, Follower
from gym_features.agents.imitation.training import Plan, train

RIVALS, RIVAL_UPDATES = 2, 200
# Neighbouring steps teach nearly the same, so even full doubt asks only now and then.
MOST_CHANCE = 0.1
FULL_DOUBT = 0.2  # as a distance between actions


class Doubt:
    """Query by bagging (Abe and Mamitsuka, 1998), on a stream of steps.

    Clones of a few labels may all agree on states unlike any of them. So an observation beyond the
    range of the labelled ones is in full doubt too.

    Attributes:
        round: The number of the round that the rivals were trained for.
    """

    def __init__(self, policy: ClonedPolicy, rng: np.random.Generator) -> None:
        seeds = rng.integers(2**31, size=RIVALS).tolist()
        self._rivals = [Follower(policy.untrained(seed)) for seed in seeds]
        self._kept, self.round = policy.inputs.kept, 0
        self._low, self._high = np.array(np.inf), np.array(-np.inf)

    def catch_up(self, data: Labelled, plan: Plan, rng: np.random.Generator) -> None:
        """Train each rival on a new half of the labels."""
        labelled, nothing = np.flatnonzero(data.answered), np.zeros_like(data.answered)
        seen = data.observations[labelled]
        self._low = np.where(self._kept, seen.min(axis=0), -np.inf)
        self._high = np.where(self._kept, seen.max(axis=0), np.inf)
        for rival in self._rivals:
            half = nothing.copy()
            half[rng.permutation(labelled)[::2]] = True
            rival.policy = copy.copy(rival.policy)  # whose Adam starts afresh
            rows = data._replace(answered=half, held_out=nothing)
            train(rival.policy, rows, plan._replace(updates=min(plan.updates, RIVAL_UPDATES)), rng)

    def chances(self, scene: Scene, actions: np.ndarray) -> np.ndarray:
        """For each member, the chance of asking about its action. Call it at every step."""
        gaps = sum(rival.policy.distances(rival.actions(scene), actions) for rival in self._rivals)
        is_new = ((scene.points < self._low) | (scene.points > self._high)).any(axis=1)
        return MOST_CHANCE * np.minimum(is_new + gaps / (RIVALS * FULL_DOUBT), 1)
