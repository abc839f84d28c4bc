"""What lay between an agent and its environment besides the coding, and putting that back."""

from contextlib import closing
from typing import Any, NamedTuple, Self

import gymnasium as gym

from gym_features.coders import Coder
from gym_features.coders.layout import describe_space, space_from_description
from gym_features.wrappers.actions import DiscreteActions
from gym_features.wrappers.normalization import NORMALIZER, Normalization
from gym_features.wrappers.stack import (
    action_space_of,
    alters_observations,
    apply_coder,
    find_coder,
    is_vector,
    layers,
    own_attribute,
)

# These keep the values, so either their lack shows in the space's shape or it does no harm.
_REARRANGING = {"FlattenObservation", "ReshapeObservation", "FilterObservation", "DtypeObservation"}


class Wrapping(NamedTuple):
    """Every agent keeps one, and saves it. A part that a file does not hold is None."""

    action_levels: Any  # of a `DiscreteActions` wrapper
    raw_actions: Any  # the space beneath that wrapper
    preprocessing: list[str] | None  # the wrappers that change an observation's values
    normalization: Normalization | None

    @classmethod
    def of(cls, env: Any) -> Self:
        stack = list(layers(env))
        if stack and (makers := own_attribute(stack[-1], "env_fns")):
            with closing(makers[0]()) as member:  # the members live elsewhere, so look at a copy
                stack += layers(member)
        menu = next((each for each in stack if _is_menu(each)), None)
        levels, actions = (menu.levels, action_space_of(menu.env)) if menu else (None, None)
        names = [type(layer).__name__ for layer in stack if alters_observations(layer)]
        names = [name for name in names if name not in _REARRANGING]
        return cls(levels, actions, names, Normalization.of(env))

    def apply(self, env: Any, coder: Coder | None) -> Any:
        """`env`, single or vector, with what it lacks of this wrapping and of `coder`'s coding."""
        found = self.of(env)
        is_raw = not (found.preprocessing or is_vector(env) or find_coder(env))
        if self.normalization and self.preprocessing == [NORMALIZER] and is_raw:
            env = gym.wrappers.NormalizeObservation(env)
        self.adopt(env)
        if self.action_levels is not None and found.action_levels is None:
            env = self._with_menu(env)
        return apply_coder(coder, env)

    def adopt(self, env: Any) -> Self:
        """The wrapping of `env`, which must give observations of the same meaning as this one.

        A new `NormalizeObservation` there gets the statistics that the agent learnt with.
        """
        found = self.of(env)
        ours, theirs = self.preprocessing, found.preprocessing or []
        if ours is None or own_attribute(env.unwrapped, "remotes"):  # SB3's hidden members
            return found
        # Who codes an environment by hand may have built the preprocessing into it.
        if ours and not theirs and (self.normalization or not find_coder(env)):
            raise ValueError(
                f"The agent learnt from the output of {' and '.join(ours)}, which this environment "
                "lacks, so its observations would mean something else. Wrap it as in training."
            )
        if NORMALIZER in theirs and not any("Normalize" in name for name in ours):
            raise ValueError(
                f"The agent learnt without {NORMALIZER}, so this environment's observations would "
                "mean something else to it. Take that wrapper off."
            )
        if self.normalization:
            self.normalization.fill_in(env)
        return found

    def settings(self) -> dict[str, Any]:
        return {
            "action_levels": self.action_levels,
            "raw_actions": None if self.raw_actions is None else describe_space(self.raw_actions),
            "preprocessing": self.preprocessing,
            "normalization": self.normalization and self.normalization.settings(),
        }

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        levels, actions, names, statistics = map(settings.get, cls._fields)
        return cls(
            levels,
            actions and space_from_description(actions),
            names and list(map(str, names)),
            statistics and Normalization.from_settings(statistics),
        )

    def _with_menu(self, env: Any) -> Any:
        space = action_space_of(env)
        if isinstance(space, gym.spaces.Discrete) and space != self.raw_actions:
            return env  # it has a menu of its own making
        if is_vector(env):
            from gym_features.wrappers import vector

            return vector.DiscreteActions(env, self.action_levels)
        return DiscreteActions(env, self.action_levels)


def _is_menu(layer: Any) -> bool:
    """By name, which the vector wrapper shares. Users have wrappers of that name too."""
    names = (
        kind.__name__ for kind in type(layer).__mro__ if kind.__module__.startswith(__package__)
    )
    return DiscreteActions.__name__ in names
