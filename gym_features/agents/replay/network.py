"""A small float32 network, with its gradient and Adam, on dense or sparse inputs.

ReplayQ, DQN and clones all learn on it, and one compiled form serves every shape. Layers are padded
to whole blocks of `multiply` with units whose weights are 0, and stay so.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy import float32

from gym_features.agents.replay import units
from gym_features.jit import Bound, bind, compiled, kernel, long_loops, records, view
from gym_features.jit.addresses import Address, addressed, call_at
from gym_features.jit.matrices import (
    BLOCK_COLUMNS,
    BLOCK_ROWS,
    add_sparse_transposed,
    dot,
    multiply,
    multiply_sparse,
    sum_rows,
)

BATCH = 64
# The planes of `Network.parameters`. The average trails the live weights, and is far less noisy.
LIVE, AVERAGE, MOMENTUM, VARIANCE, _GRADIENT = range(5)
# What `Network.work` holds for each layer.
_SUMS, _OUTPUTS, _ERRORS = range(3)
# Of a smooth first layer's sums at the start, so that its units bend within the usual inputs.
_FIRST_SPREAD = 1.5
# Moments below this become zero: arithmetic on subnormal floats is many times slower.
_NEGLIGIBLE = float32(1e-30)


class Batch(NamedTuple):
    """A row for each input: all its `values`, or those of the active features in `rows`.

    Columns that an input does not need have the value 0.
    """

    values: np.ndarray
    rows: np.ndarray  # no columns for dense inputs


class Adam(NamedTuple):
    """The settings of one update. All are floats, and a kernel that makes one gives them all."""

    step_size: float
    decay: float = 0.0  # of the weights, for each unit of step size
    averaging: float = 0.0  # the share of the way to the live weights that the average moves
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    max_norm: float = 0.0  # a longer gradient is shortened to this, unless it is 0


class Weights(NamedTuple):
    """All that a network has learnt."""

    parameters: np.ndarray
    updates: np.ndarray  # how many there have been, and then the latest of each sparse input


@compiled
class Network(NamedTuple):
    """Weights, and room to work on them. `Shape.network` makes one."""

    parameters: np.ndarray
    updates: np.ndarray
    layers: np.ndarray  # where each one's weights start, and its padded and true sizes
    notes: np.ndarray  # the rows of the latest `forward`; the length of a limited gradient
    work: np.ndarray
    norms: np.ndarray
    transposed: np.ndarray
    touched: np.ndarray  # the sparse inputs of a batch, and how many updates each has missed
    forward_at: Address
    descend_at: Address

    def forward(self, plane: int, batch: Batch, count: int) -> np.ndarray:
        """The outputs of the LIVE or the AVERAGE weights, for the batch's first `count` rows."""
        call_at(self.forward_at, (self, plane, batch, count))
        return view(self.outputs())

    def descend(self, batch: Batch, adam: Adam) -> None:
        """After `forward` of the LIVE weights, a step of Adam down the gradient in `errors`."""
        call_at(self.descend_at, (self, batch, adam))

    def outputs(self) -> np.ndarray:
        """A row for each input, as `forward` last found them."""
        return view(self.table(_SUMS, len(self.layers) - 1))

    def errors(self) -> np.ndarray:
        """Where to put the loss's gradient at the outputs. Its padding must stay 0."""
        return view(self.table(_ERRORS, len(self.layers) - 1))

    def weights(self, plane: int, layer: int) -> np.ndarray:
        """A row for each input of the layer, and a last one of biases."""
        at = self.layers[layer]
        start, rows, columns = at["start"], at["inputs"] + 1, at["outputs"]
        return view(self.parameters[plane][start : start + rows * columns].reshape(rows, columns))

    def flat(self, kind: int, layer: int, count: int) -> np.ndarray:
        return view(self.work[kind, layer][: count * self.layers[layer]["outputs"]])

    def table(self, kind: int, layer: int) -> np.ndarray:
        rows = len(self.norms)
        return view(self.flat(kind, layer, rows).reshape(rows, self.layers[layer]["outputs"]))

    def rescale(self, factor: float, shift: float) -> None:
        """Multiply all outputs by `factor`, and add `shift` to the first."""
        for plane in (LIVE, AVERAGE):
            weights = self.weights(plane, len(self.layers) - 1)
            for row in range(weights.shape[0]):
                for column in range(weights.shape[1]):
                    weights[row, column] *= factor
            weights[-1, 0] += shift


def bound(network: Network, batch: Batch) -> tuple[Bound, Bound]:
    """For Python to call: `forward(plane, count)`, which fills `outputs()`, and `descend(adam)`."""
    return (
        bind(_call_forward, network, batch, like=(LIVE, 1)),
        bind(_call_descend, network, batch, like=(Adam(0.0),)),
    )


