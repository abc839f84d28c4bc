"""DQN's greedy action, read from the torch modules of its network."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.dqn.policies import QNetwork
from torch import nn

from gym_features.coders.layout import Layout
from gym_features.exporting.codings import Features
from gym_features.exporting.graph import Array
from gym_features.exporting.networks import first_best, network, raw_inputs, relu
from gym_features.jit import is_ours

_ACTIVATIONS: dict[type, Callable[[Any, Array], Any]] = {
    nn.ReLU: lambda _, x: relu(x),
    nn.LeakyReLU: lambda layer, x: np.where(x < 0, layer.negative_slope * x, x),
    nn.ELU: lambda layer, x: np.where(x < 0, layer.alpha * (np.exp(x) - 1), x),
    nn.Tanh: lambda _, x: np.tanh(x),
    nn.Sigmoid: lambda _, x: 1 / (1 + np.exp(-x)),
    nn.SiLU: lambda _, x: x / (1 + np.exp(-x)),
}
_PLAIN = (QNetwork, FlattenExtractor, CombinedExtractor, nn.Flatten, nn.ModuleDict, nn.Sequential)


def dqn_action(q_net: Any, seen: Features | Array, legal: np.ndarray | None) -> Array:
    """`seen` is a coder's features, or else the raw observation."""
    layout = Layout(q_net.observation_space, np.inf)
    _check_modules(q_net, layout)
    order: Any = slice(None)
    if isinstance(seen, Array):
        # In torch each choice's one-hot stands where the choice does, among the numbers.
        sizes = np.where(layout.categorical, layout.high - layout.low + 1, 1).astype(int)
        order = np.argsort(np.repeat(layout.categorical, sizes), kind="stable")
        seen = raw_inputs(seen, layout)
    for layer in q_net.q_net:
        if type(layer) in _ACTIVATIONS:
            assert seen.values is not None
            values = _ACTIVATIONS[type(layer)](layer, seen.values)
        else:
            weights = layer.weight.numpy(force=True).T[order]
            bias = np.float32(0) if layer.bias is None else layer.bias.numpy(force=True)
            values, order = network(seen, [(weights, bias)]), slice(None)
        seen = Features(values=values)
    return first_best(values, None if legal is None else legal[0])


def _check_modules(q_net: nn.Module, layout: Layout) -> None:
    for kind in map(type, q_net.modules()):
        if kind not in (*_PLAIN, nn.Linear, *_ACTIVATIONS) and not is_ours(kind.__module__):
            known = ", ".join(each.__name__ for each in _ACTIVATIONS)
            raise ValueError(
                f"DQN's network holds a {kind.__name__}, which cannot be exported. Train with "
                f"linear layers and one of {known}, or use torch.onnx.export on model.policy."
            )
    if any(map(is_image_space, layout.leaves)):
        raise ValueError(
            "DQN learnt from images, which Stable-Baselines3 rescales and transposes, and those "
            "cannot be exported. Use torch.onnx.export on model.policy."
        )
