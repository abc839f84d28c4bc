"""The wrappers in the members of SB3's `SubprocVecEnv`, which can tell only their names."""

import re
from typing import Any

import gymnasium as gym

from gym_features.wrappers.actions import DiscreteActions

# An environment prints as <Outer<Inner<SomeEnv<its-id>>>>, or ends in <SomeEnv instance>.
_WRAPPER_NAME = re.compile(r"<(\w+)(?=<(?![\w/:.-]+>))")


def remote_wrappers(vector: Any) -> list[Any]:
    """A blank stand-in for each of the first member's, or None if its class is not imported."""
    kinds: list[Any] = [gym.Wrapper]
    for kind in kinds:
        kinds += kind.__subclasses__()
    by_name = {kind.__name__: kind for kind in kinds}
    names = _WRAPPER_NAME.findall(vector.env_method("__str__", indices=0)[0])
    stand_ins = [_blank(by_name[name]) if name in by_name else None for name in names]
    for menu in (each for each in stand_ins if isinstance(each, DiscreteActions)):
        menu.levels = vector.get_attr("levels", 0)[0]
        menu.raw_actions = vector.get_attr("raw_actions", 0)[0]
    return stand_ins


def _blank(kind: Any) -> Any:
    if hasattr(kind, "__del__"):  # such as RecordVideo's, which expects a whole object
        kind = type(kind.__name__, (kind,), {"__del__": lambda _: None})
    return object.__new__(kind)
