"""What the user has asked `train` for, checked."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from gym_features.checks import flag, whole_number
from gym_features.storage import PathLike


@dataclass
class Request:
    """Arguments of `train`. None stands for one that was not given."""

    env: str | gym.Env | None
    agent: str | type | None
    coder: str | type | None
    steps: Any  # a whole number once it is checked, or None
    episodes: int | None
    seed: int | None
    tuned: bool
    env_arguments: dict[str, Any]
    settings: dict[str, Any]
    resume: PathLike | None

    def __post_init__(self) -> None:
        if not isinstance(self.env, str | gym.Env | None):
            raise TypeError(f"train takes an id or one environment, not {self.env!r}.")
        if self.env_arguments and isinstance(self.env, gym.Env):
            raise ValueError("env_arguments go with an id. Give them to gym.make instead.")
        if None not in (self.steps, self.episodes):
            raise ValueError("Give the budget in steps or in episodes, but not in both.")
        for name, *limits in ("steps", 1, 2**62), ("episodes", 1, 2**62), ("seed", 0):
            if (value := getattr(self, name)) is not None:
                setattr(self, name, whole_number(name, value, *limits))
        self.tuned = flag("tuned", self.tuned)
