"""Networks as graphs, and the greedy action of ReplayQ."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import float32

from gym_features.agents.replay import critic, inputs, units
from gym_features.agents.replay.heads import Heads
from gym_features.agents.replay.network import AVERAGE
from gym_features.coders.layout import Layout
from gym_features.exporting.codings import Features, checked
from gym_features.exporting.graph import Array, constant

Layers = Sequence[tuple[np.ndarray, np.ndarray]]


def raw_inputs(
    point: Array, layout: Layout, scaled: Callable[[Array], Array] = lambda x: x
) -> Features:
    """As a network reads an observation: its `scaled` numbers, then a one-hot for each choice."""
    point = checked(point, layout, float(np.finfo(float32).max), layout.listed)
    numbers, choices = np.flatnonzero(~layout.categorical), np.flatnonzero(layout.categorical)
    first, sizes = layout.low[choices], (layout.high - layout.low + 1)[choices]
    zeros = constant(len(numbers) + np.cumsum(sizes) - sizes - first, "zeros")
    return Features(
        (point[choices] + zeros).astype(int).called("rows") if len(choices) else None,
        scaled(point[numbers]).astype(float32).called("inputs") if len(numbers) else None,
    )


def first_best(values: Array, legal: np.ndarray | None = None) -> Array:
    if legal is not None:
        values = np.where(constant(legal, "legal"), values, -np.inf)
    values.called("values", "What each action is worth.")
    return values.argmax().called("best", "The first of the best.")


def replay_action(agent: Any, features: Features, point: Array) -> Array:
    """As `critic.choose`."""
    gain, heads = agent.critic.inputs.gain, agent.actions.heads
    if agent.keeps_points:
        point = point if features.values is None else features.values
        gain, features = 1.0, Features(values=_replay_inputs(point, agent.scales))

    def advantages(weights: Any) -> Array:
        (first, bias), *later = agent.shape.layers(weights, AVERAGE)
        return _advantages(
            heads, _smooth_network(features, [(first * float32(gain), bias), *later])
        )

    values = advantages(agent.network)
    if agent.critic.has_habits():
        habits = advantages(agent.habits).called("habits", "What the log did.")
        odds = np.exp(critic.HABIT_GAIN * (habits - habits.max(1)[:, None])).called("odds")
        chances = odds / odds.sum(1)[:, None] * heads.spans["count"][:, None].astype(float32)
        values = np.where(chances < agent.units["caution"][0], -np.inf, values)
    # The real action with every head at its first level, at its second, and so on.
    counts, most = heads.spans["count"], values.shape[1]
    numbers = np.minimum(np.arange(most)[:, None], counts - 1) @ heads.spans["place"]
    levels = np.array([agent.actions.decode(number).ravel() for number in numbers.tolist()], float)
    levels = constant(
        levels.T.ravel(), "levels", "The values that each number of the action takes."
    )
    return levels[first_best(values) + most * np.arange(len(counts))]


def _replay_inputs(point: Array, scales: np.ndarray) -> Array:
    """As `Inputs.put` and `Inputs.squash`."""
    center, factor = (constant(scales[name], name) for name in ("center", "factor"))
    distance = (point.clip(-inputs.ENDLESS, inputs.ENDLESS) - center) * factor
    distance = distance.clip(-inputs.FARTHEST, inputs.FARTHEST).astype(float32).called("scaled")
    root = np.sqrt(np.sqrt(np.sqrt(1 + np.square(distance) * (1 / 3))))
    return (distance / (root * root * root)).called("inputs", "Far readings are pulled in.")


def _smooth_network(features: Features, layers: Layers) -> Array:
    def smooth(sums: Array) -> Array:
        return sums * (sums * (0.5 / units.KNEE) + 0.5).clip(0, 1)

    sums = network(features, layers[:-1], smooth)
    sums = sums / np.sqrt(np.square(sums).sum() / len(sums) + units.LEAST_SQUARE)
    return network(Features(values=smooth(sums)), layers[-1:])


def _advantages(heads: Heads, outputs: Array) -> Array:
    """As `Heads.evaluate`, with a row for each head. A level that it lacks has -inf."""
    spans, terms = heads.spans[:, None], np.arange(max(heads.spans["terms"].max(), 1))
    exists = (levels := np.arange(spans["count"].max())) < spans["count"]
    curves = heads.curves[terms][:, np.where(exists, spans["first"] + levels, 0)].swapaxes(0, 1)
    factors = outputs[np.where(terms < spans["terms"], spans["output"] + terms, 0)[..., None]]
    advantages = (factors * constant(curves, "curves")).sum(1)
    if spans["own"].any():
        own = np.where(exists & (spans["own"] > 0), spans["output"] + spans["terms"] + levels, 0)
        advantages = advantages + outputs[own] * spans["own"]
    return np.where(exists, advantages, -np.inf)


def relu(sums: Array) -> Any:
    return np.maximum(sums, 0)


def network(features: Features, layers: Layers, activate: Callable[[Array], Array] = relu) -> Array:
    """The last layer's sums."""
    for weights, bias in layers:
        sums = (features.weighted(weights) + constant(bias, "biases")).called("layer")
        features = Features(values=activate(sums))
    return sums
