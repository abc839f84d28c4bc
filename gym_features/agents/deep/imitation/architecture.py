"""The arguments that shape a cloned policy's network, and their checks."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gym_features import checks
from gym_features.agents.deep.imitation.heads import HEADS, ChoiceHead, HeadSettings
from gym_features.coders.checked_layout import CheckedLayout

MAX_WEIGHTS = 2**27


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
    input_masks: bool
    standardize: bool

    def head_settings(self, actions: CheckedLayout) -> HeadSettings:
        """Raises ValueError if the head cannot give these actions."""
        continuous = bool(actions.continuous.all())
        picks = issubclass(HEADS[self.head], ChoiceHead)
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
        sizes = (
            np.full(actions.size, self.action_bins)
            if continuous
            else actions.high - actions.low + 1
        )
        features = self.lstm or self.net_arch[-1]
        choices = tuple(int(size) for size in sizes)
        return HeadSettings(features, choices, continuous, self.components, self.min_std)

    def check_size(self, n_inputs: int, head: HeadSettings) -> None:
        outputs = len(head.choices) * max(*head.choices, 3 * head.components)
        widths = [n_inputs, *self.net_arch, *[4 * self.lstm, self.lstm] * bool(self.lstm), outputs]
        if (weights := sum(before * after for before, after in pairwise(widths))) > MAX_WEIGHTS:
            raise ValueError(
                f"The network would have about {weights:,} weights, over the limit of "
                f"{MAX_WEIGHTS:,}. Use a smaller net_arch, history or coding."
            )


def checked_architecture(
    given: Mapping[str, Any], actions: CheckedLayout, is_coded: bool
) -> Architecture:
    """An `Architecture` from a user's arguments."""
    default_head = "gaussian" if actions.continuous.all() else "categorical"
    layers = given["net_arch"]
    if np.ndim(layers) != 1 or len(layers) == 0:
        raise ValueError(f"net_arch must list the hidden layers, such as [64, 64], not {layers!r}.")
    lstm, scales = given["lstm"], given["standardize"]
    layers = tuple(checks.whole_number("each width in net_arch", width) for width in layers)
    return Architecture(
        head=checks.one_of("head", default_head if given["head"] is None else given["head"], HEADS),
        net_arch=layers,
        history=checks.whole_number("history", given["history"], high=4096),
        lstm=layers[-1] * lstm if isinstance(lstm, bool) else checks.whole_number("lstm", lstm, 0),
        action_bins=checks.whole_number("action_bins", given["action_bins"], low=2),
        components=checks.whole_number("components", given["components"]),
        min_std=checks.positive("min_std", given["min_std"]),
        input_masks=checks.flag("input_masks", given["input_masks"]),
        standardize=checks.flag("standardize", not is_coded if scales is None else scales),
    )
