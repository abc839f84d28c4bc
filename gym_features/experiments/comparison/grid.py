"""Tables of settings in which every list is a grid."""

import itertools
import json
import math
from collections.abc import Container, Iterator, Mapping
from typing import Any

# One value of these is itself a list, which is easily typed where it would be taken for a grid.
_LIST_DEPTH = dict.fromkeys(("low", "high", "periodic", "keys", "net_arch", "action_bounds"), 1)
_LIST_DEPTH |= {"groups": 2, "offsets": 2}


def grid_size(table: Mapping[str, Any]) -> int:
    return math.prod(map(len, _choices(table).values()))


def grid_axes(table: Mapping[str, Any]) -> list[str]:
    """The dotted names of the settings that vary."""
    return [name for name, values in _choices(table).items() if len(values) > 1]


def grid_points(table: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Each combination, by dotted name."""
    choices = _choices(table)
    return (dict(zip(choices, each, strict=True)) for each in itertools.product(*choices.values()))


def flattened(table: Mapping[str, Any]) -> dict[str, Any]:
    """Nested tables as one, with dotted names."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, dict) and value and all(str(key).isidentifier() for key in value):
            flat |= {f"{name}.{inner}": each for inner, each in flattened(value).items()}
        else:
            flat[name] = value
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for path, value in flat.items():
        *outer, name = path.split(".")
        inner = table
        for part in outer:
            inner = inner.setdefault(part, {})
        inner[name] = value
    return table


def with_none(value: Any, keeping: Container[str] = ()) -> Any:
    """TOML has no word for None, so "none" stands for it, except under the names in `keeping`."""
    if type(value) is dict:
        return {name: each if name in keeping else with_none(each) for name, each in value.items()}
    if type(value) is list:
        return list(map(with_none, value))
    return None if isinstance(value, str) and value.lower() == "none" else value


def as_text(value: Any) -> str:
    """A value as a report shows it, and a class or a function as the command line takes it."""
    if hasattr(value, "__qualname__"):
        is_ours = value.__module__.startswith("gym_features.") and hasattr(value, "agent_name")
        return value.agent_name if is_ours else f"{value.__module__}:{value.__qualname__}"
    if value is None or isinstance(value, int | float | list | dict):
        return json.dumps(value, ensure_ascii=False, default=as_text)
    is_brief = isinstance(value, str) or not any(map(str(value).__contains__, ("\n", " at 0x")))
    return str(value) if is_brief else f"<{type(value).__name__}>"


def _choices(table: Mapping[str, Any]) -> dict[str, list[Any]]:
    return {
        name: _checked(name.rpartition(".")[2], value) if isinstance(value, list) else [value]
        for name, value in flattened(table).items()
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
