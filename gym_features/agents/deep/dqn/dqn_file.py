"""DQN's file: SB3's zip, which also says how the environment was wrapped."""

import io
import json
import os
import zipfile
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import stable_baselines3
from stable_baselines3.common.type_aliases import GymEnv

from gym_features.agents.deep.dqn.td_loss import NetworkDiverged
from gym_features.coders import coder_from_settings
from gym_features.coders.spaces import describe_space
from gym_features.storage import atomic_write, reading
from gym_features.wrappers.interface import Interface

FORMAT_VERSION = 1


class SavedDQN(stable_baselines3.DQN):
    """The part of `DQN` that saves and loads, and holds environments to the model's coding."""

    interface: Interface

    @cached_property
    def coder(self) -> Any:
        return _coder(self.coder_settings)

    def wrap(self, env: Any) -> Any:
        """A raw environment, wrapped as the model's was."""
        return self.interface.wrap(env)

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        interface = self.interface.moved_to(env)
        super().set_env(env, force_reset)
        self.interface = interface

    def save(self, path: Any, exclude: Any = None, include: Any = None) -> None:
        """Write SB3's zip file, whole or not at all, with the coder's settings in it."""
        if not all(parameter.norm().isfinite() for parameter in self.q_net.parameters()):
            raise NetworkDiverged
        self.wrapping_settings = self.interface.settings()
        if isinstance(path, io.BufferedIOBase):
            return super().save(path, exclude, include)
        with atomic_write(path if Path(path).suffix else f"{os.fspath(path)}.zip") as file:
            return super().save(file, exclude, include)  # type: ignore[arg-type]

    @classmethod
    def load(cls, path: Any, env: GymEnv | None = None, *args: Any, **kwargs: Any) -> Self:
        if _is_path(path) and not Path(path).is_file() and Path(f"{path}.zip").is_file():
            path = f"{path}.zip"
        saved = _plain_data(path)
        if env is not None and "coder" in saved.get("wrapping_settings", {}):
            Interface.from_settings(saved["wrapping_settings"]).moved_to(env)
        model = super().load(path, env, *args, **kwargs)
        with reading(path):
            model.interface = Interface.from_settings(
                {
                    "coder": saved.get("coder_settings"),
                    "observation_space": describe_space(model.observation_space),
                    "action_space": describe_space(model.action_space),
                    **saved.get("wrapping_settings", {}),
                }
            )
        if env is not None:
            is_ours = "coder_settings" in saved
            model.interface = model.interface.moved_to(env) if is_ours else Interface.of(env)
        return model

    def _note_interface(self, env: Any) -> None:
        """SB3 saves attributes of plain data as JSON, and puts them back at `load`."""
        self.format_version = FORMAT_VERSION
        self.coder_settings = None
        if env is not None:
            self.interface = Interface.of(self.env if isinstance(env, str) else env)
            self.coder_settings = self.interface.coder and self.interface.coder.settings()

    def _excluded_save_params(self) -> list[str]:
        rebuilt = "coder", "_q", "_loss", "_masks", "_acting_stream", "_prediction_stream"
        return [*super()._excluded_save_params(), "is_learning", "interface", *rebuilt]


def _plain_data(path: Any) -> dict[str, Any]:
    """A saved model's attributes as JSON, read without unpickling."""
    with (
        Path(path).open("rb") if _is_path(path) else nullcontext(path) as file,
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


def _is_path(path: Any) -> bool:
    return isinstance(path, str | os.PathLike)


def _coder(settings: dict[str, Any] | None) -> Any:
    return None if settings is None else coder_from_settings(settings)
