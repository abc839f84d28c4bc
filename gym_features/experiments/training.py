"""Training with one call, which keeps what was learnt however it ends."""

import inspect
import signal
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from gym_features.agents import Diverged
from gym_features.agents.playing.logs import Logger, checked_logger
from gym_features.agents.playing.pacing import Timer
from gym_features.envs.registration import make_env
from gym_features.experiments import resuming, runs
from gym_features.experiments.arguments import seeded_globals
from gym_features.experiments.recipes import recipe_for
from gym_features.experiments.request import Request
from gym_features.storage import PathLike
from gym_features.wrappers.restarts import Restarts
from gym_features.wrappers.stack import layers

CHECKPOINT_SECONDS = 30.0
_STOPPING = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def train(
    env: str | gym.Env | None = None,
    agent: str | type | None = None,
    *,
    coder: str | type | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    seed: int | None = 0,
    tuned: bool = True,
    env_arguments: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    resume: PathLike | None = None,
    logger: Logger | PathLike | None = None,
    progress_bar: bool = False,
    **settings: Any,
) -> Any:
    """Train an agent as `gym-features train` does, and return it.

    An exception that stops the learning, be it an error, Ctrl-C or SIGTERM, has the agent as its
    attribute `agent`.

    Args:
        env: A registered id, "module:id" included, or an environment.
        agent: A name such as "replay-q", "sarsa", "dyna-q" or "dqn"; "module:Name"; or a class.
        coder: A name such as "tiles", "fourier" or "none"; "module:Name"; or a coder's class.
        steps: How many steps to learn from. With `resume`, how many more.
        episodes: A budget in episodes, instead of `steps`.
        seed: Seeds the agent, the environment, `random` and `np.random`.
        tuned: False leaves all that is not given to the constructors' defaults.
        env_arguments: Arguments of `gym.make`, when `env` is an id.
        out: A folder to save the run in, every 30 seconds and at the end.
        overwrite: Permission to replace a run that is already in `out`.
        resume: The folder of a run to go on with. The run is saved there, unless `out` is given.
        logger: A Stable-Baselines3 logger, or a folder for TensorBoard, to write progress to.
        progress_bar: Whether to show a progress bar.
        settings: Any argument of the coder or of the agent, `history`, `action_bounds` or
            `action_levels`.
    """
    checked_logger(logger)
    chosen = (agent, coder, steps, episodes, seed, tuned, dict(env_arguments or {}), settings)
    with prepared_run(Request(env, *chosen, resume), out, overwrite) as run:
        run.learn(progress_bar, logger)
        run.draw()
    return run.agent


@contextmanager
def prepared_run(request: Request, out: PathLike | None, overwrite: bool) -> Iterator["Run"]:
    """A run that is ready to learn. Meanwhile its folder is claimed, and generators are seeded."""
    folder, is_own = None if out is None else Path(out), False
    if request.resume is not None:
        home = resuming.folder_of(Path(request.resume))
        folder = folder or home
        is_own = folder.resolve() == home.resolve()
    with ExitStack() as held:
        if folder is not None:
            held.enter_context(runs.claimed(folder, overwrite or is_own))
        plan, agent = (_begin if request.resume is None else resuming.reopen)(request, held)
        yield Run(plan, agent, folder, is_own)


def _begin(request: Request, held: ExitStack) -> tuple[runs.Plan, Any]:
    env, seed = request.env, request.seed
    if env is None:
        raise ValueError("Name an environment, such as MountainCar-v0, or a run to --resume.")
    with seeded_globals(seed):
        chosen = request.agent, request.coder, request.steps, request.env_arguments
        recipe = recipe_for(env, *chosen, request.settings, tuned=request.tuned)
    held.enter_context(seeded_globals(seed))
    world = make_env(env, recipe.env_arguments) if isinstance(env, str) else env
    agent = recipe.make_agent(seed, world if request.episodes else recipe.restarting(world))
    return runs.Plan(recipe, seed, request.episodes, not isinstance(env, str)), agent


