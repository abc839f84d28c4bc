"""The coding wrappers for vector environments."""

from gym_features.wrappers.vector import (
    CoarseCoding,
    FourierBasis,
    OneHot,
    RadialBasis,
    StateAggregation,
    TileCoding,
)

__all__ = [
    "CoarseCoding",
    "FourierBasis",
    "OneHot",
    "RadialBasis",
    "StateAggregation",
    "TileCoding",
]
