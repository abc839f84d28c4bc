"""ReplayQ's greedy action."""

import numpy as np
from numpy import float32

from gym_features.agents.replay import critic
from gym_features.agents.replay.heads import Heads
from gym_features.agents.replay.network import AVERAGE, Weights
from gym_features.agents.replay_q import ReplayQ
from gym_features.exporting.codings import Features
from gym_features.exporting.graph import Array, constant, where
from gym_features.exporting.networks import first_best, network, normalized, scaled_inputs, smooth


def replay_action(agent: ReplayQ, features: Features, point: Array) -> Array:
    """As `critic.choose`."""
    gain, heads = agent.critic.inputs.gain, agent.actions.heads
    if agent.keeps_points:
        point = point if features.values is None else features.values
        gain, features = 1.0, Features(values=scaled_inputs(point, agent.scales))

    def advantages(weights: Weights) -> Array:
        (first, bias), *middle, last = agent.shape.layers(weights, AVERAGE)
        sums = network(features, [(first * float32(gain), bias), *middle], smooth)
        return _advantages(heads, network(Features(values=smooth(normalized(sums))), [last]))

    values = advantages(agent.network)
    if agent.critic.has_habits():
        habits = advantages(agent.habits).called("habits", "What the log did.")
        odds = np.exp(critic.HABIT_GAIN * (habits - habits.max(1)[:, None])).called("odds")
        chances = odds / odds.sum(1)[:, None] * heads.spans["count"][:, None].astype(float32)
        values = where(chances < agent.units["caution"][0], -np.inf, values)
    levels = constant(agent.actions.decoder().values, "levels", "What each number may be.")
    return levels[first_best(values) + constant(heads.spans["first"], "first_levels")]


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
    return where(constant(exists, "exists"), advantages, -np.inf)
