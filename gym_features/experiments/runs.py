"""The folder that `gym-features train` writes."""

import dataclasses
import itertools
import json
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gym_features.experiments.catalog import AGENT_FILES, agent_file
from gym_features.experiments.recipes import Recipe
from gym_features.storage import atomic_write, reading

RUN_FORMAT = 1
RECIPE_FILE, CURVE_FILE = "run.json", "curve.png"


def task_name(env_id: str) -> str:
    """An id without its module and namespace."""
    return re.split("[:/]", env_id)[-1]


def folder_name(env_id: str) -> str:
    """The task's name, with nothing in it that means something in a path."""
    return re.sub(r"[^\w-]+", "-", task_name(env_id))


def claim_folder(recipe: Recipe, seed: int, wanted: Path | None, overwrite: bool) -> Path:
    """Make the folder for a run. Unless asked to, this never picks one that is in use."""
    if wanted is not None:
        if not overwrite and wanted.is_dir() and any(wanted.iterdir()):
            raise FileExistsError(
                f"{wanted} is not empty. Choose another --out, or add --overwrite."
            )
        wanted.mkdir(parents=True, exist_ok=True)
        return wanted
    task = folder_name(recipe.env)
    for number in itertools.count(1):
        folder = Path("runs", f"{task}-{recipe.agent}-seed{seed}" + f"-{number}" * (number > 1))
        folder.parent.mkdir(exist_ok=True)
        try:
            folder.mkdir(exist_ok=overwrite)
            break
        except FileExistsError:
            continue
    return folder


def save_run(folder: Path, agent: Any, recipe: Recipe, seed: int) -> Path:
    """Write the agent and how it was made, over any earlier run. Gives the agent's file."""
    path = folder / AGENT_FILES[recipe.agent == "dqn"]
    agent.save(path)
    for stale in {*AGENT_FILES, CURVE_FILE} - {path.name}:
        (folder / stale).unlink(missing_ok=True)
    description = {
        "format": RUN_FORMAT,
        "gym_features": version("gym-features"),
        "seed": seed,
        "recipe": dataclasses.asdict(recipe),
    }
    with atomic_write(folder / RECIPE_FILE) as file:
        file.write(json.dumps(description, indent=2, default=str).encode())
    return path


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
