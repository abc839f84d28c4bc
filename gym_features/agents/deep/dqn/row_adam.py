"""Adam whose cost follows the number of active features, not the size of the table."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from gym_features import checks
from gym_features.agents.deep.dqn.coded_linear import CodedLinear, RowGradient
from gym_features.jit import bind, long_loops
from gym_features.pickling import writable

# Moments below this become zero: arithmetic on subnormal floats is many times slower.
_NEGLIGIBLE = np.float32(1e-30)
_UNSEEN = (-1, np.zeros((0, 0), np.float32))


class RowViews:
    """Tensors as NumPy matrices that share their memory, with a row for each input.

    Making a view costs as much as using it, so each is kept for as long as its memory stays put.
    """

    def __init__(self) -> None:
        self._views: dict[int, tuple[int, np.ndarray]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return RowViews, ()

    def __call__(self, tensor: torch.Tensor) -> np.ndarray:
        address, view = self._views.get(id(tensor), _UNSEEN)
        if address != tensor.data_ptr():
            if tensor.dtype != torch.float32:
                raise TypeError(f"CodedPolicy computes in float32, not {tensor.dtype}.")
            tensor.data = tensor.data.t().contiguous().t()
            view = np.atleast_2d(tensor.data.t().numpy())
            self._views[id(tensor)] = tensor.data_ptr(), view
        return view


class RowAdam(torch.optim.Optimizer):
    """Adam for a network that starts with a `CodedLinear`.

    As in `torch.optim.SparseAdam`, the rows of features that were not active in the batch keep
    their weights and moments. Every other parameter gets Adam's usual update.
    """

    def __init__(
        self,
        params: Iterable[torch.Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": checks.positive("eps", eps)})
        self._views = RowViews()
        rows, table = np.zeros(1, np.int64), np.zeros((1, 1), np.float32)
        self._adam = bind(adam_rows, like=(rows, table, table, table, table, *[0.0] * 5))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(writable(state))

    def attach(self, layer: CodedLinear) -> None:
        """Take over the gradient of the first layer's weight."""
        if len(self.param_groups) > 1 or self.param_groups[0]["params"][0] is not layer.weight:
            raise ValueError("RowAdam takes `policy.q_net.parameters()`, as one group.")
        self._table = layer.weight
        self.row_gradient = layer.row_gradient = RowGradient(layer)
        self.changed_rows = np.ones(layer.weight.shape[1], bool)

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad(set_to_none)
        self.row_gradient.clear()

    def step(self, closure: Any = None) -> Any:
        loss = None if closure is None else closure()
        gradients = [
            None if parameter.grad is None else parameter.grad.t().numpy()
            for parameter in self.param_groups[0]["params"]
            if parameter is not self._table
        ]
        self.descend(gradients)
        return loss

    def descend(self, gradients: list[Any], scale: float = 1.0) -> None:
        """Step against `row_gradient`, and the other parameters' transposed `gradients`."""
        table, *others = self.param_groups[0]["params"]
        rows = self.row_gradient.rows
        self._update(table, rows, self.row_gradient.values, scale)
        self.changed_rows[rows] = True
        self.row_gradient.clear()
        for parameter, gradient in zip(others, gradients, strict=True):
            if gradient is not None:
                gradient = np.ascontiguousarray(gradient).reshape(-1, len(gradient.T))
                self._update(parameter, np.arange(len(gradient)), gradient, scale)

    def _update(
        self, parameter: torch.Tensor, rows: np.ndarray, gradient: np.ndarray, scale: float
    ) -> None:
        weights, group, state = self._views(parameter), self.param_groups[0], self.state[parameter]
        if not state:
            state["step"] = 0
            for moment in ("exp_avg", "exp_avg_sq"):
                # Unlike torch's, NumPy's zeros take no memory until they are written.
                state[moment] = torch.from_numpy(np.zeros(parameter.t().shape, np.float32)).t()
        mean, square = self._views(state["exp_avg"]), self._views(state["exp_avg_sq"])
        if not weights.shape == mean.shape == square.shape:
            raise ValueError("The optimizer's state is that of another network: load both or none.")
        state["step"] += 1
        beta1, beta2 = group["betas"]
        correction = math.sqrt(1 - beta2 ** state["step"])
        rate, eps = (
            group["lr"] * correction / (1 - beta1 ** state["step"]),
            group["eps"] * correction,
        )
        self._adam(rows, gradient, weights, mean, square, scale, rate, beta1, beta2, eps)


@long_loops
def adam_rows(
    rows: np.ndarray,
    gradients: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    scale: float,
    rate: float,
    beta1: float,
    beta2: float,
    eps: float,
) -> None:
    single = np.float32
    for i, row in enumerate(rows):
        for j in range(weights.shape[1]):
            gradient = single(scale) * gradients[i, j]
            mean = single(beta1) * means[row, j] + single(1 - beta1) * gradient
            square = single(beta2) * squares[row, j] + single(1 - beta2) * gradient * gradient
            means[row, j] = mean if abs(mean) > _NEGLIGIBLE else single(0)
            squares[row, j] = square if square > _NEGLIGIBLE else single(0)
            weights[row, j] -= single(rate) * mean / (np.sqrt(square) + single(eps))
