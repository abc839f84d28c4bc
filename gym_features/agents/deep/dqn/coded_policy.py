"""A DQN policy whose first layer sums the rows of the active features."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import FlattenExtractor, create_mlp
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from gym_features import checks
from gym_features.agents.deep.dqn.coded_linear import CodedLinear
from gym_features.agents.deep.dqn.row_adam import RowAdam


class CodedQNetwork(QNetwork):
    """SB3's Q-network with a `CodedLinear` as its first layer."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        net_arch: list[int],
        activation_fn: type[nn.Module] = nn.ReLU,
        normalize_images: bool = True,
        initial_deviation: float | None = None,
    ) -> None:
        # QNetwork's own constructor would build the dense first layer.
        BasePolicy.__init__(self, observation_space, action_space)
        self.net_arch, self.activation_fn = net_arch, activation_fn
        widths = [checks.whole_number("A width in net_arch", width) for width in net_arch]
        layers = create_mlp(1, int(action_space.n), widths, activation_fn)
        layers[0] = CodedLinear(
            observation_space, [*widths, int(action_space.n)][0], initial_deviation
        )
        self.q_net = nn.Sequential(*layers)

    def forward(self, obs: Any) -> torch.Tensor:
        return self.q_net(obs).to(obs.device)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        layers = {"net_arch": self.net_arch, "activation_fn": self.activation_fn}
        return BasePolicy._get_constructor_parameters(self) | layers


class CodedPolicy(DQNPolicy):
    """`MlpPolicy` for coded observations, for `gym_features.agents.DQN` and for SB3's own.

    It computes the same function as `MlpPolicy` and has the same state dict, but never builds the
    one-hot vector. It always computes on the CPU, where so little arithmetic is quickest.

    Args:
        net_arch: The widths of the hidden layers: `[64]` if left out, `[]` for a linear function.
        initial_deviation: Of the first layer's weights. Left out, 0.05 for indices and binary
            features, and 2 / sqrt(features) for a Box.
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
        initial_deviation: float | None = None,
        optimizer_class: type[torch.optim.Optimizer] = RowAdam,
        **kwargs: Any,
    ) -> None:
        if kwargs.get("features_extractor_class", FlattenExtractor) is not FlattenExtractor:
            raise ValueError('CodedPolicy takes no features_extractor_class: use "MlpPolicy".')
        self.initial_deviation = initial_deviation
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            [64] if net_arch is None else net_arch,
            optimizer_class=optimizer_class,
            **kwargs,
        )

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "optimizer":
            first: Any = self.q_net.q_net[0]
            first.row_gradient = None
            if isinstance(value, RowAdam):
                value.attach(first)

    def make_q_net(self) -> CodedQNetwork:
        return CodedQNetwork(**self.net_args, initial_deviation=self.initial_deviation)  # type: ignore[arg-type]

    def to(self, *args: Any, **kwargs: Any) -> Self:
        return self

    def set_training_mode(self, mode: bool) -> None:
        if mode != self.training:
            super().set_training_mode(mode)

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        yield from super().parameters(recurse)
        # SB3 clips the gradients of `parameters()`, and torch cannot clip sparse ones. So between
        # a backward pass and the optimizer's step, a stand-in carries the rows' gradient.
        if isinstance(self.optimizer, RowAdam) and len(self.optimizer.row_gradient.rows):
            gradient = torch.from_numpy(self.optimizer.row_gradient.values)
            stand_in = nn.Parameter(torch.empty_like(gradient))
            stand_in.grad = gradient
            yield stand_in

    def parameters_to_vector(self) -> np.ndarray:
        return torch.cat([parameter.detach().ravel() for parameter in self.parameters()]).numpy()
