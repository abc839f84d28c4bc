"""Features, tables, models and demonstrations for Gymnasium, at compiled speed."""

from gym_features import coders
from gym_features.envs.compiled.env import CompiledEnv
from gym_features.envs.registration import register, register_all
from gym_features.jit import compiled, kernel
from gym_features.lazy import lazy_exports
from gym_features.wrappers.actions import DiscreteActions
from gym_features.wrappers.bounds import estimate_bounds
from gym_features.wrappers.coding import (
    CoarseCoding,
    FourierBasis,
    OneHot,
    PolynomialBasis,
    RadialBasis,
    StateAggregation,
    TileCoding,
)

__all__ = [
    "CoarseCoding",
    "CompiledEnv",
    "DiscreteActions",
    "FourierBasis",
    "OneHot",
    "PolynomialBasis",
    "RadialBasis",
    "StateAggregation",
    "TileCoding",
    "coders",
    "compiled",
    "estimate_bounds",
    "kernel",
    "register",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "Diverged": "agents.linear.values",
        "PreviousAction": "wrappers.previous_action",
        "agents": "agents",
        "compare": "experiments.comparison",
        "controller": "experiments.controlling",
        "evaluate": "experiments.evaluation",
        "export": "exporting",
        "load": "experiments.catalog",
        "optimal_policy": "envs.exact",
        "optimal_values": "envs.exact",
        "plot_coder": "experiments.coder_picture",
        "plot_learning": "experiments.agent_pictures",
        "plot_policy": "experiments.agent_pictures",
        "plot_values": "experiments.agent_pictures",
        "policy_values": "envs.exact",
        "record": "experiments.recording",
        "report": "experiments.comparison",
        "rules": "rules",
        "train": "experiments.training",
        "vector": "vector",
    },
)

register_all()
