"""What the network's hidden units compute, and the way back through them.

They are either plain ReLUs, or a smooth ReLU: x * clip(x / 3 + 1/2, 0, 1). Before the last smooth
layer's units, the sums are scaled to a root mean square of 1, which keeps the outputs bounded on
inputs unlike any that were trained on.
"""

import numpy as np
from numpy import float32

from gym_features.jit import kernel
from gym_features.jit.matrices import dot

# A smooth unit is 0 below minus this, the identity above it, and a parabola between.
KNEE = 1.5
LEAST_SQUARE = 1e-6  # added to the mean square


@kernel
def activate(sums: np.ndarray, outputs: np.ndarray, plain: bool) -> None:
    if plain:
        for index in range(len(sums)):
            outputs[index] = max(sums[index], float32(0))
    else:
        for index in range(len(sums)):
            gate = sums[index] * float32(0.5 / KNEE) + float32(0.5)
            outputs[index] = sums[index] * min(max(gate, float32(0)), float32(1))


@kernel
def through_units(sums: np.ndarray, errors: np.ndarray, plain: bool) -> None:
    knee = float32(0 if plain else KNEE)
    for index in range(len(sums)):
        slope = sums[index] * float32(1 / KNEE) + float32(0.5)
        errors[index] *= slope if abs(sums[index]) < knee else float32(sums[index] > 0)


@kernel
def normalize(sums: np.ndarray, units: int, norms: np.ndarray, count: int) -> None:
    for row in range(count):
        norms[row] = dot(sums[row], sums[row])
    for row in range(count):
        norms[row] = float32(1) / np.sqrt(norms[row] / float32(units) + float32(LEAST_SQUARE))
    for row in range(count):
        factor = norms[row]
        for column in range(sums.shape[1]):
            sums[row, column] *= factor


@kernel
def through_normalizing(
    sums: np.ndarray, units: int, norms: np.ndarray, errors: np.ndarray
) -> None:
    for row in range(len(errors)):
        along, factor = dot(sums[row], errors[row]) / float32(units), norms[row]
        for column in range(sums.shape[1]):
            errors[row, column] = (errors[row, column] - along * sums[row, column]) * factor
