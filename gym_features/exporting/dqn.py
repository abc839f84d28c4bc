"""DQN's greedy action, read from the torch modules of its network."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.dqn.policies import QNetwork
from torch import nn

from gym_features.agents.deep.dqn import layers
from gym_features.agents.deep.dqn.coded_policy import CodedQNetwork
from gym_features.coders.layout import Layout
from gym_features.exporting import networks
from gym_features.exporting.codings import Features
from gym_features.exporting.graph import Array, where

_LINEAR = nn.Linear, layers.CodedLinear
_OTHERS: dict[type, Callable[[Any, Any], Any]] = {
    layers.Scaling: lambda layer, x: networks.scaled_inputs(x, layer.scales),
    layers.Normalizing: lambda _, x: networks.normalized(x),
    layers.SmoothReLU: lambda _, x: networks.smooth(x),
    layers.Dueling: lambda _, x: x[1:],  # the advantages, which rank the actions
    nn.ReLU: lambda _, x: networks.relu(x),
    nn.LeakyReLU: lambda layer, x: where(x < 0, layer.negative_slope * x, x),
    nn.ELU: lambda layer, x: where(x < 0, layer.alpha * (np.exp(x) - 1), x),
    nn.Tanh: lambda _, x: np.tanh(x),
    nn.Sigmoid: lambda _, x: 1 / (1 + np.exp(-x)),
    nn.SiLU: lambda _, x: x / (1 + np.exp(-x)),
}
_FLATTENING = FlattenExtractor, CombinedExtractor, nn.ModuleDict, nn.Flatten
_KNOWN = QNetwork, CodedQNetwork, nn.Sequential, *_FLATTENING, *_LINEAR, *_OTHERS


def dqn_action(q_net: Any, seen: Features | Array, legal: np.ndarray | None) -> Array:
    """`seen` is a coder's features, or else the raw observation."""
    layout = Layout(q_net.observation_space, np.inf)
    _check_modules(q_net, layout)
    order: Any = slice(None)
    if isinstance(seen, Array):
        # In torch each choice's one-hot stands where the choice does, among the numbers.
        sizes = np.where(layout.categorical, layout.high - layout.low + 1, 1).astype(int)
        order = np.argsort(np.repeat(layout.categorical, sizes), kind="stable")
        is_scaled = isinstance(q_net.q_net[0], layers.Scaling)
        seen = networks.raw_inputs(seen, layout, takes_infinity=is_scaled)
    for layer in q_net.q_net:
        if isinstance(layer, _LINEAR):
            gain = np.float32(getattr(layer, "gain", 1))
            weights = gain * layer.weight.numpy(force=True).T[order]
            bias = np.float32(0) if layer.bias is None else layer.bias.numpy(force=True)
            values, order = networks.network(seen, [(weights, bias)]), slice(None)
        else:
            values = _OTHERS[type(layer)](layer, seen.values)
        seen = Features(values=values)
    return networks.first_best(values, None if legal is None else legal[0])


def _check_modules(q_net: nn.Module, layout: Layout) -> None:
    for kind in map(type, q_net.modules()):
        if kind not in _KNOWN:
            raise ValueError(
                f"DQN's network holds a {kind.__name__}, which cannot be exported. Train with "
                "the default layers, or use torch.onnx.export on model.policy."
            )
    if any(map(is_image_space, layout.leaves)):
        raise ValueError(
            "DQN learnt from images, which Stable-Baselines3 rescales and transposes, and those "
            "cannot be exported. Use torch.onnx.export on model.policy."
        )
