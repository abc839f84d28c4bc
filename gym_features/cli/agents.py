"""The commands `train`, `evaluate` and `record`."""

import dataclasses
import os
import time
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import typer
from typer import Argument, Option

import gym_features as gf
from gym_features.checks import whole_number
from gym_features.cli.options import parse_assignments
from gym_features.envs.mazes import MazeEnv
from gym_features.envs.registration import make_env
from gym_features.experiments import runs
from gym_features.experiments.catalog import AGENTS, agent_file
from gym_features.experiments.recipes import CODERS, recipe_for

Saved = Annotated[Path, Argument(help="A run's folder, or a saved agent.", metavar="RUN")]
OtherEnv = Annotated[str | None, Option(help="The environment's id, if not the run's own.")]
EnvArguments = Annotated[
    list[str] | None, Option("--env-set", metavar="NAME=VALUE", help="An argument of gym.make.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is at --out.")]

# Evaluation after training meets other episodes than `evaluate` does by default.
_EVALUATION_SEEDS = 10_000


def train(
    env: Annotated[str, Argument(help="A registered id, or module:id.")],
    agent: Annotated[str | None, Option(help=f"One of: {', '.join(AGENTS)}.")] = None,
    coder: Annotated[str | None, Option(help=f"One of: {', '.join(CODERS)}.")] = None,
    steps: Annotated[float | None, Option(metavar="N", help="How long to learn.")] = None,
    seed: int = 0,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any argument of the coder or the agent."),
    ] = None,
    env_arguments: EnvArguments = None,
    expert: Annotated[Path | None, Option(help="A saved agent for bc or dagger to copy.")] = None,
    episodes: Annotated[int, Option(help="How many episodes to evaluate on.")] = 100,
    out: Annotated[
        Path | None, Option(help="The run's folder; a new one in runs/ by default.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train an agent, evaluate it, and save it with its learning curve."""
    whole_number("episodes", episodes)
    chosen = parse_assignments(settings) | ({"expert": str(expert)} if expert else {})
    budget = None if steps is None else whole_number("steps", steps)
    recipe = recipe_for(env, agent, coder, budget, parse_assignments(env_arguments), chosen)
    learner = recipe.make_agent(seed)
    folder = runs.claim_folder(recipe, seed, out, overwrite)
    coding = getattr(learner, "coder", None) or "raw observations"
    typer.echo(
        f"Training {recipe.agent} on {recipe.env} for {recipe.steps:,} steps, with {coding}."
    )
    if recipe.action_levels is not None:
        typer.echo(f"gf.DiscreteActions makes a menu of {learner.action_space.n} actions.")

    began = time.perf_counter()
    try:
        learner.learn(recipe.steps, progress_bar=True)
    except KeyboardInterrupt:
        path = runs.save_run(folder, learner, recipe, seed)
        typer.echo(f"Stopped after {learner.num_timesteps:,} steps. Saved {path}")
        raise typer.Exit(130) from None
    finally:
        if out is None and not any(folder.iterdir()):
            folder.rmdir()
    seconds = time.perf_counter() - began
    path = runs.save_run(folder, learner, recipe, seed)
    compiled = getattr(learner, "compiled", False)
    typer.echo(
        f"Learnt in {seconds:.1f} s on the {'compiled' if compiled else 'Gym'} path. Saved {path}"
    )

    if hasattr(learner, "episode_returns"):
        from gym_features.experiments.plots import learning_curve, save_figure

        title = f"{recipe.agent} on {recipe.env}"
        curve = learning_curve(learner.episode_returns, learner.episode_lengths, title)
        save_figure(curve, folder / runs.CURVE_FILE)
        typer.echo(f"Saved {folder / runs.CURVE_FILE}")
    typer.echo(
        gf.evaluate(learner, recipe.judging_env(learner), episodes, _EVALUATION_SEEDS + seed)
    )


def evaluate(
    run: Saved,
    env: OtherEnv = None,
    env_arguments: EnvArguments = None,
    episodes: int = 100,
    seed: int = 0,
    max_steps: Annotated[int | None, Option(help="Cut episodes off here.")] = None,
) -> None:
    """Print a saved agent's mean return, with its interval."""
    agent, world = _open_run(run, env, parse_assignments(env_arguments))
    typer.echo(gf.evaluate(agent, world, episodes, seed, max_steps=max_steps))


def record(
    run: Saved,
    env: OtherEnv = None,
    env_arguments: EnvArguments = None,
    episodes: int = 1,
    seed: int = 0,
    max_steps: Annotated[int | None, Option(help="Cut episodes off here.")] = None,
    out: Annotated[Path | None, Option(help="The GIF; beside the agent by default.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a GIF of a saved agent playing."""
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # pygame needs no screen for this
    out = out or agent_file(run).with_suffix(".gif")
    if out.exists() and not overwrite:
        raise FileExistsError(f"{out} exists. Choose another --out, or add --overwrite.")
    arguments = parse_assignments(env_arguments) | {"render_mode": "rgb_array"}
    agent, world = _open_run(run, env, arguments)
    returns = gf.record(agent, world, out, episodes, seed, max_steps=max_steps)
    typer.echo(f"Saved {out}. Return: {', '.join(f'{total:.5g}' for total in returns)}")


def _open_run(run: Path, env: str | None, arguments: dict[str, Any]) -> tuple[Any, gym.Env]:
    world, agent = _environment(run, env, arguments), gf.load(run)
    if isinstance(world.unwrapped, MazeEnv):  # one that changed during learning stays changed
        world.unwrapped.state.clock = agent.num_timesteps
    return agent, world


def _environment(run: Path, env: str | None, arguments: dict[str, Any]) -> gym.Env:
    recipe = runs.saved_recipe(run)
    if recipe is None:
        if env is None:
            raise ValueError(f"{run} does not say which environment it is for: give --env ID.")
        return make_env(env, arguments)
    if env is None and ":" in recipe.env:
        raise ValueError(
            f"The run's environment, {recipe.env}, would import a module, which a saved file may "
            f"not ask for. If you trust it, add: --env {recipe.env}"
        )
    if env is not None:
        own, given = runs.task_name(recipe.env), runs.task_name(env)
        same = given in (own, own.rpartition("-v")[0]) or own == given.rpartition("-v")[0]
        kept = recipe.env_arguments if same else {}
        recipe = dataclasses.replace(recipe, env=env, env_arguments=kept)
    return recipe.raw_env(**arguments)
