"""The torch modules of `CodedPolicy`. Each computes what a part of the compiled network does."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from gym_features.agents.deep.dqn.kernels import ADVANTAGE_SCALE
from gym_features.agents.replay import inputs, units
from gym_features.jit import records

SCALE = records(0, center=float, factor=float, measured_center=float, measured_factor=float).dtype
# The least share of the way that a scale moves towards a new measurement.
_SCALING_RATE, _UNITS_RATE = 0.1, 0.1
_UNITS_SLACK = 0.2  # in spreads: the units change only when they are so far out


def index_blocks(space: spaces.Space) -> np.ndarray:
    """For each index in an observation: its block's first feature, least value and size."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        return np.array([np.cumsum(sizes) - sizes, np.ravel(space.start), sizes], np.int64)
    if isinstance(space, spaces.MultiBinary | spaces.Box) and not is_image_space(space):
        return np.zeros((3, 0), np.int64)
    raise ValueError(
        f"CodedPolicy cannot read {space}. Wrap the environment in a coder such as gf.OneHot or "
        'gf.TileCoding, or use "MultiInputPolicy" for a Dict and "CnnPolicy" for images.'
    )


def outside(space: spaces.Space) -> ValueError:
    return ValueError(
        f"An observation is outside the policy's space, {space}. Give what the coding wrapper "
        "emits, or encode raw observations with `model.coder.encode`."
    )


class CodedLinear(nn.Module):
    """`nn.Linear` on `gain` times the flattened observation, without building the one-hot vector.

    `weight` has `nn.Linear`'s shape, so state dicts are interchangeable. In memory it is
    transposed: the weights of one feature lie together, and we call them its row.

    Attributes:
        by_rows: Whether the gradient of `weight` goes to `row_gradient`, which is sparse.
    """

    def __init__(self, space: spaces.Space, width: int, deviation: float, gain: float) -> None:
        super().__init__()
        self.space, self.gain, self.blocks = space, gain, torch.tensor(index_blocks(space))
        self.weight = nn.Parameter(torch.empty(spaces.flatdim(space), width).t())
        self.bias = nn.Parameter(torch.zeros(width))
        nn.init.normal_(self.weight.t(), std=deviation)
        self.by_rows = False
        self.row_gradient: torch.Tensor | None = None

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        flat = observations.reshape(-1, math.prod(self.space.shape or ())).to(self.weight.device)
        is_recorded = torch.jit.is_tracing() or torch.compiler.is_compiling()
        table = self.weight.t()
        if by_rows := self.by_rows and table.requires_grad and not is_recorded:
            table = table.detach().requires_grad_()
            table.register_hook(self._add_to_rows)
        if isinstance(self.space, spaces.Box | spaces.MultiBinary):
            return self.gain * flat.to(table.dtype) @ table + self.bias
        first_row, lowest, sizes = self.blocks.unbind()
        places = flat.long() - lowest
        inside = (places >= 0) & (places < sizes)
        if not (is_recorded or inside.all()):
            raise outside(self.space)
        # In a recording, an index outside its block points past the table, not at a neighbour.
        active = torch.where(inside, first_row + places, table.shape[0])
        rows = nn.functional.embedding(active, table, sparse=by_rows)
        return self.gain * rows.sum(dim=1) + self.bias

    def _add_to_rows(self, gradient: torch.Tensor) -> None:
        gradient = gradient if gradient.is_sparse else gradient.to_sparse(1)
        earlier = self.row_gradient
        self.row_gradient = (gradient if earlier is None else earlier + gradient).coalesce()


class Scaling(nn.Module):
    """Centres and scales each number of a Box, and pulls in those that are far out."""

    numbers: torch.Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("numbers", torch.tensor([[0.0, 1, 0, 1]] * count, dtype=torch.float64))

    @property
    def scales(self) -> np.ndarray:
        """A view with a record for each number."""
        return self.numbers.numpy().view(SCALE)[:, 0]

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        center, factor = self.numbers[:, 0], self.numbers[:, 1]
        flat = observations.reshape(-1, center.shape[0]).to(center)
        scaled = ((flat.clamp(-inputs.ENDLESS, inputs.ENDLESS) - center) * factor).float()
        scaled = scaled.clamp(-inputs.FARTHEST, inputs.FARTHEST)
        return scaled / (1 + scaled**2 / 3) ** (3 / 8)

    def follow(self, observations: np.ndarray, is_first: bool) -> None:
        """Move towards the scales of `observations`. A jump would upset what has been learnt."""
        if is_first:
            self.scales["factor"] = 0
        inputs.measure(self.scales, observations.reshape(len(observations), -1))
        scales = self.scales.view(np.recarray)
        inputs.Inputs(None, scales, 1.0).glide(_SCALING_RATE)  # type: ignore[arg-type]


class Normalizing(nn.Module):
    def forward(self, sums: torch.Tensor) -> torch.Tensor:
        return sums * (sums.square().mean(dim=1, keepdim=True) + units.LEAST_SQUARE).rsqrt()


class SmoothReLU(nn.Module):
    def forward(self, sums: torch.Tensor) -> torch.Tensor:
        return sums * (sums * (0.5 / units.KNEE) + 0.5).clamp(0, 1)


class Dueling(nn.Module):
    """Action values from a state's value and advantages (Wang et al., 2016), in learnt units.

    A value is the `units`' mean plus so many of their spread. That keeps the outputs beneath about
    1 in size, whatever the scale of the rewards (van Hasselt et al., 2016).
    """

    units: torch.Tensor
    moments: torch.Tensor  # the running mean and variance of the targets, and their count

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("units", torch.tensor([0.0, 1.0], dtype=torch.float64))
        self.register_buffer("moments", torch.zeros(3, dtype=torch.float64))

    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        shared, own = outputs[:, :1], outputs[:, 1:]
        relative = shared + ADVANTAGE_SCALE * (own - own.mean(dim=1, keepdim=True))
        return (self.units[0] + self.units[1] * relative.double()).float()

    def unit(self) -> tuple[float, bool]:
        """The spread, and whether it has been measured."""
        buffers: Any = self._buffers  # as attributes, they take far longer to find
        return buffers["units"].tolist()[1], buffers["moments"].tolist()[2] > 0

    def follow(self, targets: np.ndarray, beneath: list[nn.Module]) -> None:
        """Move the units towards those of `targets`. The layers `beneath` keep their values."""
        moments, targets = self.moments.numpy(), targets.astype(float)
        mean, variance, count = moments.tolist()
        share = max(1 / (count + 1), _UNITS_RATE)
        variance += share * (np.mean((targets - mean) ** 2) - variance)
        mean += share * (targets.mean() - mean)
        if not 0 < variance < math.inf:
            return
        moments[:], spread = (mean, variance, count + 1), math.sqrt(variance)
        old_mean, old_spread = self.units.tolist()
        factor, shift = old_spread / spread, (old_mean - mean) / spread
        if count == 0 or max(abs(factor - 1), abs(shift)) > _UNITS_SLACK:
            with torch.no_grad():
                for weight, bias in map(nn.Module.parameters, beneath):
                    weight.mul_(factor)
                    bias.mul_(factor)
                    bias[0] += shift
            self.units.numpy()[:] = mean, spread
