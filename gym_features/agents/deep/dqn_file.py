"""What can be read from a saved DQN, an SB3 zip file, without torch and without unpickling."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

from gym_features.storage import reading

FORMAT_VERSION = 1


def read_plain_data(path: Any) -> dict[str, Any]:
    """The model's attributes as JSON. Like SB3, this takes an open file, or adds a missing .zip."""
    if isinstance(path, str | os.PathLike):
        if not Path(path).exists() and Path(f"{path}.zip").exists():
            path = f"{path}.zip"
        with Path(path).open("rb") as file:
            return _read(file, path)
    return _read(path, path)


def _read(file: Any, name: Any) -> dict[str, Any]:
    with reading(name), zipfile.ZipFile(file) as archive:
        data = json.loads(archive.read("data"))
        too_new = data.get("format_version", 0) > FORMAT_VERSION
    if too_new:
        raise ValueError(
            f"{name} was saved by a newer gym-features (format {data['format_version']}). "
            "Upgrade gym-features to open it."
        )
    return data