class Run:
    """An agent on its way through a plan's budget.

    Args:
        is_own: Whether `folder` holds this run already.

    Attributes:
        first_step: The agent's age when this part of the run began.
        restarts: The time limit that a task without one was given, or None.
        saved: The agent's file, once it is written.
    """

    def __init__(self, plan: runs.Plan, agent: Any, folder: Path | None, is_own: bool) -> None:
        self.plan, self.agent, self.folder = plan, agent, folder
        if plan.episodes and not _learn_takes(agent, "episodes"):
            raise ValueError(f"{agent.agent_name} takes its budget in steps, not in episodes.")
        self.first_step: int = agent.num_timesteps
        self.restarts = next((each for each in layers(agent.env) if type(each) is Restarts), None)
        self.saved = folder / agent.file_name if folder and is_own else None
        self._timer, self._is_worth_keeping = Timer(CHECKPOINT_SECONDS), is_own

    @property
    def left(self) -> int:
        """The steps, or the episodes, that remain of the budget."""
        if self.plan.episodes:
            return max(self.plan.episodes - self.agent.num_episodes, 0)
        return max(self.plan.recipe.learning_steps - self.agent.num_timesteps, 0)

    def learn(self, progress_bar: bool, logger: Logger | PathLike | None = None) -> None:
        """Spend the budget. A run with a folder is saved on the way, and however it ends."""
        try:
            with _Signals() as signals, self._saving(signals):
                self.agent.learn(**self._arguments(logger), progress_bar=progress_bar)
        except BaseException as error:
            error.agent = self.agent  # type: ignore[attr-defined]
            where = f", and its last checkpoint is {self.saved}" if self.saved else ""
            error.add_note(
                f"The agent, after {self.agent.num_timesteps:,} steps, is this exception's "
                f"`agent`{where}."
            )
            raise

    def draw(self) -> list[Path]:
        """Save the pictures, if the run has a folder, and give their files."""
        return runs.save_pictures(self.folder, self.agent) if self.folder else []

    def _arguments(self, logger: Logger | PathLike | None) -> dict[str, Any]:
        arguments: dict[str, Any] = {
            "episodes" if self.plan.episodes else "total_timesteps": self.left
        }
        if logger is not None:
            arguments["logger"] = logger
        if self.first_step and _learn_takes(self.agent, "reset_num_timesteps"):
            arguments["reset_num_timesteps"] = False
        if self.folder is not None:
            arguments["callback"] = self._checkpoint
            if _learn_takes(self.agent, "callback_seconds"):
                arguments["callback_seconds"] = CHECKPOINT_SECONDS / 30
        return arguments

    @contextmanager
    def _saving(self, signals: "_Signals") -> Iterator[None]:
        """Save before and after learning. A run that came to nothing leaves no trace."""
        is_sound = True
        try:
            if self.folder and not runs.holds_run(self.folder):
                self._save(self.folder)
            yield
        except Diverged:
            is_sound = False
            raise
        except BaseException:
            is_sound = self.agent.num_timesteps > self.first_step
            raise
        finally:
            signals.wait = True
            self._note_restarts()
            if self.folder and is_sound:
                self._save(self.folder)
            elif self.folder and self.saved and not self._is_worth_keeping:
                runs.remove_run(self.folder)
                self.saved = None

    def _checkpoint(self, *_: Any) -> bool:
        if self._timer.is_due and self.folder:
            self._note_restarts()
            try:
                self._save(self.folder)
                self._is_worth_keeping = True
            except OSError as error:  # the disk may have room again by the next one
                warnings.warn(f"A checkpoint could not be saved: {error}", stacklevel=1)
            self._timer.start()
        return True

    def _save(self, folder: Path) -> None:
        self.saved = runs.save_run(folder, self.agent, self.plan, self.saved is None)

    def _note_restarts(self) -> None:
        if self.restarts:
            recipe = replace(self.plan.recipe, restart_steps=self.restarts.restart_steps)
            self.plan = replace(self.plan, recipe=recipe)


def _learn_takes(agent: Any, name: str) -> bool:
    """Whether `learn` has that argument, or passes its keywords on to a base's that has."""
    for base in (base for base in type(agent).__mro__ if "learn" in vars(base)):
        parameters = inspect.signature(vars(base)["learn"]).parameters
        if name in parameters or all(p.kind is not p.VAR_KEYWORD for p in parameters.values()):
            return name in parameters
    return False


class _Signals(ExitStack):
    """Makes an exception of a signal that asks us to stop, so that work can be saved.

    Once told to `wait`, it raises that only at the end. A program's own handlers are left alone.
    """

    def __init__(self) -> None:
        super().__init__()
        self.wait = False
        self._waiting: list[BaseException] = []
        self.callback(self._raise_waiting)
        for number in _STOPPING if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                self.callback(signal.signal, number, signal.signal(number, self._stop))

    def _stop(self, number: int, _: Any) -> None:
        stop = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
        self._waiting = [stop]
        if not self.wait:
            self._raise_waiting()

    def _raise_waiting(self) -> None:
        if self._waiting:
            raise self._waiting.pop()
