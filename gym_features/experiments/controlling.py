"""An agent as a function from a raw reading to a real action, with no environment involved."""

from collections.abc import Callable
from typing import Any

from gym_features.experiments.policies import has_stock_predict, kernel_policy, predicting_policy
from gym_features.wrappers.actions import action_menu
from gym_features.wrappers.coding import CODINGS
from gym_features.wrappers.normalization import NORMALIZER


def controller(agent: Any, deterministic: bool = True) -> Callable[..., Any]:
    """A function `control(observation, action_mask=None, episode_start=False)` for our agents.

    It applies the agent's coding and its `NormalizeObservation`, if that was the only wrapper to
    change observations, and undoes its `DiscreteActions`. `episode_start` clears a memory.
    """
    if not hasattr(agent, "interface"):
        raise TypeError(f"controller needs an agent of gym_features.agents, not {agent!r}.")
    wrapping, coder, deterministic = agent.interface.wrapping, agent.coder, bool(deterministic)
    steps: list[Callable[[Any], Any]] = []
    if wrapping.normalization and wrapping.preprocessing == [NORMALIZER]:
        steps.append(wrapping.normalization)
    elif wrapping.preprocessing:
        raise ValueError(
            f"The agent learnt from the output of {' and '.join(wrapping.preprocessing)}, which a "
            "controller cannot repeat. Use agent.predict in agent.wrap(env), with those wrappers."
        )
    if has_stock_predict(agent):
        policy = kernel_policy(agent, coder, deterministic)
    else:
        policy = predicting_policy(agent, agent.action_space, deterministic)
        if coder is not None and coder.kind in CODINGS:
            steps.append(coder.encode)
    menu = None
    if wrapping.action_levels is not None:
        if wrapping.raw_actions is None:
            raise ValueError(
                "The agent's file does not say what its actions stand for. Show it the "
                "environment once: agent.set_env(agent.wrap(env))."
            )
        menu = action_menu(wrapping.raw_actions, wrapping.action_levels)

    def control(observation: Any, action_mask: Any = None, episode_start: bool = False) -> Any:
        for step in steps:
            observation = step(observation)
        info = {} if action_mask is None else {"action_mask": action_mask}
        action = policy(observation, info, bool(episode_start))
        return action if menu is None else menu[action].copy()

    return control
