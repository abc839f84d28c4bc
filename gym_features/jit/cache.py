"""Keeping compiled kernels on disk, in files that cannot go stale and are checked before use.

Numba's own cache watches only a function's own file, and hands damaged machine code to LLVM, which
ends the process. Here a file is named by all that its code is made from, and starts with a digest.
"""

import contextlib
import copy
import functools
import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

PACKAGE = Path(__file__).parents[1]
# Each edit of users' code leaves a file of about 100 kB. Those longest unused make way.
_MOST_FILES = 1000


def stamp_of(description: str, modules: set[str]) -> str:
    """A name for compiled code, from its description and the package's `modules` that it uses."""
    processor = cpu_target.target_context.codegen().magic_tuple()
    tools = sys.version, numba.__version__, np.__version__, numba.config.BOUNDSCHECK, processor
    digest = hashlib.sha256(f"{description} {tools} {numba.config.OPT}".encode())
    for module in sorted(_with_imports({"gym_features.jit", *modules})):
        digest.update(_source(module))
    return digest.hexdigest()[:24]


def load(stamp: str) -> Callable[..., Any] | None:
    """The entry point that was saved under `stamp`, if it is there and whole."""
    try:
        path = _folder() / f"{stamp}.kernel"
        content = path.read_bytes()
    except OSError:
        return None
    if content[:32] != _digest(stamp, content[32:]):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    # Getting the whole context ready, as for compiling, would take half a second.
    rtsys.initialize(cpu_target.target_context)
    parts = pickle.loads(content[32:])
    return CompileResult._rebuild(cpu_target.target_context, *parts).entry_point


def save(stamp: str, result: CompileResult) -> None:
    """Keep `result` for other processes, if it holds no address and the disk will take it."""
    if result.lifted or result.library.has_dynamic_globals:
        return
    code, function, environment, _, *flags, _, reload, others = result._reduce()
    # The types would bring users' classes along, and a bound call does not look at them.
    function = copy.copy(function)
    function.argtypes = function.restype = None
    with contextlib.suppress(OSError, pickle.PicklingError):
        content = pickle.dumps((code, function, environment, None, *flags, "", reload, others))
        # What a failed write leaves behind is never read, and makes way like any unused file.
        draft = _folder() / f"{uuid.uuid4().hex}.kernel"
        draft.write_bytes(_digest(stamp, content) + content)
        draft.replace(draft.with_stem(stamp))
        for old in sorted(_folder().glob("*.kernel"), key=os.path.getmtime)[:-_MOST_FILES]:
            old.unlink()


def _digest(stamp: str, content: bytes) -> bytes:
    return hashlib.sha256(stamp.encode() + content).digest()


@functools.cache
def _folder() -> Path:
    """Numba's choice: NUMBA_CACHE_DIR, or else `__pycache__` here, or else the user's cache."""
    try:
        return Path(FunctionCache(load).cache_path)
    except RuntimeError as error:
        raise OSError("No folder can be written to.") from error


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
    path = PACKAGE.joinpath(*module.split(".")[1:])
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
