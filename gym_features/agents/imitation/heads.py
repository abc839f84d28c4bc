"""The two default heads: each turns a network's outputs into a distribution over actions.

Heads work in *units*: a discrete choice counts from 0, and a continuous one runs from -1 to 1.
Their losses are the mean negative log-likelihood of an action, in nats.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from gym_features.jit import bind

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
# The share of the way to a batch's error that a Gaussian's variance moves.
_TRACKING = 0.02
_MATRIX = np.zeros((1, 1), np.float32)


class HeadSettings(NamedTuple):
    """`choices` has the number of values of each action dimension, or of its bins."""

    choices: tuple[int, ...]
    continuous: bool
    components: int
    min_std: float


class Head(Protocol):
    def arrays(self) -> dict[str, np.ndarray]:
        """Views of what the head itself has learnt."""

    def targets(self, units: np.ndarray) -> np.ndarray:
        """Actions in the form that `loss` takes."""

    def loss(
        self, outputs: np.ndarray, targets: np.ndarray, rng: np.random.Generator, learns: bool
    ) -> tuple[float, np.ndarray]:
        """The loss, and if the head `learns` from it, its gradient at the outputs."""

    def act(
        self, outputs: np.ndarray, rng: np.random.Generator | None, legal: np.ndarray | None
    ) -> np.ndarray:
        """Sampled actions; without `rng`, the likeliest. `legal` has rows of action masks."""


class CategoricalHead:
    """A softmax for each dimension, independent of the others. A range is cut into even bins."""

    layer_name = "logits"

    def __init__(self, settings: HeadSettings) -> None:
        self.choices, most = np.array(settings.choices), max(settings.choices)
        self.bin_width = 2 / (most - 1) if settings.continuous else None
        # Dimensions with fewer values than others are padded with impossible ones.
        exists = np.arange(most) < self.choices[:, None]
        self.padding = np.where(exists, 0, -np.inf).astype(np.float32)
        self.n_outputs = self.padding.size
        like = _MATRIX, np.zeros((1, 1), np.int64), _MATRIX
        self._cross_entropy = bind(_cross_entropy, self.choices, like=like)

    def arrays(self) -> dict[str, np.ndarray]:
        return {}

    def targets(self, units: np.ndarray) -> np.ndarray:
        if self.bin_width is not None:
            units = np.rint((np.clip(units, -1, 1) + 1) / self.bin_width)
        return units.astype(np.int64, "C")

    def loss(
        self, outputs: np.ndarray, targets: np.ndarray, rng: np.random.Generator, learns: bool
    ) -> tuple[float, np.ndarray]:
        gradient = np.zeros_like(outputs)
        return self._cross_entropy(outputs, targets, gradient), gradient

    def act(
        self, outputs: np.ndarray, rng: np.random.Generator | None, legal: np.ndarray | None
    ) -> np.ndarray:
        logits = outputs.reshape(-1, *self.padding.shape) + self.barred(legal)
        return self.units(choose(logits, rng))

    def barred(self, legal: np.ndarray | None) -> np.ndarray:
        """What to add to the logits, by (row, dimension, value): minus infinity where illegal."""
        if legal is None:
            return self.padding[None]
        barred = np.tile(self.padding, (len(legal), 1, 1))
        barred[:, self.padding == 0] = np.where(legal, 0, -np.inf)
        return barred

    def units(self, choices: np.ndarray) -> np.ndarray:
        return choices if self.bin_width is None else choices * self.bin_width - 1


class GaussianHead:
    """One Gaussian. Its mean is the least-squares fit, and its deviation that fit's error."""

    layer_name = "mean"

    def __init__(self, settings: HeadSettings) -> None:
        self.n_outputs, self.min_std = len(settings.choices), settings.min_std
        self.std = np.full(self.n_outputs, max(0.5, self.min_std))
        self._surprise = bind(_surprise, self.std, self.min_std, like=(*[_MATRIX] * 3, 0.0))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"std": self.std}

    def targets(self, units: np.ndarray) -> np.ndarray:
        return units.astype(np.float32, "C")

    def loss(
        self, outputs: np.ndarray, targets: np.ndarray, rng: np.random.Generator, learns: bool
    ) -> tuple[float, np.ndarray]:
        gradient = np.empty_like(outputs)
        return self._surprise(outputs, targets, gradient, _TRACKING * learns), gradient

    def act(
        self, outputs: np.ndarray, rng: np.random.Generator | None, legal: np.ndarray | None
    ) -> np.ndarray:
        return outputs if rng is None else rng.normal(outputs, self.std)


PLAIN_HEADS: dict[str, type[CategoricalHead | GaussianHead]] = {
    "categorical": CategoricalHead,
    "gaussian": GaussianHead,
}


def choose(logits: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    """A draw from the softmax over the last axis, by Gumbel noise; without `rng`, its mode."""
    return (logits if rng is None else logits + rng.gumbel(size=logits.shape)).argmax(-1)


def _cross_entropy(
    choices: np.ndarray, logits: np.ndarray, targets: np.ndarray, gradient: np.ndarray
) -> float:
    rows, most, loss = len(logits), logits.shape[1] // len(choices), 0.0
    for row in range(rows):
        for dimension in range(len(choices)):
            first = dimension * most
            values, chosen = (
                range(first, first + choices[dimension]),
                first + targets[row, dimension],
            )
            top, total = logits[row, first], 0.0
            for value in values:
                top = max(top, logits[row, value])
            for value in values:
                # The floor keeps clear of subnormal numbers, which are slow.
                gradient[row, value] = math.exp(max(logits[row, value] - top, np.float32(-30)))
                total += gradient[row, value]
            for value in values:
                gradient[row, value] = (gradient[row, value] / total - (value == chosen)) / rows
            loss += math.log(total) + top - logits[row, chosen]
    return loss / rows


def _surprise(
    std: np.ndarray,
    min_std: float,
    means: np.ndarray,
    targets: np.ndarray,
    gradient: np.ndarray,
    tracking: float,
) -> float:
    rows, loss = len(means), 0.0
    for dimension in range(len(std)):
        variance, squared = std[dimension] ** 2, 0.0
        for row in range(rows):
            error = means[row, dimension] - targets[row, dimension]
            gradient[row, dimension] = error / (variance * rows)
            squared += error * error
        loss += 0.5 * squared / (variance * rows) + math.log(std[dimension]) + LOG_ROOT_TWO_PI
        if tracking:
            variance += tracking * (squared / rows - variance)
            std[dimension] = max(math.sqrt(variance), min_std)
    return loss