def _call_forward(network: Network, batch: Batch, plane: int, count: int) -> None:
    network.forward(plane, batch, count)


def _call_descend(network: Network, batch: Batch, adam: Adam) -> None:
    network.descend(batch, adam)


class Shape(NamedTuple):
    """How large a network is. With a number of `active` inputs, they are sparse.

    Attributes:
        batch: The most inputs that it takes at once.
        plain: Whether hidden units are ReLUs, as in torch. If not, units.py says what they are.
    """

    inputs: int
    active: int | None
    hidden: tuple[int, ...]
    outputs: int
    batch: int = BATCH
    plain: bool = False

    @property
    def widths(self) -> tuple[int, ...]:
        """Of the input and of each layer, with their padding."""
        first = _rounded_up(self.inputs, 1 if self.active else BLOCK_ROWS)
        return first, *(_rounded_up(each, BLOCK_COLUMNS) for each in (*self.hidden, self.outputs))

    @property
    def sizes(self) -> list[int]:
        return [(before + 1) * after for before, after in pairwise(self.widths)]

    def layers(self, weights: Weights, plane: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of each layer's weights, with a row for each input, and of its biases."""
        parts = np.split(weights.parameters[plane], np.cumsum(self.sizes)[:-1])
        tables = [part.reshape(-1, n) for part, n in zip(parts, self.widths[1:], strict=True)]
        sizes = pairwise((self.inputs, *self.hidden, self.outputs))
        return [(t[:m, :n], t[-1, :n]) for t, (m, n) in zip(tables, sizes, strict=True)]

    def zeros(self) -> Weights:
        updates = np.zeros(1 + (self.inputs if self.active else 0), np.int64)
        return Weights(np.zeros((5, sum(self.sizes)), float32), updates)

    def new_weights(self, rng: np.random.Generator) -> Weights:
        """Those of a network whose outputs are all 0."""
        weights = self.zeros()
        for depth, (weight, bias) in enumerate(self.layers(weights, LIVE)[:-1]):
            spread = 1 if depth else _FIRST_SPREAD
            if depth == 0:
                bias[:] = spread * rng.uniform(-1, 1, len(bias))
            # A sparse feature starts at 0, so that it says nothing until it has been met.
            if depth or not self.active:
                weight[:] = spread * rng.normal(size=weight.shape) / math.sqrt(len(weight))
        weights.parameters[AVERAGE] = weights.parameters[LIVE]
        return weights

    def network(self, weights: Weights) -> Network:
        widths, batch = self.widths, self.new_batch()
        layers = records(len(self.sizes), start=int, inputs=int, outputs=int, units=int)
        layers["start"], layers["units"] = np.cumsum([0, *self.sizes[:-1]]), (*self.hidden, 0)
        layers["inputs"], layers["outputs"] = widths[:-1], widths[1:]
        notes = records(1, plain=bool, count=int, norm=float)
        notes["plain"], rows = self.plain, len(batch.values)
        work = np.zeros((3, len(layers), rows * max(widths[1:])), float32)
        transposed = np.zeros(max(self.sizes[1:], default=0), float32)
        touched = records(batch.rows.size, row=int, missed=int)
        parts = *weights, layers, notes, work, np.zeros(rows, float32), transposed, touched
        example = Network(*parts, Address(), Address())
        forward = _find_forward(example, LIVE, batch, rows)
        return Network(*parts, forward, _find_descend(example, batch, Adam(0.0)))

    def new_batch(self) -> Batch:
        rows = _rounded_up(self.batch, BLOCK_ROWS)
        values = np.zeros((rows, self.active or self.widths[0]), float32)
        return Batch(values, np.zeros((rows, self.active or 0), np.uint32))


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


@long_loops(fastmath=True)
def _forward(network: Network, plane: int, batch: Batch, count: int) -> None:
    last, below, notes = len(network.layers) - 1, batch.values, network.notes[0]
    notes.count = count
    for layer in range(last + 1):
        weights, sums = network.weights(plane, layer), network.table(_SUMS, layer)
        if layer == 0 and batch.rows.size:
            multiply_sparse(batch.rows, batch.values, weights, sums, count)
        else:
            multiply(below, weights, sums, count, True)
        if layer == last - 1 and not notes.plain:
            units.normalize(sums, network.layers[layer].units, network.norms, count)
        if layer < last:
            outputs = network.flat(_OUTPUTS, layer, count)
            units.activate(network.flat(_SUMS, layer, count), outputs, notes.plain)
            below = network.table(_OUTPUTS, layer)


@long_loops(fastmath=True)
def _descend(network: Network, batch: Batch, adam: Adam) -> None:
    last, count, plain = len(network.layers) - 1, network.notes[0].count, network.notes[0].plain
    for layer in range(last, -1, -1):
        errors, gradient = network.table(_ERRORS, layer), network.weights(_GRADIENT, layer)
        if layer < last:
            weights = network.weights(LIVE, layer + 1)[:-1]
            above = network.transposed[: weights.size].reshape(weights.shape[1], len(weights))
            _transpose(weights, above)
            multiply(network.table(_ERRORS, layer + 1), above, errors, count, False)
            sums = network.flat(_SUMS, layer, count)
            units.through_units(sums, network.flat(_ERRORS, layer, count), plain)
        if layer == last - 1 and not plain:
            table, size = network.table(_SUMS, layer), network.layers[layer].units
            units.through_normalizing(table, size, network.norms, errors[:count])
        if layer == 0 and batch.rows.size:
            add_sparse_transposed(batch.rows, batch.values, errors[:count], gradient)
        else:
            below = network.table(_OUTPUTS, layer - 1) if layer else batch.values
            multiply(below[:count].T, errors, gradient, len(gradient) - 1, False)
        sum_rows(errors[:count], gradient, len(gradient) - 1)
    _update(network, batch, adam)


_find_forward, _find_descend = addressed(_forward), addressed(_descend)


@kernel
def _update(network: Network, batch: Batch, adam: Adam) -> None:
    """Of a sparse layer, only the batch's own rows are visited."""
    network.updates[0] += 1
    now, width, parameters = network.updates[0], network.layers[0].outputs, network.parameters
    touched, dense = network.touched[: _touch(network, batch)], (len(network.updates) - 1) * width
    scale = 1.0
    if adam.max_norm:
        gradient = parameters[_GRADIENT]
        total = dot(gradient[dense:], gradient[dense:])
        for each in touched:
            row = gradient[each.row * width : (each.row + 1) * width]
            total += dot(row, row)
        network.notes[0].norm = math.sqrt(total)
        scale = min(1.0, adam.max_norm / (network.notes[0].norm + 1e-6))
    correction = math.sqrt(1 - adam.betas[1] ** float(now))
    size = adam.step_size * correction / (1 - adam.betas[0] ** float(now))
    rates = scale, size, adam.eps * correction
    for index in range(len(touched) + 1):
        start, end, missed = dense, parameters.shape[1], 1
        if index < len(touched):
            start, missed = touched[index].row * width, touched[index].missed
            end = start + width
        _move(parameters, start, end, adam, rates)
        if adam.averaging:
            live, average = parameters[LIVE][start:end], parameters[AVERAGE][start:end]
            share = float32(min(adam.averaging * missed, 1.0))
            for place in range(len(live)):
                average[place] += share * (live[place] - average[place])


@kernel
def _touch(network: Network, batch: Batch) -> int:
    """List the batch's active inputs once each. Gives their number."""
    now, latest, count = network.updates[0], network.updates[1:], 0
    for row in range(network.notes[0].count):
        for active in range(batch.rows.shape[1]):
            which = batch.rows[row, active]
            if batch.values[row, active] and latest[which] != now:
                entry = network.touched[count]
                entry.row, entry.missed, latest[which] = which, now - latest[which], now
                count += 1
    return count


@kernel
def _move(
    parameters: np.ndarray, start: int, end: int, adam: Adam, rates: tuple[float, float, float]
) -> None:
    live, gradients = parameters[LIVE][start:end], parameters[_GRADIENT][start:end]
    momentum, variance = parameters[MOMENTUM][start:end], parameters[VARIANCE][start:end]
    scale, size, eps = float32(rates[0]), float32(rates[1]), float32(rates[2])
    first, second = float32(1 - adam.betas[0]), float32(1 - adam.betas[1])
    kept = float32(1 - adam.step_size * adam.decay)
    for index in range(len(live)):
        gradient, gradients[index] = scale * gradients[index], 0
        mean = momentum[index] + first * (gradient - momentum[index])
        square = variance[index] + second * (gradient * gradient - variance[index])
        momentum[index] = mean if abs(mean) > _NEGLIGIBLE else float32(0)
        variance[index] = square if square > _NEGLIGIBLE else float32(0)
        live[index] = kept * live[index] - size * mean / (np.sqrt(square) + eps)


@kernel
def _transpose(matrix: np.ndarray, result: np.ndarray) -> None:
    for row in range(result.shape[0]):
        for column in range(result.shape[1]):
            result[row, column] = matrix[column, row]
