"""Which inputs a search tries to do without, and in what order."""

import numpy as np

from gym_features.agents.demonstrations.rollouts import Rollout, Scene
from gym_features.agents.imitation.labelled import Labelled
from gym_features.agents.imitation.policy import ClonedPolicy

RANDOM_STEPS, LAGS = 1000, 3
# Inputs are suspect together if actions explain more than one of these shares of their variance.
LEVELS = 0.95, 0.8, 0.6, 0.4
_MOST_ROWS, _MOST_VALUES = 4096, 32


def suspects(
    policy: ClonedPolicy, data: Labelled, rollout: Rollout, most: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Up to `most` sets of inputs that may mislead, as flags, from the most suspect on.

    Such an input either echoes earlier actions, even random ones, or gives the label away in the
    demonstrations. Inputs that do so equally stand in for one another, so they go together first.
    """

    def drive(scene: Scene, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actions = policy.random_actions(scene, rng)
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
