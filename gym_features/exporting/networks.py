"""The inputs and the layers that the networks of ReplayQ, DQN and clones have in common."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy import float32

from gym_features.agents.replay import inputs, units
from gym_features.coders.layout import Layout
from gym_features.exporting.codings import Features, checked
from gym_features.exporting.graph import Array, constant, where

Layers = Sequence[tuple[np.ndarray, np.ndarray]]


def raw_inputs(
    point: Array,
    layout: Layout,
    scaled: Callable[[Array], Array] = lambda x: x,
    takes_infinity: bool = False,
) -> Features:
    """As a network reads an observation: its `scaled` numbers, then a one-hot for each choice."""
    largest = np.inf if takes_infinity else float(np.finfo(float32).max)
    point = checked(point, layout, largest, layout.listed)
    numbers, choices = np.flatnonzero(~layout.categorical), np.flatnonzero(layout.categorical)
    first, sizes = layout.low[choices], (layout.high - layout.low + 1)[choices]
    zeros = constant(len(numbers) + np.cumsum(sizes) - sizes - first, "zeros")
    return Features(
        (point[choices] + zeros).astype(int).called("rows") if len(choices) else None,
        scaled(point[numbers]).astype(float32).called("inputs") if len(numbers) else None,
    )


def scaled_inputs(point: Array, scales: np.ndarray) -> Array:
    """As `Inputs.put` and `Inputs.squash`."""
    center, factor = (constant(scales[name], name) for name in ("center", "factor"))
    distance = (point.clip(-inputs.ENDLESS, inputs.ENDLESS) - center) * factor
    distance = distance.clip(-inputs.FARTHEST, inputs.FARTHEST).called("scaled").astype(float32)
    root = np.sqrt(np.sqrt(np.sqrt(1 + np.square(distance) * (1 / 3)))).called("root")
    return (distance / (root * root * root)).called("inputs", "Far readings are pulled in.")


def first_best(values: Array, legal: np.ndarray | None = None) -> Array:
    if legal is not None:
        values = where(constant(legal, "legal"), values, -np.inf)
    values.called("values", "What each action is worth.")
    return values.argmax().called("best", "The first of the best.")


def relu(sums: Array) -> Array:
    return sums.clip(0, np.inf).called("hidden")


def smooth(sums: Array) -> Array:
    return (sums * (sums * (0.5 / units.KNEE) + 0.5).clip(0, 1)).called("hidden")


def normalized(sums: Array) -> Array:
    length = np.sqrt(np.square(sums).sum().called("squares") / len(sums) + units.LEAST_SQUARE)
    return (sums / length.called("length")).called("normalized")


def network(features: Features, layers: Layers, activate: Callable[[Array], Array] = relu) -> Array:
    """The last layer's sums."""
    for weights, bias in layers:
        sums = (features.weighted(weights) + constant(bias, "biases")).called("layer")
        features = Features(values=activate(sums))
    return sums
