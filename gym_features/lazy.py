"""Exports that are imported at first use, so that `import gym_features` stays quick."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

_EXTRAS = {
    "torch": "sb3",
    "stable_baselines3": "sb3",
    "imitation": "imitation",
    "minari": "minari",
    "distributed": "cluster",
    "onnx": "onnx",
}


def import_optional(module: str, purpose: str) -> Any:
    """Import `module`. If that needs an extra which is not installed, say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get((error.name or "").partition(".")[0])
        if extra is None:
            raise
        raise ModuleNotFoundError(
            f'{purpose} needs {error.name}. Install it with: pip install "gym-features[{extra}]"',
            name=error.name,
        ) from None


def lazy_exports(
    package: str, modules: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's `__getattr__` and `__dir__`, given each name's module relative to `package`.

    A name that is its own module's stands for that module.
    """

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_optional(f"{package}.{modules[name]}", name)
        value = module if modules[name] == name else getattr(module, name)
        setattr(sys.modules[package], name, value)
        return value

    return load, lambda: sorted({*vars(sys.modules[package]), *modules})
