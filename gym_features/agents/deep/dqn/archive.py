"""DQN's file: SB3's zip, with a few more attributes of plain data, which SB3 passes over."""

import dataclasses
import inspect
import io
import json
import os
import zipfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from gymnasium import spaces

from gym_features.agents.playing.visits import Visits
from gym_features.agents.registry import refuse_unknown
from gym_features.coders.spaces import describe_space
from gym_features.storage import FORMAT_VERSION, PathLike, reading
from gym_features.wrappers.interface import Interface

Source = PathLike | io.BufferedIOBase
_RATES = "learning_rate", "final_learning_rate"
_ONLY_IN_FILES = (
    *("format_version", "name", "coder_settings", "wrapping_settings"),
    *("seen_masks", "remembered_masks", "dict_n_steps", "saved_visits"),
)


def additions(model: Any) -> dict[str, Any]:
    """The attributes to save beside the model's own, or in their place."""
    masks = model.mask_memory
    wrapping = dataclasses.replace(model.interface, observation_space=None).settings()
    added = {
        "format_version": FORMAT_VERSION,
        "name": model.agent_name,
        "coder_settings": wrapping.pop("coder"),
        "wrapping_settings": wrapping,
        "seen_masks": masks.seen if masks.has_masks else None,
        "saved_visits": model.visits.saved(model),
    }
    if isinstance(model.observation_space, spaces.Dict):
        # SB3's own DQN refuses to open a model with longer returns on these.
        added |= {"n_steps": 1, "dict_n_steps": model.n_steps}
    return added


def load(
    stock_load: Callable[..., Any],
    path: Source,
    env: Any,
    custom_objects: dict[str, Any] | None,
    changes: dict[str, Any],
    settings: inspect.Signature,
) -> Any:
    """`DQN.load`, around SB3's own. `changes` may name any of the `settings`."""
    saved = saved_attributes(path := located(path))
    refuse_unknown("DQN", changes.keys() - saved.keys(), settings.parameters)
    if "policy" in changes:
        raise ValueError(
            "policy can change only in a new model. Leave it out to keep the saved one."
        )
    rates = {name: changes.pop(name) for name in _RATES if name in changes}
    interface = None
    if env is not None and "coder_settings" in saved:
        interface = saved_interface(path, saved, env).moved_to(env)
    changes = implied_settings(saved, changes | (custom_objects or {})) | changes
    model = stock_load(path, env, custom_objects=custom_objects, **changes)
    for name, rate in rates.items():
        setattr(model, name, rate)
    if "learning_rate" in rates:  # which ends the default decay
        model.found_defaults = {k: v for k, v in model.found_defaults.items() if k not in _RATES}
    if env is None:
        model.interface = saved_interface(path, saved, model)
    else:
        model.interface = interface or Interface.of(env)
    with reading(path):
        restore(model)
    return model


def located(path: Source) -> Any:
    """`path`, or the file with the ".zip" that `save` added to it."""
    is_there = isinstance(path, io.IOBase) or Path(path).is_file()
    return path if is_there or not Path(f"{path}.zip").is_file() else f"{path}.zip"


def saved_attributes(path: Any) -> dict[str, Any]:
    """A saved DQN's attributes. Those that are not plain data are left as SB3 encoded them."""
    with (
        Path(path).open("rb") if isinstance(path, str | os.PathLike) else nullcontext(path) as file,
        reading(path),
        zipfile.ZipFile(file) as archive,
    ):
        data = json.loads(archive.read("data"))
        too_new = data.get("format_version", 0) > FORMAT_VERSION
    if too_new:
        raise ValueError(
            f"{path} was saved by a newer gym-features (format {data['format_version']}). "
            "Upgrade gym-features to open it."
        )
    if not any(name.startswith("exploration_") for name in data):
        raise ValueError(
            f"{path} holds a Stable-Baselines3 model that is not a DQN. Open it with its own "
            "class, such as stable_baselines3.PPO.load."
        )
    return data


def implied_settings(saved: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The other settings that follow from the file, and from those `given` at loading."""
    implied = {
        "n_steps": saved.get("dict_n_steps", saved.get("n_steps", 1)),
        "double": saved.get("double", False),  # as SB3's own models learnt
    }
    options = saved.get("replay_buffer_kwargs") or {}
    if repeated := given.keys() & options.keys() & {"n_steps", "gamma"}:
        implied["replay_buffer_kwargs"] = options | {name: given[name] for name in repeated}
    if given.keys() & {"exploration_fraction", "exploration_initial_eps", "exploration_final_eps"}:
        implied["exploration"] = None
    return {name: value for name, value in implied.items() if name not in given}


def saved_interface(path: Any, saved: dict[str, Any], spaced: Any) -> Interface:
    """With the spaces of `spaced`: the file's are pickled, and SB3 holds an environment to them."""
    shapes = {
        "observation_space": describe_space(spaced.observation_space),
        "action_space": describe_space(spaced.action_space),
    }
    with reading(path):
        wrapping = saved.get("wrapping_settings", {}) | {"coder": saved.get("coder_settings")}
        return Interface.from_settings(wrapping | shapes)


def restore(model: Any) -> None:
    """The inverse of `additions`, for a model that has been given the file's attributes."""
    masks = model.mask_memory
    loaded = {name: vars(model).pop(name, None) for name in _ONLY_IN_FILES}
    model.visits = Visits(model.interface)
    model.visits.restore(loaded["saved_visits"] or {})
    if loaded.get("seen_masks") is not None:
        masks.seen[...] = loaded["seen_masks"]
    if by_state := loaded.get("remembered_masks"):  # format 1
        states = list(map(int, by_state))
        masks.note(states, masks.format.rows(list(by_state.values()), len(states)))
