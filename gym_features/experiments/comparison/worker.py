"""What a worker does: train and judge one setup on a few seeds."""

import dataclasses
import platform
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import gymnasium as gym
from numba.core import event

from gym_features.envs.compiled.twins import TWINS
from gym_features.envs.registration import make_env
from gym_features.experiments.catalog import AGENTS
from gym_features.experiments.comparison import contenders, user_code
from gym_features.experiments.comparison.arena import open_arena
from gym_features.experiments.comparison.judge import Judge
from gym_features.experiments.comparison.setups import Setup, installed_version

# A worker hands its runs in after this long, so an interruption loses no more finished work.
HAND_IN_SECONDS = 1.0
_LONGEST_ERROR = 2000
# Runs share the process's clock and torch's random numbers, and a Dask worker may have threads.
_one_run_at_a_time = threading.Lock()
_ENV_SETTINGS = ("env", "registered", "env_arguments", "action_levels", "coder", "coder_settings")
# The latest reusable environment, raw and coded, after the settings that made it.
_kept: dict[bool, tuple[list[Any], gym.Env]] = {}


class Batch(NamedTuple):
    setup: Setup
    seeds: list[int]


class Finished(NamedTuple):
    """Runs for the first few of a batch's seeds, and the seconds that the last one took in all."""

    runs: list[dict[str, Any]]
    pace: float


def run_batch(batch: Batch) -> Finished:
    runs = []
    with _one_run_at_a_time, _prepared(batch.setup), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # checking the experiment has shown them
        began = time.perf_counter()
        for seed in batch.seeds:
            latest = time.perf_counter()
            runs.append(_run(batch.setup, seed))
            if time.perf_counter() - began > HAND_IN_SECONDS:
                break
    return Finished(runs, time.perf_counter() - latest)


def check_setup(setup: Setup) -> None:
    """Make the contender without training it, so that it checks the values of its settings."""
    with _prepared(setup), ExitStack() as cleanup:
        _build(setup, 0, cleanup)


def lost_run(seed: int) -> dict[str, Any]:
    """The record of a run that took its worker down with it."""
    error = "The worker's process died, again on a retry. It may have run out of memory."
    curve: dict[str, Any] = {"steps": [], "seconds": [], "returns": []}
    return {"seed": seed, "status": "failed", "final_return": None, "error": error, **curve}


def _run(setup: Setup, seed: int) -> dict[str, Any]:
    recipe = setup.recipe
    judge = Judge(setup.judging, recipe.steps, seed)
    record: dict[str, Any] = {"seed": seed, "status": "ok", "final_return": None, "error": ""}
    try:
        with ExitStack() as cleanup:
            agent, trained_in = _build(setup, seed, cleanup)
            raw_env = _environment(setup, cleanup, coded=False)
            judge.arena = open_arena(setup, agent, raw_env, trained_in, cleanup)
            cleanup.enter_context(event.install_listener("numba:compiler_lock", judge.stopwatch))
            judge.stopwatch.resume()
            record["final_return"] = judge.finish(contenders.train(agent, recipe, judge))
    except (Exception, SystemExit) as error:
        diverged = isinstance(error, FloatingPointError)
        message = str(error) if diverged else f"{type(error).__name__}: {error}"
        record["status"] = "diverged" if diverged else "failed"
        record["error"] = message[:_LONGEST_ERROR]
        record["traceback"] = traceback.format_exc(-8)[-4 * _LONGEST_ERROR :]
    timing = {"wall_seconds": round(judge.stopwatch.wall, 6)}
    return record | judge.curve | timing | {"versions": _versions(recipe.agent)}


def _build(setup: Setup, seed: int, cleanup: ExitStack) -> tuple[Any, Any]:
    """The contender, and the first environment that it learns in."""
    recipe, envs = setup.recipe, []

    def new_env() -> gym.Env:
        envs.append(_environment(setup, cleanup, coded=True, reusable=recipe.agent in AGENTS))
        return envs[-1]

    if setup.expert is not None:
        settings = recipe.agent_settings | {"expert": setup.expert.load()}
        recipe = dataclasses.replace(recipe, agent_settings=settings)
    if recipe.agent not in AGENTS or not user_code.is_stock(setup.spec):
        user_code.seed_global_generators(seed)
    agent = contenders.build(recipe, seed, new_env)
    if hasattr(agent, "close"):
        cleanup.callback(agent.close)
    return agent, envs[0].unwrapped


def _environment(setup: Setup, cleanup: ExitStack, coded: bool, reusable: bool = True) -> gym.Env:
    """Gymnasium's own environments keep nothing across a seeded reset, so runs can share one."""
    recipe = setup.recipe

    def make() -> gym.Env:
        env = make_env(recipe.env, recipe.env_arguments)
        return recipe.coded(env) if coded else env

    if not (reusable and str(setup.spec.entry_point).replace(":", ".") in TWINS):
        return cleanup.enter_context(make())
    wanted = [setup.settings[name] for name in _ENV_SETTINGS]
    if coded not in _kept or _kept[coded][0] != wanted:
        _kept[coded] = wanted, make()
    return _kept[coded][1]


@contextmanager
def _prepared(setup: Setup) -> Iterator[None]:
    """Make sure of the code that will run, and hold torch to one thread."""
    if (release := installed_version("gym-features")) != setup.release:
        raise ImportError(
            f"A worker has gym-features {release}, not {setup.release}. Install the same there."
        )
    user_code.search_in(setup.folder)
    user_code.check_imported(setup.code)
    gym.registry[setup.spec.id] = setup.spec
    contenders.load_maker(setup.recipe.agent)
    with ExitStack() as cleanup:
        if torch := sys.modules.get("torch"):
            cleanup.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield


def _versions(kind: str) -> dict[str, str]:
    packages = ["gym-features", "gymnasium", "numpy", "numba"]
    uses_torch = kind not in AGENTS or AGENTS[kind].family in ("dqn", "imitation")
    if uses_torch and kind != "random":
        optional = ("torch", "stable_baselines3", "imitation")
        packages += [name for name in optional if name in sys.modules]
    versions = {name: installed_version(name) for name in packages}
    return {"python": platform.python_version(), **versions}
