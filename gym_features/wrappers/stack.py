"""Looking into a stack of wrappers, around one environment or any kind of vector."""

import re
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import gymnasium as gym

from gym_features.coders import Coder
from gym_features.wrappers.coding import Coding
from gym_features.wrappers.effects import ASPECTS, UNSURE, effects_of

_copies: weakref.WeakKeyDictionary = weakref.WeakKeyDictionary()


def is_vector(env: Any) -> bool:
    """Whether `env` is a vector environment, Gymnasium's or Stable-Baselines3's."""
    # Before Gymnasium 1.0, a vector environment is an Env too.
    return _is_gym_vector(env) or (not isinstance(env, gym.Env) and hasattr(env, "num_envs"))


def observation_space_of(env: Any) -> gym.Space:
    """The space of one member's observations."""
    return env.single_observation_space if _is_gym_vector(env) else env.observation_space


def action_space_of(env: Any) -> gym.Space:
    """The space of one member's actions."""
    return env.single_action_space if _is_gym_vector(env) else env.action_space


def autoreset_mode_of(env: Any) -> str:
    """How a Gymnasium vector starts new episodes: "NextStep", "SameStep" or "Disabled"."""
    default = "SameStep" if isinstance(env, gym.Env) else "NextStep"  # before 1.0, and since
    # Sync vectors share their members' `metadata`, so the attribute comes first.
    mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode", default))
    return getattr(mode, "value", mode)


def layers(env: Any) -> Iterator[Any]:
    """`env`, and then each environment beneath it, down into a vector's first member."""
    while env is not None:
        yield env
        if isinstance(env, gym.Wrapper):  # the usual case, which needs no search
            env = env.env
        elif members := own_attribute(env, "envs"):
            env = members[0]
        elif getattr(env, "unwrapped", env) is not env:
            inner = own_attribute(env, "env")
            env = own_attribute(env, "venv") if inner is None else inner
        else:
            env = None


def wrappers_in(env: Any) -> list[Any]:
    """The wrappers among the `layers`, and those of a first member in another process.

    The latter come as closed copies, or from Stable-Baselines3 as their classes.
    """
    stack = list(layers(env))
    wrappers = [layer for layer in stack if getattr(layer, "unwrapped", layer) is not layer]
    if not (stack and own_attribute(vector := stack[-1], "processes")):
        return wrappers
    if _is_gym_vector(vector):
        return wrappers + _copied_wrappers(vector)
    if vector.closed:
        return wrappers
    if hides_wrappers(vector):
        return wrappers + [Coding] * vector.env_is_wrapped(Coding, 0)[0]
    return wrappers + _printed_wrappers(vector.env_method("__str__", indices=0)[0])


def hides_wrappers(env: Any) -> bool:
    """Whether this is a `SubprocVecEnv` that is closed, or not yet reset and so unfit to print."""
    core = env.unwrapped
    return bool(own_attribute(core, "remotes")) and (core.closed or type(core.reset_infos) is list)


def wrapper_name(wrapper: Any) -> str:
    """What to call a wrapper or a class of them. A vector form goes by its single form's name."""
    if isinstance(single := own_attribute(wrapper, "wrapper"), gym.Wrapper):
        wrapper = single
    return (wrapper if isinstance(wrapper, type) else type(wrapper)).__name__


def first_altering(env: Any, *aspects: str) -> str | None:
    """The name of the outermost wrapper that may change any of `aspects`, or anything at all."""
    altering = (each for each in wrappers_in(env) if effects_of(each) & set(aspects or ASPECTS))
    return next(map(wrapper_name, altering), None)


def own_attribute(layer: Any, name: str) -> Any:
    """An attribute that is not forwarded from a layer beneath, or None.

    `vars(layer)` would do, but it makes Python slower at every later look-up on that object.
    """
    try:
        return object.__getattribute__(layer, name)
    except AttributeError:
        return None


