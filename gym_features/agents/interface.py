"""What an agent sees of its environment, and what it can do there."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gymnasium import spaces

from gym_features.checks import one_of
from gym_features.coders import Coder, LinearCoder, OneHotCoder, TableCoder, coder_from_settings
from gym_features.coders.layout import Layout, describe_space, space_from_description
from gym_features.wrappers.actions import DiscreteActions
from gym_features.wrappers.coding import CODINGS
from gym_features.wrappers.stack import (
    action_space_of,
    apply_coder,
    check_same_coding,
    find_coder,
    is_vector,
    layers,
    observation_space_of,
    preprocessing_of,
)


@dataclass(frozen=True)
class Interface:
    coder: Coder  # from raw observations to features
    action_space: Any
    action_levels: Any = None  # of a `DiscreteActions` wrapper, if there is one
    preprocessing: Sequence[str] = ()  # the wrappers that made the coder's input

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
        # A vector's members may be out of sight, and who codes an environment says it is ready.
        unsure = is_vector(env) or self.coder.kind not in CODINGS or find_coder(env)
        if self.preprocessing and not (unsure or preprocessing_of(env)):
            raise ValueError(
                f"The agent learnt from the output of {' and '.join(self.preprocessing)}, which this "
                "environment lacks, so its observations would mean something else. Wrap it as in "
                "training; a wrapper that normalizes also needs its statistics from then."
            )
        if self.action_levels is not None and not isinstance(action_space_of(env), spaces.Discrete):
            env = DiscreteActions(env, self.action_levels)
        return apply_coder(self.coder, env)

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
            "action_levels": self.action_levels,
            "preprocessing": list(self.preprocessing),
        }

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> "Interface":
        coder = coder_from_settings(settings["coder"])
        actions = space_from_description(settings["action_space"])
        preprocessing = list(map(str, settings.get("preprocessing", ())))
        return cls(coder, actions, settings["action_levels"], preprocessing)


def interface_of(env: Any, features: str) -> Interface:
    """A coding wrapper gives features, any other finite space a table, and a raw Box an error."""
    if not hasattr(env, "observation_space"):
        raise TypeError(f"An agent needs an environment, such as gym.make(id), not {env!r}.")
    space = observation_space_of(env)
    levels = action_levels_of(env)
    if one_of("features", features, ("auto", "linear")) == "linear":
        return Interface(_linear_coder(env), action_space_of(env), levels)
    coder = find_coder(env)
    if coder is None and not Layout(space).listed.all():
        raise ValueError(
            f"The observations, {space}, are not features or a finite set of states. Code them:\n"
            "    env = gf.TileCoding(env)\n"
            'or pass features="linear" if they are your own feature vectors.'
        )
    return Interface(
        coder or TableCoder(space), action_space_of(env), levels, preprocessing_of(env)
    )


def action_levels_of(env: Any) -> Any:
    """The `levels` of the environment's `DiscreteActions` wrapper, or None if it has none."""
    return next((each.levels for each in layers(env) if isinstance(each, DiscreteActions)), None)


def _linear_coder(env: Any) -> Coder:
    space = observation_space_of(env)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        raise ValueError(
            f'features="linear" needs feature vectors, but the observations, {space}, are indices. '
            "Leave features= out."
        )
    return LinearCoder(space)
