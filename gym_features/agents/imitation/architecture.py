"""The arguments that shape a cloned policy's network, and their checks."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gym_features import checks
from gym_features.agents.imitation.heads import PLAIN_HEADS, HeadSettings
from gym_features.agents.imitation.inputs import MAX_WEIGHTS, checked_drops, input_names
from gym_features.coders.checked_layout import CheckedLayout

_PICKING_HEADS = "categorical", "autoregressive"
_HEADS = (*_PICKING_HEADS, "gaussian", "mixture", "latent")
_USUAL_WIDTH = 64


@dataclass(frozen=True)
class Architecture:
    """The arguments of `BehaviorCloning` that shape its network."""

    head: str
    net_arch: tuple[int, ...]
    history: int
    lstm: int
    action_bins: int
    components: int
    min_std: float
    drop_inputs: tuple[int, ...]
    standardize: bool

    @property
    def needs_torch(self) -> bool:
        return self.lstm > 0 or self.head not in PLAIN_HEADS

    @property
    def width(self) -> int:
        """Of what torch's parts are given: the last hidden layer, or else a linear one."""
        return self.net_arch[-1] if self.net_arch else _USUAL_WIDTH

    def head_settings(self, actions: CheckedLayout) -> HeadSettings:
        """Raises ValueError if the head cannot give these actions."""
        continuous, picks = bool(actions.continuous.all()), self.head in _PICKING_HEADS
        if actions.continuous.any() and not continuous:
            raise ValueError(
                f"{actions.space} mixes continuous and discrete actions. Use an action wrapper "
                "that makes them all one or the other."
            )
        if not (picks or continuous):
            raise ValueError(
                f"head={self.head!r} needs a Box action space, not {actions.space}. Use "
                "'categorical' or 'autoregressive'."
            )
        if picks and not np.isfinite(actions.high - actions.low).all():
            raise ValueError(
                f"head={self.head!r} cuts each action's range into bins, but {actions.space} is "
                "unbounded. Give the space bounds, or use 'mixture' or 'latent'."
            )
        sizes = [self.action_bins] * actions.size if continuous else actions.high - actions.low + 1
        return HeadSettings(tuple(map(int, sizes)), continuous, self.components, self.min_std)

    def check_size(self, n_inputs: int, head: HeadSettings) -> None:
        outputs = len(head.choices) * max(*head.choices, 3 * head.components)
        widths = [n_inputs, *self.net_arch, *[4 * self.lstm, self.lstm] * bool(self.lstm), outputs]
        if (weights := sum(before * after for before, after in pairwise(widths))) > MAX_WEIGHTS:
            raise ValueError(
                f"The network would have about {weights:,} weights, over the limit of "
                f"{MAX_WEIGHTS:,}. Use a smaller net_arch, history or coding."
            )


def checked_architecture(
    given: Mapping[str, Any], observations: CheckedLayout, actions: CheckedLayout
) -> Architecture:
    """An `Architecture` from an agent's attributes, as the user gave them."""
    head, layers, lstm, scales = map(given.get, ("head", "net_arch", "lstm", "standardize"))
    if np.ndim(given["net_arch"]) != 1:
        raise ValueError(f"net_arch must list the hidden layers, such as [64, 64], not {layers!r}.")
    widths = tuple(checks.whole_number("each width in net_arch", n) for n in given["net_arch"])
    if head is None:
        head = "gaussian" if actions.continuous.all() else "categorical"
    if isinstance(lstm, bool):
        lstm *= (_USUAL_WIDTH, *widths)[-1]
    names = input_names(given["env"], observations)
    return Architecture(
        head=checks.one_of("head", head, _HEADS),
        net_arch=widths,
        history=checks.whole_number("history", given["history"], high=4096),
        lstm=checks.whole_number("lstm", lstm, low=0),
        action_bins=checks.whole_number("action_bins", given["action_bins"], low=2),
        components=checks.whole_number("components", given["components"]),
        min_std=checks.positive("min_std", given["min_std"]),
        drop_inputs=checked_drops(given["drop_inputs"], names, observations.size),
        standardize=checks.flag(
            "standardize", given["coder"] is None if scales is None else scales
        ),
    )
