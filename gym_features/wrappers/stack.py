"""Finding the coder in a stack of wrappers, and putting the same coder on another environment."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Dict

from gym_features.coders import Coder
from gym_features.coders.spaces import describe_space
from gym_features.wrappers.coding import CODINGS, Coding, chosen_space

# These change observations in `step`, so no base class gives them away.
_ALTERING = {
    *("VecNormalize", "VecFrameStack", "NormalizeObservation", "FrameStackObservation"),
    *("DelayObservation", "MaxAndSkipObservation"),
}
_ALTERING_BASES = {"ObservationWrapper", "VectorObservationWrapper"}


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
    # Sync vectors share their members' `metadata`, so the attribute comes first.
    default = (
        "SameStep" if isinstance(env, gym.Env) else "NextStep"
    )  # before Gymnasium 1.0, and since
    mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode", default))
    return getattr(mode, "value", mode)


def layers(env: Any) -> Iterator[Any]:
    """`env`, and then each environment beneath it, down into a vector's first member."""
    while env is not None:
        yield env
        if members := own_attribute(env, "envs"):
            env = members[0]
        elif getattr(env, "unwrapped", env) is not env:
            inner = own_attribute(env, "env")
            env = own_attribute(env, "venv") if inner is None else inner
        else:
            env = None


def method_of(env: Any, name: str) -> Callable[[], Any] | None:
    """A method of `env` or of a layer beneath it, or None. A vector's members answer together."""
    for layer in layers(env):
        if callable(method := own_attribute(layer, name)):
            return method
        if call := _member_caller(layer):
            return partial(call, name) if _members_have(layer, name) else None
    return None


def _member_caller(layer: Any) -> Any:
    """The method with which a vector calls its members: Gymnasium's, or Stable-Baselines3's."""
    if not is_vector(layer) or layer.unwrapped is not layer:
        return None
    return getattr(layer, "call", None) or getattr(layer, "env_method", None)


def _members_have(vector: Any, name: str) -> bool:
    members = own_attribute(vector, "envs") or [own_attribute(vector, "single")]
    if members[0] is not None:
        return any(own_attribute(layer, name) is not None for layer in layers(members[0]))
    if not (own_attribute(vector, "processes") and hasattr(gym.Env, "has_wrapper_attr")):
        return False
    # Asking a worker for what it lacks would shut it down.
    return _member_caller(vector)("has_wrapper_attr", name)[0]


def member_copy(vector: Any) -> Any:
    """A closed copy, to look at, of the first member of a vector whose members live elsewhere."""
    with closing(vector.env_fns[0]()) as member:
        return member


def own_attribute(layer: Any, name: str) -> Any:
    """An attribute that is not forwarded from a layer beneath, or None.

    `vars(layer)` would do, but it makes Python slower at every later look-up on that object.
    """
    try:
        return object.__getattribute__(layer, name)
    except AttributeError:
        return None


def find_coder(env: Any) -> Coder | None:
    """The coder whose output `env` emits, or None if its observations are not coded.

    Raises:
        ValueError: A wrapper changes the coded observations, or a vector's members differ.
    """
    altering = None
    for layer in layers(env):
        coder = _own_coder(layer)
        if coder is None:
            altering = layer if alters_observations(layer) else altering
        elif altering is None and coder.output_space == observation_space_of(env):
            return coder
        else:
            raise _altered_error(altering or _reshaping_layer(env, coder))
    return None


def _reshaping_layer(env: Any, coder: Coder) -> Any:
    """The innermost layer above the coding that emits another space."""
    above = itertools.takewhile(lambda layer: _own_coder(layer) is None, layers(env))
    others = [layer for layer in above if observation_space_of(layer) != coder.output_space]
    return others[-1] if others else env


def _altered_error(wrapper: Any) -> ValueError:
    cure = "Move it inside the coding wrapper: gf.TileCoding(Wrapper(env))."
    if own_attribute(wrapper, "venv") is not None:
        cure = "Take it off, or put Gymnasium's own wrapper inside each member's coding."
    return ValueError(
        f"{type(wrapper).__name__} changes the coded observations, so they are no longer "
        f"features. {cure}"
    )


def apply_coder(coder: Coder | None, env: Any) -> Any:
    """`env`, single or vector, coded as by `coder`. One that is so coded already is returned."""
    if coder is None or coder.kind not in CODINGS:
        return env
    present = find_coder(env)
    # A coding may sit on another: then the one that is present is only its input.
    if present is not None and (present == coder or present.output_space != coder.input_space):
        check_same_coding(coder, present)
        return env
    space, arguments = observation_space_of(env), coder.arguments
    own = coder.input_space
    if isinstance(own, Dict) and isinstance(space, Dict) and set(own) < set(space):
        space, arguments = chosen_space(space, list(own)), {**arguments, "keys": list(own)}
    if _outline(describe_space(space)) != _outline(describe_space(own)):
        raise ValueError(
            f"The coder was made for {coder.input_space}, but this environment observes "
            f"{observation_space_of(env)}. Give an environment like the one it was trained on."
        )
    if is_vector(env):
        from gym_features.wrappers import vector

        return vector.CODINGS[coder.kind](env, **arguments)
    return CODINGS[coder.kind](env, **arguments)


def check_same_coding(expected: Coder | None, found: Coder | None) -> None:
    """Raise ValueError unless the two coders give the same features."""
    if expected is None or found is None or expected.kind != found.kind:
        cause = f"it has {found or 'no coding'}, and the agent has {expected or 'no coding'}"
        if expected is found:
            return
    else:
        ours, theirs = expected.settings(), found.settings()
        # The bounds in use are among the settings, so those that the space declares do not matter.
        for settings in (ours, theirs) if "low" in ours else ():
            settings["space"] = _outline(settings["space"])
        differing = [name for name in ours if ours[name] != theirs.get(name)]
        if not differing:
            return
        cause = f"it differs in {', '.join(differing)}"
    raise ValueError(
        f"The environment is coded differently from the agent: {cause}. "
        "Use agent.wrap(env) on the raw environment to get the agent's own coding."
    )


def _outline(description: Any) -> Any:
    """A space's description with only the shape left of each Box."""
    if isinstance(description, list):
        return [_outline(part) for part in description]
    if not isinstance(description, dict):
        return description
    if description["type"] == "Box":
        return np.shape(description["low"])
    return {key: _outline(value) for key, value in description.items()}


def _is_gym_vector(env: Any) -> bool:
    return isinstance(env, gym.vector.VectorEnv)


def _own_coder(layer: Any) -> Coder | None:
    if isinstance(coder := own_attribute(layer, "coder"), Coder):
        return coder
    if envs := own_attribute(layer, "envs"):
        members = [find_coder(member) for member in envs]
    elif own_attribute(layer, "env_fns"):
        return find_coder(member_copy(layer))
    elif own_attribute(layer, "remotes") and any(layer.env_is_wrapped(Coding)):  # SubprocVecEnv
        members = layer.get_attr("coder")
    else:
        return None
    for member in members[1:]:
        check_same_coding(members[0], member)
    return members[0]


def alters_observations(layer: Any) -> bool:
    names = {kind.__name__ for kind in type(layer).__mro__}
    if "VecNormalize" in names and not layer.norm_obs:
        return False
    return bool(names & (_ALTERING | _ALTERING_BASES)) and not isinstance(layer, Coding)
