"""What `train` and `compare` do alike so that an environment is the one that was asked for."""

import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from inspect import Parameter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator
from numba import _helperlib  # type: ignore[attr-defined]

from gym_features.envs.registration import make_env
from gym_features.experiments.catalog import parameters_of

_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True)
_FLAGS |= dict.fromkeys(("false", "no", "off", "0"), False)


def env_flags(env_id: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `gym.make`, with text such as "no" read as a flag where one is wanted."""
    if not any(isinstance(value, str) for value in arguments.values()):
        return dict(arguments)
    with make_env(env_id, arguments) as env:
        base: Any = env.unwrapped
    spec = gym.spec(base.spec.id)
    maker: Any = spec.entry_point
    maker = load_env_creator(maker) if isinstance(maker, str) else maker
    flags = {name for name, value in spec.kwargs.items() if isinstance(value, bool)}
    for function in (gym.make, maker, type(base)):
        flags |= flag_names(parameters_of(function))
    return with_flags(arguments, flags)


def flag_names(parameters: Mapping[str, Parameter]) -> set[str]:
    """The parameters that are declared as flags or, if they declare nothing, default to one."""

    def is_flag(parameter: Parameter) -> bool:
        declared = getattr(parameter.annotation, "__name__", None)
        declared = declared if declared == "bool" else str(parameter.annotation)
        if parameter.annotation is parameter.empty:
            return isinstance(parameter.default, bool)
        return declared in ("bool", "bool | None", "Optional[bool]", "typing.Optional[bool]")

    return {name for name, parameter in parameters.items() if is_flag(parameter)}


def with_flags(arguments: Mapping[str, Any], flags: set[str]) -> dict[str, Any]:
    """`arguments`, with no text left among the `flags`: any text would count as true."""
    read = dict(arguments)
    for name in flags & read.keys():
        if isinstance(text := read[name], str):
            if (word := text.strip().lower()) not in _FLAGS:
                raise ValueError(f"{name} is a flag, so it must be true or false, not {text!r}.")
            read[name] = _FLAGS[word]
    return read


@contextmanager
def seeded_globals(seed: int | None) -> Iterator[None]:
    """Seed the generators that users' code may draw from, and put them back afterwards."""
    with ExitStack() as cleanup:
        if seed is not None:
            cleanup.callback(random.setstate, random.getstate())
            cleanup.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
            random.seed(seed)
            np.random.seed(seed % 2**32)  # noqa: NPY002
            # In compiled code, `random` and `np.random` are two generators of Numba's own.
            compiled = _helperlib.rnd_get_py_state_ptr(), _helperlib.rnd_get_np_state_ptr()
            for state, key in zip(
                compiled, np.random.SeedSequence(seed).generate_state(2), strict=True
            ):
                cleanup.callback(_helperlib.rnd_set_state, state, _helperlib.rnd_get_state(state))
                _helperlib.rnd_seed(state, int(key))
            if torch := sys.modules.get("torch"):
                cleanup.callback(torch.set_rng_state, torch.get_rng_state())
                torch.manual_seed(seed % 2**64)
        yield
