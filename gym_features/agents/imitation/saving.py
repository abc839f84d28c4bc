"""Saving and loading a clone or DAgger, with its labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gym_features import checks, storage
from gym_features.agents.demonstrations.experts import Expert
from gym_features.agents.imitation.labelled import Labelled
from gym_features.agents.registry import refuse_unknown
from gym_features.wrappers.interface import Interface


def save(agent: Any, path: storage.PathLike) -> None:
    header = {
        "agent": type(agent).__name__,
        "name": agent.agent_name,
        **agent.interface.settings(),
        "settings": agent.settings(),
        "progress": {name: getattr(agent, name) for name in agent.PROGRESS},
        "streams": [rng.bit_generator.state for rng in agent.streams],
    }
    arrays = agent.policy.arrays() | agent.visits.saved(agent) | {"episode_log": agent.episode_log}
    if agent.mask_memory.has_masks:
        arrays["seen_masks"] = agent.mask_memory.seen
    if len(agent.labelled.episodes):
        arrays |= {f"labelled.{name}": array for name, array in agent.labelled._asdict().items()}
    storage.write_agent(path, header, arrays)


def load(
    kind: Any, path: storage.PathLike, env: Any, expert: Expert, changes: dict[str, Any]
) -> Any:
    header, arrays = storage.read_agent(path)
    if (saved := header.get("agent")) != kind.__name__:
        raise ValueError(f"{path} holds {saved}, not {kind.__name__}. Use gf.load(path).")
    with storage.reading(path):
        agent = kind(Interface.from_settings(header), expert, **header["settings"])
        vars(agent).update({name: header["progress"][name] for name in kind.PROGRESS})
        for rng, state in zip(agent.streams, header["streams"], strict=True):
            rng.bit_generator.state = state
        _restore(agent, _from_format_1(arrays, agent) if header["version"] == 1 else arrays)
    refuse_unknown(kind.__name__, changes, known := agent.settings())
    for name, value in changes.items():
        if checks.plain(value) != known[name]:
            setattr(agent, name, value)
    if env is not None:
        agent.env, agent.interface = env, agent.interface.moved_to(env)
    return agent


def _restore(agent: Any, arrays: Mapping[str, np.ndarray]) -> None:
    agent.policy.restore(arrays)
    agent.visits.restore(arrays)
    agent.episode_log = arrays["episode_log"].reshape(-1, 2)
    agent.mask_memory.seen[...] = arrays.get("seen_masks", 0)
    if "labelled.episodes" in arrays:
        rows = Labelled(*(arrays[f"labelled.{name}"] for name in Labelled._fields))
        agent.labelled = rows.checked(agent.policy.observations, agent.policy.actions)


def _from_format_1(old: Mapping[str, np.ndarray], agent: Any) -> dict[str, np.ndarray]:
    """Every row had a label, and with `input_masks` the mask was an input too."""
    arrays, mask = dict(old), old["mask"]
    if "labelled.episodes" in old:
        arrays["labelled.answered"] = np.ones(len(old["labelled.episodes"]), bool)
    if "head.log_spread" in old:
        arrays["head.std"] = np.exp(old["head.log_spread"]) + agent.min_std
    if agent.input_masks:
        rows = agent.history * len(agent.policy.inputs.numeric) + np.arange(len(mask))
        arrays["encoder.0.bias"] = old["encoder.0.bias"] + mask @ old["encoder.0.weight"][rows]
        arrays["encoder.0.weight"] = np.delete(old["encoder.0.weight"], rows, axis=0)
    return arrays
