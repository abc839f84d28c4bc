"""A linear layer that reads and trains only the rows of the active features."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from gym_features import checks
from gym_features.jit import bind, compiled, kernel, long_loops
from gym_features.pickling import Rebinding


@compiled
class Indices(NamedTuple):
    """Each number in an observation picks one feature from a block of its own."""

    first_row: np.ndarray
    lowest: np.ndarray
    sizes: np.ndarray

    def allows(self, position: int, number: Any) -> bool:
        return 0 <= number - self.lowest[position] < self.sizes[position]

    def feature(self, position: int, number: Any) -> tuple[int, np.float32]:
        return self.first_row[position] + number - self.lowest[position], np.float32(1)


@compiled
class Amounts(NamedTuple):
    """Each number in an observation is the value of one feature."""

    length: int

    def allows(self, position: int, number: Any) -> bool:
        return np.isfinite(number)

    def feature(self, position: int, number: Any) -> tuple[int, np.float32]:
        return position, np.float32(number)


class CodedLinear(nn.Module):
    """`nn.Linear` on the flattened observation, without building the one-hot vector.

    `weight` has `nn.Linear`'s shape, so state dicts are interchangeable. In memory it is
    transposed: the weights of one feature lie together, and we call them its row.
    """

    def __init__(self, space: spaces.Space, width: int, deviation: float | None = None) -> None:
        super().__init__()
        self.space = space
        self.layout, self.dtype = _layout_of(space)
        self.n_inputs = math.prod(space.shape or ())
        self.weight = nn.Parameter(torch.empty(spaces.flatdim(space), width).t())
        self.bias = nn.Parameter(torch.zeros(width))
        if deviation is None:
            # A row that is seldom active keeps its first weights, as noise, so it starts small.
            # Graded features are all trained at once, and need the variety of a wide start.
            deviation = 2 / math.sqrt(self.n_inputs) if isinstance(space, spaces.Box) else 0.05
        nn.init.normal_(self.weight.t(), std=checks.number("initial_deviation", deviation, 0))
        if isinstance(self.layout, Indices):
            self._blocks = tuple(map(torch.tensor, self.layout))
        # If set, the gradient of `weight` goes here, and `weight.grad` stays None.
        self.row_gradient: RowGradient | None = None
        inputs, table = np.zeros((1, 1), self.dtype), np.zeros((1, 1), np.float32)
        self._first_invalid = bind(_first_invalid, self.layout, like=(inputs,))
        self._sum_rows = bind(_sum_rows, self.layout, like=(inputs, table, table[0], table))

    def inputs(self, observations: Any) -> np.ndarray:
        """One observation or a batch, checked and in the form that the kernels take."""
        inputs = np.ascontiguousarray(observations, self.dtype).reshape(-1, self.n_inputs)
        if (invalid := self._first_invalid(inputs)) >= 0:
            raise ValueError(
                f"The observation {inputs[invalid]} is outside the policy's space, {self.space}. "
                "Give what the coding wrapper emits."
            )
        return inputs

    def sum_rows(self, inputs: np.ndarray, rows: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """`forward` without torch, given `inputs(observations)` and views of the parameters."""
        sums = np.empty((len(inputs), len(bias)), np.float32)
        self._sum_rows(inputs, rows, bias, sums)
        return sums

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        """Under a trace or an export this uses torch alone: NumPy's results would be constants."""
        flat = observations.reshape(-1, self.n_inputs).to(self.weight.device)
        is_recorded = torch.jit.is_tracing() or torch.compiler.is_compiling()
        inputs: Any = None if is_recorded else self.inputs(flat.detach().numpy())
        collector = None if is_recorded else self.row_gradient
        rows = (self.weight if collector is None else self.weight.detach()).t()
        if isinstance(self.layout, Amounts):
            sums = flat.to(rows.dtype) @ rows + self.bias
        elif is_recorded:
            first_row, lowest, sizes = self._blocks
            places = flat.long() - lowest
            # An index outside its block points past the table, and not at a neighbour's row.
            inside = (places >= 0) & (places < sizes)
            active = torch.where(inside, first_row + places, self.weight.shape[1])
            sums = nn.functional.embedding(active, rows).sum(dim=1) + self.bias
        else:
            active = torch.from_numpy(inputs + (self.layout.first_row - self.layout.lowest))
            sums = nn.functional.embedding_bag(active, rows, mode="sum") + self.bias
        if collector is not None and self.weight.requires_grad and torch.is_grad_enabled():
            sums.requires_grad_().register_hook(
                lambda gradient: collector.add(inputs, gradient.numpy())
            )
        return sums


