"""Constructors with real signatures, whose error for a wrong keyword says which one was meant."""

import functools
import inspect
from typing import Any, TypeVar

from gym_features.agents.registry import refuse_unknown

Class = TypeVar("Class", bound=type[Any])


def naming_unknown(kind: Class) -> Class:
    init, known = kind.__init__, list(inspect.signature(kind).parameters)

    @functools.wraps(init)
    def checked(self: object, *arguments: Any, **keywords: Any) -> None:
        refuse_unknown(type(self).__name__, keywords, known)
        init(self, *arguments, **keywords)

    kind.__init__ = checked
    return kind
