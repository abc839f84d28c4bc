"""Environments as people write them: what is plain is taken, and the rest gets a clear error."""

import copy
import math
import re
import reprlib
import traceback
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.wrappers.masks import KEY, MaskReader
from gym_features.wrappers.stack import is_vector

Outcome = tuple[Any, float, bool, bool, dict[str, Any]]
_NUMBERS = (float, int, np.floating, np.integer)
_FLAGS = (bool, np.bool_)
_FORMS = {
    "reset": "The environment's reset must return (observation, info), such as `observation, {}`",
    "step": "The environment's step must return (observation, reward, terminated, truncated, info)",
}


def reset_env(env: gym.Env, **arguments: Any) -> tuple[Any, dict[str, Any]]:
    """`env.reset(**arguments)`, checked."""
    try:
        result = env.reset(**arguments)
    except (TypeError, ValueError) as error:
        raise explained(error) from error.__cause__
    observation, info = _items("reset", result, 2)
    # A vector beneath DictInfoToList gives a list.
    return observation, info if is_vector(env) else _info("reset", info)


def step_env(env: gym.Env, action: Any) -> Outcome:
    """`env.step(action)`, with a finite Python number as its reward and bools as its flags."""
    try:
        result: Any = env.step(action)
    except (TypeError, ValueError) as error:
        raise explained(error) from error.__cause__
    if type(result) is tuple and len(result) == 5:
        _, reward, terminated, truncated, info = result
        is_usual = terminated is truncated is False and type(info) is dict
        if is_usual and (type(reward) is int or (type(reward) is float and reward - reward == 0)):
            return result
    return checked_step(result)


def checked_step(result: Any) -> Outcome:
    """What `step` returned, in its plain types."""
    if type(result) is not tuple or len(result) != 5:
        result = _items("step", result, 5)
    observation, reward, terminated, truncated, info = result
    if not (isinstance(reward, _NUMBERS) and math.isfinite(reward)):
        reward = _number("reward", reward, "one finite number")
    if type(terminated) not in _FLAGS or type(truncated) not in _FLAGS or type(info) is not dict:
        terminated, truncated = _flag("terminated", terminated), _flag("truncated", truncated)
        info = _info("step", info)
    return observation, float(reward), bool(terminated), bool(truncated), info


def explained(error: Exception) -> Exception:
    """`error`, or a clearer one if a wrapper could not unpack what `step` or `reset` gave it."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    method, layer = frame.f_code.co_name, frame.f_locals.get("self")
    if method not in _FORMS or not (isinstance(layer, gym.Wrapper) or is_vector(layer)):
        return error
    count = 5 if method == "step" else 2
    if not re.match(rf"cannot unpack|[a-z ]+ to unpack \(expected {count}", str(error)):
        return error
    clearer = ValueError(f"{_FORMS[method]}, but {type(layer).__name__} found otherwise: {error}.")
    return clearer.with_traceback(error.__traceback__)


class Checked(gym.Wrapper):
    """The same boundary as a wrapper, for loops that reset an environment as soon as it ends.

    What they keep of an episode's last step is safe from that reset: the observation is a copy,
    and the mask is in the info.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._masks = MaskReader(env)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        return reset_env(self.env, **arguments)

    def step(self, action: Any) -> Outcome:
        outcome = step_env(self.env, action)
        if not (outcome[2] or outcome[3]):
            return outcome
        observation, reward, terminated, truncated, info = outcome
        mask = self._masks.read(info) if self._masks.method else info.get(KEY)
        info = {**info} if mask is None else {**info, KEY: copy.deepcopy(mask)}
        return copy.deepcopy(observation), reward, terminated, truncated, info


def _items(method: str, result: Any, count: int) -> Any:
    if not isinstance(result, tuple | list) or len(result) != count:
        raise ValueError(f"{_FORMS[method]}, not {reprlib.repr(result)}.")
    return result


def _info(method: str, info: Any) -> Any:
    if not (info is None or hasattr(info, "keys")):
        raise ValueError(f"{_FORMS[method]}. The info must be a dict, not {reprlib.repr(info)}.")
    return {} if info is None else info


def _flag(name: str, value: Any) -> bool:
    if type(value) in _FLAGS or value is None:
        return bool(value)
    return bool(_number(f"flag `{name}`", value, "True or False"))


def _number(name: str, value: Any, form: str) -> float:
    """A number, or an array or list that holds just one."""
    try:
        number = float(np.asarray(value).item() + 0)  # the sum rules out text
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"The environment's {name} must be {form}, not {reprlib.repr(value)}.")
    return number
