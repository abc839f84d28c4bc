"""Where one run's policy is evaluated, again and again."""

from contextlib import ExitStack
from typing import Any

import gymnasium as gym
import numpy as np

from gym_features.agents.control import ControlAgent
from gym_features.agents.pacing import Pace
from gym_features.agents.predicting import play_world
from gym_features.coders.layout import BadObservation
from gym_features.envs.compiled import CompiledEnv
from gym_features.envs.simulation import Simulation, simulation_of
from gym_features.experiments.catalog import AGENTS
from gym_features.experiments.comparison.contenders import coded
from gym_features.experiments.comparison.judge import Arena
from gym_features.experiments.comparison.setups import Setup
from gym_features.experiments.evaluation import evaluate
from gym_features.experiments.stage import Stage
from gym_features.jit import bind, records
from gym_features.wrappers.stack import layers


def open_arena(
    setup: Setup, agent: Any, raw_env: gym.Env, trained_in: Any, cleanup: ExitStack
) -> Arena:
    """`trained_in` is the environment of learning, unwrapped: a maze that changed stays changed."""
    recipe, limit = setup.recipe, setup.judging.max_episode_steps
    states = trained_in.states if isinstance(trained_in, CompiledEnv) else None
    is_stock = recipe.agent in AGENTS and isinstance(agent, ControlAgent)
    if is_stock and (simulation := simulation_of(list(layers(recipe.discretize(raw_env))))):
        stage = Stage(_idle, raw_env, 0, True, limit)
        return _compiled_arena(agent, stage, simulation, states, cleanup)
    env: Any = coded(recipe, raw_env)

    def play(policy: Any, episodes: int, seed: int) -> float:
        if states is not None:
            env.unwrapped.states[:] = states
        return evaluate(policy, env, episodes, seed, max_steps=limit).mean

    return play


def _compiled_arena(
    agent: ControlAgent, stage: Stage, simulation: Simulation, states: Any, cleanup: ExitStack
) -> Arena:
    """Gives what `evaluate` would, but is set up once: ten set-ups cost a third of a short run."""
    stage.reset()
    world = cleanup.enter_context(simulation.running(None))
    world = world._replace(time_limit=min(world.time_limit, stage.max_steps))
    first_state = world.states[:0] if states is None else states
    fixed = (agent.predictor(agent.coder), agent.coder.kernel, world, True, first_state)
    blank = records(0, total_reward=float, length=int, terminated=bool)
    play_some, pace = bind(play_world, *fixed, like=(blank, 0)), Pace()
    bits = simulation.env.np_random.bit_generator

    def play(_: Any, episodes: int, seed: int) -> float:
        bits.state = np.random.PCG64(seed).state
        scores, finished = np.zeros(episodes, blank.dtype), 0
        try:
            while finished < episodes:
                with pace.timing(pace.steps):
                    finished += play_some(scores[finished:], pace.steps)
        except BadObservation:
            raise agent.coder.layout.explain(world.observation) from None
        return float(scores["total_reward"].mean())

    return play


def _idle(observation: Any) -> None:
    """The stage here lends only its environment and its time limit."""