def wrapper_attribute(env: Any, wrapper: Any, name: str) -> Any:
    """An attribute of one of the `wrappers_in(env)`."""
    return env.unwrapped.get_attr(name)[0] if isinstance(wrapper, type) else getattr(wrapper, name)


def method_of(env: Any, name: str) -> Callable[[], Any] | None:
    """A method of `env` or of a layer beneath it, or None. A vector's members answer together."""
    for layer in layers(env):
        if callable(method := own_attribute(layer, name)):
            return method
        if call := member_caller(layer):
            return partial(call, name) if _members_have(layer, name) else None
    return None


def member_caller(layer: Any) -> Any:
    """The method with which a bare vector calls its members: Gymnasium's, or SB3's."""
    if not is_vector(layer) or layer.unwrapped is not layer:
        return None
    return getattr(layer, "call", None) or getattr(layer, "env_method", None)


def find_coder(env: Any) -> Coder | None:
    """The coder whose output `env` emits, or None if its observations are not coded.

    Raises:
        ValueError: A wrapper changes the coded observations, or a vector's members differ.
    """
    stack = wrappers_in(env)
    coding = next(filter(is_coding, stack), None)
    if coding is None:
        return None
    coder = wrapper_attribute(env, coding, "coder")
    in_members = is_vector(env) and not is_vector(coding) and env.unwrapped not in _copies
    if in_members and any(other != coder for other in env.unwrapped.get_attr("coder")):
        raise ValueError("The vector's members are coded differently. Give them one coding.")
    is_reshaped = observation_space_of(env) != coder.output_space
    for wrapper in reversed(stack[: stack.index(coding)]):
        space = None if isinstance(wrapper, type) else observation_space_of(wrapper)
        effects = effects_of(wrapper)
        if ("observations" in effects and effects != UNSURE) or (
            is_reshaped and space != coder.output_space
        ):
            cure = "Move it inside the coding wrapper: gf.TileCoding(Wrapper(env))."
            if own_attribute(wrapper, "venv") is not None:
                cure = "Take it off, or put Gymnasium's own wrapper inside each member's coding."
            raise ValueError(
                f"{wrapper_name(wrapper)} changes the coded observations, so they are no longer "
                f"features. {cure}"
            )
    return coder


def is_coding(wrapper: Any) -> bool:
    if isinstance(wrapper, type):
        return issubclass(wrapper, Coding)
    return isinstance(own_attribute(wrapper, "coder"), Coder)


def _is_gym_vector(env: Any) -> bool:
    return isinstance(env, gym.vector.VectorEnv)


def _members_have(vector: Any, name: str) -> bool:
    members = own_attribute(vector, "envs") or [own_attribute(vector, "single")]
    if members[0] is not None:
        return any(own_attribute(layer, name) is not None for layer in layers(members[0]))
    if not (own_attribute(vector, "processes") and hasattr(gym.Env, "has_wrapper_attr")):
        return False
    # Asking a worker for what it lacks would shut it down.
    return member_caller(vector)("has_wrapper_attr", name)[0]


def _copied_wrappers(vector: Any) -> list[Any]:
    if vector not in _copies:
        with closing(vector.env_fns[0]()) as member:
            _copies[vector] = wrappers_in(member)
    return _copies[vector]


def _printed_wrappers(text: str) -> list[type]:
    """The classes in "<Outer<Inner<Env instance>>>". Of one that is not found, nothing is known."""
    kinds: list[type] = [gym.Wrapper]
    for kind in kinds:
        kinds += kind.__subclasses__()
    names = sorted({kind.__name__ for kind in kinds}, key=len, reverse=True)
    found = []
    text = re.sub(r"<\w+( instance|<[^<> ]+>)>+$", "<", text)
    # An environment may print in a way of its own, which then follows the last name with no gap.
    while match := re.match(rf"<(\w+(?=<)|{'|'.join(map(re.escape, names))}|\w+)", text):
        same = {kind for kind in kinds if kind.__name__ == match[1]}
        found.append(same.pop() if len(same) == 1 else type(match[1], (), {}))
        text = text[match.end() :]
    return found
