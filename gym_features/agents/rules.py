"""What an algorithm is written with, ours or a user's. Users know this module as `gf.rules`.

Example:
    >>> @control("my-q-learning", tables=["q"])
    ... def MyQLearning(agent, t):
    ...     target = t.reward + agent.gamma * agent.q.best_value(t.next)
    ...     error = target - agent.q.value(t.features, t.action)
    ...     agent.q.add(t.features, t.action, agent.step_size * error)
"""

import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gym_features.agents.linear.base import Agent
from gym_features.agents.linear.choosing import first_best, largest
from gym_features.agents.linear.control import ControlAgent
from gym_features.agents.linear.declaring import (
    Declared,
    Derived,
    Number,
    PerEpisode,
    Stored,
    Table,
)
from gym_features.agents.linear.learner import HOOKS, Learner
from gym_features.agents.linear.memory import Memory
from gym_features.agents.linear.prediction import PredictionAgent
from gym_features.agents.linear.settings import Fixed, Setting, fixed, setting
from gym_features.agents.linear.traced import Traced
from gym_features.agents.linear.traces import Traces
from gym_features.agents.linear.values import Diverged, Features, State, Step
from gym_features.agents.registry import refuse_unknown
from gym_features.jit import compiled, kernel, records
from gym_features.wrappers.own_coding import coder

__all__ = [
    "Agent",
    "ControlAgent",
    "Derived",
    "Diverged",
    "Features",
    "Learner",
    "Memory",
    "Number",
    "PerEpisode",
    "PredictionAgent",
    "State",
    "Step",
    "Stored",
    "Table",
    "Traced",
    "Traces",
    "coder",
    "compiled",
    "control",
    "first_best",
    "fixed",
    "kernel",
    "largest",
    "prediction",
    "records",
    "setting",
]

Rule = Callable[[Learner, Step], int | None]


def control(
    name: str | None = None,
    *,
    tables: Sequence[str] = ("q",),
    state_tables: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    numbers: Mapping[str, float] | None = None,
    per_episode: Mapping[str, Any] | None = None,
    traces: bool = False,
    memory: bool = False,
    **others: Any,
) -> Callable[[Rule], Any]:
    """Turn a function `rule(agent, t)` into the class of an agent that learns to act.

    Args:
        name: Its name on the command line and in saved files. By default, the function's.
        tables: The tables of action values. Unless a hook says otherwise, it acts by the first.
        state_tables: The tables of state values.
        settings: More arguments for the constructor, or new defaults: `{"kappa": 0.1}`.
        numbers: Numbers that the rule changes, with their first values.
        per_episode: The shapes of arrays that are zero at each episode's start. `()` is a number.
        traces: Whether it has `agent.traces`, which fit the first table, and their settings.
        memory: Whether it has `agent.memory`, a queue of the episode's steps.
        others: Hooks, such as `end_episode=`, and declarations, such as `counts=Stored(...)`.
    """
    own = {each: Table() for each in _names(tables)}
    own |= {each: Table(per_action=False) for each in _names(state_tables)}
    return _decorator(
        ControlAgent, name, own, settings, numbers, per_episode, traces, memory, others
    )


def prediction(
    name: str | None = None,
    *,
    tables: Sequence[str] = ("v",),
    settings: Mapping[str, Any] | None = None,
    numbers: Mapping[str, float] | None = None,
    per_episode: Mapping[str, Any] | None = None,
    traces: bool = False,
    memory: bool = False,
    **others: Any,
) -> Callable[[Rule], Any]:
    """`control`, for an agent that learns a given policy's values. Its tables are of states."""
    own = {each: Table(per_action=False) for each in _names(tables)}
    return _decorator(
        PredictionAgent, name, own, settings, numbers, per_episode, traces, memory, others
    )


def _names(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _decorator(
    base: type[Agent],
    name: Any,
    tables: dict[str, Table],
    settings: Mapping[str, Any] | None,
    numbers: Mapping[str, float] | None,
    per_episode: Mapping[str, Any] | None,
    traces: bool,
    memory: bool,
    others: dict[str, Any],
) -> Callable[[Rule], Any]:
    bases = (Traced, base) if traces else (base,)
    members: list[tuple[str, Any]] = [*tables.items()]
    for key, value in (settings or {}).items():
        is_inherited = any(isinstance(getattr(each, key, None), Setting) for each in bases)
        is_plain = not (is_inherited or isinstance(value, Setting | Fixed))
        members.append((key, setting(value) if is_plain else value))
    members += [(key, Number(float(start))) for key, start in (numbers or {}).items()]
    members += [(key, PerEpisode(shape)) for key, shape in (per_episode or {}).items()]
    if traces:
        members.append(("traces", Traces(all(t.per_action for t in list(tables.values())[:1]))))
    if memory:
        members.append(("memory", Memory()))
    hooks = {key: value for key, value in others.items() if not isinstance(value, Declared)}
    refuse_unknown(
        "The decorator", hooks, [*HOOKS, *list(inspect.signature(control).parameters)[:-1]]
    )
    members += [(k, staticmethod(v) if k in hooks else v) for k, v in others.items()]
    if len(dict(members)) < len(members):
        raise ValueError(f"A rule declares each name once, not {[key for key, _ in members]}.")

    def decorate(rule: Any) -> Any:
        about = {key: getattr(rule, key) for key in ("__module__", "__qualname__", "__doc__")}
        body = {**dict(members), **about, "rule": staticmethod(rule)}
        return types.new_class(rule.__name__, bases, {"name": title}, lambda own: own.update(body))

    title = None if callable(name) else name
    return decorate(name) if callable(name) else decorate  # with or without brackets
