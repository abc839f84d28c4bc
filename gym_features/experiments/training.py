"""Training with one call."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from gym_features.experiments.recipes import recipe_for


def train(
    env: str | gym.Env,
    agent: str | None = None,
    *,
    coder: str | None = None,
    steps: int | None = None,
    seed: int | None = 0,
    env_arguments: Mapping[str, Any] | None = None,
    progress_bar: bool = False,
    **settings: Any,
) -> Any:
    """Train an agent as `gym-features train` does, and return it.

    What is left out comes from the task's tuned settings, or else from its spaces.

    Args:
        env: A registered id, "module:id" included, or an environment.
        agent: A name such as "sarsa", "q-learning", "dyna-q", "dqn" or "dagger".
        coder: "tiles", "coarse", "aggregation", "one-hot", "radial", "fourier" or "none".
        env_arguments: For `gym.make`, when `env` is an id.
        settings: Any argument of the coder or of the agent.
    """
    if not isinstance(env, str | gym.Env):
        raise TypeError(f"train takes an id or one environment, not {env!r}.")
    if env_arguments and not isinstance(env, str):
        raise ValueError("env_arguments go with an id. Give them to gym.make instead.")
    recipe = recipe_for(env, agent, coder, steps, env_arguments, settings)
    learner = recipe.make_agent(seed, None if isinstance(env, str) else env)
    return learner.learn(recipe.steps, progress_bar=progress_bar)
