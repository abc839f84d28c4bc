"""What a worker does: train and score one setup on a few seeds."""

import functools
import json
import platform
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import metadata
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numba.core import event

from gym_features.envs.compiled.env import CompiledEnv
from gym_features.envs.registration import make_env
from gym_features.experiments import zoo
from gym_features.experiments.arguments import seeded_globals
from gym_features.experiments.comparison import contenders, user_code
from gym_features.experiments.comparison.measures import Logged, Progress
from gym_features.experiments.comparison.setups import Setup
from gym_features.experiments.comparison.true_values import TrueValues, true_values
from gym_features.experiments.evaluation import DEFAULT_MAX_STEPS, Evaluator

# A worker hands its runs in after this long, so an interruption loses no more finished work.
HAND_IN_SECONDS = 1.0
_LONGEST_ERROR = 2000
# Keeps the evaluation's seeds apart from all that an agent derives from the run's seed.
_EVALUATION_STREAM = 0xE7A1
# These environments keep nothing across a seeded reset, so that runs can share one.
_FORGETFUL = ("gym_features.", "gymnasium.envs.classic_control.", "gymnasium.envs.toy_text.")
_SHAPING_VALUES = ("gamma", "policy", "behavior", "masks", "features")
# For each purpose, the latest thing made for it, after the settings that made it.
_kept: dict[str, tuple[str, Any]] = {}


class Batch(NamedTuple):
    setup: Setup
    seeds: list[int]


class Finished(NamedTuple):
    """Runs for the first few of a batch's seeds, and the seconds that the last one took in all."""

    runs: list[dict[str, Any]]
    pace: float


def run_batch(batch: Batch) -> Finished:
    runs = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # checking the experiment has shown them
        with _prepared(batch.setup) as bench:
            began = time.perf_counter()
            for seed in batch.seeds:
                latest = time.perf_counter()
                runs.append(bench.run(seed))
                if time.perf_counter() - began > HAND_IN_SECONDS:
                    break
            pace = time.perf_counter() - latest
    files = user_code.files_read[batch.setup.spec.digest] | user_code.files_read[batch.setup.family]
    shared = {"versions": bench.versions(), "files": files}
    return Finished([run | shared for run in runs], pace)


def check_setup(setup: Setup) -> None:
    """Make the contender without training it, so that it checks the values of its settings."""
    with _prepared(setup) as bench, ExitStack() as cleanup:
        bench.build(0, Progress(setup), cleanup)


def lost_run(seed: int) -> dict[str, Any]:
    """The record of a run that took its worker down with it."""
    error = "The worker's process died, again on a retry. It may have run out of memory."
    curve: dict[str, Any] = {"steps": [], "seconds": [], "returns": []}
    return {"seed": seed, "status": "failed", "final_return": None, "error": error, **curve}


@contextmanager
def _prepared(setup: Setup) -> Iterator["_Bench"]:
    """Make sure of the code that will run, and hold torch to one thread."""
    user_code.search_in(setup.folder)
    user_code.check_imported(setup.code, setup.folder)
    bench, files = _Bench(setup), user_code.files_read[setup.family]
    with ExitStack() as cleanup, nullcontext() if setup.is_stock else user_code.noting_files(files):
        if torch := sys.modules.get("torch"):
            cleanup.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield bench


