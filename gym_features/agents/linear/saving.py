"""Saving and loading the agents that derive from `Agent`."""

from typing import Any

from gym_features.agents.linear import history
from gym_features.agents.linear.settings import Fixed, Setting, declared
from gym_features.agents.registry import refuse_unknown
from gym_features.storage import PathLike, read_agent, reading, write_agent
from gym_features.wrappers.interface import Interface


def save(agent: Any, path: PathLike) -> None:
    names = {"agent": type(agent).__name__, "name": agent.agent_name}
    header = {**names, "settings": agent.settings(), **agent.interface.settings()}
    write_agent(path, header, agent.state() | agent.visits.saved(agent))


def load(kind: Any, path: PathLike, env: Any, changes: dict[str, Any]) -> Any:
    header, arrays = read_agent(path)
    saved = header.get("agent")
    if saved != kind.__name__ or header.get("name", kind.agent_name) != kind.agent_name:
        raise ValueError(
            f"{path} holds a {saved}, not this {kind.__name__}. Open it with its own class, or "
            "with gf.load."
        )
    known = declared(kind, Setting)
    with reading(path):
        interface, settings = Interface.from_settings(header), header["settings"]
        if header["version"] == 1:
            arrays |= history.from_format_1(arrays)
            settings = _from_format_1(settings, known, interface)
        agent = kind(interface, **settings)
        if header["version"] == 1 and not agent.has_menu:  # it read no masks
            arrays["blocked"] = agent.state()["blocked"]
        agent.restore(arrays)
        agent.visits.restore(arrays)
    refuse_unknown(kind.__name__, changes.keys() - declared(kind, Fixed).keys(), known)
    for name in sorted(changes, key=lambda name: name != "learning_rate"):  # before its decay
        setattr(agent, name, changes[name])
    agent.check_settings()
    if env is not None:
        agent.set_env(env)
    return agent


def _from_format_1(settings: dict[str, Any], known: Any, interface: Interface) -> dict[str, Any]:
    """Then every agent had the settings of traces, and could have ones that did not work."""
    settings = {name: value for name, value in settings.items() if name in known}
    coder = interface.coder
    is_graded = coder.output_space.dtype.kind == "f" and coder.kind != "linear"
    if is_graded and settings.get("trace") == "replacing":
        settings["trace"] = "accumulating"
    return {**settings, "features": "linear" if coder.kind == "linear" else "auto"}
