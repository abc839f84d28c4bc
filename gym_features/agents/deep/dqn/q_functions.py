"""What DQN asks of its two networks, in arrays: through torch, or far quicker without it."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.utils import polyak_update
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from gym_features.agents.deep.arithmetic import one_thread, relu_layer, through_relu
from gym_features.agents.deep.dqn.coded_linear import CodedLinear
from gym_features.agents.deep.dqn.coded_policy import CodedPolicy
from gym_features.agents.deep.dqn.row_adam import RowAdam, RowViews

# Up to this width, threads only get in each other's way.
_NARROW = 256


class TorchQFunction:
    """Any SB3 policy, with any optimizer."""

    def __init__(self, policy: DQNPolicy) -> None:
        self.policy = policy

    def threads(self) -> AbstractContextManager:
        """A context with as many threads as suit the network."""
        return nullcontext()

    def observed_values(self, observation: Any) -> tuple[np.ndarray, bool]:
        """The values of a user's observation or batch, as a batch, and whether it was one."""
        tensor, is_batch = self.policy.obs_to_tensor(observation)
        return self.values(tensor), is_batch

    def values(self, observations: Any) -> np.ndarray:
        if self.policy.training:
            self.policy.set_training_mode(False)
        with torch.no_grad():
            return _array(self.policy.q_net(self._tensors(observations)))

    def target_values(self, observations: Any) -> np.ndarray:
        with torch.no_grad():
            return _array(self.policy.q_net_target(self._tensors(observations)))

    def values_to_train(self, observations: Any) -> np.ndarray:
        """The same as `values`, keeping what `descend` needs."""
        if not self.policy.training:
            self.policy.set_training_mode(True)
        self._output = self.policy.q_net(self._tensors(observations))
        return _array(self._output)

    def descend(self, gradient: np.ndarray, max_norm: float) -> None:
        """One optimizer step, given the loss's gradient with respect to `values_to_train`."""
        self.policy.optimizer.zero_grad()
        self._output.backward(torch.from_numpy(gradient).to(self._output))
        del self._output
        nn.utils.clip_grad_norm_(self.policy.parameters(), max_norm)
        self.policy.optimizer.step()

    def update_target(self, tau: float) -> None:
        polyak_update(self.policy.q_net.parameters(), self.policy.q_net_target.parameters(), tau)

    def _tensors(self, observations: Any) -> Any:
        if isinstance(observations, dict):
            return {key: self._tensors(member) for key, member in observations.items()}
        return torch.as_tensor(observations, device=self.policy.device)