class _Bench:
    """What the runs of one setup share."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.recipe, spec = setup, setup.recipe(), setup.spec.value
        gym.registry[spec.id] = spec
        self.is_linear = contenders.is_linear(self.recipe.agent)
        is_forgetful = setup.spec.is_stock and str(spec.entry_point).startswith(_FORGETFUL)
        self.shares_envs = is_forgetful and self.is_linear and isinstance(self.recipe.coder, str)
        self.seeds_globals = not (self.is_linear and setup.is_stock)
        settings = {name: each for name, each in setup.settings.items() if name != "agent_settings"}
        shaping = [setup.settings["agent_settings"].get(name) for name in _SHAPING_VALUES]
        self.task_text = json.dumps([settings, shaping])

    def run(self, seed: int) -> dict[str, Any]:
        progress = Progress(self.setup)
        record: dict[str, Any] = {"seed": seed, "status": "ok", "final_return": None, "error": ""}
        try:
            with ExitStack() as cleanup:
                truth = self._truth() if progress.measure == "error" else None
                agent, trained_in = self.build(seed, progress, cleanup)
                if truth:
                    progress.probe = lambda _: truth.error(agent)
                elif progress.measure == "greedy":
                    progress.probe = self._greedy(agent, trained_in, seed, progress, cleanup)
                timed = event.install_listener("numba:compiler_lock", progress.stopwatch)
                cleanup.enter_context(timed)
                progress.stopwatch.resume()
                contenders.train(self.setup.kind, agent, progress)
                record["final_return"] = progress.finish()
        except (Exception, SystemExit) as error:
            diverged = isinstance(error, FloatingPointError)
            message = str(error) if diverged else f"{type(error).__name__}: {error}"
            record["status"] = "diverged" if diverged else "failed"
            record["error"] = message[:_LONGEST_ERROR]
            record["traceback"] = traceback.format_exc(-8)[-4 * _LONGEST_ERROR :]
        return record | progress.record()

    def build(self, seed: int, progress: Progress | None, cleanup: ExitStack) -> tuple[Any, Any]:
        """The contender, and the first environment that it learns in."""
        envs = []

        def new_env() -> gym.Env:
            logging = progress if progress and progress.needs_log and not self.is_linear else None
            envs.append(self._environment("learning", cleanup, logging))
            return envs[-1]

        if self.seeds_globals:
            cleanup.enter_context(seeded_globals(seed))
        agent = contenders.build(
            self.setup.kind, self.recipe.agent, self.setup.agent_settings(), seed, new_env
        )
        if hasattr(agent, "close"):
            cleanup.callback(agent.close)
        return agent, envs[0].unwrapped

    def versions(self) -> dict[str, str]:
        packages = ["gym-features", "gymnasium", "numpy", "numba"]
        if not (self.is_linear or self.recipe.agent is contenders.RandomPlayer):
            packages += sorted(sys.modules.keys() & {"torch", "stable_baselines3", "imitation"})
        return {"python": platform.python_version(), **{name: _version(name) for name in packages}}

    def _environment(
        self, purpose: str, cleanup: ExitStack, log: Progress | None = None
    ) -> gym.Env:
        restarts = self.setup.restarts and purpose == "learning"

        def make() -> gym.Env:
            env = make_env(self.recipe.env, self.recipe.env_arguments)
            env = self.recipe.restarting(env) if restarts else env
            return self.recipe.coded(Logged(env, log) if log else env)

        is_shared = self.shares_envs and not restarts  # which remember what they have seen
        return self._keep(purpose, make) if is_shared else cleanup.enter_context(make())

    def _keep(self, purpose: str, make: Callable[[], Any]) -> Any:
        if purpose not in _kept or _kept[purpose][0] != self.task_text:
            _kept[purpose] = self.task_text, make()
        return _kept[purpose][1]

    def _truth(self) -> TrueValues:
        def make() -> TrueValues:
            with ExitStack() as cleanup:
                agent, _ = self.build(0, None, cleanup)
                judging = self.setup.judging
                return true_values(agent, judging, judging.max_episode_steps or DEFAULT_MAX_STEPS)

        return self._keep("truth", make)

    def _greedy(
        self, agent: Any, trained_in: Any, seed: int, progress: Progress, cleanup: ExitStack
    ) -> Callable[[int], float]:
        """Its episodes depend only on the seed and the checkpoint."""
        judging, env = self.setup.judging, self._environment("playing", cleanup)
        if self.setup.kind == "sb3":
            env = zoo.wrapped(env, self.recipe.agent_settings.get("env_wrapper"))
        last = len(self.setup.schedule) - 1
        stream = np.random.SeedSequence(seed, spawn_key=(_EVALUATION_STREAM,))
        seeds = np.roll(stream.generate_state(last + 1) >> 1, -1).tolist()
        base: Any = env.unwrapped
        evaluator = Evaluator(agent, env, max_steps=judging.max_episode_steps)

        def play(checkpoint: int) -> float:
            if isinstance(trained_in, CompiledEnv):  # a maze that has changed stays changed
                base.states[:] = trained_in.states
            episodes = judging.episodes if checkpoint == last else judging.checkpoint_episodes
            found = evaluator.run(episodes, seeds[checkpoint])
            progress.illegal_actions += found.illegal_actions
            return found.mean

        return play


@functools.cache
def _version(package: str) -> str:
    return metadata.version(package)
