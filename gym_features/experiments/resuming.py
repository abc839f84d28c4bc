"""Opening a saved run so that it goes on learning, to its budget or for longer."""

import dataclasses
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from gym_features.checks import plain
from gym_features.envs.mazes import MazeEnv
from gym_features.envs.registration import make_env
from gym_features.experiments import runs
from gym_features.experiments.arguments import env_flags, seeded_globals
from gym_features.experiments.catalog import agent_file, as_typed, find_agent, load
from gym_features.experiments.recipes import Recipe, changed_settings, opened_settings
from gym_features.experiments.request import Request
from gym_features.wrappers.coding import coding_for
from gym_features.wrappers.restarts import Restarts


def folder_of(run: Path) -> Path:
    """The folder of a run, given that or its agent's file."""
    if runs.saved_plan(run) is None:
        raise ValueError(
            f"{run} is an agent but not a run, as it has no {runs.RECIPE_FILE}. Go on with it in "
            "Python: gf.load(path, env).learn(steps)."
        )
    return agent_file(run).parent


def reopen(request: Request, held: ExitStack) -> tuple[runs.Plan, Any]:
    """The plan as `request` changes it, and the saved agent in a new environment."""
    folder = Path(request.resume or "")
    saved = runs.saved_plan(folder)
    assert saved is not None
    # These import the modules that they name, which loading may need.
    kind = find_agent(request.agent) if request.agent else None
    coder = as_typed(request.coder)
    coder = coder if coder in (None, "none") else coding_for(coder).coder_class.kind
    agent = load(folder)
    _refuse_other("agent", (kind or agent).agent_name, agent.agent_name)
    if coder:
        _refuse_other("coder", coder, agent.coder.kind if agent.interface.is_coded else "none")
    _refuse_other("seed", request.seed or saved.seed, saved.seed)

    plan = _with_budget(_with_env(saved, request), request, agent)
    recipe, done = plan.recipe, agent.num_timesteps
    is_ours = isinstance(recipe.agent, str) and ":" not in recipe.agent
    recipe = recipe if is_ours else replace(recipe, agent=type(agent))  # a file imports nothing
    recipe, changes = changed_settings(recipe, request.settings, recipe.learning_steps - done)
    if "expert" in recipe.agent_settings and "expert" not in changes:
        changes["expert"] = _saved_expert(recipe.agent_settings["expert"])

    # Other numbers than those of the first part, or its episodes would be played again.
    seed = None if plan.seed is None else plan.seed + done
    held.enter_context(seeded_globals(seed))
    env = request.env
    env = env if isinstance(env, gym.Env) else make_env(recipe.env, recipe.env_arguments)
    catch_up(env, done)
    env = env if plan.episodes else recipe.restarting(env)
    if isinstance(env, Restarts) and len(agent.episode_lengths):
        env.settle(recipe.restart_steps)
    agent = load(folder, agent.wrap(recipe.adapted(env)), **opened_settings(changes))
    if hasattr(agent, "load_replay_buffer"):
        agent.set_random_seed(None if seed is None else seed % 2**32)
        if (buffer := agent_file(folder).with_name(runs.BUFFER_FILE)).exists():
            empty = agent.replay_buffer
            agent.load_replay_buffer(buffer)
            if "buffer_size" in changes and hasattr(empty, "take_over"):
                empty.take_over(agent.replay_buffer)  # a loaded buffer keeps its own size
                agent.replay_buffer = empty
    recipe = _with_decays_stretched(recipe, agent, saved.recipe.learning_steps, changes)
    return replace(plan, recipe=recipe), agent


def catch_up(env: gym.Env, steps: int) -> None:
    """Make a new environment as it was after so many steps: a maze that changed stays changed."""
    if isinstance(maze := env.unwrapped, MazeEnv):
        change_step = max(maze.dynamics.change_step - steps, 0)
        maze.dynamics = maze.dynamics._replace(change_step=change_step)


def _refuse_other(name: str, given: Any, saved: Any) -> None:
    if given != saved:
        raise ValueError(
            f"The run's {name} is {saved}, which cannot change when it is resumed. Leave the "
            f"{name} out, or start a new run."
        )


def _with_env(plan: runs.Plan, request: Request) -> runs.Plan:
    recipe, env = plan.recipe, request.env
    if isinstance(env, gym.Env):
        return replace(plan, env_is_object=True)
    if env is None and plan.env_is_object:
        raise ValueError(
            "The run learnt in an environment that was made in Python. Give it again: "
            f"gf.train(env, resume={str(request.resume)!r})."
        )
    if env is None and ":" in recipe.env:
        raise ValueError(
            f"The run's environment, {recipe.env}, would import a module, which a saved file may "
            f"not ask for. If you trust it, name it: train {recipe.env} --resume {request.resume}"
        )
    if env and not (plan.env_is_object or runs.is_same_task(env, recipe.env)):
        _refuse_other("environment", env, recipe.env)
    env = env or recipe.env
    arguments = env_flags(env, recipe.env_arguments | request.env_arguments)
    recipe = replace(recipe, env=env, env_arguments=arguments)
    return replace(plan, recipe=recipe, env_is_object=False)


def _with_budget(plan: runs.Plan, request: Request, agent: Any) -> runs.Plan:
    """The budget of the whole run. One in episodes also gets the steps that it may take."""
    recipe, done, ended = plan.recipe, agent.num_timesteps, getattr(agent, "num_episodes", 0)
    if request.steps:
        steps, episodes = done + request.steps, None
    elif episodes := ended + request.episodes if request.episodes else plan.episodes:
        steps = max(recipe.learning_steps, done * episodes // max(ended, 1))
    else:
        return plan
    recipe = replace(recipe, steps=steps + recipe.survey_steps)
    return replace(plan, recipe=recipe, episodes=episodes)


def _saved_expert(described: Any) -> Any:
    if described is not None and not Path(str(described)).exists():
        raise ValueError(
            f"The run's expert, {described}, is not a file that can be found, and code is not "
            "saved with a run. Give it again: --expert, or in Python expert=."
        )
    return described


def _with_decays_stretched(
    recipe: Recipe, agent: Any, old_budget: int, changes: dict[str, Any]
) -> Recipe:
    """Put each decay where it would be had the run been planned this long from the start.

    DQN's own decays follow its budget by themselves. One that was given just now is left alone.
    """
    settings, budget = dict(recipe.agent_settings), recipe.learning_steps

    def stretched(steps: int) -> int:
        return max(steps * budget // max(old_budget, 1), 1)

    if "exploration" in settings.keys() - changes and getattr(agent.exploration, "steps", None):
        steps = stretched(agent.exploration.steps)
        agent.exploration = dataclasses.replace(agent.exploration, steps=steps)
        shown = plain(settings["exploration"])
        settings["exploration"] = shown | {"steps": steps} if isinstance(shown, dict) else shown
    if getattr(agent, "learning_rate_steps", None) and "learning_rate_steps" not in changes:
        agent.learning_rate_steps = stretched(agent.learning_rate_steps)
        if agent.current_learning_rate == 0:  # it was shorter than the run
            agent.learning_rate_steps = budget
        settings["learning_rate_steps"] = agent.learning_rate_steps
    return replace(recipe, agent_settings=settings)
