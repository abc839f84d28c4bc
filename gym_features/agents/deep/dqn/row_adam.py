"""Adam whose cost follows the number of active features, not the size of the table."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch.optim.adam import adam

from gym_features.agents.deep.dqn.layers import CodedLinear


class RowAdam(torch.optim.Adam):
    """Adam for a network that starts with a `CodedLinear`.

    As in `torch.optim.SparseAdam`, the rows of features that were not active in the batch keep
    their weights and moments. Every other parameter gets Adam's usual update.
    """

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"layer": self.layer}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:
            group.setdefault("weight_decay", 0)  # which format 1 lacks

    def attach(self, layer: CodedLinear) -> None:
        """Take over the gradient of the first layer's weight, unless its inputs are dense."""
        if len(self.param_groups) > 1 or self.param_groups[0]["params"][0] is not layer.weight:
            raise ValueError("RowAdam takes `policy.q_net.parameters()`, as one group.")
        self.layer, layer.by_rows = layer, not isinstance(layer.space, spaces.Box)

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad(set_to_none)
        self.layer.row_gradient = None

    def step(self, closure: Any = None) -> Any:
        loss = super().step(closure)
        if (gradient := self.layer.row_gradient) is not None:
            self.layer.row_gradient = None
            self._move_rows(gradient.indices()[0], gradient.values())
        return loss

    @torch.no_grad()
    def _move_rows(self, rows: torch.Tensor, gradient: torch.Tensor) -> None:
        table, group = self.layer.weight, self.param_groups[0]
        if not (state := self.state[table]):
            state["step"] = torch.tensor(0.0)
            for moment in ("exp_avg", "exp_avg_sq"):
                # Unlike torch's, NumPy's zeros take no memory until they are written.
                state[moment] = torch.from_numpy(np.zeros(table.t().shape, np.float32)).t()
        wholes = [each.t() for each in (table, state["exp_avg"], state["exp_avg_sq"])]
        weights, means, squares = parts = [whole[rows] for whole in wholes]
        settings = {name: group[name] for name in ("lr", "eps", "weight_decay", "maximize")}
        settings["beta1"], settings["beta2"] = group["betas"]
        adam(
            [weights],
            [gradient],
            [means],
            [squares],
            [],
            [state["step"]],
            amsgrad=False,
            **settings,
        )
        for whole, part in zip(wholes, parts, strict=True):
            whole[rows] = part
