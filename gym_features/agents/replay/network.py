"""A small float32 network, with its gradient and Adam, on dense or sparse inputs.

The last input of every layer is a constant 1, whose weights are the layer's biases. Hidden units
are a smooth ReLU. The last hidden layer is scaled to a root mean square of 1 first, which keeps
the outputs bounded on inputs unlike any that were trained on.
"""

import copy
import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy import float32

from gym_features.jit import compiled, kernel, long_loops, view
from gym_features.jit.addresses import Address, addressed, call_at
from gym_features.jit.matrices import BLOCK_COLUMNS, BLOCK_ROWS, multiply

BATCH = 64
# The planes of `Network.parameters`. The average trails the live weights, and is far less noisy.
LIVE, AVERAGE, _MOMENTUM, _VARIANCE, _GRADIENT = range(5)
# What `Network.work` holds for each layer.
_SUMS, _OUTPUTS, _ERRORS = range(3)
_BETAS = 0.9, 0.99
# A unit is 0 below minus this, the identity above it, and a parabola between.
_KNEE = 1.5
# Of the first layer's sums at the start, so that its units bend within the usual inputs.
_FIRST_SPREAD = 1.5


class Batch(NamedTuple):
    """A row for each input: all its `values`, or those of the active features in `rows`."""

    values: np.ndarray
    rows: np.ndarray  # no columns for dense inputs


class Adam(NamedTuple):
    """The settings of one update."""

    step_size: float
    decay: float  # of the weights, for each unit of step size
    averaging: float  # the share of the way to the live weights that the average moves


class Weights(NamedTuple):
    """All that a network has learnt."""

    parameters: np.ndarray
    updates: np.ndarray  # how many there have been, and then the latest of each sparse input


@compiled
class Network(NamedTuple):
    """Weights, and room to work on them. `Shape.network` makes one."""

    widths: tuple[int, ...]  # of the input and of each layer
    parameters: np.ndarray
    updates: np.ndarray
    work: np.ndarray
    norms: np.ndarray
    transposed: np.ndarray
    forward_at: Address
    descend_at: Address

    def forward(self, plane: int, batch: Batch, count: int) -> np.ndarray:
        """The outputs of the LIVE or the AVERAGE weights, for the batch's first `count` rows."""
        call_at(self.forward_at, (self, plane, batch, count))
        return view(self.outputs())

    def descend(self, batch: Batch, adam: Adam) -> None:
        """After `forward` on the whole batch, a step of Adam down the gradient in `errors`."""
        call_at(self.descend_at, (self, batch, adam))

    def weights(self, plane: int, layer: int) -> np.ndarray:
        """A row for each input of the layer."""
        start = 0
        for earlier in range(layer):
            start += self.widths[earlier] * self.widths[earlier + 1]
        inputs, outputs = self.widths[layer], self.widths[layer + 1]
        flat = self.parameters[plane][start : start + inputs * outputs]
        return view(flat.reshape(inputs, outputs))

    def flat(self, kind: int, layer: int, count: int) -> np.ndarray:
        return view(self.work[kind, layer][: count * self.widths[layer + 1]])

    def table(self, kind: int, layer: int) -> np.ndarray:
        return view(self.flat(kind, layer, BATCH).reshape(BATCH, self.widths[layer + 1]))

    def outputs(self) -> np.ndarray:
        """A row for each input, as `forward` last found them."""
        return view(self.table(_SUMS, len(self.widths) - 2))

    def errors(self) -> np.ndarray:
        """Where to put the loss's gradient at the outputs, for `descend`."""
        return view(self.table(_ERRORS, len(self.widths) - 2))

    def rescale(self, factor: float, shift: float) -> None:
        """Multiply all outputs by `factor`, and add `shift` to the first."""
        for plane in (LIVE, AVERAGE):
            weights = self.weights(plane, len(self.widths) - 2)
            for row in range(weights.shape[0]):
                for column in range(weights.shape[1]):
                    weights[row, column] *= factor
            weights[-1, 0] += shift


