"""The checks of DQN's settings, and the defaults that depend on its network."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from stable_baselines3.common import utils

from gym_features import checks
from gym_features.agents.exploration import as_exploration

# For a network that scales its values, and for any other, which learns as in SB3.
_BY_NETWORK = {
    "train_freq": (32, 16),
    "gradient_steps": (3, 4),
    "n_steps": (8, 4),
    "target_update_interval": (64, 200),
    "exploration_fraction": (0.2, 0.05),
    "action_gap": (0.8, 0.0),
    "cut_returns": (True, False),
}
_RATES, _FINAL_RATE = (8e-3, 4e-3), 2e-4
_SHARE = partial(checks.number, low=0, high=1)
_CHECKS: dict[str, Callable[[str, Any], float]] = {
    "buffer_size": checks.whole_number,
    "learning_starts": partial(checks.whole_number, low=0),
    "batch_size": checks.whole_number,
    "tau": _SHARE,
    "gamma": _SHARE,
    "gradient_steps": partial(checks.whole_number, low=-1),
    "n_steps": checks.whole_number,
    "target_update_interval": checks.whole_number,
    "exploration_fraction": partial(checks.number, low=0),
    "exploration_initial_eps": _SHARE,
    "exploration_final_eps": _SHARE,
    "double": checks.flag,
    "prioritized": checks.flag,
    "priority_alpha": _SHARE,
    "priority_beta": _SHARE,
    "action_gap": partial(checks.number, low=0, high=0.99),
    "cut_returns": checks.flag,
    "use_masks": checks.flag,
}


def check_passed_on(device: Any, policy_kwargs: Any, replay_buffer_kwargs: Any) -> None:
    """The arguments that SB3's constructor uses before `settle` can look at them."""
    try:
        utils.get_device(device)
    except RuntimeError:
        raise ValueError(f'device must be like "auto", "cpu" or "cuda", not {device!r}.') from None
    for name, value in ("policy", policy_kwargs), ("replay_buffer", replay_buffer_kwargs):
        if not isinstance(value, Mapping | None):
            raise ValueError(f"{name}_kwargs must be a dict of arguments, not {value!r}.")


def default_rate(model: Any) -> Callable[[float], float]:
    rate = _RATES[_is_plain(model)]
    model.found_defaults = {"learning_rate": rate, "final_learning_rate": _FINAL_RATE}
    return utils.LinearSchedule(rate, _FINAL_RATE, 1.0)


def settle(model: Any) -> None:
    """Fill in and check the settings of a model that has just been made or loaded."""
    if model.action_space.start != 0:
        raise ValueError(
            f"DQN numbers actions from 0, unlike {model.action_space}. "
            "Shift them with gymnasium.wrappers.TransformAction."
        )
    if model._has_own_buffer:
        model.replay_buffer_kwargs = options = dict(model.replay_buffer_kwargs)
        model.n_steps = options.pop("n_steps", model.n_steps)
        model.gamma = options.pop("gamma", model.gamma)
    for name, defaults in _BY_NETWORK.items():
        if getattr(model, name) is None:
            setattr(model, name, default := defaults[_is_plain(model)])
            model.found_defaults = {**model.found_defaults, name: default}
    for name, check in _CHECKS.items():
        setattr(model, name, check(name, getattr(model, name)))
    often = model.train_freq
    checks.whole_number("train_freq", often[0] if isinstance(often, tuple) and often else often)
    if model.max_grad_norm != math.inf:
        model.max_grad_norm = checks.positive("max_grad_norm", model.max_grad_norm)
    if model.huber_delta is not None:
        model.huber_delta = checks.positive("huber_delta", model.huber_delta)
    if model.seed is not None:
        model.seed = checks.whole_number("seed", model.seed, 0)
    if model.exploration is not None:
        model.exploration = as_exploration(model.exploration)


def _is_plain(model: Any) -> bool:
    return bool(model.policy_kwargs.get("plain", True))
