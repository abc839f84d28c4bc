"""DQN's loss and its gradient, for every kind of network."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from gym_features.agents.deep.dqn.replay import Batch
from gym_features.agents.linear.values import Diverged
from gym_features.jit import Bound, bind, kernel


class NetworkDiverged(Diverged):
    def __init__(self, *_: object) -> None:
        FloatingPointError.__init__(
            self,
            "The network diverged: its values are no longer finite. Lower learning_rate, or scale "
            "down the rewards and observations.",
        )


class Lesson(NamedTuple):
    """The settings of the loss. All are floats.

    Attributes:
        delta: The TD error beyond which the loss grows in a straight line.
        unit: The usual size of a value. The gradient is that of the loss in these units.
        gap: The share of its shortfall from the best action that an action's target loses again.
            That widens the gaps and leaves the best value alone (Bellemare et al., 2016).
        imitation: The weight of the loss that favours demonstrated actions.
    """

    delta: float
    unit: float = 1.0
    gap: float = 0.0
    imitation: float = 0.0
    softness: float = 0.1


class Outcome(NamedTuple):
    """What the loss found for each transition. A shortfall is the best value less the action's."""

    loss: float
    targets: np.ndarray
    errors: np.ndarray
    shortfalls: np.ndarray
    gradient: np.ndarray  # with respect to the values


def td_loss(
    batch: Batch, values: np.ndarray, next_values: np.ndarray, ranking: np.ndarray, lesson: Lesson
) -> Outcome:
    """The importance-weighted mean Huber loss of the batch's TD errors.

    A target is the return, plus the discounted `next_values` of the legal action first in
    `ranking`. DQN ranks by `next_values` themselves, which the target network gives. Double DQN
    (van Hasselt et al., 2016) ranks by the values of the network being trained.
    """
    if not values.shape == next_values.shape == ranking.shape == batch.next_masks.shape:
        raise ValueError(
            f"The network gave values of shape {values.shape}, but the batch needs one for each "
            f"action: {batch.next_masks.shape}."
        )
    found, gradient = np.empty((3, len(values)), float32), np.zeros(values.shape, float32)
    loss = _kernel()(*batch[2:-1], values, next_values, ranking, lesson, found, gradient)
    if loss < 0:
        raise ValueError(f"The replay buffer holds actions outside 0 to {values.shape[1] - 1}.")
    if not math.isfinite(loss):
        raise NetworkDiverged
    return Outcome(loss, found[0], found[1], found[2], gradient)


@functools.cache
def _kernel() -> Bound:
    table, column, masks = (
        np.zeros((1, 1), float32),
        np.zeros(1, float32),
        np.zeros((1, 1), np.int8),
    )
    steps = np.zeros(1, np.int64), column, column, column, masks, masks, column, np.zeros(1, bool)
    return bind(_loss, like=(*steps, table, table, table, Lesson(1.0), table, table))


def _loss(
    actions: np.ndarray,
    returns: np.ndarray,
    terminated: np.ndarray,
    discounts: np.ndarray,
    masks: np.ndarray,
    next_masks: np.ndarray,
    weights: np.ndarray,
    shown: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    ranking: np.ndarray,
    lesson: Lesson,
    found: np.ndarray,
    gradient: np.ndarray,
) -> float:
    count, loss = len(values), 0.0
    for i, action in enumerate(actions):
        if not 0 <= action < values.shape[1]:
            return -1.0
        best = _best(ranking[i], next_masks[i])
        future = 0.0 if terminated[i] or best < 0 else discounts[i] * next_values[i, best]
        shortfall = max(values[i, _best(values[i], masks[i])] - values[i, action], 0)
        target = returns[i] + future - lesson.gap * shortfall
        error = target - values[i, action]
        clipped = min(max(error, -lesson.delta), lesson.delta)
        loss += weights[i] * clipped * (error - clipped / 2)
        found[0, i], found[1, i], found[2, i] = target, error, shortfall
        if shown[i] and lesson.imitation:
            _imitate(values[i], action, lesson, weights[i] / count, gradient[i])
        gradient[i, action] -= weights[i] * clipped / (count * lesson.unit**2)
    return loss / count


@kernel
def _best(values: np.ndarray, mask: np.ndarray) -> int:
    """The first legal action of the highest value, or -1."""
    best, top = -1, -np.inf
    for action in range(len(values)):
        is_better = (mask[action] != 0) & (values[action] > top)
        best, top = (action, values[action]) if is_better else (best, top)
    return best


@kernel
def _imitate(
    values: np.ndarray, shown: int, lesson: Lesson, weight: float, gradient: np.ndarray
) -> None:
    """The cross-entropy of the action that was shown, under a softmax of the values."""
    top, total = -np.inf, 0.0
    for value in values:
        top = max(top, value)
    for action in range(len(values)):
        gradient[action] = math.exp((values[action] - top) / (lesson.softness * lesson.unit))
        total += gradient[action]
    for action in range(len(values)):
        excess = gradient[action] / total - (action == shown)
        gradient[action] = lesson.imitation * weight * excess / lesson.unit
