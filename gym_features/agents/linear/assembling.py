"""Putting an agent's settings and arrays together as the structs that kernels take."""

from typing import Any

import numpy as np

from gym_features.agents.linear.choosing import Schedule
from gym_features.agents.linear.declaring import Declared, main_table
from gym_features.agents.linear.learner import (
    Core,
    Learner,
    compiled_settings,
    learner_class,
    shared_player_class,
)
from gym_features.agents.linear.members import Members, new_members
from gym_features.agents.linear.settings import declared
from gym_features.jit import fixed_length


def learner_of(agent: Any) -> Learner:
    for name, each in declared(type(agent), Declared).items():
        agent.stored[name] = each.fitted(agent, agent.stored[name])
    common = _common(agent, agent._members, agent._stream, agent._history)
    return _struct(agent, common, agent.stored)


def player_of(agent: Any) -> Learner:
    kind = type(agent)
    common = _common(agent, members_for(agent, 1), agent._predict_stream, None)
    if (table := main_table(kind)) and (shared := shared_player_class(kind)):
        return shared(*common, agent.stored[table.name])
    stored = {
        name: each.fitted(agent, each.new(agent, 1) if each.per_episode else agent.stored[name])
        for name, each in declared(kind, Declared).items()
    }
    return _struct(agent, common, stored)


def members_for(agent: Any, count: int) -> Members:
    point_size = agent.coder.layout.size * agent.keeps_points
    return new_members(count, agent.coder.max_active, agent.n_actions, point_size)


def step_sizes(agent: Any, squared_length: float) -> Schedule:
    start, end, steps = agent.learning_rate, agent.final_learning_rate, agent.learning_rate_steps
    if end is None or steps is None:
        end, steps = start, 0
    return Schedule(start / squared_length, end / squared_length, steps)


def _struct(agent: Any, common: tuple[Any, ...], stored: dict[str, Any]) -> Learner:
    kind = type(agent)
    settings = (getattr(agent, name) for name in compiled_settings(kind))
    own = (stored[name] for name in declared(kind, Declared))
    return learner_class(kind)(*common, *settings, *own)


def _common(agent: Any, members: Members, stream: np.ndarray, history: Any) -> tuple[Any, ...]:
    coder = agent.coder
    core = Core(
        members,
        history,
        fixed_length(agent.n_actions),
        agent.n_actions - 1 if agent.has_menu else 2**63 - 1,
        agent._blocked.view(np.int8),
        step_sizes(agent, coder.mean_squared_length),
        coder.mean_squared_length,
        # Where the features cannot add up to a constant, the initial value is added to the sum.
        0.0 if coder.evenly_active else agent.initial_value,
        coder.step_scales,
    )
    return 0, agent.gamma, stream, agent._clock, agent.exploration.kernel, core
