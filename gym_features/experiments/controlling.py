"""An agent as a function from a raw reading to a real action, with no environment involved."""

from collections.abc import Callable
from typing import Any

from gym_features.agents.playing.policies import Policy, interface_held
from gym_features.wrappers.interface import Interface


def controller(agent: Any, deterministic: bool = True) -> Callable[..., Any]:
    """A function `control(observation, action_mask=None, episode_start=False)` for our agents.

    It repeats the agent's normalizer, frame stack and coding, and undoes its `DiscreteActions`.
    `episode_start` clears the stacked frames, and any other memory.
    """
    known_interface(agent, "controller")
    return Policy(agent, None, deterministic).act


def known_interface(agent: Any, caller: str) -> Interface:
    """What one of our agents learnt under. Raises unless it knows all of that."""
    if (interface := interface_held(agent)) is None:
        raise TypeError(f"{caller} needs an agent of gym_features.agents, not {agent!r}.")
    if interface.preprocessing is None or interface.others is None:
        raise ValueError(
            "The agent does not know which wrappers it learnt under. Show it one environment like "
            "that of training: gf.load(path, env)."
        )
    return interface
