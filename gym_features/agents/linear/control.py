"""What the agents that learn to act share."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from gym_features.agents.exploration import NO_MASK, EpsilonGreedy, Exploration, as_exploration
from gym_features.agents.linear.base import Agent
from gym_features.agents.linear.choosing import first_best
from gym_features.agents.linear.learner import Learner
from gym_features.agents.linear.policies import Following, probabilities
from gym_features.agents.linear.predicting import (
    action_values_of,
    choose_for_point,
    choose_for_points,
)
from gym_features.agents.linear.settings import setting
from gym_features.agents.linear.single_path import Translator
from gym_features.agents.linear.values import State
from gym_features.coders.base import Coder
from gym_features.coders.layout import BadObservation
from gym_features.jit import bind

DEFAULT_EXPLORATION = EpsilonGreedy(0.1, end=0.01, steps=100_000)


def _act_in_own_way(agent: Learner, state: State) -> int:
    action = agent.act(state)
    agent.evaluate(state)  # which a rule may go on to read
    return action


class ControlAgent(Agent):
    """Learns to act. Takes the arguments of `Agent`, and:

    Args:
        exploration: `EpsilonGreedy`, `Boltzmann` or `RandomNoise`.
    """

    exploration: Exploration = setting(DEFAULT_EXPLORATION, lambda _, value: as_exploration(value))

    family = "td"
    usual_settings: ClassVar[Mapping[str, Any]] = {
        "steps": 500_000,
        "learning_rate": 0.2,
        "final_learning_rate": 0.0,
        "exploration": {"epsilon": 0.1, "end": 0.0, "fraction": 0.8},
        "initial_value": "optimistic",
        "trace_decay": 0.9,
        "trace_tolerance": 0.01,
    }

    # The compiled hooks for acting. Each default rests on the one before it.

    @staticmethod
    def action_value(agent: Learner, state: State, action: int) -> float:
        return agent.weights.value(state, action)

    @staticmethod
    def action_values(agent: Learner, state: State, values: np.ndarray) -> None:
        for action in range(len(agent.core.actions)):
            values[action] = agent.action_value(state, action)

    @staticmethod
    def act(agent: Learner, state: State) -> int:
        """The action while learning, and for `predict`. It must change nothing that is learnt."""
        return agent.explore(agent.evaluate(state))

    @staticmethod
    def greedy(agent: Learner, state: State) -> int:
        """The action for `predict(deterministic=True)`."""
        return first_best(agent.evaluate(state))

    @staticmethod
    def act_on_values(agent: Learner, state: State) -> int:
        return agent.explore(state.action_values)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if cls.act is not ControlAgent.act:
            cls.act_on_values = staticmethod(_act_in_own_way)  # type: ignore[method-assign]

    def decode_action(self, number: int) -> Any:
        """The environment's action for the rule's. Override it if they are not Discrete."""
        return number + self.first_action

    def q_values(self, observation: Any) -> np.ndarray:
        """The value of each action, for one emitted observation or a batch of them."""
        points, batched = self.interface.reader.layout.points(observation)
        values = np.empty((len(points), self.n_actions))
        self.play(action_values_of, points, values)
        return values if batched else values[0]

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
            action_masks: 1 for each legal action. An agent that learnt with masks needs them,
                unless it is a table, which avoids the actions that it saw masked in that state.
        """
        points, greedy = self.interface.reader.layout.flat(observation), bool(deterministic)
        if points.ndim == 1:
            if action_masks is None and self._met_masks[0]:
                self.require_masks(points)
            number = self.play(choose_for_point, points, self.legal(action_masks), greedy)
            if self.has_menu:
                return self._menu[number], state
            return self.decode_action(number), state
        legal = self.legal_rows(action_masks, points)
        numbers = np.empty(len(points), np.int64)
        self.play(choose_for_points, points, legal, greedy, numbers)
        if self.has_menu:
            return self._menu[numbers], state
        return np.array(list(map(self.decode_action, numbers.tolist()))), state

    def action_probabilities(
        self, observation: Any, action_masks: Any = None, deterministic: bool = False
    ) -> np.ndarray:
        """How likely `predict` is to give each action, for one observation or a batch."""
        policy = self.as_policy(self.coder, deterministic)
        return probabilities(self, policy, observation, action_masks)

    def as_policy(self, coder: Coder, greedy: bool) -> Following:
        """This agent, for kernels whose states have the features of `coder`."""
        if not self.has_menu or not (greedy or type(self).act is ControlAgent.act):
            raise ValueError(f"{type(self).__name__} does not tell how likely its actions are.")
        own_coder = None if coder == self.coder else self.coder.kernel
        return Following(self.settled().player, own_coder, bool(greedy))

    @property
    def has_stock_predict(self) -> bool:
        """Whether a kernel may stand in for `predict`."""
        return getattr(self.predict, "__func__", None) is ControlAgent.predict

    def chooser(self, coder: Coder, deterministic: bool, is_blind: bool) -> Callable[..., Any]:
        """A quick `predict` for one observation that `coder` takes, in the form of `Policy.act`.

        Unless the caller `is_blind` to the environment, no mask means that all is legal.
        """
        point, met_masks = np.zeros(coder.layout.size), self._met_masks
        write, player = coder.layout.writer(point), self.settled().player
        choose = bind(choose_for_point, player, coder.kernel, point, like=(NO_MASK, deterministic))
        row, first_action, has_menu = self.mask_format.row, self.first_action, self.has_menu

        def act(observation: Any, action_mask: Any = None, episode_start: bool = False) -> Any:
            write(observation)
            if is_blind and action_mask is None and met_masks[0]:
                self.require_masks(point)
            try:
                number = choose(NO_MASK if action_mask is None else row(action_mask), deterministic)
            except BadObservation:
                raise coder.layout.explain(point) from None
            return number + first_action if has_menu else self.decode_action(number)

        return act

    def translator(self) -> Translator | None:
        return None if self.has_menu else lambda number, *_: self.decode_action(number)
