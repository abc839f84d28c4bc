"""Tables of settings in which every list is a grid."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

# One value of these is itself a list, which is easily typed where it would be taken for a grid.
_LIST_DEPTH = {
    "low": 1,
    "high": 1,
    "periodic": 1,
    "keys": 1,
    "net_arch": 1,
    "groups": 2,
    "offsets": 2,
}
# So is one of these, but how deep depends on the space, so only a refusal shows the mistake.
_LAYOUTS = ("centers", "edges")


def grid_size(table: Mapping[str, Any]) -> int:
    return math.prod(map(len, _choices(table).values()))


def grid_axes(table: Mapping[str, Any]) -> list[str]:
    """The dotted names of the settings that vary."""
    return [".".join(path) for path, values in _choices(table).items() if len(values) > 1]


def grid_points(table: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each combination, both nested like `table` and by dotted name."""
    choices = _choices(table)
    for values in itertools.product(*choices.values()):
        nested: dict[str, Any] = {}
        for (*outer, name), value in zip(choices, values, strict=True):
            inner = nested
            for part in outer:
                inner = inner.setdefault(part, {})
            inner[name] = value
        yield nested, dict(zip(map(".".join, choices), values, strict=True))


@contextmanager
def pointing_out_brackets(table: Mapping[str, Any]) -> Iterator[None]:
    """Add the cure to the refusal of a layout that was taken apart as a grid."""
    try:
        yield
    except ValueError as error:
        for name in _LAYOUTS:
            if name in str(error) and isinstance(table.get(name), list):
                cure = f"A list is a grid: one value of {name} needs another pair of brackets."
                raise ValueError(f"{error} {cure}") from None
        raise


def flattened(table: Mapping[str, Any]) -> dict[str, Any]:
    """Nested tables as one, with dotted names."""
    return {".".join(path): value for path, value in _leaves(table)}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=repr)


def _leaves(table: Mapping[str, Any], *outer: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in table.items():
        if isinstance(value, Mapping) and value:
            yield from _leaves(value, *outer, name)
        else:
            yield (*outer, name), value


def _choices(table: Mapping[str, Any]) -> dict[tuple[str, ...], list[Any]]:
    return {
        path: _checked(path[-1], value) if isinstance(value, list) else [value]
        for path, value in _leaves(table)
    }


def _checked(name: str, values: list[Any]) -> list[Any]:
    as_one_value = f"A list is a grid: for one value that is a list, write {name} = {[values]}."
    if not values:
        raise ValueError(f"{name} lists no values. {as_one_value}")
    if _depth(values) == _LIST_DEPTH.get(name):
        raise ValueError(f"{name} = {values} is ambiguous. {as_one_value}")
    if len(set(map(repr, values))) < len(values):
        raise ValueError(f"{name} lists a value twice. {as_one_value}")
    return values


def _depth(value: Any) -> int:
    if isinstance(value, list):
        return 1 + max(map(_depth, value), default=0)
    return 1 if isinstance(value, Mapping) else 0
