"""ReplayQ's greedy action."""

import numpy as np
from numpy import float32

from gym_features.agents.replay import critic, inputs, units
from gym_features.agents.replay.heads import Heads
from gym_features.agents.replay.network import AVERAGE, Weights
from gym_features.agents.replay_q import ReplayQ
from gym_features.exporting.codings import Features
from gym_features.exporting.graph import Array, constant
from gym_features.exporting.networks import Layers, first_best, network


def replay_action(agent: ReplayQ, features: Features, point: Array) -> Array:
    """As `critic.choose`."""
    gain, heads = agent.critic.inputs.gain, agent.actions.heads
    if agent.keeps_points:
        point = point if features.values is None else features.values
        gain, features = 1.0, Features(values=_replay_inputs(point, agent.scales))

    def advantages(weights: Weights) -> Array:
        (first, bias), *later = agent.shape.layers(weights, AVERAGE)
        outputs = _smooth_network(features, [(first * float32(gain), bias), *later])
        return _advantages(heads, outputs)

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
    table = constant(levels.T.ravel(), "levels", "What each number of the action may be.")
    return table[first_best(values) + constant(most * np.arange(len(counts)), "starts")]


def _replay_inputs(point: Array, scales: np.ndarray) -> Array:
    """As `Inputs.put` and `Inputs.squash`."""
    center, factor = (constant(scales[name], name) for name in ("center", "factor"))
    distance = (point.clip(-inputs.ENDLESS, inputs.ENDLESS) - center) * factor
    distance = distance.clip(-inputs.FARTHEST, inputs.FARTHEST).called("scaled").astype(float32)
    root = np.sqrt(np.sqrt(np.sqrt(1 + np.square(distance) * (1 / 3)))).called("root")
    return (distance / (root * root * root)).called("inputs", "Far readings are pulled in.")


def _smooth_network(features: Features, layers: Layers) -> Array:
    def smooth(sums: Array) -> Array:
        return sums * (sums * (0.5 / units.KNEE) + 0.5).clip(0, 1)

    sums = network(features, layers[:-1], smooth)
    length = np.sqrt(np.square(sums).sum().called("squares") / len(sums) + units.LEAST_SQUARE)
    sums = (sums / length.called("length")).called("normalized")
    return network(Features(values=smooth(sums).called("hidden")), layers[-1:])


def _advantages(heads: Heads, outputs: Array) -> Array:
    """As `Heads.evaluate`, with a row for each head. A level that it lacks has -inf."""
    spans, terms = heads.spans[:, None], np.arange(max(heads.spans["terms"].max(), 1))
    exists = (levels := np.arange(spans["count"].max())) < spans["count"]
    curves = heads.curves[terms][:, np.where(exists, spans["first"] + levels, 0)].swapaxes(0, 1)
    factors = outputs[np.where(terms < spans["terms"], spans["output"] + terms, 0)[..., None]]
    advantages = (
        (factors.called("factors") * constant(curves, "curves")).sum(1).called("advantages")
    )
    if spans["own"].any():
        own = np.where(exists & (spans["own"] > 0), spans["output"] + spans["terms"] + levels, 0)
        advantages = advantages + outputs[own] * spans["own"]
    return np.where(constant(exists, "exists"), advantages, -np.inf)
