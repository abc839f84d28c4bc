"""Every agent class by its name: on the command line, in an experiment and in a saved file."""

import importlib
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from gym_features.checks import one_of
from gym_features.jit import is_ours

# These define themselves only when asked for, since they import torch.
_NEEDING_TORCH = {"dqn": "DQN", "bc": "BehaviorCloning", "dagger": "DAgger"}
_classes: dict[str, type["Registered"]] = {}


class Registered:
    """A class that is known by name once it is defined: `class Sarsa(Registered, name="sarsa")`.

    A user's class that gives no name is known by its class name. A later definition takes the
    place of an earlier one, as when a notebook's cell is run again.

    Attributes:
        family: Agents of one family share tuned settings, and the rules for untuned tasks.
        controls: Whether it learns to act, as opposed to predicting under a given policy.
        needs_menu: Whether its actions must be Discrete.
        needs: Whether its observations must be a "table"'s states, "features", or "nothing".
    """

    agent_name: ClassVar[str]
    family: ClassVar[str]
    controls: ClassVar[bool] = True
    needs_menu: ClassVar[bool] = True
    needs: ClassVar[Literal["table", "features", "nothing"]] = "nothing"

    def __init_subclass__(cls, name: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        ours = is_ours(cls.__module__)
        if ours and name is None:  # a base of others
            return
        # A class that cloudpickle rebuilds gets its attributes only after this.
        name = name or cls.__name__
        if not ours and _is_taken(name):
            raise ValueError(f"{name!r} is the name of a built-in agent. Choose another.")
        cls.agent_name = name
        _classes[name] = cls


def _is_taken(name: str) -> bool:
    return name in _NEEDING_TORCH or (name in _classes and is_ours(_classes[name].__module__))


def agent_names() -> list[str]:
    """The names of our agents, and of users' that have been defined. This imports nothing."""
    return list(dict.fromkeys([*_classes, *_NEEDING_TORCH]))


def agent_class(name: str) -> Any:
    """The class that is registered under `name`."""
    if one_of("agent", name, agent_names()) in _NEEDING_TORCH:
        return getattr(importlib.import_module("gym_features.agents"), _NEEDING_TORCH[name])
    return _classes[name]


def lineage(kind: type) -> list[str]:
    """The names of `kind` and of the agents that it derives from, nearest first."""
    return [vars(base)["agent_name"] for base in kind.__mro__ if "agent_name" in vars(base)]


def saved_class(header: Mapping[str, Any]) -> Any:
    """The class of a saved agent, among those already defined: a file never causes an import."""
    title = header.get("agent")
    # Format 1 holds only the class's own name.
    ours = {kind.__name__: name for name, kind in _classes.items() if _is_taken(name)}
    ours |= {title: name for name, title in _NEEDING_TORCH.items()}
    name = header.get("name") or ours.get(str(title), title)
    if name not in agent_names():
        raise ValueError(
            f"The file holds a {title}, and no agent named {name!r} has been defined. Import the "
            "module that defines it, or run its definition, and then load the file."
        )
    return agent_class(name)
