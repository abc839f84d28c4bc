"""Given policies as kernels follow them: tables of probabilities, and other agents."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from gym_features.agents.linear.learner import Learner
from gym_features.agents.linear.predicting import look
from gym_features.agents.linear.stepping import Encoder, meet
from gym_features.agents.linear.values import State
from gym_features.coders.layout import BadObservation
from gym_features.jit import bind, compiled, kernel
from gym_features.jit.randomness import uniform

ILLEGAL = (
    "The policy takes only actions that the environment's mask forbids in this state. Give one "
    "that obeys the masks, or pass masks=False."
)
UNCOVERED = (
    "policy takes an action that behavior never takes in that state, so its value cannot be "
    "learnt. A random behavior must be given as probabilities: an array, or a function that "
    "returns one."
)


class Policy(Protocol):
    def weigh(self, state: State, weights: np.ndarray) -> None:
        """Fill in numbers in proportion to the probability of each action, legal or not."""


@compiled
class Tabled(NamedTuple):
    rows: np.ndarray  # one for each state of a table, or one for all states

    def weigh(self, state: State, weights: np.ndarray) -> None:
        row = self.rows[state.rows[0] if len(self.rows) > 1 else np.uint32(0)]
        for action in range(len(weights)):
            weights[action] = row[action]


@compiled
class Following(NamedTuple):
    """One of our agents: at its best, or as it explores."""

    player: Learner
    coder: Encoder | None  # its own, if the features that it is shown are not its own
    greedy: bool

    def weigh(self, state: State, weights: np.ndarray) -> None:
        own = _as_seen_by(self.player, self.coder, state)
        if self.greedy:
            best = self.player.greedy(own)
            for action in range(len(weights)):
                weights[action] = action == best
        else:
            chances = self.player.probabilities(own)
            for action in range(len(weights)):
                weights[action] = chances[action]


@kernel
def _as_seen_by(player: Learner, coder: Encoder | None, state: State) -> State:
    if coder is None:
        return state
    return meet(player, coder, state.point, state.legal, False)


@kernel
def weigh_legal(policy: Policy, state: State, weights: np.ndarray) -> float:
    """The policy's weights, with 0 for the masked actions. Gives their sum."""
    policy.weigh(state, weights)
    total = 0.0
    for action in range(len(weights)):
        if len(state.legal):
            weights[action] *= state.legal[action] != 0
        total += weights[action]
    if total == 0:
        raise ValueError(ILLEGAL)
    return total


@kernel
def _draw(weights: np.ndarray, total: float, stream: np.ndarray) -> int:
    chance, passed, action = uniform(stream) * total, 0.0, 0
    for earlier in range(len(weights) - 1):
        passed += weights[earlier]
        action += passed <= chance
    return action


@compiled
class OnPolicy(NamedTuple):
    policy: Policy
    is_uniform: bool  # if so, a lone legal action costs no random number

    def act(self, state: State, stream: np.ndarray, ratios: np.ndarray) -> int:
        weights = state.action_values
        total = weigh_legal(self.policy, state, weights)
        if self.is_uniform and total == 1:
            return first_legal(state)
        return _draw(weights, total, stream)

    def ratio(self, ratios: np.ndarray, action: int) -> float:
        return 1.0


@compiled
class OffPolicy(NamedTuple):
    policy: Policy
    behavior: Policy

    def act(self, state: State, stream: np.ndarray, ratios: np.ndarray) -> int:
        weights, wanted = state.action_values, weigh_legal(self.policy, state, ratios)
        total = weigh_legal(self.behavior, state, weights)
        for action in range(len(weights)):
            if ratios[action] > 0:
                if weights[action] == 0:
                    raise ValueError(UNCOVERED)
                ratios[action] = ratios[action] / wanted / (weights[action] / total)
        return _draw(weights, total, stream)

    def ratio(self, ratios: np.ndarray, action: int) -> float:
        return ratios[action]


@compiled
class InPython(NamedTuple):
    """A stand-in. Python puts the real action, and the ratios, in place after each step."""

    is_off_policy: bool

    def act(self, state: State, stream: np.ndarray, ratios: np.ndarray) -> int:
        return first_legal(state)

    def ratio(self, ratios: np.ndarray, action: int) -> float:
        return ratios[action] if self.is_off_policy else 1.0


@kernel
def first_legal(state: State) -> int:
    for action in range(len(state.legal)):
        if state.legal[action]:
            return action
    return 0


def probabilities(agent: Any, policy: Policy, observation: Any, masks: Any) -> np.ndarray:
    """A policy's probabilities, for one observation that `agent` takes or for a batch."""
    agent.check_reader(reader := agent.interface.reader)
    points, batched = reader.layout.points(observation)
    chances = np.empty((len(points), agent.n_actions))
    arrays = np.ascontiguousarray(points, float), agent.legal_rows(masks, points), chances
    try:
        bind(_probabilities, agent.player, reader.kernel, policy, *arrays)()
    except BadObservation:
        raise reader.layout.explain(points) from None
    return chances if batched else chances[0]


def _probabilities(
    agent: Learner,
    coder: Encoder,
    policy: Policy,
    points: np.ndarray,
    legal: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(points)):
        total = weigh_legal(policy, look(agent, coder, points[row], legal[row]), out[row])
        for action in range(out.shape[1]):
            out[row, action] /= total
