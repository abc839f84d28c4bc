"""The folder that `gym-features train` writes.

Each file is replaced whole, and the agent's last. So wherever a kill or a power cut falls, the
agent in a folder has its own run.json beside it, and a replay buffer at least as new as itself.
"""

import itertools
import json
import re
import sqlite3
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gym_features.checks import whole_number
from gym_features.experiments.catalog import AGENT_FILES, agent_file
from gym_features.experiments.recipes import Recipe
from gym_features.storage import DRAFT, atomic_write, put_in_place, reading

RUN_FORMAT = 2
RECIPE_FILE, BUFFER_FILE, LOG_FOLDER = "run.json", "buffer.pkl", "tensorboard"
PICTURES = "curve.png", "values.png", "policy.png"
_LOCK_FILE = ".running"


@dataclass(frozen=True)
class Plan:
    """What run.json holds.

    Attributes:
        episodes: The budget, if it is in episodes.
        env_is_object: Whether `train` was given an environment, which its id may not describe.
    """

    recipe: Recipe
    seed: int | None = None
    episodes: int | None = None
    env_is_object: bool = False


def task_name(env_id: str) -> str:
    """An id without its module and namespace."""
    return re.split("[:/]", env_id)[-1]


def is_same_task(first: str, second: str) -> bool:
    """Whether two ids differ at most in their module, or in that one leaves its version out."""
    first, second = task_name(first), task_name(second)
    return second in (first, first.rpartition("-v")[0]) or first == second.rpartition("-v")[0]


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
                f"Another run may be using {folder} ({error}). Stop it, or choose another --out."
            ) from None
        try:
            for draft in folder.glob(f".*{DRAFT}"):  # left by a run that was killed
                draft.unlink()
            if not overwrite and any(path != lock_file for path in folder.iterdir()):
                raise _Taken(
                    f"{folder} is not empty. Choose another --out, or add --overwrite. To go on "
                    f"with a run that is there, give --resume {folder}."
                )
            yield
        finally:
            lock.close()  # Windows removes no open file
            lock_file.unlink(missing_ok=True)
            if is_new and folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()


def holds_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in AGENT_FILES)


def remove_run(folder: Path) -> None:
    for name in (*AGENT_FILES, RECIPE_FILE, BUFFER_FILE, *PICTURES):
        (folder / name).unlink(missing_ok=True)


def save_run(folder: Path, agent: Any, plan: Plan, replaces_another: bool) -> Path:
    """Write all that is needed to go on with the run. Gives the agent's file."""
    draft, about = folder / f".agent{DRAFT}", {"gym_features": version("gym-features")}
    description = {"format": RUN_FORMAT, **about, **vars(plan), "recipe": vars(plan.recipe)}
    try:
        agent.save(draft)
        if replaces_another:
            remove_run(folder)
        if hasattr(agent, "save_replay_buffer"):  # SB3 keeps it out of the agent's file
            with atomic_write(folder / BUFFER_FILE) as file:
                agent.save_replay_buffer(file)
        with atomic_write(folder / RECIPE_FILE) as file:
            file.write(json.dumps(description, indent=2, default=_described).encode())
        for outdated in PICTURES:
            (folder / outdated).unlink(missing_ok=True)
        put_in_place(draft, folder / agent.file_name)
    finally:
        draft.unlink(missing_ok=True)
    return folder / agent.file_name


def save_pictures(folder: Path, agent: Any) -> list[Path]:
    """Draw those that can be drawn, and give their files."""
    from gym_features.experiments import agent_pictures as pictures

    paths = [folder / name for name in PICTURES]
    plots = pictures.plot_learning, pictures.plot_values, pictures.plot_policy
    for plot, path in zip(plots, paths, strict=True):
        try:
            if plot is pictures.plot_learning or agent.visits.is_kept:
                plot(agent, path)
        except Exception as error:  # users' code is asked about states that it has never met
            warnings.warn(f"{path} could not be drawn: {error}", stacklevel=1)
    return [path for path in paths if path.exists()]


def _described(value: Any) -> str:
    is_named = hasattr(value, "__qualname__")
    return f"{value.__module__}:{value.__qualname__}" if is_named else str(value)


def saved_plan(path: Path) -> Plan | None:
    """That of the run that `path`, a folder or its agent's file, belongs to."""
    agent = agent_file(path)
    description = agent.with_name(RECIPE_FILE)
    if agent.name not in AGENT_FILES or not description.exists():
        return None
    with reading(description):
        run = json.loads(description.read_text("utf-8-sig"))
        if run["format"] <= RUN_FORMAT:
            seed, episodes = (
                run.get(name) and whole_number(name, run[name]) for name in ("seed", "episodes")
            )
            return Plan(Recipe(**run["recipe"]), seed, episodes, bool(run.get("env_is_object")))
    raise ValueError(f"{description} was written by a newer gym-features. Upgrade to open it.")


def saved_recipe(path: Path) -> Recipe | None:
    plan = saved_plan(path)
    return plan.recipe if plan else None
