"""The user's own modules. Their source is one of a run's settings."""

import dataclasses
import hashlib
import importlib
import random
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

# Versions stand for the code of these. A script is left out, as it also holds the experiment.
_UNTRACKED = ("gym_features", "gymnasium", "stable_baselines3", "builtins", "__main__")
# By name: the module's spec, which a reload replaces, and the digest of what was then imported.
_imported: dict[str, tuple[Any, str]] = {}


def search_in(folder: str) -> None:
    """Let modules in `folder` be imported."""
    if folder not in sys.path:
        sys.path.append(folder)
        importlib.invalidate_caches()


def import_object(path: str) -> Any:
    """What "module:name" names."""
    module, _, name = path.partition(":")
    if module == "__main__":
        raise ValueError("Workers cannot import from a script. Put the agent in its own module.")
    imported = importlib.import_module(module)
    found = getattr(imported, name, None)
    if not callable(found):
        raise ValueError(
            f"{source_file(imported) or module} has no class or function named {name!r}."
        )
    return found


def is_stock(spec: EnvSpec) -> bool:
    return str(spec.entry_point).startswith(("gym_features.", "gymnasium."))


def sendable(spec: EnvSpec) -> EnvSpec:
    """Workers cannot import from a script or a notebook, so its class goes to them whole."""
    if not str(spec.entry_point).startswith("__main__:"):
        return spec
    creator: Any = load_env_creator(str(spec.entry_point))
    return dataclasses.replace(spec, entry_point=creator)


def seed_global_generators(seed: int) -> None:
    """Others' code may draw from these, and must not depend on what ran here before."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def modules_behind(agent: str, env_id: str, spec: EnvSpec) -> list[str]:
    """The user's modules that name or define an agent or an environment."""
    paths = [agent, env_id, spec.entry_point]
    if ":" in agent:
        paths.append(import_object(agent))
    names = {
        path.rpartition(":")[0] if isinstance(path, str) else getattr(path, "__module__", "")
        for path in paths
    }
    return sorted(name for name in names if name and name.partition(".")[0] not in _UNTRACKED)


def source_file(module: ModuleType) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file) if file else None


def digest_on_disk(name: str) -> str:
    file = source_file(importlib.import_module(name))
    return digest_of(file.read_bytes()) if file else ""


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def check_not_shadowed(digests: dict[str, str], folder: Path) -> None:
    """Raise if Python has found another module under the name of one that lies in `folder`."""
    for name, digest in digests.items():
        stem = folder.joinpath(*name.split("."))
        file = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        if file.is_file() and digest_of(file.read_bytes()) != digest:
            raise ImportError(
                f"{name} is imported from {source_file(sys.modules[name])}, not from {file}. "
                "Rename one of the two, or start Python afresh in the experiment's folder."
            )


def check_imported(digests: dict[str, str]) -> None:
    """Raise unless this process runs the code that `digests` describe."""
    for name, digest in digests.items():
        spec = importlib.import_module(name).__spec__
        if name not in _imported or _imported[name][0] is not spec:
            _imported[name] = spec, digest_on_disk(name)
        if _imported[name][1] != digest:
            raise ImportError(
                f"The module {name} has changed since it was imported, or differs on a worker. "
                "Restart Python and any workers, so that all of them run the same code."
            )