class Shape(NamedTuple):
    """How large a network is. With a number of `active` inputs, they are sparse."""

    inputs: int
    active: int | None
    hidden: tuple[int, ...]
    outputs: int

    @property
    def widths(self) -> tuple[int, ...]:
        first = _rounded_up(self.inputs + 1, 1 if self.active else BLOCK_ROWS)
        return first, *(_rounded_up(each, BLOCK_COLUMNS) for each in (*self.hidden, self.outputs))

    @property
    def sizes(self) -> list[int]:
        return [before * after for before, after in pairwise(self.widths)]

    def new_weights(self, rng: np.random.Generator) -> Weights:
        """Those of a network whose outputs are all 0."""
        widths = self.widths
        updates = np.zeros(1 + (widths[0] if self.active else 0), np.int64)
        network = self.network(Weights(np.zeros((5, sum(self.sizes)), float32), updates))
        for plane in (LIVE, AVERAGE):
            same = copy.deepcopy(rng)
            network.weights(plane, 0)[-1] = _FIRST_SPREAD * same.uniform(-1, 1, widths[1])
            # A sparse feature starts at 0, so that it says nothing until it has been met.
            for layer, fan_in in enumerate((0 if self.active else self.inputs, *widths[1:-2])):
                weights = network.weights(plane, layer)[:fan_in]
                spread = 1 if layer else _FIRST_SPREAD
                weights[:] = spread * same.normal(size=weights.shape) / math.sqrt(fan_in or 1)
        return Weights(network.parameters, updates)

    def network(self, weights: Weights) -> Network:
        work = np.zeros((3, len(self.sizes), BATCH * max(self.widths[1:])), float32)
        transposed = np.zeros(max(self.sizes[1:]), float32)
        parts = self.widths, *weights, work, np.zeros(BATCH, float32), transposed
        example, batch = Network(*parts, Address(), Address()), self.new_batch()
        forward = _find_forward(example, LIVE, batch, BATCH)
        return Network(*parts, forward, _find_descend(example, batch, Adam(0.0, 0.0, 0.0)))

    def new_batch(self) -> Batch:
        values = np.zeros((BATCH, self.active + 1 if self.active else self.widths[0]), float32)
        values[:, -1] = 1
        rows = np.full(values.shape if self.active else (BATCH, 0), self.inputs, np.uint32)
        return Batch(values, rows)


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


@long_loops(fastmath=True)
def _forward(network: Network, plane: int, batch: Batch, count: int) -> None:
    last, below = len(network.widths) - 2, batch.values
    for layer in range(last + 1):
        weights, sums = network.weights(plane, layer), network.table(_SUMS, layer)
        if layer == 0 and batch.rows.size:
            _sum_rows(weights, batch, sums, count)
        else:
            multiply(below, weights, sums, count)
        if layer == last - 1:
            _normalize(sums, network.norms, count)
        if layer < last:
            _activate(network.flat(_SUMS, layer, count), network.flat(_OUTPUTS, layer, count))
            below = network.table(_OUTPUTS, layer)
            for row in range(count):
                below[row, -1] = 1


@long_loops(fastmath=True)
def _descend(network: Network, batch: Batch, adam: Adam) -> None:
    last = len(network.widths) - 2
    for layer in range(last, -1, -1):
        errors, gradient = network.table(_ERRORS, layer), network.weights(_GRADIENT, layer)
        if layer < last:
            weights = network.weights(LIVE, layer + 1)
            above = network.transposed[: weights.size].reshape(weights.shape[1], len(weights))
            _transpose(weights, above)
            multiply(network.table(_ERRORS, layer + 1), above, errors, BATCH)
            _through_units(network.flat(_SUMS, layer, BATCH), network.flat(_ERRORS, layer, BATCH))
            for row in range(BATCH):
                errors[row, -1] = 0
        if layer == last - 1:
            _through_normalizing(network.table(_SUMS, layer), network.norms, errors)
        if layer == 0 and batch.rows.size:
            _add_to_rows(gradient, batch, errors)
        else:
            below = network.table(_OUTPUTS, layer - 1) if layer else batch.values
            multiply(below.T, errors, gradient, len(gradient))
    _update(network, batch, adam)


_find_forward, _find_descend = addressed(_forward), addressed(_descend)


