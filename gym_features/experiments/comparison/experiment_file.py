"""Finding an experiment's description: in a TOML file, in a mapping, or from a task's id."""

import importlib.util
import os
import re
import tomllib
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from gym_features.checks import plain
from gym_features.envs.registration import make_env
from gym_features.experiments import untuned
from gym_features.experiments.comparison import user_code
from gym_features.experiments.runs import folder_name
from gym_features.storage import PathLike

MAX_FILE_BYTES = 2**20
DEFAULT_SEEDS, DEFAULT_STEPS = 5, 50_000


class Description(NamedTuple):
    name: str
    table: dict[str, Any]
    folder: Path  # where its relative paths and the user's modules are


def describe(experiment: PathLike | Mapping[str, Any]) -> Description:
    if isinstance(experiment, Mapping):
        # An environment's arguments stay the very objects that were given.
        table = {key: each if key == "envs" else plain(each) for key, each in experiment.items()}
        return Description("experiment", table, Path.cwd())
    if not isinstance(experiment, str | os.PathLike):
        raise TypeError(f"An experiment is a file's path, a dict or one id, not {experiment!r}.")
    path = Path(experiment)
    if path.is_file():
        return Description(path.stem, _read(path), path.resolve().parent)
    if not isinstance(experiment, str) or path.suffix.lower() == ".toml":
        raise FileNotFoundError(f"There is no experiment file at {path}.")
    try:
        return Description(folder_name(experiment), _beside_baselines(experiment), Path.cwd())
    except gym.error.DependencyNotInstalled:
        raise
    except gym.error.Error as error:
        raise ValueError(
            f"{experiment} is neither an experiment file nor an environment's id. {error}"
        ) from None


def _read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over {MAX_FILE_BYTES:,} bytes, too large for an experiment.")
    try:
        text = path.read_text("utf-8-sig")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        # Quoting the line shows up characters that only look like spaces.
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().split("\n")[-1]
        raise ValueError(
            f"{path} is not valid TOML: {error}, in {line[:200]!r}. Use plain spaces, straight "
            "quotes around text, and numbers like 200_000 and 0.5."
        ) from None


def _beside_baselines(env_id: str) -> dict[str, Any]:
    """Those of our agents that suit the task, SB3's where installed, and the random policy."""
    user_code.search_in(str(Path.cwd()))
    with make_env(env_id, {}) as env:
        agents = ["replay-q", "sarsa", "q-learning", *["dyna-q"] * untuned.Untuned(env).is_table]
        is_continuous = isinstance(env.action_space, gym.spaces.Box)
        has_expert = hasattr(env.unwrapped, "expert_action")
    if importlib.util.find_spec("stable_baselines3") is None:
        cure = 'pip install "gym-features[sb3]"'
        warnings.warn(f"DQN and SB3's baselines are left out. For them: {cure}", stacklevel=1)
    else:
        has_imitation = importlib.util.find_spec("imitation") is not None
        agents += ["dqn"] * (not has_imitation)  # whose SB3 is too old for our DQN
        agents += ["bc", "dagger"] * has_expert
        agents += ["imitation-bc", "imitation-dagger"] * (has_expert and has_imitation)
        agents += ["sb3-dqn", "sb3-ppo", "sb3-a2c", *["sb3-sac"] * is_continuous]
    agents.append("random")
    return {"envs": [env_id], "seeds": DEFAULT_SEEDS, "steps": DEFAULT_STEPS, "agents": agents}
