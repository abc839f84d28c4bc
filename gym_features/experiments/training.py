"""Training with one call, which keeps what was learnt however it ends."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from gym_features.agents import Diverged
from gym_features.checks import flag, whole_number
from gym_features.envs.registration import make_env
from gym_features.experiments import runs
from gym_features.experiments.arguments import seeded_globals
from gym_features.experiments.catalog import parameters_of
from gym_features.experiments.recipes import Recipe, recipe_for
from gym_features.storage import PathLike
from gym_features.wrappers.stack import layers, own_attribute

_STOPPING = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def train(
    env: str | gym.Env,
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
    progress_bar: bool = False,
    **settings: Any,
) -> Any:
    """Train an agent as `gym-features train` does, and return it.

    Whatever interrupts the learning, be it an error, Ctrl-C or SIGTERM, is raised with the agent
    as its attribute `agent`.

    Args:
        env: A registered id, "module:id" included, or an environment.
        agent: A name such as "replay-q", "sarsa", "dyna-q" or "dqn"; "module:Name"; or a class.
        coder: A name such as "tiles", "fourier" or "none"; "module:Name"; or a coder's class.
        steps, episodes: The budget, in one or the other.
        tuned: False leaves all that is not given to the constructors' defaults.
        env_arguments: For `gym.make`, when `env` is an id.
        out, overwrite: A folder to save the run in, and leave to replace what is there.
        settings: Any argument of the coder or of the agent, `history`, `action_bounds` or
            `action_levels`.
    """
    if not isinstance(env, str | gym.Env):
        raise TypeError(f"train takes an id or one environment, not {env!r}.")
    if env_arguments and not isinstance(env, str):
        raise ValueError("env_arguments go with an id. Give them to gym.make instead.")
    chosen = (agent, coder, steps, env_arguments, settings)
    folder = None if out is None else Path(out)
    with prepared_run(env, chosen, seed, tuned, episodes, folder, overwrite) as run:
        run.learn(progress_bar)
    return run.agent


@contextmanager
def prepared_run(
    env: str | gym.Env,
    chosen: tuple[Any, ...],
    seed: int | None,
    tuned: bool,
    episodes: int | None,
    out: Path | None,
    overwrite: bool,
) -> Iterator["Run"]:
    """A run that has yet to learn. Meanwhile `out` is claimed, and global generators are seeded.

    Args:
        chosen: The arguments of `recipe_for` from `agent` to `settings`.
    """
    seed = None if seed is None else whole_number("seed", seed, 0)
    episodes = None if episodes is None else whole_number("episodes", episodes)
    if episodes is not None and chosen[2] is not None:
        raise ValueError("Give the budget in steps or in episodes, but not in both.")
    with nullcontext() if out is None else runs.claimed(out, overwrite):
        with seeded_globals(seed):
            recipe = recipe_for(env, *chosen, tuned=flag("tuned", tuned))
        with seeded_globals(seed):
            world = make_env(env, recipe.env_arguments) if isinstance(env, str) else env
            yield Run(recipe, world, seed, episodes, out)


class Run:
    """An agent on its way through a recipe's budget, or through so many `episodes`.

    A task with no time limit may have no end. Its first episode gets an eighth of the budget to
    show one; if it shows none, the task is restarted often from then on.

    Attributes:
        limit: The time limit that was added for that, or None.
        saved: The agent's file, once it is written.
    """

    def __init__(
        self,
        recipe: Recipe,
        env: gym.Env,
        seed: int | None,
        episodes: int | None,
        folder: Path | None,
    ) -> None:
        self.recipe, self.seed, self.episodes, self.folder = recipe, seed, episodes, folder
        if episodes is not None and "episodes" not in parameters_of(recipe.kind.learn):
            raise ValueError(f"{recipe.agent_name} takes its budget in steps, not in episodes.")
        self._patience = max(recipe.steps // 8, 500) + 1
        self._may_be_endless = not (
            "tuned" in recipe.origins.values()
            or episodes is not None
            or any(own_attribute(layer, "_max_episode_steps") for layer in layers(env))
        )
        self.limit = gym.wrappers.TimeLimit(env, self._patience) if self._may_be_endless else None
        self.agent = recipe.make_agent(seed, self.limit or env)
        self.saved: Path | None = None

    def learn(self, progress_bar: bool) -> None:
        """Spend the budget, and save the run however that ends, if it has a folder."""
        folder = self.folder
        budget: dict[str, Any] = {"total_timesteps": self.recipe.learning_steps}
        budget = budget if self.episodes is None else {"episodes": self.episodes}
        watch = {"callback": self._look_for_an_end} if self.limit else {}
        try:
            with _Signals() as signals:
                try:
                    self.agent.learn(**budget, **watch, progress_bar=progress_bar)
                except Diverged:
                    folder = None
                    raise
                finally:
                    signals.wait = True
                    self._look_for_an_end()
                    if folder is not None and self.agent.num_timesteps:
                        self.saved = runs.save_run(folder, self.agent, self.recipe, self.seed)
        except BaseException as error:
            error.agent = self.agent  # type: ignore[attr-defined]
            where = f"saved as {self.saved}" if self.saved else "this exception's `agent`"
            error.add_note(f"The agent, after {self.agent.num_timesteps:,} steps, is {where}.")
            raise
        if folder is not None:
            runs.save_curve(folder, self.agent, self.recipe)

    def _look_for_an_end(self, *_: Any) -> bool:
        if self.limit and self._may_be_endless and len(lengths := self.agent.episode_lengths):
            often = max(200, self.recipe.steps // 1000)
            self._may_be_endless = lengths[0] == self._patience and min(lengths) >= often
            self.limit._max_episode_steps = often if self._may_be_endless else self._patience
            restart_steps = often if self._may_be_endless else None
            self.recipe = replace(self.recipe, restart_steps=restart_steps)
        return True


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
