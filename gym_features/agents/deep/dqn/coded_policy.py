"""A DQN policy whose first layer sums the rows of the active features."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from gym_features import checks
from gym_features.agents.deep.dqn.layers import (
    CodedLinear,
    Dueling,
    Normalizing,
    Scaling,
    SmoothReLU,
    index_blocks,
)
from gym_features.agents.deep.dqn.row_adam import RowAdam
from gym_features.agents.replay.inputs import FEATURE_LENGTH

# Of the first smooth layer's sums at the start, so that its units bend within the usual inputs.
_FIRST_SPREAD = 1.5


class CodedQNetwork(QNetwork):
    """SB3's Q-network with a `CodedLinear` as its first layer. `CodedPolicy` has the arguments."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        net_arch: list[int],
        activation_fn: type[nn.Module] = nn.ReLU,
        normalize_images: bool = True,
        initial_deviation: float | None = None,
        plain: bool = True,
    ) -> None:
        # QNetwork's own constructor would build the dense first layer.
        BasePolicy.__init__(self, observation_space, action_space)
        self.net_arch, self.activation_fn, self.plain = net_arch, activation_fn, plain
        widths = [checks.whole_number("A width in net_arch", width) for width in net_arch]
        widths.append(int(action_space.n) + (not plain))
        linear = [_first_layer(observation_space, widths[0], initial_deviation, plain)]
        linear += [nn.Linear(*sizes) for sizes in pairwise(widths)]
        layers = [part for layer in linear for part in (layer, activation_fn())][:-1]
        if not plain:
            _start_smooth(linear)
            layers[-2:-2] = [Normalizing()] if net_arch else []
            layers.append(Dueling())
            if isinstance(observation_space, spaces.Box):
                layers.insert(0, Scaling(spaces.flatdim(observation_space)))
        self.q_net = nn.Sequential(*layers)

    def forward(self, obs: Any) -> torch.Tensor:
        return self.q_net(obs).to(obs.device)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("net_arch", "activation_fn", "plain")}
        return BasePolicy._get_constructor_parameters(self) | own


class CodedPolicy(DQNPolicy):
    """`MlpPolicy` for coded observations, for `gym_features.agents.DQN` and for SB3's own.

    It never builds the one-hot vector. It always computes on the CPU, where so little arithmetic
    is quickest.

    Args:
        net_arch: The widths of the hidden layers, or `[]` for a linear function. The default is
            `[64]`, or `[64, 64]` for a Box unless `plain`.
        plain: Compute the same function as `MlpPolicy`, with the same state dict. Our `DQN` makes
            this False by default. The network then scales its inputs and outputs, normalizes its
            last hidden layer, and has a state value that all actions share.
        activation_fn: The hidden units. The default is ReLU if `plain`, and else a smooth ReLU.
        initial_deviation: The deviation of the first layer's starting weights. The default is 0.05
            for indices and binary features, and for a Box 1.5 / sqrt(features), or 2 if `plain`.
        optimizer_class: `RowAdam` updates only the rows that a batch uses. Any other optimizer gets
            a dense gradient, whose cost grows with the number of features.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        lr_schedule: Schedule,
        net_arch: list[int] | None = None,
        *,
        plain: bool = True,
        activation_fn: type[nn.Module] | None = None,
        initial_deviation: float | None = None,
        optimizer_class: type[torch.optim.Optimizer] = RowAdam,
        **kwargs: Any,
    ) -> None:
        if kwargs.get("features_extractor_class", FlattenExtractor) is not FlattenExtractor:
            raise ValueError('CodedPolicy takes no features_extractor_class: use "MlpPolicy".')
        self.plain, self.initial_deviation = checks.flag("plain", plain), initial_deviation
        if net_arch is None:
            net_arch = [64, 64] if isinstance(observation_space, spaces.Box) and not plain else [64]
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            net_arch,
            activation_fn or (nn.ReLU if plain else SmoothReLU),
            optimizer_class=optimizer_class,
            **kwargs,
        )
        for place, layer in enumerate(self.q_net.q_net):
            if isinstance(layer, Scaling | Dueling):  # the two networks have one set of scales
                self.q_net_target.q_net[place] = layer

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "optimizer":
            self._first.by_rows = False
            if isinstance(value, RowAdam):
                value.attach(self._first)

    @property
    def _first(self) -> CodedLinear:
        return next(layer for layer in self.q_net.q_net if isinstance(layer, CodedLinear))

    def make_q_net(self) -> CodedQNetwork:
        own = {"initial_deviation": self.initial_deviation, "plain": self.plain}
        return CodedQNetwork(**self.net_args, **own)  # type: ignore[arg-type]

    def to(self, *args: Any, **kwargs: Any) -> Self:
        return self

    def set_training_mode(self, mode: bool) -> None:
        if mode != self.training:
            super().set_training_mode(mode)

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        yield from super().parameters(recurse)
        # SB3 clips the gradients of `parameters()`, and torch cannot clip sparse ones. So between
        # a backward pass and the optimizer's step, a stand-in carries the rows' gradient.
        if (gradient := self._first.row_gradient) is not None:
            stand_in = nn.Parameter(torch.empty_like(gradient.values()))
            stand_in.grad = gradient.values()
            yield stand_in

    def parameters_to_vector(self) -> np.ndarray:
        return torch.cat([parameter.detach().ravel() for parameter in self.parameters()]).numpy()

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"plain": self.plain}


def _first_layer(space: spaces.Space, width: int, deviation: float | None, plain: bool) -> Any:
    indices, is_box = index_blocks(space).shape[1], isinstance(space, spaces.Box)
    if deviation is None:
        # A row that is seldom active keeps its first weights, as noise, so it starts small.
        # Graded features are all trained at once, and need the variety of a wide start.
        spread = 2 if plain else _FIRST_SPREAD
        deviation = spread / math.sqrt(spaces.flatdim(space)) if is_box else 0.05
    gain = FEATURE_LENGTH / math.sqrt(indices) if indices and not plain else 1.0
    return CodedLinear(space, width, checks.number("initial_deviation", deviation, 0), gain)


def _start_smooth(linear: list[Any]) -> None:
    """Units bend within the usual inputs, and every value is 0."""
    nn.init.uniform_(linear[0].bias, -_FIRST_SPREAD, _FIRST_SPREAD)
    for layer in linear[1:]:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
        nn.init.zeros_(layer.bias)
    for parameter in linear[-1].parameters():
        nn.init.zeros_(parameter)
