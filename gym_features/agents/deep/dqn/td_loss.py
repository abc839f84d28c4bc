"""DQN's loss and its gradient, for every kind of network."""

import math

import numpy as np

from gym_features.agents.deep.dqn.replay import Batch
from gym_features.jit import bind, kernel


class NetworkDiverged(FloatingPointError, ValueError):
    def __init__(self, *_: object) -> None:
        super().__init__(
            "The network diverged: its values are no longer finite. Lower learning_rate, or scale "
            "down the rewards and observations."
        )


class TDLoss:
    """The importance-weighted mean Huber loss of a batch's TD errors: squared up to `delta`."""

    def __init__(self) -> None:
        table, column = np.zeros((1, 1), np.float32), np.zeros(1, np.float32)
        masks, actions = np.zeros((1, 1), np.int8), np.zeros(1, np.int64)
        self._bootstrap = bind(_bootstrap, like=(table, table, masks, column))
        self._huber = bind(_huber, like=(0.0, table, actions, column, column, column, table))

    def targets(self, batch: Batch, next_values: np.ndarray, ranking: np.ndarray) -> np.ndarray:
        """The return, plus the discounted `next_values` of the legal action first in `ranking`.

        DQN ranks by `next_values` themselves, which the target network gives. Double DQN (van
        Hasselt et al., 2016) ranks by the values of the network being trained.
        """
        if not next_values.shape == ranking.shape == batch.next_masks.shape:
            raise ValueError(
                f"The network gave values of shape {next_values.shape}, but the batch needs one "
                f"for each action: {batch.next_masks.shape}."
            )
        best = np.empty(len(next_values), np.float32)
        self._bootstrap(next_values, ranking, batch.next_masks, best)
        return batch.returns + (1 - batch.terminated) * batch.discounts * best

    def __call__(
        self, batch: Batch, values: np.ndarray, targets: np.ndarray, delta: float
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The loss, the TD errors, and the gradient of the loss with respect to `values`."""
        errors, gradient = np.empty(len(values), np.float32), np.zeros(values.shape, np.float32)
        loss = self._huber(
            float(delta), values, batch.actions, targets, batch.weights, errors, gradient
        )
        if loss < 0:
            raise ValueError(f"The replay buffer holds actions outside 0 to {values.shape[1] - 1}.")
        if not math.isfinite(loss):
            raise NetworkDiverged
        return loss, errors, gradient


@kernel
def _bootstrap(values: np.ndarray, ranking: np.ndarray, masks: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(values)):
        best, out[i] = -np.inf, 0.0
        for action in range(values.shape[1]):
            if masks[i, action] and ranking[i, action] > best:
                best, out[i] = ranking[i, action], values[i, action]


@kernel
def _huber(
    delta: float,
    values: np.ndarray,
    actions: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    errors: np.ndarray,
    gradient: np.ndarray,
) -> float:
    count, n_actions = values.shape
    loss = 0.0
    for i in range(count):
        if not 0 <= actions[i] < n_actions:
            return -1.0
        errors[i] = error = targets[i] - values[i, actions[i]]
        clipped = min(max(error, -delta), delta)
        loss += weights[i] * clipped * (error - clipped / 2)
        gradient[i, actions[i]] = -weights[i] * clipped / count
    return loss / count
