"""A user's function as a coding. This is `gf.rules.coder`."""

import inspect
from collections.abc import Callable
from typing import Any

from gym_features.coders.base import CODERS
from gym_features.coders.own import OwnCoder
from gym_features.jit import is_ours, kernel
from gym_features.wrappers.coding import Coding, wrapper_signature

_KEYWORD = inspect.Parameter.KEYWORD_ONLY


class OwnCoding(Coding):
    """The base of users' codings."""

    @classmethod
    def vector(cls, envs: Any, **settings: Any) -> Any:
        """This coding around a vector environment."""
        from gym_features.wrappers import vector  # it needs a recent Gymnasium

        return vector.coded(envs, cls.coder_class, **settings)


def coder(
    name: str,
    *,
    n_features: int | Callable[..., int] | None = None,
    scaled: bool = False,
    boundscheck: bool = True,
) -> Callable[[Callable[..., Any]], type[OwnCoding]]:
    """Turn `function(x, setting=default, ...)` into a coding wrapper.

    `x` is the observation as a flat array of floats, and the function returns its feature vector.

    Args:
        name: What saved agents call the coder.
        n_features: If given, the function returns the indices of the features that are 1 instead.
            It is a number, or a function of the number of dimensions and the settings.
        scaled: Scale `x` to [0, 1], and take `low` and `high` as the other codings do.
        boundscheck: Whether an index out of range in the function raises IndexError.

    Example:
        >>> @coder("squares")
        ... def Squares(x, bias=1.0):
        ...     return bias, x[0], x[0] ** 2
        >>> import gymnasium as gym
        >>> Squares(gym.make("MountainCar-v0")).coder.features([-0.5, 0])
        array([ 1.  , -0.5 ,  0.25])
    """
    if not isinstance(name, str):
        raise TypeError('A coder needs a name: write @gf.rules.coder("my-features").')
    if name in CODERS and is_ours(CODERS[name].__module__):
        raise ValueError(f"{name!r} is the name of a built-in coder. Choose another.")

    def make(function: Any) -> type[OwnCoding]:
        title, path = function.__name__, function.__qualname__
        _, *settings = inspect.signature(function).parameters.values()
        taken = ["low", "high"] * scaled + ["space"]
        if clash := {"env", "keys", "kind", *taken} & {each.name for each in settings}:
            raise TypeError(
                f"Rename the setting {clash.pop()!r} of {title}: codings use that name."
            )
        settings += [inspect.Parameter(each, _KEYWORD, default=None) for each in taken]
        origin = {"__module__": function.__module__, "__doc__": function.__doc__}
        members = {
            **origin,
            # The wrapper takes the function's name, so pickle must find the others through it.
            "__qualname__": f"{path}.coder_class",
            "__signature__": inspect.Signature([each.replace(kind=_KEYWORD) for each in settings]),
            "kind": name,
            "function": staticmethod(kernel(function, boundscheck=boundscheck)),
            "count_features": staticmethod(n_features) if callable(n_features) else n_features,
            "scaled": scaled,
        }
        coder_class: Any = type(f"{title}Coder", (OwnCoder,), members)
        function.__qualname__ = f"{path}.coder_class.function"
        members = {"coder_class": coder_class, "__signature__": wrapper_signature(coder_class)}
        # A coder that is sent to a worker brings its wrapper along.
        coder_class.wrapper = type(title, (OwnCoding,), {**origin, "__qualname__": path, **members})
        return coder_class.wrapper

    return make
