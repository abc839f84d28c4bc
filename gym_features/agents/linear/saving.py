"""Saving and loading the TD and planning agents."""

from typing import Any

import numpy as np

from gym_features.agents.exploration import Exploration
from gym_features.agents.linear.setting import setting_names
from gym_features.checks import one_of
from gym_features.storage import PathLike, read_agent, reading, write_agent
from gym_features.wrappers.interface import Interface


def settings_of(agent: Any) -> dict[str, Any]:
    """The agent's constructor arguments, as JSON data."""
    names = [*setting_names(type(agent)), "initial_value", "seed"]
    values = {name: getattr(agent, name) for name in names}
    if agent.learning_rate_steps is None:  # half a decay could not be loaded
        values["final_learning_rate"] = None
    return {name: v.settings() if isinstance(v, Exploration) else v for name, v in values.items()}


def save(agent: Any, path: PathLike) -> None:
    if not np.isfinite(agent.weights).all():
        raise ValueError("The weights hold NaN or infinity, so the agent was not saved.")
    header = {
        "agent": type(agent).__name__,
        "name": agent.agent_name,
        "settings": settings_of(agent),
        **agent.interface.settings(),
    }
    write_agent(path, header, agent.state())


def load(kind: Any, path: PathLike, env: Any, changes: dict[str, Any]) -> Any:
    header, arrays = read_agent(path)
    if (saved := header.get("agent")) != kind.__name__:
        raise ValueError(
            f"{path} holds a {saved}, not a {kind.__name__}. Open it with {saved}.load or gf.load."
        )
    with reading(path):
        agent = kind(Interface.from_settings(header), **header["settings"])
        agent.restore(arrays)
        if not np.isfinite(agent.weights).all():
            raise ValueError("its weights are not finite")
    changeable = [*setting_names(kind), *(["policy"] if hasattr(kind, "policy") else [])]
    if "learning_rate" in changes and agent.num_timesteps >= (agent.learning_rate_steps or np.inf):
        # It would be the start of a decay that is over.
        decay = changes.keys() & {"final_learning_rate", "learning_rate_steps"}
        changes = changes if decay else {**changes, "final_learning_rate": None}
    for name, value in changes.items():
        setattr(agent, one_of("setting", name, changeable), value)
    if env is not None:
        agent.set_env(env)
    return agent
