"""Everything but the seed that decides a run's result, in a form that can be sent to any worker."""

import functools
import hashlib
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gym_features.experiments.catalog import load
from gym_features.experiments.comparison.grid import as_text
from gym_features.experiments.comparison.plan import Judging, schedule
from gym_features.experiments.comparison.user_code import Traced
from gym_features.experiments.recipes import Recipe


@dataclass(frozen=True)
class SavedAgent:
    """An agent's file, carried along because workers may share no disk."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name

    def load(self) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, self.name)
            path.write_bytes(self.content)
            return load(path)


@dataclass(frozen=True)
class Setup:
    kind: str  # as `contenders.find_contender` gives it
    described: dict[str, Any]  # a recipe's fields, with all that is not plain data `Traced`
    spec: Traced  # the environment's whole registration
    files: list[str]  # the digests of those that the environment's arguments name
    judging: Judging
    training_episodes: int | None
    step_limit: int
    folder: str  # where the user's modules may be
    restarts: bool  # whether learning gets a time limit that the task lacks

    def recipe(self) -> Recipe:
        return Recipe(**mapped(self.described, _opened))

    def agent_settings(self) -> dict[str, Any]:
        """A run's own, which it may change."""
        return mapped(self.described["agent_settings"], _opened)

    @functools.cached_property
    def schedule(self) -> list[int]:
        return schedule(self.training_episodes or self.step_limit, self.judging.checkpoints)

    @functools.cached_property
    def traced(self) -> list[Traced]:
        found = [self.spec]
        mapped(self.described, found.append)
        return found

    @functools.cached_property
    def is_stock(self) -> bool:
        return all(each.is_stock for each in self.traced)

    @property
    def family(self) -> tuple[str, str]:
        """Setups that share this take about as long."""
        return self.spec.digest, self.described["agent"].digest

    @functools.cached_property
    def code(self) -> dict[str, str]:
        return {name: digest for each in self.traced for name, digest in each.code.items()}

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        described = mapped(self.described, _named) | {
            "registration": self.spec.digest,
            "files": self.files,
            "judging": vars(self.judging),
            "training_episodes": self.training_episodes,
            "step_limit": self.step_limit,
            "code": self.code,
        }
        # For other contenders that follows from the task. For ours, also from what was tuned.
        described |= {"restarts": self.restarts} if self.kind == "ours" else {}
        return json.loads(json.dumps(described), parse_float=_number)

    @functools.cached_property
    def key(self) -> str:
        """Equal for two setups only if their runs can stand in for each other."""
        return hashlib.sha256(json.dumps(self.settings, sort_keys=True).encode()).hexdigest()[:20]


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of nested data, with `change` made to each part that JSON would not give back."""
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: mapped(each, change) for key, each in value.items()}
    if type(value) is list:
        return [mapped(each, change) for each in value]
    return value if value is None or type(value) in (str, int, float, bool) else change(value)


def _opened(traced: Traced) -> Any:
    return traced.value.load() if isinstance(traced.value, SavedAgent) else traced.value


def _named(traced: Traced) -> str:
    return f"{as_text(traced.value)[:80]} #{traced.digest}"


def _number(text: str) -> float:
    """So that 1.0 and 1 are one setting."""
    value = float(text)
    return int(value) if value.is_integer() else value
