"""The folder that `gym-features train` writes."""

import itertools
import json
import re
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gym_features.experiments.catalog import AGENT_FILES, agent_file
from gym_features.experiments.recipes import Recipe
from gym_features.storage import atomic_write, reading

RUN_FORMAT = 2
RECIPE_FILE, CURVE_FILE = "run.json", "curve.png"
_LOCK_FILE = ".running"


def task_name(env_id: str) -> str:
    """An id without its module and namespace."""
    return re.split("[:/]", env_id)[-1]


def folder_name(env_id: str) -> str:
    """The task's name, with nothing in it that means something in a path."""
    return re.sub(r"[^\w-]+", "-", task_name(env_id))


@contextmanager
def new_folder(recipe: Recipe, seed: int, overwrite: bool) -> Iterator[Path]:
    """The first of a numbered series in runs/ that can be `claimed`."""
    stem = f"{folder_name(recipe.env)}-{folder_name(recipe.agent_name)}-seed{seed}"
    with ExitStack() as held:
        for number in itertools.count(1):
            with suppress(_Taken):
                folder = Path("runs", stem + f"-{number}" * (number > 1))
                held.enter_context(claimed(folder, overwrite))
                break
        yield folder


class _Taken(FileExistsError):
    pass


@contextmanager
def claimed(folder: Path, overwrite: bool) -> Iterator[None]:
    """Make sure that `folder` can be written to, and that no other run gets it meanwhile."""
    is_new, lock_file = not folder.exists(), folder / _LOCK_FILE
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(
            f"The folder {folder} cannot be written to ({error.strerror}). Choose another --out."
        ) from None
    # SQLite's lock is the standard library's only one that works everywhere and dies with us.
    with closing(sqlite3.connect(lock_file, timeout=0.2)) as lock:
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            refusal = _Taken if error.sqlite_errorname == "SQLITE_BUSY" else OSError
            raise refusal(
                f"Another run may be using {folder} ({error}). Choose another --out."
            ) from None
        try:
            if not overwrite and any(path != lock_file for path in folder.iterdir()):
                raise _Taken(f"{folder} is not empty. Choose another --out, or add --overwrite.")
            yield
        finally:
            lock.close()  # Windows removes no open file
            lock_file.unlink(missing_ok=True)
            if is_new and folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()


def save_run(folder: Path, agent: Any, recipe: Recipe, seed: Any) -> Path:
    """Write the agent and how it was made, over any earlier run. Gives the agent's file."""
    path = folder / agent.file_name
    agent.save(path)
    for stale in {*AGENT_FILES, CURVE_FILE} - {path.name}:
        (folder / stale).unlink(missing_ok=True)
    description = {
        "format": RUN_FORMAT,
        "gym_features": version("gym-features"),
        "seed": seed,
        "recipe": vars(recipe),
    }
    with atomic_write(folder / RECIPE_FILE) as file:
        file.write(json.dumps(description, indent=2, default=_described).encode())
    return path


def save_curve(folder: Path, agent: Any, recipe: Recipe) -> None:
    from gym_features.experiments.plots import learning_curve, save_figure

    title = f"{recipe.agent_name} on {recipe.env}"
    save_figure(learning_curve(agent, title, bool(recipe.restart_steps)), folder / CURVE_FILE)


def _described(value: Any) -> str:
    is_named = hasattr(value, "__qualname__")
    return f"{value.__module__}:{value.__qualname__}" if is_named else str(value)


def saved_recipe(path: Path) -> Recipe | None:
    """The recipe of the run that `path`, a folder or its agent's file, belongs to."""
    agent = agent_file(path)
    description = agent.with_name(RECIPE_FILE)
    if agent.name not in AGENT_FILES or not description.exists():
        return None
    with reading(description):
        run = json.loads(description.read_text("utf-8-sig"))
        if run["format"] <= RUN_FORMAT:
            return Recipe(**run["recipe"])
    raise ValueError(f"{description} was written by a newer gym-features. Upgrade to open it.")
