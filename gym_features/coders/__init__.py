"""Coders turn observations into features. They are pure, take batches, and need no environment."""

from collections.abc import Mapping
from typing import Any

from gym_features.checks import one_of
from gym_features.coders.aggregation import AggregationCoder
from gym_features.coders.base import Coder
from gym_features.coders.coarse.coder import CoarseCoder
from gym_features.coders.finite import OneHotCoder, TableCoder
from gym_features.coders.fourier import FourierCoder
from gym_features.coders.linear import LinearCoder
from gym_features.coders.radial import RadialCoder
from gym_features.coders.spaces import space_from_description
from gym_features.coders.tiles import TileCoder

__all__ = [
    "AggregationCoder",
    "CoarseCoder",
    "Coder",
    "FourierCoder",
    "LinearCoder",
    "OneHotCoder",
    "RadialCoder",
    "TableCoder",
    "TileCoder",
    "coder_from_settings",
]

_KINDS: dict[str, Any] = {coder.kind: coder for coder in Coder.__subclasses__()}


def coder_from_settings(settings: Mapping[str, Any]) -> Coder:
    """The coder that `Coder.settings` described."""
    arguments = dict(settings)
    kind = one_of("coder", arguments.pop("kind"), _KINDS)
    return _KINDS[kind](space=space_from_description(arguments.pop("space")), **arguments)
