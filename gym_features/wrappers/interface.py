"""What an agent sees of its environment, and what it can do there."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gymnasium import spaces

from gym_features.checks import one_of
from gym_features.coders import Coder, LinearCoder, OneHotCoder, TableCoder, coder_from_settings
from gym_features.coders.layout import Layout
from gym_features.coders.spaces import describe_space, space_from_description
from gym_features.wrappers.coding import CODINGS
from gym_features.wrappers.stack import (
    action_space_of,
    check_same_coding,
    find_coder,
    observation_space_of,
)
from gym_features.wrappers.wrapping import Wrapping


@dataclass(frozen=True)
class Interface:
    coder: Coder  # from raw observations to features
    action_space: Any
    wrapping: Wrapping

    @cached_property
    def reader(self) -> Coder:
        """From what the wrapped environment emits to the same features."""
        emitted = self.coder.output_space
        if self.coder.kind not in CODINGS:
            return self.coder
        if isinstance(emitted, spaces.Discrete):
            return TableCoder(emitted)
        return (OneHotCoder if isinstance(emitted, spaces.MultiDiscrete) else LinearCoder)(emitted)

    @property
    def is_table(self) -> bool:
        return self.coder.evenly_active and self.coder.max_active == 1

    def wrap(self, env: Any) -> Any:
        return self.wrapping.apply(env, self.coder)

    def check(self, env: Any) -> None:
        """Raise ValueError unless `env` has this interface."""
        found = (
            LinearCoder(observation_space_of(env))
            if self.coder.kind == "linear"
            else find_coder(env)
        )
        if found is None and self.coder.kind == "table":
            found = TableCoder(observation_space_of(env))
        check_same_coding(self.coder, found)
        if describe_space(action_space_of(env)) != describe_space(self.action_space):
            raise ValueError(
                f"The agent acts in {self.action_space}, but the environment takes "
                f"{action_space_of(env)}. Give an environment like the one it was trained on."
            )

    def settings(self) -> dict[str, Any]:
        return {
            "coder": self.coder.settings(),
            "action_space": describe_space(self.action_space),
            **self.wrapping.settings(),
        }

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> "Interface":
        return cls(
            coder_from_settings(settings["coder"]),
            space_from_description(settings["action_space"]),
            Wrapping.from_settings(settings),
        )


def interface_of(env: Any, features: str) -> Interface:
    """A coding wrapper gives features, any other finite space a table, and a raw Box an error."""
    if not hasattr(env, "observation_space"):
        raise TypeError(f"An agent needs an environment, such as gym.make(id), not {env!r}.")
    space = observation_space_of(env)
    if one_of("features", features, ("auto", "linear")) == "linear":
        return Interface(_linear_coder(env), action_space_of(env), Wrapping.of(env))
    coder = find_coder(env)
    if coder is None and not Layout(space).listed.all():
        raise ValueError(
            f"The observations, {space}, are not features or a finite set of states. Code them:\n"
            "    env = gf.TileCoding(env)\n"
            'or pass features="linear" if they are your own feature vectors.'
        )
    return Interface(coder or TableCoder(space), action_space_of(env), Wrapping.of(env))


def _linear_coder(env: Any) -> Coder:
    space = observation_space_of(env)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        raise ValueError(
            f'features="linear" needs feature vectors, but the observations, {space}, are indices. '
            "Leave features= out."
        )
    return LinearCoder(space)
