"""Registering a `CompiledEnv` with Gymnasium, in both its forms, and making one by id."""

import functools
import sys
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

# Before 1.1, Gymnasium's vector environments had another interface; there `make_vec` uses its own.
_HAS_BATCHED_FORM = hasattr(gym.vector, "AutoresetMode")

_ENVIRONMENTS = {  # name: module, time limit
    "Pond": ("pond", 500),
    "RandomWalk": ("random_walk", None),
    "PuddleWorld": ("puddle_world", 1000),
    "MaximizationBias": ("maximization_bias", None),
    "AccessControl": ("access_control", None),
    "Baird": ("baird", None),
    "DynaMaze": ("mazes", None),
    "BlockingMaze": ("mazes", None),
    "ShortcutMaze": ("mazes", None),
    "CausalDriving": ("driving", 300),
    "LaneKeeping": ("driving", 300),
    "OccludedCrossing": ("driving", 300),
    "ObstacleDriving": ("driving", 100),
}


def register(id: str, entry_point: str | type, **settings: Any) -> None:
    """`gymnasium.register` for a `CompiledEnv`, which also gives `make_vec` the batched form.

    Args:
        entry_point: "module:Class", or a class. Only one at the top level of a module has a spec
            that can be written as JSON.
    """
    single: Any = entry_point
    if not isinstance(single, str):
        module, name = single.__module__, single.__qualname__
        if getattr(sys.modules.get(module), name, None) is single:
            single = f"{module}:{name}"
    batched: Any = functools.partial(_make_batched, single)
    if isinstance(single, str):
        batched = f"gym_features.envs.vector:{single.replace(':', '.')}"
    gym.register(id, single, vector_entry_point=batched if _HAS_BATCHED_FORM else None, **settings)


def _make_batched(make: type, **arguments: Any) -> Any:
    from gym_features.envs.vector import CompiledVectorEnv

    return CompiledVectorEnv(make, **arguments)


def make_env(env_id: str, arguments: Mapping[str, Any]) -> gym.Env:
    """`gym.make`, which also finds our own environments without their namespace."""
    ours = f"gym_features/{env_id}"
    known = ours if env_id not in gym.registry and ours in gym.registry else env_id
    if not _HAS_BATCHED_FORM and arguments.get("max_episode_steps") == -1:
        arguments = {**arguments, "max_episode_steps": 2**62}  # before 1.0, -1 ended every step
    try:
        return gym.make(known, **arguments)
    except gym.error.NameNotFound as error:
        if ":" in env_id:
            raise
        raise ValueError(f"{error} If a package registers it, write package:{env_id}.") from None
    except TypeError as error:
        if "render_mode" in arguments and "keyword argument 'render_mode'" in str(error):
            raise ValueError(f"{env_id} draws no pictures: it takes no render_mode.") from None
        raise
    except (LookupError, AssertionError, AttributeError) as error:
        if not arguments:
            raise
        raise ValueError(f"{env_id} cannot be made with {dict(arguments)}: {error!r}.") from error


def register_all() -> None:
    for name, (module, time_limit) in _ENVIRONMENTS.items():
        entry_point = f"gym_features.envs.{module}:{name}Env"
        register(f"gym_features/{name}-v0", entry_point, max_episode_steps=time_limit)
