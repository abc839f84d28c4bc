"""Every agent class by its name: on the command line, in an experiment and in a saved file."""

import difflib
import importlib
import sys
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from gym_features.checks import one_of
from gym_features.jit import is_ours

# These define themselves only when asked for, since they import torch.
_NEEDING_TORCH = {"dqn": "DQN"}
_classes: list[type["Registered"]] = []
# What the book and other libraries call our settings.
_SYNONYMS = {
    "learning_rate": ("alpha", "lr", "step_size"),
    "exploration": ("epsilon", "eps", "temperature", "epsilon_decay", "exploration_fraction"),
    "gamma": ("discount", "discount_factor"),
    "trace_decay": ("lam", "lambda", "lambda_", "lambd", "lmbda"),
    "n_steps": ("n",),
    "planning_steps": ("n", "n_steps"),
    "bonus": ("kappa",),
    "threshold": ("theta",),
    "average_reward_rate": ("beta",),
    "correction_learning_rate": ("beta",),
    "regularization": ("epsilon",),
    "behavior": ("behaviour", "behavior_policy"),
    "policy": ("target", "target_policy"),
}
OTHER_NAMES = frozenset(name for names in _SYNONYMS.values() for name in names)


class Registered:
    """A class that is known by name once it is defined: `class Sarsa(Registered, name="sarsa")`.

    A user's class that gives no name is known by its class name. A later definition takes the
    place of an earlier one, as when a notebook's cell is run again.

    Attributes:
        family: Agents of one family share tuned settings, and the rules for untuned tasks.
        controls: Whether it learns to act, as opposed to predicting under a given policy.
        needs_menu: Whether its actions must be Discrete.
        needs: Whether its observations must be a "table"'s states, "features", or "nothing".
        usual_settings: What `train` gives it on a task that nobody has tuned for.
        found_defaults: What it chose for settings whose default in its signature is None.
    """

    agent_name: ClassVar[str]
    family: ClassVar[str]
    controls: ClassVar[bool] = True
    needs_menu: ClassVar[bool] = True
    needs: ClassVar[str] = "nothing"
    is_network: ClassVar[bool] = False
    file_name: ClassVar[str] = "agent.npz"
    usual_settings: ClassVar[Mapping[str, Any]] = {}
    found_defaults: Mapping[str, Any] = {}

    def __init_subclass__(cls, name: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        ours = is_ours(cls.__module__)
        if ours and name is None:  # a base of others
            return
        cls.agent_name = name or cls.__name__
        if not ours and cls.agent_name in _our_titles():
            raise ValueError(f"{cls.agent_name!r} is the name of a built-in agent. Choose another.")
        _classes.append(cls)


class UnknownSetting(TypeError, ValueError):
    pass


def refuse_unknown(owner: str, given: Iterable[str], known: Iterable[str]) -> None:
    """Raise if a name that was `given` is not `known`, and say which was probably meant."""
    known = list(known)
    for name in (name for name in given if name not in known):
        meant = [each for each in known if name in _SYNONYMS.get(each, ())]
        meant = meant or difflib.get_close_matches(name, known, n=1)
        example = "EpsilonGreedy(0.1)" if meant[:1] == ["exploration"] else ""
        hint = f" Did you mean {meant[0]}={example}?" if meant else ""
        raise UnknownSetting(f"{owner} has no setting {name!r}.{hint} It has: {', '.join(known)}.")


def _our_titles() -> dict[str, str]:
    ours = {kind.agent_name: kind.__name__ for kind in _classes if is_ours(kind.__module__)}
    return ours | _NEEDING_TORCH


def agent_names() -> list[str]:
    """The names of our agents, and of users' that have been defined. This imports nothing."""
    return list(dict.fromkeys([*_our_titles(), *(kind.agent_name for kind in _classes)]))


def agent_class(name: str) -> Any:
    """The class that is registered under `name`."""
    if one_of("agent", name, agent_names()) in _NEEDING_TORCH:
        return getattr(importlib.import_module("gym_features.agents"), _NEEDING_TORCH[name])
    # Unpickling a script's class can leave a stray copy, so the one in its module comes first.
    named = [kind for kind in reversed(_classes) if kind.agent_name == name]
    return max(named, key=lambda k: getattr(sys.modules.get(k.__module__), k.__name__, None) is k)


def lineage(kind: type) -> list[str]:
    """The names of `kind` and of the agents that it derives from, nearest first."""
    return [vars(base)["agent_name"] for base in kind.__mro__ if "agent_name" in vars(base)]


def saved_class(header: Mapping[str, Any]) -> Any:
    """The class of a saved agent, among those already defined: a file never causes an import."""
    title = header.get("agent")
    # Format 1 holds only the class's own name.
    ours = {title: name for name, title in _our_titles().items()}
    name = header.get("name") or ours.get(str(title), title)
    if name not in agent_names():
        raise ValueError(
            f"The file holds a {title}, and no agent named {name!r} has been defined. Import the "
            "module that defines it, or run its definition, and then load the file."
        )
    return agent_class(name)
