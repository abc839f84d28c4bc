"""An expert that is named by text, as on the command line."""

import json
import zipfile
from pathlib import Path
from typing import Any

from gym_features.experiments.catalog import agent_file, import_object, load
from gym_features.lazy import import_optional
from gym_features.storage import reading


def load_expert(text: str) -> Any:
    """A run's folder, a saved agent, a model saved by Stable-Baselines3, or "module:function"."""
    path = next((each for each in map(Path, (text, f"{text}.zip")) if each.exists()), Path(text))
    module, _, name = text.partition(":")
    if not path.exists() and all(map(str.isidentifier, [*module.split("."), name])):
        return import_object(text)
    path = agent_file(path)
    with path.open("rb") as file, reading(path), zipfile.ZipFile(file) as archive:
        saved = json.loads(archive.read("data")) if "policy.pth" in archive.namelist() else None
        is_ours = (
            saved is None
            or "coder_settings" in saved  # our DQN, whatever its policy
            or saved["policy_class"]["__module__"].startswith("gym_features")
        )
    return load(path) if is_ours else _sb3_policy(path)


def _sb3_policy(path: Path) -> Any:
    """The file does not say which algorithm saved it, but it holds all that its policy needs."""
    files = import_optional("stable_baselines3.common.save_util", "An SB3 model as the expert")
    data, weights, _ = files.load_from_zip_file(path, device="cpu")
    if data.get("_last_original_obs") is not None:
        raise ValueError(
            f"{path} learnt under VecNormalize, whose statistics it does not hold. Give "
            "module:function, with a function that normalizes the observation and asks the model."
        )
    settings = data["policy_kwargs"] | ({"use_sde": True} if data["use_sde"] else {})
    spaces = data["observation_space"], data["action_space"]
    policy = data["policy_class"](*spaces, lambda _: 0.0, **settings)
    policy.load_state_dict(weights["policy"])
    return policy