class RowGradient(Rebinding):
    """The gradient of a `CodedLinear`'s weight: `values[i]` for `rows[i]`, and zero elsewhere."""

    def __init__(self, layer: CodedLinear) -> None:
        self._width, n_features = layer.weight.shape
        self._count = 0
        self._rows = np.zeros(n_features, np.int64)
        self._place_of = np.full(n_features, -1, np.int32)
        self._values = np.zeros((0, self._width), np.float32)
        self._layout, self._dtype = layer.layout, layer.dtype
        self._bind()

    def _bind(self) -> None:
        self._add_rows = bind(
            _add_rows,
            self._layout,
            self._rows,
            self._place_of,
            like=(np.zeros((1, 1), self._dtype), self._values, self._values, 0),
        )

    @property
    def rows(self) -> np.ndarray:
        return self._rows[: self._count]

    @property
    def values(self) -> np.ndarray:
        return self._values[: self._count]

    def add(self, inputs: np.ndarray, output_gradient: np.ndarray) -> None:
        """Accumulate what follows from the gradient of the layer's output for these `inputs`."""
        most_rows = min(self._count + inputs.size, len(self._rows))
        if most_rows > len(self._values):
            self._values = np.resize(self._values, (most_rows, self._width))
        output_gradient = np.ascontiguousarray(output_gradient, np.float32)
        self._count = self._add_rows(inputs, output_gradient, self._values, self._count)

    def clear(self) -> None:
        self._place_of[self.rows] = -1
        self._count = 0


def _layout_of(space: spaces.Space) -> tuple[Indices | Amounts, Any]:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
        count, lowest = (np.array(numbers, np.int64).ravel() for numbers in (sizes, space.start))
        return Indices(np.cumsum(count) - count, lowest, count), np.int64
    if isinstance(space, spaces.MultiBinary):
        return Amounts(spaces.flatdim(space)), np.int8
    if isinstance(space, spaces.Box) and not is_image_space(space):
        return Amounts(spaces.flatdim(space)), np.float32
    raise ValueError(
        f"CodedPolicy cannot read {space}. Wrap the environment in a coder such as gf.OneHot or "
        'gf.TileCoding, or use "MultiInputPolicy" for a Dict and "CnnPolicy" for images.'
    )


@long_loops
def _first_invalid(layout: Indices | Amounts, inputs: np.ndarray) -> int:
    for i in range(len(inputs)):
        allowed = True
        for position in range(inputs.shape[1]):
            allowed &= layout.allows(position, inputs[i, position])
        if not allowed:
            return i
    return -1


@long_loops
def _sum_rows(
    layout: Indices | Amounts,
    inputs: np.ndarray,
    rows: np.ndarray,
    bias: np.ndarray,
    sums: np.ndarray,
) -> None:
    for i in range(len(inputs)):
        _fill(sums[i], 0)
        _add_scaled(sums[i], np.float32(1), bias)
        for position in range(inputs.shape[1]):
            row, amount = layout.feature(position, inputs[i, position])
            if amount != 0:
                _add_scaled(sums[i], amount, rows[row])


@long_loops
def _add_rows(
    layout: Indices | Amounts,
    rows: np.ndarray,
    place_of: np.ndarray,
    inputs: np.ndarray,
    output_gradient: np.ndarray,
    values: np.ndarray,
    count: int,
) -> int:
    for i in range(len(inputs)):
        for position in range(inputs.shape[1]):
            row, amount = layout.feature(position, inputs[i, position])
            if amount != 0:
                if place_of[row] < 0:
                    place_of[row], rows[count] = count, row
                    _fill(values[count], 0)
                    count += 1
                _add_scaled(values[place_of[row]], amount, output_gradient[i])
    return count


@kernel
def _fill(vector: np.ndarray, value: float) -> None:
    for j in range(len(vector)):
        vector[j] = value


@kernel
def _add_scaled(total: np.ndarray, scale: np.float32, vector: np.ndarray) -> None:
    for j in range(len(total)):
        total[j] += scale * vector[j]
