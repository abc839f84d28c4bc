"""Layers that are trained in NumPy, and the loop that trains them together with torch's.

On a small network autograd's bookkeeping takes several times as long as the arithmetic. So the
hidden layers and the two simplest heads work out their own gradients; the rest leaves it to torch.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gym_features.agents.deep.arithmetic import adam_rows, relu_layer, through_relu
from gym_features.jit import bind

MAX_GRADIENT_NORM = 10.0
BETAS, EPSILON = (0.9, 0.999), 1e-8

# Takes the loss's gradient at some features, and leaves that of the weights behind them.
Backward = Callable[[np.ndarray], None]


class Viewed(nn.Module):
    """A module whose own parameters, and their gradients, are also NumPy arrays."""

    @cached_property
    def values(self) -> list[np.ndarray]:
        return [weights.detach().numpy() for weights in self.parameters(recurse=False)]

    @cached_property
    def gradients(self) -> list[np.ndarray]:
        gradients: list[Any] = [weights.grad for weights in self.parameters(recurse=False)]
        return [gradient.numpy() for gradient in gradients]

    def forget_views(self) -> None:
        for name in ("values", "gradients"):
            vars(self).pop(name, None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.forget_views()


class Linear(Viewed):
    """A linear layer. Its input may be a sparse matrix with `active` entries in each row."""

    def __init__(self, inputs: int, outputs: int, active: int | None = None) -> None:
        super().__init__()
        bound = (active or inputs) ** -0.5
        self.weight = nn.Parameter(torch.empty(inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self.bias, inputs, self.weight)

    def output(self, inputs: Any) -> np.ndarray:
        """`forward` in NumPy."""
        weight, bias = self.values
        outputs = inputs.dot(weight)
        outputs += bias
        return outputs

    def learn(self, inputs: Any, gradient: np.ndarray) -> None:
        """Set the parameters' gradients, from that of the output."""
        of_weight, of_bias = self.gradients
        of_weight[...] = inputs.T.dot(gradient)
        # Several times quicker than a sum along the first axis.
        np.dot(np.ones(len(gradient), np.float32), gradient, out=of_bias)

    def input_gradient(self, gradient: np.ndarray) -> np.ndarray:
        return gradient.dot(self.values[0].T)


class Encoder(nn.Module):
    """Linear layers, each followed by a ReLU."""

    def __init__(self, inputs: int, active: int, widths: Sequence[int]) -> None:
        super().__init__()
        later = (Linear(*pair) for pair in pairwise(widths))
        self.layers = [Linear(inputs, widths[0], active), *later]
        for depth, layer in enumerate(self.layers):
            self.add_module(str(depth), layer)

    def features(self, inputs: Any) -> tuple[np.ndarray, Backward]:
        """The last layer's output, and the way back from it."""
        activations = [inputs]
        for layer in self.layers:
            activations.append(relu_layer(activations[-1], *layer.values))

        def backward(gradient: np.ndarray) -> None:
            for depth, layer in reversed(list(enumerate(self.layers))):
                gradient = through_relu(gradient, activations[depth + 1])
                layer.learn(activations[depth], gradient)
                if depth > 0:
                    gradient = layer.input_gradient(gradient)

        return activations[-1], backward


def perceptron(*widths: int) -> nn.Module:
    """Torch's linear layers with ReLUs between them."""
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def by_autograd(loss_of: Callable[[Tensor], Tensor], features: np.ndarray) -> tuple[float, Any]:
    """A loss and its gradient at `features`. The gradients of its parameters are left in them."""
    leaf: Any = torch.from_numpy(features).requires_grad_()
    loss = loss_of(leaf)
    loss.backward()
    return loss.item(), leaf.grad.numpy()


@torch.enable_grad()
def minimize(
    modules: Iterable[nn.Module], losses: Iterator[float], updates: int, learning_rate: float
) -> float:
    """Adam, with a step size that falls linearly to zero. Returns the last tenth's mean loss.

    Each of `losses` must leave its gradient in the parameters of `modules`.
    """
    weights, gradient = _as_one_row(nn.ModuleList(modules))
    moments = np.zeros_like(weights), np.zeros_like(weights)
    step = bind(adam_rows, np.zeros(1, np.int64), gradient, weights, *moments, like=(0.0,) * 6)
    late = 0.0
    first_late = int(0.9 * updates)
    # Divergence is reported below, in one message.
    with np.errstate(over="ignore", invalid="ignore"):
        for update, loss in enumerate(islice(losses, updates)):
            norm = float(np.vdot(gradient, gradient)) ** 0.5
            if not norm < np.inf:
                raise FloatingPointError(
                    f"Training diverged at update {update}. Lower learning_rate={learning_rate:g}."
                )
            scale = MAX_GRADIENT_NORM / max(norm, MAX_GRADIENT_NORM)
            step(scale, update + 1.0, learning_rate * (1 - update / updates), *BETAS, EPSILON)
            gradient.fill(0)
            late += loss * (update >= first_late)
    return late / (updates - first_late)


def _as_one_row(module: nn.Module) -> tuple[np.ndarray, np.ndarray]:
    """Make the parameters views of one array, and their gradients of another."""
    parameters = list(module.parameters())
    flat = nn.utils.parameters_to_vector(parameters).detach()
    nn.utils.vector_to_parameters(flat, parameters)
    gradient = torch.zeros_like(flat)
    parts = gradient.split([parameter.numel() for parameter in parameters])
    for parameter, part in zip(parameters, parts, strict=True):
        parameter.grad = part.view_as(parameter)
    for member in module.modules():
        if isinstance(member, Viewed):
            member.forget_views()
    return flat.numpy()[None], gradient.numpy()[None]
