"""What a picture of a task needs to know: the names of its numbers and actions, and its map."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gym_features.wrappers.interface import FRAME_STACK, Interface
from gym_features.wrappers.normalization import NORMALIZERS
from gym_features.wrappers.stack import action_space_of, layers, observation_space_of

# The marks of a map, beside those of a maze. An episode never stands on a hole or a cliff.
HOLE, CLIFF = "H", "C"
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
    """

    observation_names: Sequence[str] = ()
    action_names: Sequence[str] = ()
    grid: Sequence[str] = ()

    @classmethod
    def of(cls, env: Any, interface: Interface) -> Self:
        """That of `env`, as far as the wrappers of `interface` leave it true."""
        *_, core = layers(env)
        core = getattr(core, "single", core)
        known = [base.__name__ for base in type(core).__mro__ if base.__name__ in _NAMES]
        is_own = type(core).__module__.startswith(("gymnasium.", "gym_features."))
        kind = known[0] if known and is_own else None
        usual = [names.split(", ") for names in _NAMES[kind]] if kind else [[], []]
        observations, actions = (
            list(map(str, getattr(core, attribute, names)))
            for attribute, names in zip(cls._fields, usual, strict=False)
        )
        raw_actions = interface.raw_actions or interface.action_space
        if interface.others or action_space_of(core).shape != raw_actions.shape:
            actions = []
        if set(interface.preprocessing or ()) - {FRAME_STACK, *NORMALIZERS}:
            observations = []
        is_plain = actions and observations and interface.raw_actions is None
        seen = interface.coder.input_space if interface.coder else interface.observation_space
        is_plain = is_plain and seen == observation_space_of(core)
        return cls(observations, actions, _grid(core, kind) if is_plain else [])


def _grid(env: Any, kind: str | None) -> list[str]:
    match kind:
        case "MazeEnv":
            cells = env.layout.characters()
        case "FrozenLakeEnv":
            cells = np.where(env.desc == b"F", ".", env.desc.astype(str))
        case "CliffWalkingEnv":
            cells = np.where(env._cliff, CLIFF, ".")
            cells.flat[[env.start_state_index, -1]] = "S", "G"
        case _:
            return []
    return list(map("".join, cells))
