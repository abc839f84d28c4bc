"""The compiled network as a clone uses it: from frames to outputs, and a step back."""

import numpy as np

from gym_features.agents.imitation.inputs import Inputs, write_inputs
from gym_features.agents.replay.network import LIVE, Adam, Shape, Weights, bound
from gym_features.jit import bind

MAX_GRADIENT_NORM = 10.0


class Encoder:
    """Runs and trains `weights`, on up to `shape.batch` rows at a time.

    Args:
        rectified: Whether a ReLU follows the last layer too.
    """

    def __init__(self, shape: Shape, weights: Weights, inputs: Inputs, rectified: bool) -> None:
        network, self.batch = shape.network(weights), shape.new_batch()
        self.capacity, self._rectified, self._notes = shape.batch, rectified, network.notes
        self._forward, self._descend = bound(network, self.batch)
        self._write = bind(write_inputs, inputs, self.batch, like=(np.zeros((1, 1, 1)),))
        self._outputs = network.outputs()[:, : shape.outputs]
        self._errors = network.errors()[:, : shape.outputs]

    def write(self, frames: np.ndarray) -> None:
        """Fill `batch` from `frames`, of shape (rows, history, columns)."""
        self._write(frames.astype(float, "C"))

    def forward(self, rows: int) -> np.ndarray:
        """The outputs for the first `rows` of `batch`, as a new array."""
        self._forward(LIVE, rows)
        outputs = self._outputs[:rows]
        return np.maximum(outputs, 0) if self._rectified else outputs.copy()

    def outputs(self, frames: np.ndarray) -> np.ndarray:
        if len(frames) > self.capacity:
            parts = np.split(frames, range(self.capacity, len(frames), self.capacity))
            return np.concatenate([self.outputs(part) for part in parts])
        self.write(frames)
        return self.forward(len(frames))

    def descend(self, gradient: np.ndarray, step_size: float) -> float:
        """A step of Adam, from the gradient at the latest outputs. Gives its length."""
        rows = len(gradient)
        self._errors[:rows] = gradient * (self._outputs[:rows] > 0) if self._rectified else gradient
        self._descend(Adam(step_size, max_norm=MAX_GRADIENT_NORM))
        return self._notes["norm"][0]


def first_weights(shape: Shape, rng: np.random.Generator) -> Weights:
    """Uniform, as torch draws them. Of sparse inputs, the active ones count."""
    weights = shape.zeros()
    for depth, (weight, bias) in enumerate(shape.layers(weights, LIVE)):
        limit = ((depth == 0 and shape.active) or len(weight)) ** -0.5
        for array in (weight, bias):
            array[...] = limit * (2 * rng.random(array.shape, np.float32) - 1)
    return weights
