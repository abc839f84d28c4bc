"""Coders as observation wrappers for one environment."""

import warnings
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from gym_features.checks import one_of, plain
from gym_features.coders import (
    AggregationCoder,
    CoarseCoder,
    Coder,
    FourierCoder,
    OneHotCoder,
    RadialCoder,
    TileCoder,
)


class UnboundedWarning(UserWarning):
    """A dimension has no bounds, so the coder squashes it."""


def chosen_space(space: gym.Space, keys: Any) -> gym.Space:
    """The parts of a Dict space that `keys` names, in the space's order; all of it for None."""
    if keys is None:
        return space
    if not isinstance(space, gym.spaces.Dict) or isinstance(keys, str):
        raise ValueError(f"keys= lists parts of a Dict space, but got {keys!r} for {space}.")
    wanted = [one_of("key", key, space.spaces) for key in keys]
    return gym.spaces.Dict([(key, part) for key, part in space.items() if key in wanted])


def check_single(wrapper: str, env: Any) -> None:
    if not isinstance(env, gym.Env):
        raise TypeError(
            f"gf.{wrapper} wraps one environment, such as gym.make(id), not {env!r}. For "
            f"Gymnasium's vector environments use gf.vector.{wrapper}, and for Stable-Baselines3's "
            f"make_vec_env(id, wrapper_class=gf.{wrapper})."
        )


def make_coder(coder_class: Any, space: gym.Space, settings: dict[str, Any]) -> Coder:
    """A wrapper's coder, with one warning if it has to squash."""
    settings = dict(settings)
    coder = coder_class(space=chosen_space(space, settings.pop("keys", None)), **settings)
    ranges = getattr(coder, "ranges", None)
    if ranges is not None and ranges.open_ended.any() and "edges" not in settings:
        *others, last = np.flatnonzero(ranges.open_ended).tolist()
        named = f"s {', '.join(map(str, others))} and {last} are" if others else f" {last} is"
        low, high = (
            [guess if np.isinf(bound) else None for bound in ranges.given[side]]
            for side, guess in (("low", -3), ("high", 3))
        )
        warnings.warn(
            f"Dimension{named} unbounded, and will be squashed smoothly, which suits values of "
            f"about 1 in size. Give the real range for a better coding, such as low={low}, "
            f"high={high}, or measure it with gf.estimate_bounds(env).",
            UnboundedWarning,
            stacklevel=3,
        )
    return coder


class Coding(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Replaces each observation by its code.

    Every coding also takes `keys`, the parts of a Dict observation to code.

    Attributes:
        coder: The coder, which also works alone.
        raw_observation: The latest observation as it was before coding.
    """

    coder_class: ClassVar[type[Coder]]

    def __init__(self, env: gym.Env, **settings: Any) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, **plain(settings))
        check_single(type(self).__name__, env)
        gym.ObservationWrapper.__init__(self, env)
        self.coder = make_coder(self.coder_class, env.observation_space, settings)
        self.observation_space = self.coder.output_space
        self.raw_observation: Any = None

    def observation(self, observation: Any) -> Any:
        self.raw_observation = observation
        return self.coder.encode(observation, False)


class TileCoding(Coding):
    """Tile coding: emits one index for each tiling, or the binary vector with `dense=True`.

    Takes the arguments of `gf.coders.TileCoder`: `tilings`, `tiles`, `low`, `high`, `periodic`,
    `groups`, `offsets`, `hash_size` and `dense`.

    Example:
        >>> TileCoding(gym.make("MountainCar-v0"), tilings=4, tiles=8).observation_space
        MultiDiscrete([81 81 81 81])
    """

    coder_class = TileCoder


class CoarseCoding(Coding):
    """Coarse coding: emits which of many overlapping fields hold the observation.

    Takes the arguments of `gf.coders.CoarseCoder`: `fields`, `radius`, `shape`, `centers`, `low`,
    `high` and `seed`.

    Example:
        >>> CoarseCoding(gym.make("MountainCar-v0"), fields=100, radius=0.2).observation_space
        MultiBinary(100)
    """

    coder_class = CoarseCoder


class StateAggregation(Coding):
    """State aggregation: emits the number of the grid cell that holds the observation.

    Takes the arguments of `gf.coders.AggregationCoder`: `bins`, `edges`, `low` and `high`.

    Example:
        >>> StateAggregation(gym.make("MountainCar-v0"), bins=[10, 5]).observation_space
        Discrete(50)
    """

    coder_class = AggregationCoder


class OneHot(Coding):
    """Emits a one-hot vector for each dimension of a finite space, end to end.

    Example:
        >>> OneHot(gym.make("Blackjack-v1")).observation_space
        MultiBinary(45)
    """

    coder_class = OneHotCoder


class RadialBasis(Coding):
    """Emits the heights of Gaussian bumps at the observation.

    Takes the arguments of `gf.coders.RadialCoder`: `centers`, `width`, `normalize`, `low`, `high`.

    Example:
        >>> RadialBasis(gym.make("MountainCar-v0"), centers=5).observation_space
        Box(0.0, 1.0, (25,), float32)
    """

    coder_class = RadialCoder


class FourierBasis(Coding):
    """Emits cosines of the observation.

    Takes the arguments of `gf.coders.FourierCoder`: `order`, `coupling`, `low` and `high`.

    Example:
        >>> FourierBasis(gym.make("MountainCar-v0"), order=3).observation_space
        Box(-1.0, 1.0, (16,), float32)
    """

    coder_class = FourierCoder


CODINGS: dict[str, type[Coding]] = {
    coding.coder_class.kind: coding for coding in Coding.__subclasses__()
}
