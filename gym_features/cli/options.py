"""Reading `NAME=VALUE` options."""

import ast
from collections.abc import Iterable
from typing import Any

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def parse_assignments(assignments: Iterable[str] | None) -> dict[str, Any]:
    """Values are Python literals or else text, and `a.b=1` means `{"a": {"b": 1}}`."""
    settings: dict[str, Any] = {}
    for assignment in assignments or ():
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals):
            raise ValueError(f"{assignment!r} must have the form NAME=VALUE, like gamma=0.9.")
        outer, dot, inner = name.replace("-", "_").partition(".")
        if dot and not isinstance(settings.setdefault(outer, {}), dict):
            raise ValueError(f"{outer} is set twice: give either {outer} or {name}.")
        (settings[outer] if dot else settings)[inner or outer] = _value(text)
    return settings


def _value(text: str) -> Any:
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
