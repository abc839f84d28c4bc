"""Any kind of agent as one kind of function, for playing through `env.step`."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.agents.exploration import NO_MASK
from gym_features.agents.linear.control import ControlAgent
from gym_features.agents.linear.predicting import choose_for_point
from gym_features.agents.playing.foreign import mask_method_for, normalizer_for
from gym_features.coders import Coder
from gym_features.coders.layout import BadObservation
from gym_features.jit import bind

# The action for an observation, its info, and whether it is the first of an episode.
Policy = Callable[[Any, dict, bool], Any]


def predicting_policy(agent: Any, env: gym.Env | None, deterministic: bool) -> Policy:
    """Asks anything with SB3's `predict`, or a function. Only our own agents need no `env`."""
    if not hasattr(agent, "predict"):
        return lambda observation, info, starting: agent(observation)
    takes_masks = "action_masks" in inspect.signature(agent.predict).parameters
    is_discrete = isinstance((agent if env is None else env).action_space, gym.spaces.Discrete)
    normalize = normalizer_for(agent, env)
    read_mask = mask_method_for(agent, env) if takes_masks else None
    flags = np.array([False]), np.array([True])
    memory = None

    def act(observation: Any, info: dict, starting: bool) -> Any:
        nonlocal memory
        info = {"action_mask": read_mask()} if read_mask else info
        masked = takes_masks and "action_mask" in info
        action, memory = agent.predict(
            normalize(observation) if normalize else observation,
            state=None if starting else memory,
            episode_start=flags[starting],
            deterministic=deterministic,
            **({"action_masks": info["action_mask"]} if masked else {}),
        )
        # SB3 gives an array of no dimensions, which Gymnasium's tables cannot look up.
        return action.item() if is_discrete and isinstance(action, np.ndarray) else action

    return act


def has_stock_predict(agent: Any) -> bool:
    """Whether a kernel may stand in for the agent's `predict`."""
    return getattr(getattr(agent, "predict", None), "__func__", None) is ControlAgent.predict


def kernel_policy(agent: ControlAgent, coder: Coder, deterministic: bool) -> Policy:
    """Does what `ControlAgent.predict` would, on observations that `coder` takes, in one call."""
    point, first_action = np.zeros(coder.layout.size), agent.first_action
    write = coder.layout.writer(point)
    fixed = (agent.predictor(coder), coder.kernel, point)
    choose = bind(choose_for_point, *fixed, like=(NO_MASK, deterministic))

    def act(observation: Any, info: dict, starting: bool) -> int:
        write(observation)
        legal = agent.legal(info["action_mask"]) if "action_mask" in info else NO_MASK
        try:
            return choose(legal, deterministic) + first_action
        except BadObservation:
            raise coder.layout.explain(point) from None

    return act
