"""What DQN asks of its two networks, in arrays: through torch, or on the compiled network."""

import math
from itertools import chain
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy import float32
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.utils import polyak_update
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from gym_features.agents.deep.dqn import kernels, layers
from gym_features.agents.deep.dqn.coded_policy import CodedPolicy
from gym_features.agents.deep.dqn.layers import CodedLinear
from gym_features.agents.deep.dqn.row_adam import RowAdam
from gym_features.agents.replay.inputs import Inputs
from gym_features.agents.replay.network import (
    AVERAGE,
    LIVE,
    MOMENTUM,
    VARIANCE,
    Shape,
)
from gym_features.jit import bind

# The compiled network's second set of weights serves as the target network.
TARGET = AVERAGE
# An `MlpPolicy`'s weights are copied in and out. Beyond so many, torch is the quicker.
_MOST_COPIED = 2**17
_MANY_FEATURES = 4096
_ROWS = 256  # evaluated at once, unless a training batch has more


class TorchQFunction:
    """Any SB3 policy, with any optimizer."""

    def __init__(self, policy: DQNPolicy) -> None:
        self.policy = policy
        modules: list[Any] = list(policy.modules())
        self._holders = [
            held for each in modules for held in (each._modules, each._parameters, *_hooks(each))
        ]
        self._parameters = list(nn.Module.parameters(policy))
        self._signature = self._sign()
        self.scaling = next((each for each in modules if isinstance(each, layers.Scaling)), None)
        self.head = next((each for each in modules if isinstance(each, layers.Dueling)), None)

    def serves(self, policy: DQNPolicy) -> bool:
        """Not once a user has replaced, moved, frozen or hooked a part of the policy."""
        return policy is self.policy and self._sign() == self._signature

    def read_weights(self, training: bool) -> None:
        """Call this before a series of uses, between which nothing else changes the policy."""

    def write_weights(self) -> None:
        """Call this after a series of `descend`."""

    def observed_values(self, observation: Any) -> tuple[np.ndarray, bool]:
        """The values of a user's observation or batch, as a batch, and whether it was one."""
        tensor, is_batch = self.policy.obs_to_tensor(observation)
        return self.values(tensor), is_batch

    def values(self, observations: Any, plane: int = LIVE) -> np.ndarray:
        """A row for each observation, by the LIVE or the TARGET network."""
        if self.policy.training:
            self.policy.set_training_mode(False)
        network = self.policy.q_net if plane == LIVE else self.policy.q_net_target
        with torch.no_grad():
            return _array(network(self._tensors(observations)))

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

    def _sign(self) -> list[int]:
        optimizer, held = self.policy.optimizer, map(dict.values, filter(None, self._holders))
        return [
            *map(id, (optimizer, optimizer.state, *chain.from_iterable(held))),
            *(each.data_ptr() + each.requires_grad for each in self._parameters),
        ]

    def _tensors(self, observations: Any) -> Any:
        if isinstance(observations, dict):
            return {key: self._tensors(member) for key, member in observations.items()}
        return torch.as_tensor(observations, device=self.policy.device)


