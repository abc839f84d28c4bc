"""Everything but the seed that decides a run's result, in a form that can be sent to any worker."""

import functools
import hashlib
import json
import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec

from gym_features.experiments.catalog import load
from gym_features.experiments.comparison.plan import Judging
from gym_features.experiments.comparison.user_code import digest_of
from gym_features.experiments.recipes import Recipe


@functools.cache
def installed_version(package: str) -> str:
    return metadata.version(package)


@dataclass(frozen=True)
class SavedExpert:
    """A saved agent's file, carried along because workers may share no disk."""

    name: str
    content: bytes

    @functools.cached_property
    def digest(self) -> str:
        return digest_of(self.content)

    def load(self) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, self.name)
            path.write_bytes(self.content)
            return load(path)


@dataclass(frozen=True)
class Setup:
    recipe: Recipe
    judging: Judging
    spec: EnvSpec  # for workers that have not registered the environment
    code: dict[str, str]  # the digest of each of the user's modules
    expert: SavedExpert | None
    folder: str  # where the user's modules may be
    release: str  # of gym-features, whose defaults fill in all other settings

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        described = vars(self.recipe) | {
            "env": self.spec.id,
            "registered": {
                "entry_point": self.spec.entry_point,
                "arguments": self.spec.kwargs,
                "max_episode_steps": self.spec.max_episode_steps,
            },
            "judging": vars(self.judging),
            "code": self.code,
            "expert": self.expert and self.expert.digest,
            "release": self.release,
        }
        return json.loads(json.dumps(described, default=_describe), parse_float=_number)

    @functools.cached_property
    def key(self) -> str:
        """Equal for two setups only if their runs can stand in for each other."""
        return hashlib.sha256(json.dumps(self.settings, sort_keys=True).encode()).hexdigest()[:20]


def _describe(value: Any) -> Any:
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}:{value.__qualname__}"
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def _number(text: str) -> float:
    """So that 1.0 and 1 are one setting."""
    value = float(text)
    return int(value) if value.is_integer() else value