@kernel
def _update(network: Network, batch: Batch, adam: Adam) -> None:
    """Of a sparse layer, only the batch's own rows are visited."""
    network.updates[0] += 1
    now, width, latest = network.updates[0], network.widths[1], network.updates[1:]
    size = adam.step_size * math.sqrt(1 - _BETAS[1] ** float(now)) / (1 - _BETAS[0] ** float(now))
    kept, parameters = 1 - adam.step_size * adam.decay, network.parameters
    _move(parameters, len(latest) * width, parameters.shape[1], size, kept, adam.averaging)
    for row in batch.rows.flat:
        if latest[row] != now:
            averaging = min(adam.averaging * (now - latest[row]), 1.0)
            _move(parameters, row * width, (row + 1) * width, size, kept, averaging)
            latest[row] = now


@kernel
def _move(
    parameters: np.ndarray, start: int, end: int, size: float, kept: float, averaging: float
) -> None:
    live, average = parameters[LIVE][start:end], parameters[AVERAGE][start:end]
    momentum, variance = parameters[_MOMENTUM][start:end], parameters[_VARIANCE][start:end]
    gradients = parameters[_GRADIENT][start:end]
    for index in range(len(live)):
        # The offset keeps an idle weight's moments from becoming subnormal, which is very slow.
        gradient, gradients[index] = gradients[index] + float32(1e-12), 0
        momentum[index] += float32(1 - _BETAS[0]) * (gradient - momentum[index])
        variance[index] += float32(1 - _BETAS[1]) * (gradient * gradient - variance[index])
        change = momentum[index] / (np.sqrt(variance[index]) + float32(1e-7))
        live[index] = float32(kept) * live[index] - float32(size) * change
        average[index] += float32(averaging) * (live[index] - average[index])


@kernel
def _sum_rows(weights: np.ndarray, batch: Batch, sums: np.ndarray, count: int) -> None:
    for row in range(count):
        sums[row].fill(0)
        for active in range(batch.rows.shape[1]):
            add_scaled(sums[row], weights[batch.rows[row, active]], batch.values[row, active])


@kernel
def _add_to_rows(gradient: np.ndarray, batch: Batch, errors: np.ndarray) -> None:
    for row in range(BATCH):
        for active in range(batch.rows.shape[1]):
            add_scaled(gradient[batch.rows[row, active]], errors[row], batch.values[row, active])


@kernel
def add_scaled(target: np.ndarray, source: np.ndarray, factor: float32) -> None:
    for index in range(len(target)):
        target[index] += factor * source[index]


@kernel
def _activate(sums: np.ndarray, outputs: np.ndarray) -> None:
    for index in range(len(sums)):
        gate = sums[index] * float32(0.5 / _KNEE) + float32(0.5)
        outputs[index] = sums[index] * min(max(gate, float32(0)), float32(1))


@kernel
def _through_units(sums: np.ndarray, errors: np.ndarray) -> None:
    for index in range(len(sums)):
        slope = sums[index] * float32(1 / _KNEE) + float32(0.5)
        errors[index] *= slope if abs(sums[index]) < float32(_KNEE) else float32(sums[index] > 0)


@kernel
def _normalize(sums: np.ndarray, norms: np.ndarray, count: int) -> None:
    for row in range(count):
        norms[row] = _mean_product(sums[row], sums[row])
    for row in range(count):
        norms[row] = float32(1) / np.sqrt(norms[row] + float32(1e-6))
    for row in range(count):
        factor = norms[row]
        for column in range(sums.shape[1]):
            sums[row, column] *= factor


@kernel
def _through_normalizing(sums: np.ndarray, norms: np.ndarray, errors: np.ndarray) -> None:
    for row in range(BATCH):
        along, factor = _mean_product(sums[row], errors[row]), norms[row]
        for column in range(sums.shape[1]):
            errors[row, column] = (errors[row, column] - along * sums[row, column]) * factor


@kernel
def _mean_product(first: np.ndarray, second: np.ndarray) -> float32:
    total = float32(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return total / float32(len(first))


@kernel
def _transpose(matrix: np.ndarray, result: np.ndarray) -> None:
    for row in range(result.shape[0]):
        for column in range(result.shape[1]):
            result[row, column] = matrix[column, row]