class CompiledQFunction(TorchQFunction):
    """A policy that the compiled network can compute, which is many times quicker than torch.

    Adam's state and a `CodedPolicy`'s parameters become views of that network's memory.
    """

    def __init__(self, policy: DQNPolicy) -> None:
        super().__init__(policy)
        self._space, linear = policy.observation_space, _linear_layers(policy.q_net)
        *hidden, outputs = (len(layer.bias) for layer in linear)
        self._reader, self._dtype, active = _reader_of(self._space)
        plain = self.head is None
        self._shape = Shape(linear[0].weight.shape[1], active, (*hidden,), outputs, _ROWS, plain)
        self._weights, self._gain = self._shape.zeros(), getattr(linear[0], "gain", 1.0)
        self._units = np.zeros(0) if self.head is None else self.head.units.numpy()
        self._scales = np.zeros(0, layers.SCALE) if self.scaling is None else self.scaling.scales
        self._size, self._actions = math.prod(self._space.shape or ()), outputs - (not plain)
        self._tables = [
            _linear_layers(each)[0].weight for each in (policy.q_net, policy.q_net_target)
        ]
        self._copied: tuple[list[int], int] = [], 0
        self._share_memory()
        self._make_room()
        self._signature = self._sign()

    def read_weights(self, training: bool) -> None:
        for ours, theirs in self._copies[LIVE] + training * self._copies[TARGET]:
            ours[...] = theirs
        self._weights.updates[0] = self._steps[0]

    def write_weights(self) -> None:
        for ours, theirs in self._copies[LIVE]:
            theirs[...] = ours
        self._steps.fill(self._weights.updates[0])

    def observed_values(self, observation: Any) -> tuple[np.ndarray, bool]:
        observation, shape = np.asarray(observation), self._space.shape
        is_batch = observation.shape != shape
        is_fraction = observation.dtype.kind == "f" and self._dtype is not float32
        if (is_batch and observation.shape[1:] != shape) or (
            is_fraction and (observation % 1).any()
        ):
            raise ValueError(
                f"Unexpected observation shape or type: the policy reads {self._space}, but got "
                f"{observation.dtype} numbers of shape {observation.shape}. Give what the coding "
                "wrapper emits, or encode raw observations with `model.coder.encode`."
            )
        return self.values(observation), is_batch

    def values(self, observations: Any, plane: int = LIVE) -> np.ndarray:
        inputs: Any = np.ascontiguousarray(observations, self._dtype).reshape(-1, self._size)
        values = np.empty((len(inputs), self._actions), float32)
        while needed := self._evaluate(inputs, plane, values):
            if needed == kernels.OUTSIDE:
                raise layers.outside(self._space)
            self._make_room(active=needed)
        return values

    def values_to_train(self, observations: Any) -> np.ndarray:
        if len(observations) > self._shape.batch:
            self._make_room(batch=len(observations))
        return self.values(observations)

    def descend(self, gradient: np.ndarray, max_norm: float) -> None:
        group = self.policy.optimizer.param_groups[0]
        first, second = group["betas"]
        settings = group["lr"], first, second, group["eps"], max_norm
        self._descend(gradient, *settings)

    def update_target(self, tau: float) -> None:
        """A full copy moves only the rows that have changed, which matters in a large table."""
        edits = [table._version for table in self._tables]  # by torch, as in `load_state_dict`
        (edits_then, then), latest = self._copied, self._weights.updates[1:]
        self._copied = (edits if tau == 1 else []), self._weights.updates[0]
        planes, width = self._weights.parameters, self._shape.widths[1]
        if tau != 1 or self._copies[TARGET]:
            super().update_target(tau)
        elif edits != edits_then or len(latest) < _MANY_FEATURES:
            planes[TARGET] = planes[LIVE]
        else:
            tables, later = np.split(planes, [len(latest) * width], axis=1)
            tables, rows = tables.reshape(len(planes), -1, width), np.flatnonzero(latest > then)
            tables[TARGET, rows], later[TARGET] = tables[LIVE, rows], later[LIVE]

    def _share_memory(self) -> None:
        policy, trained = self.policy, list(self.policy.q_net.parameters())
        self._copies: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {LIVE: [], TARGET: []}
        for plane, network in (LIVE, policy.q_net), (TARGET, policy.q_net_target):
            for parameter, view in zip(network.parameters(), self._views(plane), strict=True):
                view.copy_(parameter.detach())
                if isinstance(policy, CodedPolicy):
                    parameter.data = view
                else:  # SB3 cannot flatten parameters that are transposed in memory
                    self._copies[plane].append((view.numpy(), parameter.detach().numpy()))
        states = [policy.optimizer.state[parameter] for parameter in trained]
        self._steps = np.array([float(state.get("step", 0)) for state in states], float32)
        for state, step in zip(states, torch.from_numpy(self._steps), strict=True):
            state["step"] = step
        for plane, name in (MOMENTUM, "exp_avg"), (VARIANCE, "exp_avg_sq"):
            for state, view in zip(states, self._views(plane), strict=True):
                state[name] = view.copy_(state[name]) if name in state else view

    def _views(self, plane: int) -> list[torch.Tensor]:
        parts = self._shape.layers(self._weights, plane)
        return [torch.from_numpy(part.T) for layer in parts for part in layer]

    def _make_room(self, **sizes: Any) -> None:
        self._shape = shape = self._shape._replace(**sizes)
        inputs = Inputs(shape.new_batch(), self._scales, self._gain)
        parts, table = (shape.network(self._weights), self._units), np.zeros((1, 1), float32)
        like: tuple[Any, ...] = table.astype(self._dtype), LIVE, table
        self._evaluate = bind(kernels.evaluate, *parts, self._reader, inputs, like=like)
        self._descend = bind(kernels.descend, *parts, inputs.batch, like=(table, *[0.0] * 5))


