"""Coders as observation wrappers for one environment."""

import inspect
import pkgutil
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Concatenate, ParamSpec

import gymnasium as gym
import numpy as np

from gym_features import coders
from gym_features.checks import one_of, plain
from gym_features.coders import Coder
from gym_features.coders.base import ByKind

P = ParamSpec("P")
# The wrappers, users' own included.
CODINGS = ByKind(lambda members: getattr(members.get("coder_class"), "kind", None))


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


def check_single(wrapper: Any, env: Any) -> None:
    if not isinstance(env, gym.Env):
        name = type(wrapper).__name__
        is_own = hasattr(type(wrapper), "vector")
        single, vector = (name, f"{name}.vector") if is_own else (f"gf.{name}", f"gf.vector.{name}")
        raise TypeError(
            f"{single} wraps one environment, such as gym.make(id), not {env!r}. For "
            f"Gymnasium's vector environments use {vector}, and for Stable-Baselines3's "
            f"make_vec_env(id, wrapper_class={single})."
        )


def wrapper_signature(coder_class: Any) -> inspect.Signature:
    """The environment, then the coder's arguments by name, with `keys` in the place of `space`."""
    parameter = inspect.Parameter
    own = inspect.signature(coder_class).parameters
    settings = [each for name, each in own.items() if name != "space"]
    return inspect.Signature(
        [
            parameter("env", parameter.POSITIONAL_OR_KEYWORD),
            *(each.replace(kind=parameter.KEYWORD_ONLY) for each in settings),
            parameter("keys", parameter.KEYWORD_ONLY, default=None),
        ]
    )


def constructor(
    coder_class: Callable[P, Coder], base: Any
) -> Callable[Concatenate[Any, Any, P], None]:
    """The `__init__` of a wrapper, which shows editors and `help` the arguments of its coder."""

    def __init__(self: Any, env: Any, **settings: Any) -> None:
        base.__init__(self, env, **settings)

    itself = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = wrapper_signature(coder_class).parameters.values()
    vars(__init__)["__signature__"] = inspect.Signature([itself, *parameters])
    return __init__  # type: ignore[return-value]


def make_coder(coder_class: Any, space: gym.Space, settings: dict[str, Any]) -> Coder:
    """A wrapper's coder, with one warning if it has to squash."""
    settings, (_, *known) = dict(settings), wrapper_signature(coder_class).parameters
    try:
        for name in settings:
            one_of("argument", name, known)
    except ValueError as error:
        raise TypeError(error) from None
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
            stacklevel=4,
        )
    return coder


class Coding(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Replaces each observation by its code.

    A coding takes the arguments of its `coder_class` by name.

    Args:
        env: The environment whose observations are coded.
        keys: The parts of a Dict observation to code. By default, all of them.

    Attributes:
        coder: The coder, which also works alone.
        raw_observation: The latest observation as it was before coding.
    """

    coder_class: ClassVar[type[Coder]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        CODINGS.add(cls)

    def __init__(self, env: gym.Env, **settings: Any) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, **plain(settings))
        check_single(self, env)
        gym.ObservationWrapper.__init__(self, env)
        self.coder = make_coder(self.coder_class, env.observation_space, settings)
        self.observation_space = self.coder.output_space
        self.raw_observation: Any = None

    def observation(self, observation: Any) -> Any:
        self.raw_observation = observation
        return self.coder.encode(observation, False)


class TileCoding(Coding):
    """Tile coding: emits one index for each tiling, or the binary vector with `dense=True`.

    Example:
        >>> TileCoding(gym.make("MountainCar-v0"), tilings=4, tiles=8).observation_space
        MultiDiscrete([81 81 81 81])
    """

    coder_class = coders.TileCoder
    __init__ = constructor(coders.TileCoder, Coding)


class CoarseCoding(Coding):
    """Coarse coding: emits which of many overlapping fields hold the observation.

    Example:
        >>> CoarseCoding(gym.make("MountainCar-v0"), fields=100, radius=0.2).observation_space
        MultiBinary(100)
    """

    coder_class = coders.CoarseCoder
    __init__ = constructor(coders.CoarseCoder, Coding)


class StateAggregation(Coding):
    """State aggregation: emits the number of the grid cell that holds the observation.

    Example:
        >>> StateAggregation(gym.make("MountainCar-v0"), bins=[10, 5]).observation_space
        Discrete(50)
    """

    coder_class = coders.AggregationCoder
    __init__ = constructor(coders.AggregationCoder, Coding)


class OneHot(Coding):
    """Emits a one-hot vector for each dimension of a finite space, end to end.

    Example:
        >>> OneHot(gym.make("Blackjack-v1")).observation_space
        MultiBinary(45)
    """

    coder_class = coders.OneHotCoder
    __init__ = constructor(coders.OneHotCoder, Coding)


class RadialBasis(Coding):
    """Emits the heights of Gaussian bumps at the observation.

    Example:
        >>> RadialBasis(gym.make("MountainCar-v0"), centers=5).observation_space
        Box(0.0, 1.0, (25,), float32)
    """

    coder_class = coders.RadialCoder
    __init__ = constructor(coders.RadialCoder, Coding)


class FourierBasis(Coding):
    """Emits cosines of the observation.

    Example:
        >>> FourierBasis(gym.make("MountainCar-v0"), order=3).observation_space
        Box(-1.0, 1.0, (16,), float32)
    """

    coder_class = coders.FourierCoder
    __init__ = constructor(coders.FourierCoder, Coding)


class PolynomialBasis(Coding):
    """Emits products of powers of the observation.

    Example:
        >>> PolynomialBasis(gym.make("MountainCar-v0"), order=2).observation_space.shape
        (9,)
    """

    coder_class = coders.PolynomialCoder
    __init__ = constructor(coders.PolynomialCoder, Coding)


def coding_for(coder: Any) -> type[Coding]:
    """The wrapper for a kind such as "tiles", "module:Name", or a wrapper or coder class."""
    if isinstance(coder, str) and ":" not in coder:
        return CODINGS[one_of("coder", coder, CODINGS)]
    try:
        found = pkgutil.resolve_name(coder) if isinstance(coder, str) else coder
    except (ImportError, AttributeError) as error:
        raise ValueError(f"The coder {coder!r} cannot be imported: {error}") from None
    for coding in CODINGS.classes:
        if found in (coding, vars(coding).get("coder_class", coding)):
            return coding
    raise ValueError(f"{coder!r} is not a coding. Make one with @gf.rules.coder(name).")
