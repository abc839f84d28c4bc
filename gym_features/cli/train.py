"""The command `train`."""

import shlex
import textwrap
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from typer import Argument, Option

import gym_features as gf
from gym_features.agents.playing.policies import RandomPolicy
from gym_features.agents.registry import agent_names
from gym_features.checks import whole_number
from gym_features.cli.agents import EPISODES, EnvArguments, Overwrite, import_modules, score
from gym_features.cli.options import parse_assignments
from gym_features.experiments import runs
from gym_features.experiments.arguments import seeded_globals
from gym_features.experiments.request import Request
from gym_features.experiments.resuming import catch_up
from gym_features.experiments.training import Run, prepared_run
from gym_features.wrappers.coding import CODINGS

# Evaluation after training meets other episodes than `evaluate` does by default.
_EVALUATION_SEEDS = 10_000


def train(
    env: Annotated[str | None, Argument(help="A registered id, or module:id.")] = None,
    agent: Annotated[
        str | None, Option(help=f"module:Name, or one of: {', '.join(agent_names())}.")
    ] = None,
    coder: Annotated[
        str | None, Option(help=f"module:Name, or one of: {', '.join(CODINGS)}, none.")
    ] = None,
    steps: Annotated[
        float | None,
        Option(metavar="N", help="How many steps to learn from; with --resume, how many more."),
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
    expert: Annotated[
        str | None,
        Option(help="What bc or dagger copies: a saved agent, an SB3 .zip, or module:function."),
    ] = None,
    episodes: Annotated[
        int | None,
        Option(help="To evaluate on, or 0. By default 100, within a quarter of --steps."),
    ] = None,
    out: Annotated[
        Path | None, Option(help="The run's folder; a new one in runs/ by default.")
    ] = None,
    overwrite: Overwrite = False,
    resume: Annotated[
        Path | None,
        Option(metavar="RUN", help="Go on with this run, to its budget or --steps more."),
    ] = None,
    imports: Annotated[
        list[str] | None,
        Option("--import", metavar="MODULE", help="Defines your own agent or coder."),
    ] = None,
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Write logs for TensorBoard into the run's folder.")
    ] = False,
) -> None:
    """Train an agent, saving it every 30 seconds. Then evaluate it, and draw what it learnt."""
    import_modules(imports)
    whole_number("episodes", episodes or 0, 0)
    flags = {"expert": expert, "history": history, "action_bounds": action_bounds}
    given = parse_assignments(settings) | {name: v for name, v in flags.items() if v is not None}
    budget, arguments = (steps, training_episodes), parse_assignments(env_arguments)
    request = Request(env, agent, coder, *budget, seed, tuned, arguments, given, resume)
    with ExitStack() as held:
        run = held.enter_context(prepared_run(request, out, overwrite))
        if run.folder is None:
            run.folder = held.enter_context(runs.new_folder(run.plan.recipe, seed, overwrite))
        logs = run.folder / runs.LOG_FOLDER
        _describe(run, resume is not None)
        _learn(run, logs if tensorboard or (resume and logs.is_dir()) else None)
        if episodes != 0:
            _judge(run, episodes, _EVALUATION_SEEDS + (run.plan.seed or 0))
        typer.echo(f"Drew {', '.join(path.name for path in run.draw())} in {run.folder}")


def _describe(run: Run, is_resumed: bool) -> None:
    recipe, unit = run.plan.recipe, "episodes" if run.plan.episodes else "steps"
    if is_resumed and not run.left:
        return typer.echo("The run has spent its budget. To learn more, add --steps N.")
    budget = f"{run.plan.episodes or recipe.steps:,} {unit}"
    if is_resumed:
        budget = f"{run.left:,} more {unit}, from step {run.first_step:,}"
    coding = "raw observations" if recipe.coder == "none" else run.agent.coder
    typer.echo(f"Training {recipe.agent_name} on {recipe.env} for {budget}, with {coding}.")
    groups, found = recipe.settings_by_origin(), run.agent.found_defaults
    groups["default"] |= {name: found[name] for name in found if name not in recipe.agent_settings}
    for origin, settings in groups.items():
        shown = (f"{name}={_brief(value)}" for name, value in settings.items())
        lines = textwrap.wrap(" ".join(shown), 88, break_long_words=False, break_on_hyphens=False)
        if lines:
            typer.echo(f"  {origin + ':':9}" + f"\n{'':11}".join(lines))
    if recipe.survey_steps and not is_resumed:
        typer.echo(f"{recipe.survey_steps:,} of the steps were random, to choose these settings.")
    if recipe.action_levels is not None:
        typer.echo(f"gf.DiscreteActions makes a menu of {run.agent.action_space.n} actions.")


