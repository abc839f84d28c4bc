"""What other libraries' models expect of their caller, besides SB3's `predict`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gym_features.wrappers.stack import is_vector, layers, member_copy, own_attribute
from gym_features.wrappers.wrapping import Wrapping, wrapping_of


def normalizer_for(model: Any, env: Any) -> Callable[[Any], Any] | None:
    """That of the `VecNormalize` which an SB3 model learnt under, unless `env` has its own."""
    if wrapping_of(model) or not hasattr(model, "get_vec_normalize_env"):
        return None
    trained_in = model.get_vec_normalize_env()
    if trained_in is None or not trained_in.norm_obs:
        return None
    if "VecNormalize" in (here := _altering(env)):
        return None
    if extra := here and here - _altering(trained_in):
        raise ValueError(
            f"The model learnt under VecNormalize, which {' and '.join(sorted(extra))} may or may "
            "not stand in for. Give a function in its place, such as "
            "lambda obs: model.predict(model.env.normalize_obs(obs), deterministic=True)[0]."
        )
    return trained_in.normalize_obs


def mask_method_for(model: Any, env: Any) -> Callable[[], Any] | None:
    """The environment's `action_masks()`, from which sb3-contrib's models learn, if it has one."""
    return None if wrapping_of(model) else _mask_method(env)


def _mask_method(env: Any) -> Callable[[], Any] | None:
    for layer in layers(env):
        if callable(method := own_attribute(layer, "action_masks")):
            return method
        single = own_attribute(layer, "single") if is_vector(layer) else None
        members = [single] if single else own_attribute(layer, "envs")
        if members or own_attribute(layer, "env_fns"):
            # Asking a worker for what it lacks would shut it down.
            has_one = _mask_method(members[0] if members else member_copy(layer))
            call = layer.call if hasattr(layer, "call") else layer.env_method  # SB3's name for it
            return partial(call, "action_masks") if has_one else None
    return None


def _altering(env: Any) -> set[str]:
    return set(Wrapping.of(env).preprocessing or ())
