"""What the agents that learn action values share."""

from typing import Any

import numpy as np
from gymnasium import spaces

from gym_features.agents.exploration import (
    EpsilonGreedy,
    Exploration,
    as_exploration,
    checked_masks,
)
from gym_features.agents.linear.base import LinearAgent
from gym_features.agents.linear.predicting import choose_for_point, choose_for_points
from gym_features.agents.linear.setting import Setting

DEFAULT_EXPLORATION = EpsilonGreedy(0.1, end=0.01, steps=100_000)


class ControlAgent(LinearAgent):
    """Learns the value of each action. Takes the arguments of `LinearAgent`, and:

    Args:
        exploration: `EpsilonGreedy`, `Boltzmann` or `RandomNoise`.
    """

    exploration = Setting(lambda name, value: as_exploration(value))

    def __init__(
        self,
        env: Any,
        *arguments: Any,
        exploration: Exploration = DEFAULT_EXPLORATION,
        **settings: Any,
    ) -> None:
        super().__init__(env, *arguments, **settings)
        self.exploration = exploration

    def q_values(self, observation: Any) -> np.ndarray:
        """The value of each action, for one emitted observation or a batch of them."""
        return self._values(observation)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """The action for one observation or a batch, and `state` unchanged, as in SB3.

        Args:
            deterministic: Take the first of the best actions, instead of exploring.
            action_masks: 1 for each legal action. Given none, a table still avoids the actions
                that it saw masked in that state.
        """
        points, greedy = self.interface.reader.layout.flat(observation), bool(deterministic)
        if points.ndim == 1:
            action = self._predict_with(choose_for_point, points, self.legal(action_masks), greedy)
            return np.int64(action + self.first_action), state
        legal = checked_masks(action_masks, len(points), self.n_actions)
        actions = np.empty(len(points), np.int64)
        self._predict_with(choose_for_points, points, legal, greedy, actions)
        return actions + self.first_action, state

    def _outputs(self) -> int:
        if not isinstance(self.action_space, spaces.Discrete):
            raise ValueError(
                f"{type(self).__name__} needs Discrete actions, not {self.action_space}. "
                "Make them so:\n    env = gf.DiscreteActions(env)"
            )
        return self.n_actions

    def _shaped(self, weights: np.ndarray) -> np.ndarray:
        return weights.reshape(-1, self.n_actions)