def _brief(value: Any) -> str:
    """A value with no spaces, and with the middle of a long list left out."""
    if isinstance(value, list):
        members = value if len(value) <= 8 else [*value[:3], "...", value[-1]]
        return f"[{','.join(map(_brief, members))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value).replace(" ", "")


def _learn(run: Run, logs: Path | None) -> None:
    began, over = time.perf_counter(), threading.Event()
    threading.Thread(target=_forecast, args=(run, over), daemon=True).start()
    try:
        run.learn(bool(run.left), logs)
    except BaseException:
        if run.saved:
            typer.echo(
                f"Stopped after {run.agent.num_timesteps:,} steps. The last checkpoint is "
                f"{run.saved}\nTo go on: {_resuming_command(run)}"
            )
        raise
    finally:
        over.set()
    if run.agent.num_timesteps == run.first_step:
        return
    path = "compiled" if getattr(run.agent, "compiled", False) else "Gym"
    typer.echo(
        f"Learnt in {time.perf_counter() - began:.1f} s on the {path} path. Saved {run.saved}"
    )
    if often := run.plan.recipe.restart_steps:
        typer.echo(f"The task showed no end, so it was restarted every {often:,} steps.")


def _resuming_command(run: Run) -> str:
    """It names again whatever imports a module, since a saved run may not ask for that."""
    recipe, words = run.plan.recipe, ["gym-features", "train"]
    words += [recipe.env] * (":" in recipe.env)
    expert = recipe.agent_settings.get("expert")
    for flag, value in ("--agent", recipe.agent), ("--coder", recipe.coder), ("--expert", expert):
        name = f"{value.__module__}:{value.__name__}" if isinstance(value, type) else str(value)
        words += [flag, name] * (":" in name)
    return shlex.join([*words, "--resume", str(run.folder)])


def _forecast(run: Run, over: threading.Event) -> None:
    """Say how long the rest will take, by the first two seconds of steady progress."""
    whole = run.left
    done = [0]
    while not over.wait(0.25):
        done.append(whole - run.left)
        moves = np.diff(done)
        # A pause may be for compiling. A slow simulator, which always pauses, is timed for longer.
        span = 8 if moves[-8:].all() else 120
        if len(moves) > span and done[-1] > done[-1 - span] > 0:
            rate = (done[-1] - done[-1 - span]) / (0.25 * span)
            seconds = run.left / rate
            amount = f"{seconds + 1:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} minutes"
            return typer.echo(
                f"Expect about {amount} more. Ctrl-C stops early and saves the agent."
            )


def _judge(run: Run, episodes: int | None, seed: int) -> None:
    """Print the agent's score, a random policy's, and the steps that they took."""
    recipe = run.plan.recipe
    allowance = max(run.agent.num_timesteps // 4, 1)
    limit = run.restarts and min(recipe.restart_steps or run.restarts.longest, 10_000)
    with seeded_globals(seed), recipe.judging_env(run.agent) as env:
        catch_up(env, run.first_step)
        bounds: dict[str, Any] = {
            "max_steps": limit,
            "total_steps": None if episodes else allowance,
        }
        result = gf.evaluate(run.agent, env, episodes or EPISODES, seed, **bounds)
        typer.echo(score(result, recipe))
        bounds["total_steps"] = min(result.lengths.sum(), allowance, 20_000)
        chance = gf.evaluate(RandomPolicy(env, seed), env, len(result.returns), seed, **bounds)
    gets = chance.reward_per_step if recipe.restart_steps and result.is_endless else chance.mean
    spent = result.lengths.sum() + chance.lengths.sum()
    typer.echo(f"A random policy gets {gets:.5g}. Evaluating both took {spent:,} more steps.")
