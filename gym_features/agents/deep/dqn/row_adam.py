"""Adam whose cost follows the number of active features, not the size of the table."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from gym_features import checks
from gym_features.agents.deep.arithmetic import adam_rows
from gym_features.agents.deep.dqn.coded_linear import CodedLinear, RowGradient
from gym_features.jit import bind
from gym_features.pickling import writable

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
        self._adam = bind(adam_rows, like=(rows, table, table, table, table, *[0.0] * 6))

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
        settings = float(state["step"]), float(group["lr"]), *group["betas"], group["eps"]
        self._adam(rows, gradient, weights, mean, square, scale, *settings)
