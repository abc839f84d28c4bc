"""Where one run's policy is evaluated, again and again."""

from contextlib import ExitStack
from typing import Any

import gymnasium as gym

from gym_features.agents.linear.control import ControlAgent
from gym_features.agents.playing.player import compiled_player
from gym_features.envs.compiled.env import CompiledEnv
from gym_features.envs.compiled.simulation import NO_LIMIT, simulation_of
from gym_features.experiments.catalog import AGENTS
from gym_features.experiments.comparison.judge import Arena
from gym_features.experiments.comparison.setups import Setup
from gym_features.experiments.evaluation import evaluate
from gym_features.experiments.stage import DEFAULT_MAX_STEPS
from gym_features.wrappers.stack import layers


def open_arena(
    setup: Setup, agent: Any, raw_env: gym.Env, trained_in: Any, cleanup: ExitStack
) -> Arena:
    """`trained_in` is the environment of learning, unwrapped: a maze that changed stays changed."""
    recipe, limit = setup.recipe, setup.judging.max_episode_steps
    states = trained_in.states if isinstance(trained_in, CompiledEnv) else None
    is_stock = recipe.agent in AGENTS and isinstance(agent, ControlAgent)
    if is_stock and (simulation := simulation_of(list(layers(recipe.discretize(raw_env))))):
        # What `evaluate` would give, but set up once: ten set-ups cost a third of a short run.
        raw_env.reset(seed=0)
        limit = limit or (NO_LIMIT if simulation.time_limits else DEFAULT_MAX_STEPS)
        player = cleanup.enter_context(compiled_player(agent, simulation, limit, True, states))
        return lambda _, episodes, seed: float(player(episodes, seed)["total_reward"].mean())
    env: Any = recipe.coded(raw_env)

    def play(policy: Any, episodes: int, seed: int) -> float:
        if states is not None:
            env.unwrapped.states[:] = states
        return evaluate(policy, env, episodes, seed, max_steps=limit).mean

    return play
