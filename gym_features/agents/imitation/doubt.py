"""Where a learner is unsure: where clones of other samples of its labels would act otherwise."""

import copy

import numpy as np

from gym_features.agents.demonstrations.rollouts import Scene
from gym_features.agents.imitation.labelled import Labelled
from gym_features.agents.imitation.policy import ClonedPolicy, Follower
from gym_features.agents.imitation.training import Plan, train

RIVALS, RIVAL_UPDATES = 2, 200
SAMPLE = 0.5
# Neighbouring steps teach nearly the same, so even the greatest doubt asks only now and then.
MOST_CHANCE = 0.2
FULL_DOUBT = 0.2


class Doubt:
    """Query by bagging (Abe and Mamitsuka, 1998), on a stream of steps.

    Attributes:
        round: The number of the round that the rivals were trained for.
    """

    def __init__(self, policy: ClonedPolicy, rng: np.random.Generator) -> None:
        self._rivals = [
            Follower(policy.untrained(int(s))) for s in rng.integers(2**31, size=RIVALS)
        ]
        self.round = 0

    def catch_up(self, data: Labelled, plan: Plan, rng: np.random.Generator) -> None:
        """Train each rival on a sample of the labels."""
        labelled, nothing = np.flatnonzero(data.answered), np.zeros_like(data.answered)
        for rival in self._rivals:
            sample = nothing.copy()
            sample[rng.permutation(labelled)[: 1 + int(SAMPLE * len(labelled))]] = True
            rows = data._replace(answered=sample, held_out=nothing)
            rival.policy = copy.copy(rival.policy)  # whose Adam starts afresh
            train(rival.policy, rows, plan._replace(updates=min(plan.updates, RIVAL_UPDATES)), rng)

    def chances(self, scene: Scene, actions: np.ndarray) -> np.ndarray:
        """For each member, the chance of asking about its action. Call it at every step."""
        gaps = [rival.policy.distances(rival.actions(scene), actions) for rival in self._rivals]
        doubt = sum(gaps) / (RIVALS * FULL_DOUBT) if self.round else np.ones(scene.size)
        return MOST_CHANCE * np.minimum(doubt, 1)
