"""What a picture of a task needs to know: the names of its numbers and actions, and its map."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gym_features.wrappers.interface import FRAME_STACK, Interface
from gym_features.wrappers.normalization import NORMALIZERS
from gym_features.wrappers.restarts import Restarts
from gym_features.wrappers.stack import is_vector, layers, observation_space_of, own_attribute

_PACKAGES = "gymnasium.", "gym_features."
_COMPASS = "up, right, down, left"
# The observations and the actions of Gymnasium's tasks, which do not name them.
_NAMES = {
    "MountainCarEnv": ("position, velocity", "push left, coast, push right"),
    "Continuous_MountainCarEnv": ("position, velocity", "force"),
    "CartPoleEnv": ("position, velocity, pole angle, pole speed", "push left, push right"),
    "PendulumEnv": ("cos(angle), sin(angle), angular speed", "torque"),
    "BlackjackEnv": ("player's sum, dealer's card, usable ace", "stick, hit"),
    "TaxiEnv": ("state", "south, north, east, west, pick up, drop off"),
    "FrozenLakeEnv": ("cell", "left, down, right, up"),
    "CliffWalkingEnv": ("cell", _COMPASS),
    "MazeEnv": ("cell", _COMPASS),
}


class Appearance(NamedTuple):
    """Each part is empty where it is not known.

    Attributes:
        observation_names: One for each number in an observation.
        action_names: One for each Discrete action, or for each number in any other action.
        grid: The rows of a map whose cells are the states: S start, G goal, # wall, H hole and
            C cliff.
        is_endless: Whether the task showed no end, and so was restarted.
    """

    observation_names: Sequence[str] = ()
    action_names: Sequence[str] = ()
    grid: Sequence[str] = ()
    is_endless: bool = False

    @classmethod
    def of(cls, env: Any, interface: Interface) -> Self:
        """That of `env`, as far as the wrappers of `interface` leave it true."""
        *wrappers, core = layers(env)
        if is_vector(core):
            core = own_attribute(core, "single") or core
        ours = (base for base in type(core).__mro__ if base.__module__.startswith(_PACKAGES))
        kind = next((base.__name__ for base in ours if base.__name__ in _NAMES), None)
        usual = _NAMES[kind] if kind else ("", "")
        observations = _names(core, "observation_names", usual[0])
        actions = _names(core, "action_names", usual[1])
        if set(interface.preprocessing or ()) - {FRAME_STACK, *NORMALIZERS}:
            observations = []
        if interface.others:
            actions = []
        seen = interface.coder.input_space if interface.coder else interface.observation_space
        has_grid = actions and observations and seen == observation_space_of(core)
        is_endless = any(isinstance(each, Restarts) and each.restart_steps for each in wrappers)
        return cls(observations, actions, _grid(core, kind) if has_grid else [], is_endless)


def _names(env: Any, attribute: str, usual: str) -> list[str]:
    if isinstance(own := getattr(env, attribute, None), list | tuple | np.ndarray):
        return list(map(str, own))
    return usual.split(", ") if usual else []


def _grid(env: Any, kind: str | None) -> list[str]:
    match kind:
        case "MazeEnv":
            cells = env.layout.characters()
        case "FrozenLakeEnv":
            cells = np.where(env.desc == b"F", ".", env.desc.astype(str))
        case "CliffWalkingEnv":
            cells = np.where(env._cliff, "C", ".")
            cells.flat[[env.start_state_index, -1]] = "S", "G"
        case _:
            return []
    return list(map("".join, cells))
