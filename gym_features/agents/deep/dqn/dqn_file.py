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
from gym_features.agents.deep.network_interface import NetworkInterface
from gym_features.coders import coder_from_settings
from gym_features.storage import atomic_write, reading
from gym_features.wrappers.stack import check_same_coding, find_coder
from gym_features.wrappers.wrapping import Wrapping

FORMAT_VERSION = 1


class SavedDQN(stable_baselines3.DQN):
    """The part of `DQN` that saves and loads, and holds environments to the model's coding."""

    wrapping: Wrapping

    @cached_property
    def coder(self) -> Any:
        return _coder(self.coder_settings)

    @property
    def interface(self) -> NetworkInterface:
        return NetworkInterface(
            self.observation_space, self.action_space, self.coder, self.wrapping
        )

    def wrap(self, env: Any) -> Any:
        """A raw environment, wrapped as the model's was."""
        return self.interface.wrap(env)

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        check_same_coding(self.coder, find_coder(env))
        wrapping = self.wrapping.moved_to(env)
        super().set_env(env, force_reset)
        self.wrapping = wrapping

    def save(self, path: Any, exclude: Any = None, include: Any = None) -> None:
        """Write SB3's zip file, whole or not at all, with the coder's settings in it."""
        if not all(parameter.norm().isfinite() for parameter in self.q_net.parameters()):
            raise NetworkDiverged
        self.wrapping_settings = self.wrapping.settings()
        if isinstance(path, io.BufferedIOBase):
            return super().save(path, exclude, include)
        with atomic_write(path if Path(path).suffix else f"{os.fspath(path)}.zip") as file:
            return super().save(file, exclude, include)  # type: ignore[arg-type]

    @classmethod
    def load(cls, path: Any, env: GymEnv | None = None, *args: Any, **kwargs: Any) -> Self:
        if _is_path(path) and not Path(path).is_file() and Path(f"{path}.zip").is_file():
            path = f"{path}.zip"
        saved = _plain_data(path)
        if env is not None and "coder_settings" in saved:
            check_same_coding(_coder(saved["coder_settings"]), find_coder(env))
        with reading(path):
            wrapping = Wrapping.from_settings(saved.get("wrapping_settings", {}))
        wrapping = wrapping if env is None else wrapping.moved_to(env)
        model = super().load(path, env, *args, **kwargs)
        model.wrapping = wrapping
        return model

    def _note_interface(self) -> None:
        """SB3 saves attributes of plain data as JSON, and puts them back at `load`."""
        self.format_version = FORMAT_VERSION
        coder = find_coder(self.env)
        self.coder_settings = None if coder is None else coder.settings()
        self.wrapping = Wrapping.of(self.env)

    def _excluded_save_params(self) -> list[str]:
        rebuilt = "coder", "_q", "_loss", "_masks", "_acting_stream", "_prediction_stream"
        return [*super()._excluded_save_params(), "is_learning", "wrapping", *rebuilt]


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
