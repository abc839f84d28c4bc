"""Constructors with real signatures, whose error for a wrong keyword says which one was meant."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec

from gym_features.agents.registry import refuse_unknown

Arguments = ParamSpec("Arguments")


def naming_unknown(init: Callable[Arguments, None]) -> Callable[Arguments, None]:
    _, *known = inspect.signature(init).parameters

    @functools.wraps(init)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
        refuse_unknown(type(arguments[0]).__name__, keywords, known)
        init(*arguments, **keywords)

    return checked
