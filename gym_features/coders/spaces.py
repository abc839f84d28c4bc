"""The spaces that can be coded: their parts, and their description as data."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_features.checks import plain

_LEAF_FIELDS: dict[Any, tuple[str, ...]] = {
    spaces.Box: ("low", "high"),
    spaces.Discrete: ("n", "start"),
    spaces.MultiDiscrete: ("nvec", "start"),
    spaces.MultiBinary: ("n",),
}


def parts_of(space: Any) -> Mapping[Any, Any]:
    """The parts of a Tuple or Dict space, by their places or keys."""
    return space.spaces if isinstance(space, spaces.Dict) else dict(enumerate(space.spaces))


def leaves_of(space: Any) -> Iterator[Any]:
    """Each part that is no Tuple or Dict."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for part in parts_of(space).values():
            yield from leaves_of(part)
    elif isinstance(space, tuple(_LEAF_FIELDS)):
        yield space
    else:
        raise _unsupported(space)


def numeric_parts(space: Any) -> Any:
    """A Dict space without its text and the like, if anything is left. Any other as it is."""
    parts = space.items() if isinstance(space, spaces.Dict) else ()
    numeric = [(key, part) for key, part in parts if _is_codable(part)]
    return spaces.Dict(numeric) if 0 < len(numeric) < len(parts) else space


def _is_codable(space: Any) -> bool:
    try:
        return bool(list(leaves_of(space)))
    except TypeError:
        return False


def describe_space(space: Any) -> dict[str, Any]:
    """A space as JSON data."""
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [describe_space(part) for part in space.spaces]}
    if isinstance(space, spaces.Dict):
        parts = [[key, describe_space(part)] for key, part in space.spaces.items()]
        return {"type": "Dict", "spaces": parts}
    for kind, fields in _LEAF_FIELDS.items():
        if isinstance(space, kind):
            values = {field: plain(getattr(space, field)) for field in fields}
            dtype = {"dtype": space.dtype.name} if kind is spaces.Box else {}
            return {"type": kind.__name__, **values, **dtype}
    raise _unsupported(space)


def space_from_description(description: Mapping[str, Any]) -> spaces.Space:
    """The inverse of `describe_space`."""
    fields = dict(description)
    name = fields.pop("type")
    if name == "Tuple":
        return spaces.Tuple([space_from_description(part) for part in fields["spaces"]])
    if name == "Dict":
        return spaces.Dict([(key, space_from_description(part)) for key, part in fields["spaces"]])
    if name == "Box":
        dtype: Any = np.dtype(fields["dtype"]).type
        return spaces.Box(
            np.array(fields["low"], dtype), np.array(fields["high"], dtype), dtype=dtype
        )
    return {kind.__name__: kind for kind in _LEAF_FIELDS}[name](**fields)


def _unsupported(space: Any) -> TypeError:
    return TypeError(
        f"A {type(space).__name__} space cannot be coded. Use Box, Discrete, MultiDiscrete, "
        "MultiBinary, or a Tuple or Dict of those. To code only some parts of a Dict, name "
        "them: gf.TileCoding(env, keys=[...])."
    )
