"""An agent as a function from a raw reading to a real action, with no environment involved."""

from collections.abc import Callable
from typing import Any

from gym_features.agents.playing.policies import has_stock_predict, kernel_policy, predicting_policy
from gym_features.wrappers.actions import action_menu
from gym_features.wrappers.coding import CODINGS
from gym_features.wrappers.wrapping import Wrapping, wrapping_of


def controller(agent: Any, deterministic: bool = True) -> Callable[..., Any]:
    """A function `control(observation, action_mask=None, episode_start=False)` for our agents.

    It applies the agent's coding and its `NormalizeObservation`, if that was the only wrapper to
    change observations, and undoes its `DiscreteActions`. `episode_start` clears a memory.
    """
    if (wrapping := wrapping_of(agent)) is None:
        raise TypeError(f"controller needs an agent of gym_features.agents, not {agent!r}.")
    coder, deterministic = agent.coder, bool(deterministic)
    _check_repeatable(wrapping)
    steps: list[Any] = [wrapping.normalization] if wrapping.only_normalizes else []
    if has_stock_predict(agent):
        policy = kernel_policy(agent, coder, deterministic)
    else:
        policy = predicting_policy(agent, None, deterministic)
        if coder is not None and coder.kind in CODINGS:
            steps.append(coder.encode)
    menu = None
    if wrapping.action_levels is not None:
        menu = action_menu(wrapping.raw_actions, wrapping.action_levels)
        if len(menu) != agent.action_space.n:
            raise ValueError("The agent's file is damaged: its menu does not fit its actions.")

    def control(observation: Any, action_mask: Any = None, episode_start: bool = False) -> Any:
        for step in steps:
            observation = step(observation)
        info = {} if action_mask is None else {"action_mask": action_mask}
        action = policy(observation, info, bool(episode_start))
        return action if menu is None else menu[action].copy()

    return control


def _check_repeatable(wrapping: Wrapping) -> None:
    if wrapping.preprocessing is None or wrapping.others is None:
        raise ValueError(
            "The agent does not know which wrappers it learnt under. Show it one environment like "
            "that of training: gf.load(path, env)."
        )
    if names := [*(() if wrapping.only_normalizes else wrapping.preprocessing), *wrapping.others]:
        raise ValueError(
            f"The agent learnt under {' and '.join(names)}, which a controller cannot repeat. "
            "Use agent.predict in agent.wrap(env), with those wrappers."
        )
