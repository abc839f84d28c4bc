"""The commands `evaluate` and `record`, and what `train` shares with them."""

import dataclasses
import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import typer
from typer import Argument, Option

import gym_features as gf
from gym_features.checks import whole_number
from gym_features.cli.options import parse_assignments
from gym_features.experiments import runs
from gym_features.experiments.arguments import seeded_globals
from gym_features.experiments.catalog import agent_file
from gym_features.experiments.evaluation import Evaluation
from gym_features.experiments.recipes import Recipe
from gym_features.experiments.resuming import catch_up

Saved = Annotated[Path, Argument(help="A run's folder, or a saved agent.", metavar="RUN")]
OtherEnv = Annotated[str | None, Option(help="The environment's id, if not the run's own.")]
EnvArguments = Annotated[
    list[str] | None, Option("--env-set", metavar="NAME=VALUE", help="An argument of gym.make.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is at --out.")]

MaxSteps = Annotated[int | None, Option(help="Cut episodes off here.")]
Imports = Annotated[
    list[str] | None,
    Option("--import", "--agent", metavar="MODULE", help="Defines your own agent or coder."),
]

EPISODES = 100


def evaluate(
    run: Saved,
    env: OtherEnv = None,
    env_arguments: EnvArguments = None,
    imports: Imports = None,
    episodes: int = EPISODES,
    seed: int = 0,
    max_steps: MaxSteps = None,
) -> None:
    """Print a saved agent's mean return, with its interval."""
    with opened(run, env, parse_assignments(env_arguments), imports, seed) as (
        agent,
        world,
        recipe,
    ):
        result = gf.evaluate(
            agent, world, episodes, seed, max_steps=max_steps or recipe.restart_steps
        )
    typer.echo(score(result, recipe))


def record(
    run: Saved,
    env: OtherEnv = None,
    env_arguments: EnvArguments = None,
    imports: Imports = None,
    episodes: int = 1,
    seed: int = 0,
    max_steps: MaxSteps = None,
    out: Annotated[Path | None, Option(help="The GIF; beside the agent by default.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a GIF of a saved agent playing."""
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # pygame needs no screen for this
    out = out or agent_file(run).with_suffix(".gif")
    if out.exists() and not overwrite:
        raise FileExistsError(f"{out} exists. Choose another --out, or add --overwrite.")
    arguments = parse_assignments(env_arguments) | {"render_mode": "rgb_array"}
    with opened(run, env, arguments, imports, seed) as (agent, world, recipe):
        limit = max_steps or recipe.restart_steps
        returns = gf.record(agent, world, out, episodes, seed, max_steps=limit)
    typer.echo(f"Saved {out}. Return: {', '.join(f'{total:.5g}' for total in returns)}")


def score(result: Evaluation, recipe: Recipe) -> str:
    if not (recipe.restart_steps and result.is_endless):
        return str(result)
    length = result.lengths[0]
    low, high = np.divide(result.interval, length)
    interval = f" (95% interval {low:.5g} to {high:.5g})" * (len(result.returns) > 1)
    return (
        f"Reward per step {result.reward_per_step:.5g}{interval} "
        f"over {len(result.returns):,} x {length:,} steps"
    )


def import_modules(names: list[str] | None) -> None:
    for name in names or ():
        importlib.import_module(name.partition(":")[0])


@contextmanager
def opened(
    run: Path, env: str | None, arguments: dict[str, Any], imports: list[str] | None, seed: int
) -> Iterator[tuple[Any, gym.Env, Recipe]]:
    """A saved agent, an environment for it, and the recipe for that."""
    import_modules(imports)
    recipe = _recipe_in(run, env)
    with seeded_globals(whole_number("seed", seed, 0)), recipe.raw_env(**arguments) as world:
        agent = gf.load(run)
        catch_up(world, agent.num_timesteps)
        yield agent, world, recipe


def _recipe_in(run: Path, env: str | None) -> Recipe:
    recipe = runs.saved_recipe(run)
    if recipe is None:
        if env is None:
            raise ValueError(f"{run} does not say which environment it is for: give --env ID.")
        return Recipe(env, agent=None, coder="none", steps=0)
    if env is None and ":" in recipe.env:
        raise ValueError(
            f"The run's environment, {recipe.env}, would import a module, which a saved file may "
            f"not ask for. If you trust it, add: --env {recipe.env}"
        )
    if env is None:
        return recipe
    if runs.is_same_task(env, recipe.env):
        return dataclasses.replace(recipe, env=env)
    return dataclasses.replace(recipe, env=env, env_arguments={}, restart_steps=None)
