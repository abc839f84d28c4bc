"""An agent's greedy policy in NumPy, from the raw reading to the real action."""

import math
import warnings
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_features.agents.double_q_learning import DoubleQLearning
from gym_features.agents.linear.control import ControlAgent
from gym_features.agents.linear.declaring import main_table
from gym_features.agents.playing.mask_memory import MasksNeeded
from gym_features.agents.registry import lineage
from gym_features.agents.replay_q import ReplayQ
from gym_features.coders import TableCoder
from gym_features.coders.layout import Layout
from gym_features.coders.spaces import parts_of
from gym_features.experiments.controlling import known_interface
from gym_features.exporting.clones import cloned_action
from gym_features.exporting.codings import Features, features_of
from gym_features.exporting.graph import Array, constant, lookup, required, where
from gym_features.exporting.networks import first_best
from gym_features.exporting.replay import replay_action
from gym_features.jit import is_ours
from gym_features.wrappers.actions import action_menu
from gym_features.wrappers.interface import FRAME_STACK
from gym_features.wrappers.normalization import Normalizer

# The methods that decide a greedy action.
_ACTING = ("predict", "greedy", "action_values", "action_value", "decode_action")
_STATES_AT_ONCE = 2**14


class GreedyPolicy:
    """What `gf.controller(agent)` does, as a function of a flat `Array`.

    Attributes:
        layout: Of the raw observations.
        action_space: Of the real actions.
    """

    def __init__(self, agent: Any) -> None:
        self.agent, self._interface = agent, known_interface(agent, "export")
        interface, self._coder = self._interface, self._interface.coder
        _check_exportable(agent, interface.preprocessing or [])
        self._lack = interface.lack_in(None)
        self.layout = Layout(
            self._coder.input_space if self._coder else interface.observation_space, math.inf
        )
        self.action_space = interface.raw_actions if self._lack.menu else interface.action_space

    def __call__(self, point: Array) -> Array:
        interface = self._interface
        if self._lack.stages and interface.normalizer is not None:
            point = _normalized(point, interface.normalizer, self.layout)
        try:
            action = self._action(point)
        except MasksNeeded:
            raise ValueError(
                "The agent learnt with action masks that it cannot tell from the observation, and "
                "an exported policy takes no mask, so it could choose an illegal action. Use "
                "gf.controller(agent), which takes action_mask=, or train without masks."
            ) from None
        if not self._lack.menu:
            return action
        menu = action_menu(interface.raw_actions, interface.action_levels).astype(float)
        return constant(menu, "menu", "The real action for each choice.")[action.astype(int)]

    def _action(self, point: Array) -> Array:
        agent, coder = self.agent, self._coder
        if coder is None and isinstance(self.layout.space, spaces.Discrete):
            coder = TableCoder(self.layout.space)
        features = features_of(coder, point) if coder else None
        if features and isinstance(coder.output_space, spaces.Discrete) and _suits_table(agent):
            assert features.rows is not None
            return lookup(self._table(coder.n_features), features.rows.reshape(), "best_actions")
        if not isinstance(agent, ControlAgent):
            legal = agent.mask_memory.masks_for(None, 1, None)
            if "dqn" in lineage(type(agent)):
                from gym_features.exporting.dqn import dqn_action

                return dqn_action(agent.q_net, features or point, legal)
            return cloned_action(agent, features or point, legal)
        assert features is not None
        agent.require_masks(np.zeros((0, self.layout.size)))
        if isinstance(agent, ReplayQ):
            return replay_action(agent, features, point)
        return _linear_action(agent, features)

    def _table(self, count: int) -> np.ndarray:
        """The agent's own answer in each of its states, with any masks that it remembers."""
        seen, actions = Layout(self._interface.observation_space), []
        sizes, done = (seen.high - seen.low + 1).astype(int), Layout(self._interface.action_space)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The agent learnt with action masks")
            for start in range(0, count, _STATES_AT_ONCE):
                states = np.arange(start, min(start + _STATES_AT_ONCE, count))
                points = np.transpose(np.unravel_index(states, sizes)) + seen.low
                batch = self.agent.predict(seen.batch(points), deterministic=True)[0]
                actions.append(done.points(batch)[0].astype(float))
        table = np.concatenate(actions)
        return table[:, 0] if done.space.shape == () else table


def _check_exportable(agent: Any, wrappers: list[str]) -> None:
    name = type(agent).__name__
    if not agent.controls:
        raise ValueError(
            f"{name} predicts values under a policy that it is given, and has none of its own to "
            "export. Export an agent that learns to act, such as Sarsa."
        )
    for method in (each for each in _ACTING if hasattr(agent, each)):
        if not is_ours(getattr(getattr(agent, method), "__module__", "")):
            raise ValueError(
                f"{name} chooses its actions by your own `{method}`, which cannot be exported. A "
                "rule of your own can be, if it takes the best action of its first table."
            )
    remembers = getattr(getattr(agent, "policy", None), "remembers", False)
    if remembers or FRAME_STACK in wrappers:
        raise ValueError(
            f"{name} remembers earlier steps, through "
            f"{'history= or lstm=' if remembers else FRAME_STACK}, and an exported policy keeps "
            "no memory. Put what it needs of the past into the observation, and train on that."
        )


def _suits_table(agent: Any) -> bool:
    """A list of every state's action is exact, and is smaller than all but a shared network."""
    if not (isinstance(agent, ReplayQ) and agent.keeps_points):
        return True
    is_small = agent.coder.n_features <= 4 * sum(agent.shape.sizes)
    return bool(is_small or agent.player.core.blocked.any())


def _normalized(point: Array, normalizer: Normalizer, layout: Layout) -> Array:
    """As `Normalizer`, which leaves alone any part of a Dict that it has no statistics for."""
    moments, parts = normalizer.obs_rms, {None: layout.space}
    if isinstance(moments, dict):
        parts = dict(parts_of(layout.space))
    else:
        moments = {None: moments}
    columns = []
    for key, part in parts.items():
        mean, deviation = np.zeros((2, Layout(part, math.inf).size))
        if key in moments:
            mean[:] = moments[key].mean.ravel()
            deviation[:] = np.sqrt(moments[key].var + normalizer.epsilon).ravel()
        columns.append([mean, deviation])
    mean, deviation = np.hstack(columns)
    point = required(point, abs(point) <= np.inf, 0.0)
    scaled = (point - constant(mean, "mean")) / constant(deviation + (deviation == 0), "deviation")
    scaled = scaled.clip(-normalizer.clip, normalizer.clip).astype(np.float32)
    return where(deviation > 0, scaled, point).called("normalized")


def _linear_action(agent: Any, features: Features) -> Array:
    def values_in(table: Any) -> Array:
        baseline = 0.0 if table.at_zero else agent.player.core.baseline
        return features.weighted(getattr(agent, table.name), baseline)

    kind = type(agent)
    if kind.action_value is DoubleQLearning.action_value:
        values = (values_in(kind.a) + values_in(kind.b)) / 2
    else:
        values = values_in(main_table(kind))
    return first_best(values).astype(float) + agent.first_action
