"""The wrappers for vector environments."""

from gym_features.wrappers.vector import (
    CoarseCoding,
    DiscreteActions,
    FourierBasis,
    OneHot,
    PolynomialBasis,
    RadialBasis,
    StateAggregation,
    TileCoding,
)

__all__ = [
    "CoarseCoding",
    "DiscreteActions",
    "FourierBasis",
    "OneHot",
    "PolynomialBasis",
    "RadialBasis",
    "StateAggregation",
    "TileCoding",
]
