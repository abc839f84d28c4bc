"""What an exported file tells its reader about the policy's inputs and outputs."""

import math
from collections.abc import Iterator
from typing import Any

from gym_features.coders.layout import Layout
from gym_features.coders.spaces import parts_of
from gym_features.exporting.policies import GreedyPolicy

# A larger array gets one line, and not a line for each of its numbers.
_MOST_LISTED = 32


def description(policy: GreedyPolicy) -> list[str]:
    """Lines of text. They hold users' names as they are."""
    return [
        f"The greedy policy of a {type(policy.agent).__name__} agent, exported by gym-features.",
        "",
        *_numbers("observation", policy.layout.space),
        "",
        *_numbers("action", policy.action_space),
        "",
        "Every number of the action is NaN if the agent cannot take the observation:",
        "for example if it holds NaN, or a discrete number that is not in its range.",
    ]


def _numbers(array: str, space: Any) -> Iterator[str]:
    start = 0
    for keys, leaf in _leaves(space, ""):
        layout, size = Layout(leaf, math.inf), math.prod(leaf.shape)
        if size > _MOST_LISTED:
            yield f"{array}[{start}] to [{start + size - 1}]: {keys}shape {leaf.shape}, row by row"
        for place in range(size if size <= _MOST_LISTED else 0):
            kind, digits = ("a whole number ", 15) if layout.whole[place] else ("", 6)
            bounds = f"from {layout.low[place]:.{digits}g} to {layout.high[place]:.{digits}g}"
            yield f"{array}[{start + place}]: {keys}{kind}{bounds}"
        start += size


def _leaves(space: Any, keys: str) -> Iterator[tuple[str, Any]]:
    """Each part that holds numbers, and the keys that lead to it."""
    if space.shape is None:
        for key, part in parts_of(space).items():
            yield from _leaves(part, f"{keys}[{key!r}]")
    elif math.prod(space.shape):
        yield keys and f"{keys} ", space
