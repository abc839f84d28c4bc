"""Finding an agent's class by what the user typed, and opening a saved agent of any kind."""

import importlib
import inspect
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gym_features.agents.registry import Registered, agent_class, agent_names, saved_class
from gym_features.storage import PathLike, read_header, reading

# In a run's folder. DQN keeps SB3's zip format.
AGENT_FILES = ("agent.npz", "agent.zip")


def as_typed(name: Any) -> Any:
    """One of our names in our spelling, whatever its letter case. Anything else as it is."""
    is_name = isinstance(name, str) and ":" not in name
    return name.strip().lower().replace("_", "-") if is_name else name


def import_object(path: str) -> Any:
    """What "module:name" names."""
    module, _, name = path.partition(":")
    if not callable(found := getattr(importlib.import_module(module), name, None)):
        raise ValueError(f"The module {module} has no class or function named {name!r}.")
    return found


def find_agent(agent: str | type) -> Any:
    """The class that a registered name, or "module:Name", stands for."""
    if isinstance(agent, str) and ":" not in agent:
        return agent_class(agent if agent in agent_names() else as_typed(agent))
    kind = import_object(agent) if isinstance(agent, str) else agent
    if not (isinstance(kind, type) and issubclass(kind, Registered)):
        raise TypeError(
            "The agent must be a name, a rule written with gf.rules or a subclass of one of our "
            f"agents, not {kind!r}."
        )
    return kind


def parameters_of(maker: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The arguments that can be given by name, with those that a class passes on to its bases."""
    bases = maker.__mro__ if isinstance(maker, type) else ()
    inherited = [vars(base)["__init__"] for base in bases if "__init__" in vars(base)]
    found: dict[str, inspect.Parameter] = {}
    for function in (maker, *inherited):
        parameters = inspect.signature(function).parameters.values()
        for each in parameters:
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                found.setdefault(each.name, each)
        if not any(each.kind is each.VAR_KEYWORD for each in parameters):
            break
    return {name: each for name, each in found.items() if name != "self" and name[0] != "_"}


def load(path: PathLike, env: Any = None, **settings: Any) -> Any:
    """Open a saved agent of any kind, or the one in a run's folder.

    An agent of your own is found once its class is defined: a file never causes an import.
    """
    path = agent_file(Path(path))
    with path.open("rb") as file, reading(path), zipfile.ZipFile(file) as archive:
        is_sb3 = "policy.pth" in archive.namelist()
    kind = agent_class("dqn") if is_sb3 else saved_class(read_header(path))
    return kind.load(path, env=env, **settings)


def agent_file(path: Path) -> Path:
    """`path` itself, or the agent's file if it is a run's folder."""
    candidates = [path / name for name in AGENT_FILES] if path.is_dir() else [path]
    for candidate in candidates:
        if candidate.exists():
            return candidate
    raise FileNotFoundError(
        f"There is no saved agent at {path}. Give a run's folder or an agent's file."
    )
