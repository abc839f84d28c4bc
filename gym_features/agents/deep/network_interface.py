"""All that a neural agent must know of an environment, which its saved file also holds."""

from dataclasses import dataclass
from typing import Any, Self

from gymnasium.spaces import Discrete

from gym_features.agents.playing.rollouts import checked_env
from gym_features.coders import coder_from_settings
from gym_features.coders.rows import RowFormat
from gym_features.coders.spaces import describe_space, numeric_parts, space_from_description
from gym_features.wrappers.stack import (
    action_space_of,
    check_same_coding,
    find_coder,
    observation_space_of,
)
from gym_features.wrappers.wrapping import Wrapping


@dataclass(frozen=True)
class NetworkInterface:
    """Unlike a TD agent's `Interface`, it may have no coder: a network reads raw observations."""

    observation_space: Any
    action_space: Any
    coder: Any
    wrapping: Wrapping

    @classmethod
    def of(cls, env: Any) -> Self:
        observations = numeric_parts(observation_space_of(checked_env(env)))
        return cls(observations, action_space_of(env), find_coder(env), Wrapping.of(env))

    def wrap(self, env: Any) -> Any:
        env = self.wrapping.apply(env, self.coder)
        ours, theirs = self.action_space, action_space_of(env)
        if isinstance(ours, Discrete) and ours != theirs:
            raise ValueError(
                f"The agent acts in {ours}, but the environment takes {theirs}. Give one like the "
                "environment it was trained on."
            )
        return env

    def check(self, env: Any) -> None:
        """Raise ValueError unless `env` has this interface. Observations' bounds may differ."""
        found = self.of(env)
        check_same_coding(self.coder, found.coder)
        ours, theirs = (RowFormat(each.observation_space, "observation") for each in (self, found))
        same_choices = (
            ours.width == theirs.width and (ours.high == theirs.high)[ours.categorical].all()
        )
        if found.action_space != self.action_space or not same_choices:
            raise ValueError(
                f"The agent observes {self.observation_space} and acts in {self.action_space}, but "
                f"the environment has {found.observation_space} and {found.action_space}. Give one "
                "like the environment it was trained on."
            )

    def settings(self) -> dict[str, Any]:
        return {
            "observation_space": describe_space(self.observation_space),
            "action_space": describe_space(self.action_space),
            "coder": self.coder and self.coder.settings(),
            **self.wrapping.settings(),
        }

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        return cls(
            space_from_description(settings["observation_space"]),
            space_from_description(settings["action_space"]),
            settings["coder"] and coder_from_settings(settings["coder"]),
            Wrapping.from_settings(settings),
        )
