"""Keeping compiled kernels on disk, in a way that cannot go stale."""

import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parents[1]


def stamped_copy(
    function: Any, signature: tuple[Any, ...], modules: set[str]
) -> Callable[..., Any]:
    """A copy of `function` whose name, and so its cache file, depends on all that it is made from.

    Numba watches only the function's own file, and would run stale code after a callee changed.
    A file for each signature also keeps processes that compile at once from mixing up entries.
    """
    digest = hashlib.sha256(f"{signature} {numba.config.BOUNDSCHECK}".encode())
    for module in sorted(_with_imports(modules)):
        digest.update(_source(module))
    copy = FunctionType(function.__code__, function.__globals__, function.__name__)
    copy.__qualname__ = f"{function.__name__}_{digest.hexdigest()[:20]}"
    return copy


def _with_imports(modules: set[str]) -> set[str]:
    found: set[str] = set()
    pending = list(modules)
    while pending:
        if (module := pending.pop()) not in found:
            found.add(module)
            pending += _imports(module)
    return found


@functools.cache
def _imports(module: str) -> list[str]:
    return re.findall(r"^from (gym_features\S*) import", _source(module).decode(), re.MULTILINE)


@functools.cache
def _source(module: str) -> bytes:
    path = _PACKAGE.joinpath(*module.split(".")[1:])
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()


class LoadingContext:
    """Numba's target context, less the half second that it takes to get ready for compiling."""

    def refresh(self) -> None:
        rtsys.initialize(cpu_target.target_context)

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.target_context, name)
