"""States as a network's inputs. Raw readings are scaled by experience, never by their bounds."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from gym_features.agents.replay.network import Batch
from gym_features.coders.base import Coder
from gym_features.jit import compiled, records

# The length that feature vectors are given. A feature has few updates, so each must count.
FEATURE_LENGTH = 4.0
# What an infinite reading is stored as, such as a distance to nothing. It sets no scale.
ENDLESS = 1e38
# A reading further out than this many spreads counts as that far.
FARTHEST = 1e6
# A normal reading is this many deviations from its median one time in five.
_USUAL_SHARE, _USUAL_DISTANCE = 0.8, 1.28


@compiled
class Inputs(NamedTuple):
    batch: Batch
    scales: np.ndarray  # of each raw reading, as in use and as last measured; none for features
    gain: float  # for features

    def put(self, row: int, rows: np.ndarray, values: np.ndarray) -> None:
        """Make a state the batch's `row`. Call `squash` when all are in."""
        batch = self.batch
        for index in range(len(self.scales)):
            scale = self.scales[index]
            distance = (values[index] - scale.center) * scale.factor
            batch.values[row, index] = min(max(distance, -FARTHEST), FARTHEST)
        for active in range(batch.rows.shape[1]):
            is_given = active < len(rows)
            batch.rows[row, active] = rows[active] if is_given else 0
            batch.values[row, active] = self.gain * values[active] if is_given else 0.0

    def squash(self, count: int) -> None:
        """Pull in raw readings that are far out, much as arcsinh would, but with no logarithm."""
        if len(self.scales):
            numbers = self.batch.values[:count].reshape(-1)
            for index in range(len(numbers)):
                root = np.sqrt(np.sqrt(np.sqrt(float32(1) + numbers[index] ** 2 * float32(1 / 3))))
                numbers[index] /= root * root * root

    def glide(self, share: float) -> None:
        """Move the scales towards those measured. A jump would upset what has been learnt."""
        for scale in self.scales:
            scale.center += share * (scale.measured_center - scale.center)
            if scale.factor:
                scale.factor *= (scale.measured_factor / scale.factor) ** share


class Reading:
    """How the network reads an agent's states: as raw readings, or as its coder's features.

    Attributes:
        active: The most features of a state, or None for raw readings.
    """

    def __init__(self, coder: Coder, is_raw: bool) -> None:
        self.inputs = coder.layout.size if is_raw else coder.n_features
        self.active = None if is_raw else coder.max_active
        self._gain = FEATURE_LENGTH / math.sqrt(coder.mean_squared_length)

    def new_scales(self) -> np.ndarray:
        fields = dict.fromkeys(("center", "factor", "measured_center", "measured_factor"), float)
        return records(0 if self.active else self.inputs, **fields)

    def over(self, batch: Batch, scales: np.ndarray) -> Inputs:
        return Inputs(batch, scales, self._gain)


def measure(scales: np.ndarray, points: np.ndarray) -> None:
    """Find the scales of `points`. A reading that has never moved is ignored until it does."""
    for scale, readings in zip(scales, points.T, strict=False):
        finite = readings[abs(readings) < ENDLESS]
        center, spread = center_and_spread(finite) if len(finite) else (0, 0)
        if not spread and 0 < len(finite) < len(readings):
            spread = 1
        scale["measured_center"], scale["measured_factor"] = center, spread and 1 / spread
        if not (scale["factor"] and spread):
            scale["center"], scale["factor"] = center, scale["measured_factor"]


def center_and_spread(numbers: np.ndarray) -> tuple[float, float]:
    """Like the mean and deviation, but safe from outliers. A rare flag keeps its full size."""
    center = np.partition(numbers, len(numbers) // 2)[len(numbers) // 2]
    distances = abs(numbers[numbers != center] - center)
    usual = int(_USUAL_SHARE * len(distances))
    return center, np.partition(distances, usual)[usual] / _USUAL_DISTANCE if len(distances) else 0
