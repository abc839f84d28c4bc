"""The commands `train`, `evaluate` and `record`."""

import dataclasses
import importlib
import os
import textwrap
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import typer
from typer import Argument, Option

import gym_features as gf
from gym_features.agents.playing.policies import RandomPolicy
from gym_features.agents.registry import agent_names
from gym_features.checks import whole_number
from gym_features.cli.options import parse_assignments
from gym_features.envs.mazes import MazeEnv
from gym_features.experiments import runs
from gym_features.experiments.arguments import seeded_globals
from gym_features.experiments.catalog import agent_file
from gym_features.experiments.evaluation import Evaluation
from gym_features.experiments.recipes import Recipe
from gym_features.experiments.training import Run, prepared_run
from gym_features.wrappers.coding import CODINGS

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

# Evaluation after training meets other episodes than `evaluate` does by default.
_EVALUATION_SEEDS = 10_000
_EPISODES = 100


def train(
    env: Annotated[str, Argument(help="A registered id, or module:id.")],
    agent: Annotated[
        str | None, Option(help=f"module:Name, or one of: {', '.join(agent_names())}.")
    ] = None,
    coder: Annotated[
        str | None, Option(help=f"module:Name, or one of: {', '.join(CODINGS)}, none.")
    ] = None,
    steps: Annotated[
        float | None, Option(metavar="N", help="How many steps to learn from.")
    ] = None,
    training_episodes: Annotated[int | None, Option(help="A budget in episodes instead.")] = None,
    seed: int = 0,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any argument of the coder or the agent."),
    ] = None,
    tuned: Annotated[bool, Option(help="Fill in settings, or leave them to constructors.")] = True,
    env_arguments: EnvArguments = None,
    history: Annotated[int | None, Option(help="How many observations the agent sees.")] = None,
    action_bounds: Annotated[
        tuple[float, float] | None, Option(metavar="LOW HIGH", help="For a Box of actions.")
    ] = None,
    expert: Annotated[Path | None, Option(help="A saved agent for bc or dagger to copy.")] = None,
    episodes: Annotated[
        int | None,
        Option(help="To evaluate on, or 0. By default 100, within a quarter of --steps."),
    ] = None,
    out: Annotated[
        Path | None, Option(help="The run's folder; a new one in runs/ by default.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train an agent, evaluate it, and save it with its learning curve."""
    whole_number("episodes", episodes or 0, 0)
    flags = {"expert": expert and str(expert), "history": history, "action_bounds": action_bounds}
    given = parse_assignments(settings) | {name: v for name, v in flags.items() if v is not None}
    chosen = (agent, coder, steps, parse_assignments(env_arguments), given)
    with ExitStack() as held:
        preparing = prepared_run(env, chosen, seed, tuned, training_episodes, out, overwrite)
        run = held.enter_context(preparing)
        run.folder = out or held.enter_context(runs.new_folder(run.recipe, seed, overwrite))
        _describe(run)
        _learn(run)
        typer.echo(f"Saved {run.folder / runs.CURVE_FILE}")
    if episodes != 0:
        _judge(run, episodes, _EVALUATION_SEEDS + seed)


def evaluate(
    run: Saved,
    env: OtherEnv = None,
    env_arguments: EnvArguments = None,
    imports: Imports = None,
    episodes: int = _EPISODES,
    seed: int = 0,
    max_steps: MaxSteps = None,
) -> None:
    """Print a saved agent's mean return, with its interval."""
    with _opened(run, env, parse_assignments(env_arguments), imports, seed) as (
        agent,
        world,
        recipe,
    ):
        result = gf.evaluate(
            agent, world, episodes, seed, max_steps=max_steps or recipe.restart_steps
        )
    typer.echo(_score(result, recipe))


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
    with _opened(run, env, arguments, imports, seed) as (agent, world, recipe):
        limit = max_steps or recipe.restart_steps
        returns = gf.record(agent, world, out, episodes, seed, max_steps=limit)
    typer.echo(f"Saved {out}. Return: {', '.join(f'{total:.5g}' for total in returns)}")


def _describe(run: Run) -> None:
    recipe = run.recipe
    budget = f"{run.episodes:,} episodes" if run.episodes else f"{recipe.steps:,} steps"
    coding = "raw observations" if recipe.coder == "none" else run.agent.coder
    typer.echo(f"Training {recipe.agent_name} on {recipe.env} for {budget}, with {coding}.")
    for origin, settings in recipe.settings_by_origin().items():
        shown = (f"{name}={_brief(value)}" for name, value in settings.items())
        lines = textwrap.wrap(" ".join(shown), 88, break_long_words=False, break_on_hyphens=False)
        if lines:
            typer.echo(f"  {origin + ':':9}" + f"\n{'':11}".join(lines))
    if recipe.survey_steps:
        typer.echo(f"{recipe.survey_steps:,} of the steps were random, to choose these settings.")
    if recipe.action_levels is not None:
        typer.echo(f"gf.DiscreteActions makes a menu of {run.agent.action_space.n} actions.")


def _brief(value: Any) -> str:
    """A value with no spaces, and with the middle of a long list left out."""
    if isinstance(value, list):
        members = value if len(value) <= 8 else [*value[:3], "...", value[-1]]
        return f"[{','.join(map(_brief, members))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value).replace(" ", "")


def _learn(run: Run) -> None:
    began, over = time.perf_counter(), threading.Event()
    threading.Thread(target=_forecast, args=(run, over), daemon=True).start()
    try:
        run.learn(progress_bar=True)
    except BaseException:
        if run.saved:
            typer.echo(f"Stopped after {run.agent.num_timesteps:,} steps. Saved {run.saved}")
        raise
    finally:
        over.set()
    path = "compiled" if getattr(run.agent, "compiled", False) else "Gym"
    typer.echo(
        f"Learnt in {time.perf_counter() - began:.1f} s on the {path} path. Saved {run.saved}"
    )
    if run.recipe.restart_steps:
        typer.echo(
            f"The task showed no end, so it was restarted every {run.recipe.restart_steps:,} steps."
        )


def _forecast(run: Run, over: threading.Event) -> None:
    """Say how long the rest will take, by the first two seconds of steady progress."""
    done = [0]
    while not over.wait(0.25):
        done.append(run.agent.num_episodes if run.episodes else run.agent.num_timesteps)
        moves = np.diff(done)
        # A pause may be for compiling. A slow simulator, which always pauses, is timed for longer.
        span = 8 if moves[-8:].all() else 120
        if len(moves) > span and done[-1] > done[-1 - span] > 0:
            rate = (done[-1] - done[-1 - span]) / (0.25 * span)
            seconds = ((run.episodes or run.recipe.learning_steps) - done[-1]) / rate
            amount = f"{seconds + 1:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} minutes"
            return typer.echo(
                f"Expect about {amount} more. Ctrl-C stops early and saves the agent."
            )


def _judge(run: Run, episodes: int | None, seed: int) -> None:
    """Print the agent's score, a random policy's, and the steps that they took."""
    recipe = run.recipe
    allowance = max(run.agent.num_timesteps // 4, 1)
    limit = run.limit and min(run.limit._max_episode_steps, 10_000)
    with seeded_globals(seed), recipe.judging_env(run.agent) as env:
        bounds = {"max_steps": limit, "total_steps": None if episodes else allowance}
        result = gf.evaluate(run.agent, env, episodes or _EPISODES, seed, **bounds)
        typer.echo(_score(result, recipe))
        bounds["total_steps"] = min(result.lengths.sum(), allowance, 20_000)
        chance = gf.evaluate(RandomPolicy(env, seed), env, len(result.returns), seed, **bounds)
    score = chance.reward_per_step if recipe.restart_steps and result.is_endless else chance.mean
    spent = result.lengths.sum() + chance.lengths.sum()
    typer.echo(f"A random policy gets {score:.5g}. Evaluating both took {spent:,} more steps.")


def _score(result: Evaluation, recipe: Recipe) -> str:
    if not (recipe.restart_steps and result.is_endless):
        return str(result)
    length = result.lengths[0]
    low, high = np.divide(result.interval, length)
    interval = f" (95% interval {low:.5g} to {high:.5g})" * (len(result.returns) > 1)
    return (
        f"Reward per step {result.reward_per_step:.5g}{interval} "
        f"over {len(result.returns):,} x {length:,} steps"
    )


@contextmanager
def _opened(
    run: Path, env: str | None, arguments: dict[str, Any], imports: list[str] | None, seed: int
) -> Iterator[tuple[Any, gym.Env, Recipe]]:
    """A saved agent, an environment for it, and the recipe for that."""
    for module in imports or ():
        importlib.import_module(module.partition(":")[0])
    recipe = _recipe_in(run, env)
    with seeded_globals(whole_number("seed", seed, 0)), recipe.raw_env(**arguments) as world:
        agent = gf.load(run)
        if isinstance(world.unwrapped, MazeEnv):  # one that changed during learning stays changed
            world.unwrapped.state.clock = agent.num_timesteps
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
    own, given = runs.task_name(recipe.env), runs.task_name(env)
    if given in (own, own.rpartition("-v")[0]) or own == given.rpartition("-v")[0]:
        return dataclasses.replace(recipe, env=env)
    return dataclasses.replace(recipe, env=env, env_arguments={}, restart_steps=None)
