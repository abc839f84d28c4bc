"""Sensible settings for a task that nobody has tuned for, from its spaces."""

from typing import Any

import gymnasium as gym

from gym_features.coders.layout import Layout


def is_small_table(env: gym.Env) -> bool:
    layout = Layout(env.observation_space)
    return bool(layout.listed.all() and (layout.high - layout.low + 1).prod() <= 2**20)


def default_agent(env: gym.Env) -> str:
    return "q-learning" if is_small_table(env) else "sarsa"


def default_coder(env: gym.Env, family: str) -> str:
    if family == "imitation" or is_small_table(env):
        return "none"
    return "aggregation" if family == "planning" else "tiles"


def default_steps(env: gym.Env, family: str) -> int:
    return {"dqn": 50_000, "imitation": 20_000, "planning": 100_000}.get(family, 500_000)


def coder_defaults(env: gym.Env, family: str, coder: str, given: dict[str, Any]) -> dict[str, Any]:
    return {}


def agent_defaults(env: gym.Env, family: str, coder: str) -> dict[str, Any]:
    return {"trace_decay": 0.8} if family == "td" else {}


def dqn_policy(env: gym.Env) -> str:
    space = env.observation_space
    if isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
        return "CodedPolicy"
    return "MultiInputPolicy" if isinstance(space, gym.spaces.Dict) else "MlpPolicy"
