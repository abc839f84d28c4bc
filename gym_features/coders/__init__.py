"""Coders turn observations into features. They are pure, take batches, and need no environment."""

from collections.abc import Mapping
from typing import Any

from gym_features.checks import NotDefined
from gym_features.coders.aggregation import AggregationCoder
from gym_features.coders.base import CODERS, Coder
from gym_features.coders.bases import FourierCoder, PolynomialCoder
from gym_features.coders.coarse.coder import CoarseCoder
from gym_features.coders.finite import OneHotCoder, TableCoder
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
    "PolynomialCoder",
    "RadialCoder",
    "TableCoder",
    "TileCoder",
    "coder_from_settings",
]


def coder_from_settings(settings: Mapping[str, Any]) -> Coder:
    """The coder that `Coder.settings` described. A user's own must have been defined by now."""
    arguments = dict(settings)
    if (kind := arguments.pop("kind")) not in CODERS:
        raise NotDefined(
            f"No coder named {kind!r} has been defined. Import the module that defines it, or run "
            "its definition, and then load the file."
        )
    if kind == FourierCoder.kind:
        arguments.setdefault("step_scaling", False)  # as it was in format 1
    return CODERS[kind](space=space_from_description(arguments.pop("space")), **arguments)