class PerceptronQFunction(TorchQFunction):
    """A plain `MlpPolicy` on vectors. It learns through torch, and predicts without it."""

    def observed_values(self, observation: Any) -> tuple[np.ndarray, bool]:
        signal = np.array(observation, np.float32, ndmin=2)
        # Looked at afresh, since users of SB3 do replace layers.
        layers: list[Any] = list(self.policy.q_net.q_net)
        plain = [nn.Linear, nn.ReLU] * (len(layers) // 2) + [nn.Linear]
        if [*map(type, layers)] != plain or signal.shape[1:] != self.policy.observation_space.shape:
            return super().observed_values(observation)
        *hidden, (weight, bias) = [
            (layer.weight.numpy(force=True).T, layer.bias.numpy(force=True))
            for layer in layers[::2]
        ]
        for parameters in hidden:
            signal = relu_layer(signal, *parameters)
        return signal @ weight + bias, np.ndim(observation) == 2


class ArrayQFunction(TorchQFunction):
    """A `CodedPolicy` with ReLU and `RowAdam`, computed on NumPy views of its parameters.

    For so small a network, most of torch's time is the overhead of its calls.
    """

    def __init__(self, policy: CodedPolicy) -> None:
        super().__init__(policy)
        self._optimizer: RowAdam = policy.optimizer  # type: ignore[assignment]
        self._first: CodedLinear = policy.q_net.q_net[0]  # type: ignore[assignment]
        self._online = list(policy.q_net.parameters())
        self._target = list(policy.q_net_target.parameters())
        self._views = RowViews()
        self._edits_seen = (-1, -1)

    def threads(self) -> AbstractContextManager:
        return one_thread() if max(self.policy.net_arch, default=0) <= _NARROW else nullcontext()

    def observed_values(self, observation: Any) -> tuple[np.ndarray, bool]:
        observation = np.asarray(observation)
        shape = self._first.space.shape
        is_batch = observation.shape != shape
        is_fraction = observation.dtype.kind == "f" and self._first.dtype is not np.float32
        if (is_batch and observation.shape[1:] != shape) or (
            is_fraction and (observation % 1).any()
        ):
            raise ValueError(
                f"The policy reads {self._first.space}, of shape {shape}, but got "
                f"{observation.dtype} numbers of shape {observation.shape}. Give what the coding "
                "wrapper emits, or encode raw observations with `model.coder.encode`."
            )
        return self.values(observation), is_batch

    def values(self, observations: Any) -> np.ndarray:
        return self._forward(self._online, observations)[-1]

    def target_values(self, observations: Any) -> np.ndarray:
        return self._forward(self._target, observations)[-1]

    def values_to_train(self, observations: Any) -> np.ndarray:
        *self._layer_inputs, values = self._forward(self._online, observations)
        return values

    def descend(self, gradient: np.ndarray, max_norm: float) -> None:
        inputs, *hidden = self._layer_inputs
        gradients: list[np.ndarray] = []
        ones = np.ones(len(gradient), np.float32)
        for activity, weight in zip(hidden[::-1], self._online[:0:-1][1::2], strict=True):
            gradients = [activity.T @ gradient, ones @ gradient, *gradients]
            gradient = through_relu(gradient @ self._views(weight).T, activity)
        gradients = [ones @ gradient, *gradients]
        rows = self._optimizer.row_gradient
        rows.clear()
        rows.add(inputs, gradient)
        norm = math.sqrt(sum(np.vdot(part, part) for part in (rows.values, *gradients)))
        self._optimizer.descend(gradients, scale=min(1.0, max_norm / (norm + 1e-6)))

    def update_target(self, tau: float) -> None:
        """A full copy moves only the rows that have changed, which matters in a large table."""
        (table, *others), (target_table, *target_others) = self._online, self._target
        changed = self._optimizer.changed_rows
        edits = table._version, target_table._version  # torch counts edits such as load_state_dict
        if tau != 1 or edits != self._edits_seen:
            super().update_target(tau)
            self._edits_seen = edits if tau == 1 else (-1, -1)
        else:
            rows = np.flatnonzero(changed)
            self._views(target_table)[rows] = self._views(table)[rows]
            for source, copy in zip(others, target_others, strict=True):
                self._views(copy)[:] = self._views(source)
        changed[:] = False

    def _forward(self, parameters: list[nn.Parameter], observations: Any) -> list[np.ndarray]:
        """What goes into each layer, and last the values."""
        rows, bias, *later = map(self._views, parameters)
        inputs = self._first.inputs(observations)
        signals = [inputs, self._first.sum_rows(inputs, rows, bias[0])]
        for weight, bias in zip(later[::2], later[1::2], strict=True):
            output = np.maximum(signals[-1], 0, out=signals[-1]) @ weight
            output += bias
            signals.append(output)
        return signals


def q_function_of(policy: DQNPolicy) -> TorchQFunction:
    """An array form only where it is known to compute the same as torch would."""
    if (
        type(policy) is CodedPolicy
        and type(policy.optimizer) is RowAdam
        and policy.activation_fn is nn.ReLU
        and all(parameter.requires_grad for parameter in policy.q_net.parameters())
    ):
        return ArrayQFunction(policy)
    if (
        type(policy) is DQNPolicy
        and policy.features_extractor_class is FlattenExtractor
        and policy.device.type == "cpu"
        and isinstance(policy.observation_space, spaces.Box)
        and len(policy.observation_space.shape) == 1
    ):
        return PerceptronQFunction(policy)
    return TorchQFunction(policy)


def _array(values: torch.Tensor) -> np.ndarray:
    return np.ascontiguousarray(values.detach().cpu().numpy(), np.float32)