def q_function_of(policy: DQNPolicy) -> TorchQFunction:
    """The compiled form wherever it computes the same as torch."""
    return CompiledQFunction(policy) if _can_compile(policy) else TorchQFunction(policy)


def _can_compile(policy: DQNPolicy) -> bool:
    optimizer, parameters = policy.optimizer, list(policy.q_net.parameters())
    is_dense = isinstance(policy.observation_space, spaces.Box)
    is_small_mlp = (
        type(policy) is DQNPolicy
        and type(policy.q_net) is QNetwork
        and type(policy.q_net.features_extractor) is FlattenExtractor
        and is_dense
        and len(policy.observation_space.shape or ()) < 3
        and sum(map(torch.numel, parameters)) <= _MOST_COPIED
    )
    if not (type(policy) is CodedPolicy or is_small_mlp):
        return False
    kinds, depth = [type(layer) for layer in policy.q_net.q_net], len(parameters) // 2 - 1
    kinds = [nn.Linear if kind is CodedLinear else kind for kind in kinds]
    known = [nn.Linear, nn.ReLU] * depth + [nn.Linear]
    if kinds[-1] is layers.Dueling:
        known = [nn.Linear, layers.SmoothReLU] * depth + [nn.Linear, layers.Dueling]
        known[-3:-3] = [layers.Normalizing] * (depth > 0)
        known[:0] = [layers.Scaling] * is_dense
    group, *others = optimizer.param_groups
    return (
        kinds == known
        and not any(chain.from_iterable(map(_hooks, policy.modules())))
        and [each.shape for each in policy.q_net_target.parameters()]
        == [p.shape for p in parameters]
        and all(p.requires_grad and p.dtype == torch.float32 and p.is_cpu for p in parameters)
        and type(optimizer) in (RowAdam, torch.optim.Adam if is_dense else RowAdam)
        and not (others or group["weight_decay"] or group["amsgrad"] or group["maximize"])
        and list(map(id, group["params"])) == list(map(id, parameters))
    )


def _hooks(module: nn.Module) -> tuple[dict[int, Any], ...]:
    return module._forward_pre_hooks, module._forward_hooks, module._backward_hooks


def _linear_layers(network: QNetwork) -> list[Any]:
    return [layer for layer in network.q_net if isinstance(layer, nn.Linear | CodedLinear)]


def _array(values: torch.Tensor) -> np.ndarray:
    return np.ascontiguousarray(values.detach().cpu().numpy(), float32)


def _reader_of(space: spaces.Space) -> tuple[Any, type, int | None]:
    """With the type of the numbers that it takes, and the active features to make room for."""
    if isinstance(space, spaces.Box):
        return kernels.Amounts(), float32, None
    if isinstance(space, spaces.MultiBinary):
        return kernels.Flags(), np.int8, 1
    blocks = layers.index_blocks(space)
    return kernels.Indices(*blocks), np.int64, blocks.shape[1]
